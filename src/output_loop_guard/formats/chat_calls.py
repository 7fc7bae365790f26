"""The tool calls of Chat Completions: their three forms, and which call a delta of a stream belongs to."""

from dataclasses import dataclass, field

from ..text import is_json
from .jsonio import Json, arguments_text, count, section, string

LEGACY_CALL = "function_call"
"""A request with `functions` in place of `tools` gets its one call in this field of the message, with no id."""


def name_and_arguments(call: Json) -> tuple[str, str]:
    inner = section(call.get("function") or call.get("custom") or call.get(LEGACY_CALL)) or call
    arguments = inner.get("arguments", inner.get("input"))
    return string(inner.get("name")), "" if arguments is None else arguments_text(arguments)


@dataclass(slots=True)
class _Call:
    number: int
    call_id: str
    name: str
    pieces: list[str] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        return bool(self.pieces) and self.pieces[-1].rstrip().endswith("}") and is_json("".join(self.pieces))


class CallNumbers:
    """Numbers the calls of one stream. Some servers send no index, or the same for all, and an empty id too."""

    def __init__(self) -> None:
        self._count = 0
        self._by_index: dict[int | None, _Call] = {}

    def of(self, delta: Json, name: str, arguments: str) -> int:
        """The number of the call that `delta` begins or goes on with."""
        index, call_id = count(delta.get("index")), string(delta.get("id"))
        call = self._by_index.get(index)
        if call is None or not name:
            begins = call is None
        elif call_id:
            begins = call_id != call.call_id
        else:  # some servers send the name in every delta, even in an empty one at the end
            is_renamed = not call.call_id and call.name not in ("", name)
            begins = is_renamed or (bool(arguments or index is None) and call.is_finished)
        if call is None or begins:
            call = self._by_index[index] = _Call(self._count, call_id, name)
            self._count += 1
        if arguments:
            call.pieces.append(arguments)
        return call.number

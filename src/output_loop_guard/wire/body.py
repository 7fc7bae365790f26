"""A request's JSON body. Only what is read gets parsed, and what is not changed keeps its bytes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from . import sse

MAX_MESSAGES_READ = 1000

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])


class Body:
    def __init__(self, raw: bytes) -> None:
        """Raises `ValueError` unless `raw` is an object with a list of messages."""
        self.raw = raw
        try:
            self._fields = _FIELDS.decode(raw)
        except ValueError:  # a lone surrogate, as JavaScript clients send when they cut a string
            value = json.loads(raw)
            if not isinstance(value, dict):
                raise
            self._fields = {key: _raw(item) for key, item in value.items()}
            self._messages = [_raw(message) for message in msgspec.convert(value.get("messages"), list[Any])]
        else:
            self._messages = _ITEMS.decode(self._fields.get("messages", b"null"))

    def get(self, key: str) -> Any:
        return parse(self._fields[key]) if key in self._fields else None

    def section(self, key: str) -> dict[str, Any]:
        return value if isinstance(value := self.get(key), dict) else {}

    def newest_messages(self) -> Iterator[dict[str, Any]]:
        for raw in reversed(self._messages[-MAX_MESSAGES_READ:]):
            if isinstance(message := parse(raw), dict):
                yield message

    def changed(self, changes: Mapping[str, object], added: Sequence[object] = (), *, drop_last: bool = False) -> bytes:
        """The body with `changes` set (`None` removes a key) and messages `added` at the end."""
        fields: dict[str, object] = {key: value for key, value in self._fields.items() if key not in changes}
        fields |= {key: _raw(value) for key, value in changes.items() if value is not None}
        if added:
            fields["messages"] = self._messages[: -1 if drop_last else None] + [_raw(message) for message in added]
        return msgspec.json.encode(fields)


def _raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(sse.dumps(value))


def parse(data: bytes | msgspec.Raw) -> Any:
    """Raises `ValueError` unless `data` is JSON."""
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:
            return json.loads(str(data, "utf-8"))  # it takes a lone surrogate and NaN, which clients do write
    except RecursionError as error:
        raise ValueError("nested too deeply") from error

"""Claude Code's project logs. One reply spans several rows with the same `message.id`.

A fork copies its parent's rows with their message ids, and does not always name the parent. So any two sessions
may share calls, and a call is known by its id and its content.
"""

from ...core.part import outputs
from ...formats.jsonio import Json, section, string
from ...formats.messages import Messages
from .base import AgentReader, fingerprint, label

_TITLE_KEYS = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
"""The key that holds the title, by the type of the row. A later type in this list outranks an earlier one."""
_OWN_KEYS = ("parentUuid", "leafUuid", "isSnapshotUpdate")
_FAMILY = "Claude Code"


class ClaudeCodeReader(AgentReader):
    _message_id = ""
    _title_rank = 0

    def claims(self, row: object) -> bool:
        row = section(row)
        kind = row.get("type")
        is_message = kind in ("user", "assistant") and isinstance(row.get("message"), dict)
        is_bookkeeping = kind in ("queue-operation", "file-history-snapshot") or any(key in row for key in _OWN_KEYS)
        return is_message or is_bookkeeping

    def read(self, row: Json, number: int) -> None:
        kind = row.get("type")
        self._session.id = label(row.get("sessionId")) or self._session.id
        self._note_time(row.get("timestamp"))
        if kind == "assistant":
            self._read_reply(row["message"], string(row["message"].get("id") or row.get("uuid")))
        elif kind == "user":
            is_human = not (row.get("isMeta") or row.get("isCompactSummary"))
            self._add(Messages.entries(row["message"] | {"role": "user" if is_human else "system"}))
        elif kind in _TITLE_KEYS and (rank := list(_TITLE_KEYS).index(kind)) >= self._title_rank:
            self._session.title, self._title_rank = label(row.get(_TITLE_KEYS[kind])) or self._session.title, rank

    def end_call(self) -> None:
        if self._open and self._message_id:
            self._open.fingerprint = fingerprint(self._message_id, *[output.text for output in self._open.outputs])
            self._session.families = [_FAMILY]
        super().end_call()

    def _read_reply(self, message: Json, message_id: str) -> None:
        if message.get("model") == "<synthetic>":  # Claude Code's own words, such as an API error
            return
        if not message_id or message_id != self._message_id:
            self.end_call()
        self._message_id, self._model = message_id, label(message.get("model"))
        (choice,) = Messages.choices(message | {"type": "message"})
        call = self._current_call()
        call.outputs += outputs(choice.parts)
        if choice.ending == "limit":
            call.ending = "limit"

"""Claude Code's project logs. One reply spans several rows with the same `message.id`."""

from collections.abc import Iterator

from ...wire.dialect import Json
from ..model import Item
from .base import Reader, name_of, outputs_of

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")


class ClaudeCodeReader(Reader):
    _message_id: object = None

    @staticmethod
    def claims(row: Json) -> bool:
        kind = row.get("type")
        is_message = kind in ("user", "assistant") and isinstance(row.get("message"), dict)
        return is_message or kind in _BOOKKEEPING or (kind is not None and "sessionId" in row)

    def read(self, row: Json) -> Iterator[Item]:
        if row.get("type") == "user" and not row.get("isMeta"):
            yield from self._user_message(row["message"].get("content"))
        elif row.get("type") == "assistant":
            message = row["message"]
            if message.get("id") is None or message["id"] != self._message_id:
                yield from self.flush()
            self._message_id = message.get("id")
            self.model = name_of(message.get("model"))
            self._current_step().outputs += outputs_of(message)

"""JSON Lines of chat messages, of whole conversations or API replies, or of `{text, channel}` records."""

from collections.abc import Iterator

from ...detect import CHANNELS
from ...wire.dialect import Json, text_of
from ..model import Input, Item
from .base import Reader, name_of, output, outputs_of


class ChatReader(Reader):
    @staticmethod
    def claims(row: Json) -> bool:
        if isinstance(row.get("role"), str):
            return "content" in row or "tool_calls" in row
        return isinstance(row.get("text"), str) or isinstance(row.get("messages") or row.get("choices"), list)

    def read(self, row: Json) -> Iterator[Item]:
        if not self.claims(row):
            raise ValueError("it has no role and content, messages, choices or text")
        self.model = name_of(row.get("model")) or (self.model if "role" in row and "content" in row else None)
        if "role" in row and ("content" in row or "tool_calls" in row):
            yield from self._message(row)
            return
        yield Input(None)
        if isinstance(row.get("text"), str):
            channel = row.get("channel") or "text"
            if channel not in CHANNELS:
                raise ValueError(f"its channel must be one of {', '.join(CHANNELS)}")
            yield from self._human(text_of(row.get("prompt")))
            self._current_step().outputs.append(output(channel, row["text"]))
            yield from self.flush()
            return
        for message in [*(row.get("messages") or ()), *(choice["message"] for choice in row.get("choices") or ())]:
            yield from self._message(message)

    def _message(self, message: Json) -> Iterator[Item]:
        match message["role"]:
            case "user" | "human":
                yield from self._user_message(message.get("content"))
            case "tool" | "function":
                yield Input("tool", text_of(message.get("content")))
            case "assistant" | "model":
                self._current_step().outputs += outputs_of(message)
                yield from self.flush()

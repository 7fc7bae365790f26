"""Codex CLI's rollouts. `event_msg` rows repeat the text of `response_item` rows, and are passed over."""

from collections.abc import Iterator

from ...wire.dialect import Json, text_of
from ..model import Input, Item
from .base import Reader, arguments, name_of, output


class CodexReader(Reader):
    @staticmethod
    def claims(row: Json) -> bool:
        # Early rollouts hold bare items, with no envelope.
        bare = row.get("type") == "message" and "input_text" in str(row.get("content"))[:40]
        return bare or "record_type" in row or row.get("type") in ("session_meta", "response_item", "turn_context")

    def read(self, row: Json) -> Iterator[Item]:
        if row.get("type") == "turn_context":
            self.model = name_of(row["payload"].get("model"))
        item = row["payload"] if row.get("type") == "response_item" else row
        match item.get("type"), item.get("role"):
            case "message", "user":
                yield from self._human(text_of(item.get("content")))
            case "message", "assistant":
                self._current_step().outputs.append(output("text", text_of(item.get("content"))))
            case "reasoning", _:
                thought = text_of(item.get("content")) or text_of(item.get("summary"))
                self._current_step().outputs.append(output("reasoning", thought))
            case "function_call" | "custom_tool_call", _:
                self._current_step().outputs.append(arguments(item.get("arguments") or item.get("input")))
            case "function_call_output" | "custom_tool_call_output", _:
                yield from self.flush()
                yield Input("tool", text_of(item.get("output")))

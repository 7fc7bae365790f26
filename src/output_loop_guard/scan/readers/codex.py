"""Codex CLI's rollouts. They hold items of the Responses API; `event_msg` rows only repeat their text.

A fork begins with a copy of its parent's rows under new timestamps, and names the parent in its `session_meta`.
Items need not have ids, so a call is known by all that was said up to its end.
"""

from collections.abc import Iterable

from ...core.transcript import Aside, Entry, Human, Output
from ...formats.jsonio import Json, objects, section
from ...formats.responses import Responses
from .base import AgentReader, fingerprint, label


class CodexReader(AgentReader):
    _history = 0
    """The fingerprint of the human's messages and the model's outputs so far."""

    def claims(self, row: object) -> bool:
        row = section(row)
        if row.get("type") in ("session_meta", "response_item", "turn_context"):
            return "payload" in row
        # Early rollouts hold bare items, with no envelope.
        is_input = any(part.get("type") == "input_text" for part in objects(row.get("content")))
        return row.get("record_type") == "state" or (row.get("type") == "message" and is_input)

    def read(self, row: Json, number: int) -> None:
        kind, payload = row.get("type"), row.get("payload", row)
        self._note_time(row.get("timestamp"))
        if kind == "session_meta":
            self._session.id = self._session.id or label(payload.get("id"))
            names = filter(None, (label(payload.get("id")), label(payload.get("forked_from_id"))))
            self._session.families = list({*self._session.families, *names})
        elif kind == "turn_context":
            self._model = label(payload.get("model"))
        elif kind == "event_msg":
            if payload.get("type") == "thread_name_updated":
                self._session.title = label(payload.get("thread_name"))
        elif kind == "response_item" or (kind and "payload" not in row):
            self._read_entries(Responses.entries(payload))

    def _read_entries(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if isinstance(entry, Human) and _is_from_codex(entry.text):
                entry = Aside(entry.text)
            if isinstance(entry, Output) and self._held:
                self.end_call()
            self._add([entry])
            if isinstance(entry, Human):
                self._history = fingerprint(str(self._history), entry.text)
            elif isinstance(entry, Output):
                self._history = fingerprint(str(self._history), entry.call_id, entry.text)
                self._current_call().fingerprint = self._history


def _is_from_codex(text: str) -> bool:
    """Codex sends the project's instructions, its environment and a goal's next round as the user's messages."""
    return text.startswith("# AGENTS.md") or (text.startswith("<") and text.rstrip().endswith(">"))

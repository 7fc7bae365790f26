"""What batch jobs, evaluations and data generation leave behind.

A row is one of two things. A single message continues the conversation of the rows above it. Any other row stands
by itself, and its output is in a saved API reply, a list of messages, or a field with one of the usual names. These
nest: a Batch API's row has a field that holds an envelope that holds a reply.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...core.part import Ending, outputs
from ...core.transcript import Human, Output
from ...detect import Channel
from ...formats.dialect import Dialect
from ...formats.jsonio import Json, dumps, objects
from ..fields import Fields, fields_of, values_at
from ..model import ModelCall, NewConversation, Place, Session
from ..row_values import (
    LONG_TEXT_CHARS,
    channel_of,
    ending_of,
    first_text,
    has_long_text,
    id_of,
    listed,
    long_fields,
    output_key,
)
from ..skips import NO_OUTPUT_ROW, Skip, Skips
from .base import Reader, label
from .shapes import dialect_of, entries_of, first_of, has_reply, is_message

_CONTENT_BLOCKS = ("text", "output_text", "thinking", "tool_use")


class NoOutputField(ValueError):
    """A row has no field that is known to hold output."""


@dataclass(slots=True)
class _Known:
    """What the objects around a value say about it."""

    id: str | int | None = None
    model: str | None = None
    field: str | None = None
    ending: Ending = "done"
    channel: Channel = "text"
    reasoning: str = ""


class ResultsReader(Reader):
    def __init__(self, session: Session, skipped: Skips, chosen: Sequence[str], channel: Channel) -> None:
        """`chosen` are the fields that the user has named, and `channel` is what they hold."""
        super().__init__(session, skipped)
        self._chosen = chosen
        self._channel = channel
        self._row = 0
        self._calls = 0
        self._in_conversation = False
        self._streamed: list[Output] = []
        """The pieces of a reply of Ollama's that was saved as it streamed, a row for each token."""
        self._streamed_known = _Known()
        self.left_text_unread = False

    def claims(self, row: object) -> bool:
        if not isinstance(row, dict):
            return False
        if self._chosen:
            return any(values_at(row, path) for path in self._chosen)
        fields = fields_of(tuple(row))
        return bool(fields.output or fields.vague_output or fields.conversation or is_message(row) or has_reply(row))

    def read(self, row: object, number: int) -> None:
        self._row = number
        if isinstance(row, dict) and not self._chosen and self._continues_conversation(row):
            self._model = label(row.get("model")) or self._model
            self._read_messages([row], _Known(id=id_of(row, ("id",)), model=self._model, ending=ending_of(row)))
            return
        self._in_conversation = False
        self.items.append(NewConversation())
        self._turn, self._step = max(self._turn + 1, number), 0
        calls = self._calls
        if isinstance(row, dict):
            self._read_record(row, _Known(), self._chosen)
        else:
            self._read_value(row, _Known())
        if calls == self._calls and not self._streamed:
            self._skipped[NO_OUTPUT_ROW] += 1

    def end_call(self) -> None:
        if self._streamed:  # Ollama gives up on a run of equal tokens without a last row
            self._emit_streamed("silent")
        super().end_call()

    def _continues_conversation(self, row: Json) -> bool:
        """Replies with no other message before them are results, each by itself."""
        if is_message(row) and ("call_id" in row or not fields_of(tuple(row)).output):
            self._in_conversation |= row.get("role") not in ("assistant", "model") or "tool_calls" in row
            return self._in_conversation
        return False

    def _read_record(self, row: Json, outer: _Known, chosen: Sequence[str] = ()) -> None:
        fields = fields_of(tuple(row))
        known = _Known(
            id=id_of(row, fields.id) if outer.id is None else outer.id,
            model=label(first_text(row, fields.model)) or outer.model,
            field=outer.field,
            ending=ending_of(row) if fields.finish else outer.ending,
            channel=outer.channel,
        )
        self._read_prompt(row, (*fields.prompt, *fields.conversation) if chosen else fields.prompt)
        if chosen:
            self._read_chosen(row, fields, known)
        elif dialect := dialect_of(row, has_output=bool(fields.output)):
            self._read_reply(dialect, row, known)
        elif not fields.output and is_message(row):
            self._read_messages([row], known, alone=True)
        else:
            self._read_fields(row, fields, known)

    def _read_prompt(self, row: Json, keys: Sequence[str]) -> None:
        """Repetition that the prompt asks for or contains is no loop. It may be text, messages or a whole request."""
        for key in keys:
            value = row[key]
            if isinstance(value, str):
                self.items.append(Human(value))
            elif isinstance(value, dict):
                fields = fields_of(tuple(value))
                self._read_prompt(value, (*fields.prompt, *fields.conversation))
            else:
                entries = (entry for message in objects(value) for entry in entries_of(message))
                self.items += [entry for entry in entries if not isinstance(entry, Output)]

    def _read_chosen(self, row: Json, fields: Fields, known: _Known) -> None:
        values = [(path, value) for path in self._chosen for value in values_at(row, path)]
        if not (values or row.get("error")):
            raise self._no_output(row, fields, f"it has no field {' or '.join(self._chosen)}")
        for path, value in values:
            self._read_value(value, replace(known, field=path, channel=self._channel))

    def _read_fields(self, row: Json, fields: Fields, known: _Known) -> None:
        calls = self._calls
        key = output_key(row, fields)
        messages = [message for name in fields.conversation for message in objects(row[name])]
        last = messages[-1] if messages else {}
        ends_in_output = key is None or (last.get("role") == "assistant" and last.get("content") == row[key])
        if messages:
            self._read_messages(messages, known if ends_in_output else replace(known, ending="done"))
        known.reasoning = reasoning = first_text(row, fields.reasoning)
        if key and not ends_in_output:
            known.field = known.field or key
            known.channel = channel_of(row) if key == "text" and "channel" in row else known.channel
            self._read_value(row[key], known)
        if known.reasoning:  # the token limit came before any answer
            self._read_value("", known)
        if self._calls == calls:
            self._check_has_no_output(row, fields)
        for name in fields.not_input:
            text = row[name]
            if isinstance(text, str) and len(text) >= LONG_TEXT_CHARS and text not in (reasoning, key and row[key]):
                self._skipped[Skip("long text", f"in the field {label(name)}")] += 1

    def _check_has_no_output(self, row: Json, fields: Fields) -> None:
        """A request that failed is only skipped. Any other row may have its output under a name that is not known."""
        is_doubtful = bool(long_fields(row, fields))
        if row.get("error") or fields.output or fields.vague_output:
            self.left_text_unread |= is_doubtful and not row.get("error")
        elif is_doubtful or not (fields.prompt or fields.conversation):
            raise self._no_output(row, fields, "it has no output under a usual name")

    def _no_output(self, row: Json, fields: Fields, reason: str) -> NoOutputField:
        long = long_fields(row, fields)
        self.left_text_unread |= bool(long)
        return NoOutputField(f"{reason}; choose one with --field: {listed(long or list(row))}")

    def _read_value(self, value: object, known: _Known) -> None:
        if isinstance(value, str):
            thought = [Output("reasoning", known.reasoning)] if known.reasoning else []
            known.reasoning = ""
            self._emit([*thought, Output(known.channel, value)], known)
        elif isinstance(value, dict):
            self._read_object(value, known)
        elif isinstance(value, list):
            first = first_of(value)
            if is_message(first):
                self._read_messages(objects(value), known)
            elif first.get("type") in _CONTENT_BLOCKS:
                self._read_messages([{"role": "assistant", "content": value}], known, alone=True)
            elif first and not _is_record(first):
                self._read_value(dumps(value).decode(), known)
            else:  # several samples for one prompt
                for sample in value:
                    self._read_value(sample, known)

    def _read_object(self, value: Json, known: _Known) -> None:
        if "status_code" in value and "body" in value:  # OpenAI's Batch API
            if value["status_code"] in (200, "200", None):
                self._read_value(value["body"], known)
        elif value.get("type") in ("succeeded", "errored", "canceled", "expired"):  # Anthropic's
            self._read_value(value.get("message"), known)
        elif _is_record(value):
            self._read_record(value, known)
        elif value and not (value.get("error") or "promptFeedback" in value):
            self._read_value(dumps(value).decode(), known)  # an answer in JSON, which was saved parsed

    def _read_reply(self, dialect: type[Dialect], reply: Json, known: _Known) -> None:
        known.model = label(reply.get("modelVersion") or reply.get("model_version")) or known.model
        for choice in dialect.choices(reply):
            if "done" in reply and (self._streamed or not reply["done"]):
                self._streamed += outputs(choice.parts)
                self._streamed_known = known
                if reply["done"]:
                    self._emit_streamed(choice.ending)
            else:
                known.ending = choice.ending
                if ending_of(first_of(reply.get("candidates"))) == "limit":  # Gemini's SDK respells the key
                    known.ending = "limit"
                elif choice.ending == "silent" and "usage" not in reply:  # the reason was stripped before saving
                    known.ending = ending_of(reply)
                self._emit(list(outputs(choice.parts)), known)

    def _emit_streamed(self, ending: Ending) -> None:
        pieces, self._streamed = self._streamed, []
        texts = [Output(kind, "".join([p.text for p in pieces if p.channel == kind])) for kind in ("reasoning", "text")]
        calls = [piece for piece in pieces if piece.channel == "tool"]
        self._emit([*texts, *calls], replace(self._streamed_known, ending=ending))

    def _read_messages(self, messages: list[Json], known: _Known, *, alone: bool = False) -> None:
        for message in messages:
            entries = list(entries_of(message))
            if written := [entry for entry in entries if isinstance(entry, Output)]:
                ending = known.ending if message is messages[-1] else "done"
                self._emit(written, replace(known, ending=ending), alone=alone)
            elif is_message(message) or not has_long_text(message):
                self._add(entries)
            else:
                self.left_text_unread = True
                self._skipped[Skip("message", "in an unknown form")] += 1

    def _emit(self, written: list[Output], known: _Known, *, alone: bool = True) -> None:
        self._calls += 1
        self._turn, self._step = self._turn or 1, self._step + 1
        place = Place(
            turn=self._turn, step=self._step, model=known.model, row=self._row, id=known.id, field=known.field
        )
        self.items.append(ModelCall(place, written, known.ending, alone))


def _is_record(value: Json) -> bool:
    """Whether an object inside a row says where the output is, rather than being the output."""
    fields = fields_of(tuple(value))
    describes_call = fields.finish or fields.model or fields.prompt or fields.id or len(value) == 1
    has_output = fields.output or fields.vague_output
    return bool((has_output and describes_call) or fields.conversation or is_message(value) or has_reply(value))

"""Ollama's own API: `/api/chat` and `/api/generate`.

A whole reply has the shape of a stream's last line, so both are read and written by the same code.
"""

import io
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ..core.attempt import Attempt
from ..core.block import Block
from ..core.follow_up import Turn
from ..core.part import Ending, Part, outputs
from ..core.transcript import Aside, Entry, Human, ToolResult
from .body import Body, Changes
from .dialect import (
    MARKER,
    Assembler,
    Choice,
    Closing,
    Dialect,
    Failure,
    Fields,
    Reader,
    Usage,
    Writer,
    after_prefill,
    client_prefill,
)
from .frames import LineFramer
from .jsonio import Json, arguments_text, count, dumps, objects, parse, result_text, section, string

_OF_ONE_ATTEMPT = ("logprobs", "context")
"""These describe one attempt's tokens. The `context` of an attempt that ended well holds all that the client got."""
_LOADS_A_MODEL = "a request that only loads a model"
_LINE_BREAKS = {"\x85": rb"\u0085", "\u2028": rb"\u2028", "\u2029": rb"\u2029"}
"""Ollama's Python client ends a line at these too."""


class _Ollama(Dialect):
    FIELDS = Fields(
        max_tokens=[("options", "num_predict")],
        temperature=[("options", "temperature")],
        frequency_penalty=[("options", "frequency_penalty")],
        penalty_tokens=[("options", "repeat_last_n")],
    )
    STREAM_TYPE = "application/x-ndjson"
    FRAMER = LineFramer
    NAMES_ITS_SERVER = "ollama"

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        self.streaming = body.get("stream") is not False
        self.constrained = bool(body.get("format"))
        self.own_head = {"model": self.model, "created_at": "1970-01-01T00:00:00Z"}
        self.keepalive = _line(self.own_head | self.carrying([]) | {"done": False})  # a blank line breaks the client

    @staticmethod
    @abstractmethod
    def carrying(parts: Sequence[Part]) -> Json:
        """The fields of a line that carry `parts`."""

    @staticmethod
    def choices(reply: Json) -> list[Choice]:
        if "done" not in reply:
            return []
        return [Choice(parts=list(_parts(reply)), ending=_ending(reply), reason=_last_words(reply))]

    @staticmethod
    def usage(reply: Json) -> Usage:
        return Usage(count(reply.get("prompt_eval_count")), count(reply.get("eval_count")))

    def write_reply(self, last: Json, parts: Sequence[Part], closing: Closing) -> Json:
        head = self.own_head | {key: value for key, value in _last_words(last).items() if key not in _OF_ONE_ATTEMPT}
        ending = {
            "done": True,
            "done_reason": "length" if closing.stop == "limit" else "stop",
            "prompt_eval_count": closing.usage.input_tokens,
            "eval_count": closing.usage.output_tokens,
            MARKER: closing.marker,
        }
        return head | section(closing.reason) | self.carrying(parts) | ending

    @classmethod
    def error(cls, failure: Failure) -> Json:
        """Clients show `error` as it is, so it is only the message."""
        error = {"error": failure.message, "code": failure.code}
        return failure.marked(error | {"text": failure.text} if failure.text else error)

    def reader(self, attempt: Attempt) -> Reader:
        return _Reader(attempt)

    def writer(self, frames: Sequence[bytes], blocks: Sequence[Block]) -> Writer:
        return _Writer(self, frames)

    def as_stream(self) -> tuple[Changes, Assembler] | None:
        return None if self.body.get("logprobs") else ({("stream",): True}, _Assembler())


class OllamaChat(_Ollama):
    PATHS = ("/api/chat",)

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        last = next(body.newest("messages"), None)
        if last is None:
            self.unguardable = _LOADS_A_MODEL
        self._prefill = client_prefill(last)
        if self._prefill:
            self.note_prefill(string(self._prefill.get("content")))

    @staticmethod
    def entries(message: Json) -> Iterator[Entry]:
        role, text = message.get("role"), string(message.get("content"))
        if role == "assistant":
            yield from outputs(_parts({"message": message}))
        elif role in ("user", "system"):
            yield (Human if role == "user" else Aside)(text)
        else:
            yield ToolResult(result_text(text, message.get("images")), string(message.get("tool_call_id")))

    def add_turns(self, turns: Sequence[Turn], *, reasoning_field: bool) -> Changes:
        messages = [
            {"role": turn.role, "content": turn.text} | ({"thinking": turn.reasoning} if turn.reasoning else {})
            for turn in turns
        ]
        return {("messages",): after_prefill(self._prefill, messages)}

    @staticmethod
    def carrying(parts: Sequence[Part]) -> Json:
        calls = [p.native | ({"id": p.call_id} if p.call_id else {}) for p in parts if p.kind == "tool"]
        return {"message": {"role": "assistant"} | _texts(parts, "content") | ({"tool_calls": calls} if calls else {})}


class OllamaGenerate(_Ollama):
    PATHS = ("/api/generate",)
    can_prefill = False

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        self._prompt = string(body.get("prompt"))
        self.unguardable = "" if self._prompt else _LOADS_A_MODEL
        # A raw prompt, or one with a suffix, is text for the model to extend. Any other becomes a user's message.
        self.has_roles = not (body.get("raw") or body.get("suffix"))

    def history(self) -> Iterator[Entry]:
        yield Human(self._prompt)

    @staticmethod
    def entries(message: Json) -> Iterator[Entry]:
        yield Human(string(message.get("prompt")))

    def add_turns(self, turns: Sequence[Turn], *, reasoning_field: bool) -> Changes:
        if not self.has_roles:
            return {("prompt",): self._prompt + turns[0].text}
        # This API takes one message, which has to quote the rest. With names for the roles, models act out a dialogue.
        quoted = [f"You wrote:\n\n{turn.text}" if turn.role == "assistant" else turn.text for turn in turns]
        return {("prompt",): "\n\n".join([self._prompt, *quoted])}

    @staticmethod
    def carrying(parts: Sequence[Part]) -> Json:
        return _texts(parts, "response")


def _texts(parts: Sequence[Part], text_key: str) -> Json:
    thought, text = ("".join([part.text for part in parts if part.kind == kind]) for kind in ("reasoning", "text"))
    return {text_key: text} | ({"thinking": thought} if thought else {})


def _parts(line: Json) -> Iterator[Part]:
    said = section(line.get("message")) or line
    if thought := string(said.get("thinking")):
        yield Part("reasoning", thought)
    if text := string(said.get("content") or said.get("response")):
        yield Part("text", text)
    for call in objects(said.get("tool_calls")):
        function = section(call.get("function"))
        name, arguments = string(function.get("name")), arguments_text(function.get("arguments"))
        yield Part("tool", arguments, name, string(call.get("id")), native=call)


def _ending(line: Json) -> Ending:
    if not line.get("done"):
        return "silent"
    return "limit" if line.get("done_reason") == "length" else "done"


def _last_words(line: Json) -> Json:
    """What a last line says beside the reply itself: its times, its counts and its context."""
    return {key: value for key, value in line.items() if key not in ("message", "response", "thinking", "logprobs")}


def _line(value: Json) -> bytes:
    line = dumps(value)
    for character, escape in _LINE_BREAKS.items():
        line = line.replace(character.encode(), escape)
    return line + b"\n"


def _parsed(frame: bytes) -> Json:
    try:
        return section(parse(frame))
    except ValueError:
        return {}


class _Message(msgspec.Struct, gc=False):
    content: str = ""
    thinking: str = ""
    tool_calls: Any = None


class _Line(msgspec.Struct, gc=False):
    message: _Message | None = None
    response: str = ""
    thinking: str = ""
    done: bool = False
    error: Any = None


_DECODER = msgspec.json.Decoder(_Line)


class _Reader(Reader):
    def read(self, frame: bytes) -> None:
        try:
            line = _DECODER.decode(frame)
        except (ValueError, RecursionError):
            self._read_in_full(_parsed(frame))
            return
        message = line.message
        if line.done or line.error or (message and message.tool_calls):
            self._read_in_full(_parsed(frame))
            return
        if thought := message.thinking if message else line.thinking:
            self.attempt.add("reasoning", "reasoning", thought)
        if text := message.content if message else line.response:
            self.attempt.add("text", "text", text)

    def _read_in_full(self, line: Json) -> None:
        for part in _parts(line):
            if part.kind == "tool":
                self.attempt.add_whole(part)
            else:
                self.attempt.add(part.kind, part.kind, part.text)
        if error := line.get("error"):
            self.end_in_error(section(error) or {"message": error, "status": line.get("status", 500)})
        elif line.get("done"):
            self.usage, self.reason = _Ollama.usage(line), _last_words(line)
            self.attempt.end(_ending(line))


class _Writer(Writer):
    def __init__(self, dialect: _Ollama, sent: Sequence[bytes]) -> None:
        self._dialect = dialect
        first = _parsed(sent[0]) if sent else {}
        self._head = {key: first.get(key, value) for key, value in dialect.own_head.items()}

    def write(self, part: Part) -> bytes:
        return _line(self._head | self._dialect.carrying([part]) | {"done": False}) if part.text else b""

    def end(self, closing: Closing) -> bytes:
        return _line(self._dialect.write_reply(self._head, [], closing))

    def fail(self, failure: Failure) -> bytes:
        return _line(self._dialect.error(failure))


class _Assembler:
    """As the server itself does, this puts all the text and calls into the last line."""

    def __init__(self) -> None:
        self._last: Json = {}
        self._texts = {key: io.StringIO(newline="") for key in ("content", "response", "thinking")}
        self._calls: list[Json] = []

    def add(self, frame: bytes) -> None:
        line = _parsed(frame)
        self._last, said = line or self._last, section(line.get("message")) or line
        for key, text in self._texts.items():
            text.write(string(said.get(key)))
        self._calls += objects(said.get("tool_calls"))

    def reply(self) -> Json:
        whole = {key: text.getvalue() for key, text in self._texts.items()} | {"tool_calls": self._calls}
        said = {key: value for key, value in whole.items() if value}
        return self._last | ({"message": section(self._last["message"]) | said} if "message" in self._last else said)

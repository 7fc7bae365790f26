"""What OpenAI's Chat Completions and its legacy Completions share: a list of choices, streamed as chunks."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import msgspec

from ..core.part import Ending
from . import frames
from .body import Body, Changes
from .chunk_assembler import PLAIN_FIELDS, ChunkAssembler
from .dialect import MARKER, Assembler, Closing, Dialect, Failure, Reader, Usage, Writer, error_object
from .jsonio import Json, count, objects, section

_CONSTRAINTS = {"structured_outputs", "json_schema", "grammar", "regex", "structural_tag", "ebnf"}
_OF_ONE_ATTEMPT = frozenset({"logprobs", "token_ids"})
"""These describe one attempt's tokens, so a reply that was cut leaves them out. They can be very large."""
_FINISH_REASONS = {"done": "stop", "called": "tool_calls", "limit": "length"}


def is_constrained(body: Body) -> bool:
    """Whether a request to an OpenAI-compatible server demands a format."""
    asks = (key for key in body if key in _CONSTRAINTS or key.startswith("guided_"))
    return body.get("response_format", "type") not in (None, "text") or any(map(body.get, asks))


def error_body(failure: Failure) -> Json:
    return failure.marked({"error": error_object(failure) | {"param": None}})


class ChunkedDialect(Dialect):
    CHOICES = "choices"
    OBJECT: ClassVar[str]
    """What a whole reply calls itself."""
    keepalive = b": keep-alive\n\n"

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        self.constrained = is_constrained(body)
        self.several_choices = body.get("n") not in (None, 1)
        self.own_head = {"id": "loop-guard", "object": self.OBJECT, "created": 0, "model": self.model}
        """Names a reply for which the upstream has sent nothing."""

    def parse_reply(self, data: bytes | bytearray) -> Any:
        return Body(data).parsed_but("choices", _OF_ONE_ATTEMPT)

    @staticmethod
    def usage(reply: Json) -> Usage:
        usage = section(reply.get("usage"))
        return Usage(count(usage.get("prompt_tokens")), count(usage.get("completion_tokens")), usage)

    @classmethod
    def error(cls, failure: Failure) -> Json:
        return error_body(failure)

    def as_stream(self) -> tuple[Changes, Assembler] | None:
        if not PLAIN_FIELDS.issuperset(key for key in self.body if key in PLAIN_FIELDS or self.body.get(key)):
            return None
        return {("stream",): True, ("stream_options",): {"include_usage": True}}, ChunkAssembler(self.OBJECT)

    def reply_with(self, last: Json, said: Json, closing: Closing) -> Json:
        """A whole reply in the frame of the `last` attempt, whose one choice has the fields in `said`."""
        old = next(iter(objects(last.get("choices"))), {})
        choice = {"index": 0} | {key: None if key in _OF_ONE_ATTEMPT else value for key, value in old.items()}
        choice |= said | {"finish_reason": _finish_reason(closing)}
        return self.own_head | last | {"choices": [choice], "usage": _usage(closing.usage), MARKER: closing.marker}


def ending_in(reply: Json, choice: Json) -> Ending:
    """How a choice of a whole reply ended. Ollama's silent stop has a null for its reason, and counts no tokens."""
    reason = choice.get("finish_reason", "")
    return "silent" if reason is None and not ChunkedDialect.usage(reply).output_tokens else _ending(reason)


def _ending(reason: object) -> Ending:
    if reason in ("length", "model_length"):
        return "limit"
    return "error" if reason == "error" else "done"


def _finish_reason(closing: Closing) -> str:
    """A reason such as `content_filter` says more than ours would."""
    plain = closing.reason in (None, "", *_FINISH_REASONS.values())
    return _FINISH_REASONS[closing.stop] if plain else str(closing.reason)


def _usage(usage: Usage) -> Json:
    prompt, completion = usage.input_tokens or 0, usage.output_tokens or 0
    others = {key: value for key, value in usage.native.items() if key != "completion_tokens_details"}
    return others | {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


class Delta(msgspec.Struct, gc=False):
    content: Any = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_details: Any = None
    tool_calls: Any = None
    function_call: Any = None
    executed_tools: Any = None
    refusal: Any = None
    images: Any = None


class ChunkChoice(msgspec.Struct, gc=False):
    index: int | None = None
    delta: Delta | None = None
    text: Any = None
    finish_reason: str | None = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[ChunkChoice] | None = None
    usage: Any = None
    error: Any = None


_DECODER = msgspec.json.Decoder(_Chunk)


class ChunkReader(Reader):
    @abstractmethod
    def read_choice(self, choice: ChunkChoice) -> None:
        """Add what the choice says to the attempt."""

    def read(self, frame: bytes) -> None:
        chunk = frames.decode(frame, _DECODER)
        if chunk is None:
            if frames.data_of(frame) == b"[DONE]":  # some servers send no finish reason
                self.attempt.end("done")
            elif frame.startswith(b"error:"):  # older builds of llama.cpp name the field so
                self.end_in_error(frames.payload(b"data:" + frame.removeprefix(b"error:")))
            return
        if chunk.usage:
            self.usage = ChunkedDialect.usage({"usage": chunk.usage})
        if chunk.error:
            self.end_in_error(chunk.error)
        for choice in chunk.choices or ():
            if choice.index:
                continue  # a further choice, which is not judged
            self.read_choice(choice)
            if choice.finish_reason:
                self.reason = choice.finish_reason
                self.attempt.end(_ending(choice.finish_reason))


class ChunkWriter(Writer):
    def __init__(self, dialect: ChunkedDialect, sent: Sequence[bytes], chunk_object: str) -> None:
        # Azure's first chunk has no choices, and a blank id.
        first = next((chunk for frame in sent if (chunk := frames.payload(frame)) and chunk.get("choices")), {})
        self.has_begun = bool(first)
        self._head = {key: first.get(key, value) for key, value in dialect.own_head.items()} | {"object": chunk_object}
        self._wants_usage = bool(dialect.body.get("stream_options", "include_usage"))

    @abstractmethod
    def nothing_said(self) -> Json:
        """The fields of a choice that adds nothing."""

    def chunk(self, said: Json, finish: str | None = None, extra: Json | None = None) -> bytes:
        choice = {"index": 0, **said, "finish_reason": finish}
        return frames.encode(self._head | {"choices": [choice]} | (extra or {}))

    def end(self, closing: Closing) -> bytes:
        marker, usage = {MARKER: closing.marker}, {"usage": _usage(closing.usage)}
        # A client that did not ask for usage may not expect a chunk with no choices.
        extra = marker | usage if closing.usage.native and not self._wants_usage else marker
        last = frames.encode(self._head | {"choices": []} | usage | marker) if self._wants_usage else b""
        return self.chunk(self.nothing_said(), _finish_reason(closing), extra) + last + b"data: [DONE]\n\n"

    def fail(self, failure: Failure) -> bytes:
        return frames.encode(error_body(failure))

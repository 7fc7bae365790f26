"""OpenAI's legacy Completions. There are no roles, so a retry gives no notice and only extends the prompt."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ..core.attempt import Attempt
from ..core.block import Block
from ..core.follow_up import Turn
from ..core.part import Part
from ..core.transcript import Entry, Human
from . import frames
from .body import Body, Changes
from .chat import DONE, Chat, ending_of, finish_reason, is_constrained, usage_object
from .chat_assembler import PLAIN_FIELDS
from .dialect import MARKER, Assembler, Choice, Closing, Dialect, Failure, Fields, Reader, Usage, Writer
from .jsonio import Json, objects, section, string

_OF_ONE_ATTEMPT = frozenset({"logprobs", "token_ids", "prompt_logprobs", "prompt_token_ids"})
_PLAIN_FIELDS = PLAIN_FIELDS | {"prompt", "suffix"}


class Completions(Dialect):
    PATHS = ("/completions",)
    FIELDS = Fields(
        max_tokens=[("max_tokens",)],
        temperature=[("temperature",)],
        frequency_penalty=[("frequency_penalty",)],
        penalty_tokens=[("repeat_last_n",)],
    )
    CHOICES = "choices"
    keepalive = Chat.keepalive
    has_roles = False

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        prompt = body.get("prompt")
        is_batch = isinstance(prompt, list) and not all(type(item) is int for item in prompt)
        self._prompts: list[Any] = prompt if is_batch else [prompt]
        self._is_batch = is_batch
        self.constrained = is_constrained(body)
        self.several_choices = body.get("n") not in (None, 1) or len(self._prompts) > 1
        if not isinstance(self._prompts[0], str):  # text cannot be added to token ids
            self.retry = "same-messages"
        self.unguardable = "an echoed prompt" if body.get("echo") else ""

    def history(self) -> Iterator[Entry]:
        return (Human(string(prompt)) for prompt in self._prompts)

    @staticmethod
    def entries(message: Json) -> Iterator[Entry]:
        yield Human(string(message.get("prompt")))

    def add_turns(self, turns: Sequence[Turn], *, reasoning_field: bool) -> Changes:
        prompt = self._prompts[0] + turns[0].text
        return {("prompt",): [prompt] if self._is_batch else prompt}

    def parse_reply(self, data: bytes | bytearray) -> Any:
        return Body(data).parsed_but("choices", _OF_ONE_ATTEMPT)

    @staticmethod
    def choices(reply: Json) -> list[Choice]:
        has_usage = bool(Chat.usage(reply).output_tokens)
        return [
            Choice(
                parts=[Part("text", choice["text"])],
                ending=ending_of(reason) if (reason := choice.get("finish_reason")) or has_usage else "silent",
                reason=reason,
            )
            for choice in objects(reply.get("choices"))
            if isinstance(choice.get("text"), str)
        ]

    @staticmethod
    def usage(reply: Json) -> Usage:
        return Chat.usage(reply)

    def write_reply(self, last: Json, parts: Sequence[Part], closing: Closing) -> Json:
        old = next(iter(objects(last.get("choices"))), {})
        choice = _choice("") | {key: None if key in _OF_ONE_ATTEMPT else value for key, value in old.items()}
        choice |= {"text": "".join([part.text for part in parts]), "finish_reason": finish_reason(closing)}
        ending = {"choices": [choice], "usage": usage_object(closing.usage), MARKER: closing.marker}
        return self.own_head | last | ending

    @classmethod
    def error(cls, failure: Failure) -> Json:
        return Chat.error(failure)

    def reader(self, attempt: Attempt) -> Reader:
        return _Reader(attempt)

    def writer(self, frames: Sequence[bytes], blocks: Sequence[Block]) -> Writer:
        return _Writer(self, frames)

    def as_stream(self) -> tuple[Changes, Assembler] | None:
        asked = {key for key in self.body if self.body.get(key) is not None and self.body.get(key) is not False}
        if not asked - {"n"} <= _PLAIN_FIELDS:
            return None
        return {("stream",): True, ("stream_options",): {"include_usage": True}}, _Assembler()

    @property
    def own_head(self) -> Json:
        """Names a reply for which the upstream has sent nothing."""
        return {"id": "cmpl-loop-guard", "object": "text_completion", "created": 0, "model": self.model}


def _choice(text: str, reason: str | None = None) -> Json:
    return {"index": 0, "text": text, "logprobs": None, "finish_reason": reason}


class _Choice(msgspec.Struct, gc=False):
    text: str | None = None
    finish_reason: str | None = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None


_DECODER = msgspec.json.Decoder(_Chunk)


class _Reader(Reader):
    def read(self, frame: bytes) -> None:
        chunk = frames.decode(frame, _DECODER)
        if chunk is None:
            if frames.data_of(frame) == b"[DONE]":
                self.attempt.end("done")
            return
        if chunk.usage:
            self.usage = Chat.usage({"usage": chunk.usage})
        if chunk.error:
            self.error = section(chunk.error) or {"message": chunk.error}
            self.attempt.end("error")
        for choice in chunk.choices or ():
            if choice.text:
                self.attempt.add("text", "text", choice.text)
            if choice.finish_reason:
                self.reason = choice.finish_reason
                self.attempt.end(ending_of(choice.finish_reason))


class _Writer(Writer):
    def __init__(self, dialect: Completions, sent: Sequence[bytes]) -> None:
        first = next((chunk for frame in sent if (chunk := frames.payload(frame)) and chunk.get("choices")), {})
        self._head = {key: first.get(key, value) for key, value in dialect.own_head.items()}
        self._wants_usage = bool(dialect.body.get("stream_options", "include_usage"))

    def write(self, part: Part) -> bytes:
        return frames.encode(self._head | {"choices": [_choice(part.text)]}) if part.text else b""

    def end(self, closing: Closing) -> bytes:
        last = self._head | {"choices": [_choice("", finish_reason(closing))], MARKER: closing.marker}
        usage = {"usage": usage_object(closing.usage)}
        if self._wants_usage:
            return frames.encode(last) + frames.encode(last | {"choices": []} | usage) + DONE
        return frames.encode(last | usage if closing.usage.native else last) + DONE

    def fail(self, failure: Failure) -> bytes:
        return frames.encode(Chat.error(failure))


class _Assembler:
    def __init__(self) -> None:
        self._reply: Json = {}
        self._choice: Json = {}
        self._text = io.StringIO(newline="")

    def add(self, frame: bytes) -> None:
        chunk = frames.payload(frame) or {}
        for choice in objects(chunk.get("choices")):
            self._text.write(string(choice.get("text")))
            self._choice |= choice
        self._reply |= {key: value for key, value in chunk.items() if value}

    def reply(self) -> Json:
        return self._reply | {"choices": [self._choice | {"text": self._text.getvalue()}]}

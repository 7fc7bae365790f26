"""OpenAI's legacy Completions. There are no roles, so a retry gives no notice and only extends the prompt."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..core.attempt import Attempt
from ..core.block import Block
from ..core.follow_up import Turn
from ..core.part import Part
from ..core.transcript import Entry, Human
from .body import Body, Changes
from .dialect import Choice, Closing, Fields, Reader, Writer
from .jsonio import Json, count, objects, string
from .openai_chunks import ChunkChoice, ChunkedDialect, ChunkReader, ChunkWriter, ending_in


class Completions(ChunkedDialect):
    PATHS = ("/completions",)
    FIELDS = Fields(
        max_tokens=[("max_tokens",)],
        temperature=[("temperature",)],
        frequency_penalty=[("frequency_penalty",)],
        penalty_tokens=[("repeat_last_n",)],
    )
    OBJECT = "text_completion"
    has_roles = False

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        prompt = body.get("prompt")
        self._is_batch = isinstance(prompt, list) and not all(type(item) is int for item in prompt)
        self._prompts: list[Any] = prompt if self._is_batch else [prompt]
        self.several_choices |= len(self._prompts) > 1
        if not isinstance(self._prompts[0], str):  # text cannot be added to token ids
            self.retry = "same-messages"
        # The prompt's own repetition would be taken for the model's, and not every server does echo it.
        self.unguardable = "an echoed prompt" if body.get("echo") else ""

    def history(self) -> Iterator[Entry]:
        return (Human(string(prompt)) for prompt in self._prompts)

    @staticmethod
    def entries(message: Json) -> Iterator[Entry]:
        yield Human(string(message.get("prompt")))

    def add_turns(self, turns: Sequence[Turn], *, reasoning_field: bool) -> Changes:
        prompt = self._prompts[0] + turns[0].text
        return {("prompt",): [prompt] if self._is_batch else prompt}

    def prompt_number(self, choice: Json) -> int:
        return (count(choice.get("index")) or 0) // (count(self.body.get("n")) or 1)

    @staticmethod
    def choices(reply: Json) -> list[Choice]:
        return [
            Choice(
                parts=[Part("text", choice["text"])],
                ending=ending_in(reply, choice),
                reason=choice.get("finish_reason"),
            )
            for choice in objects(reply.get("choices"))
            if isinstance(choice.get("text"), str)
        ]

    def write_reply(self, last: Json, parts: Sequence[Part], closing: Closing) -> Json:
        return self.reply_with(last, _saying("".join([part.text for part in parts])), closing)

    def reader(self, attempt: Attempt) -> Reader:
        return _Reader(attempt)

    def writer(self, frames: Sequence[bytes], blocks: Sequence[Block]) -> Writer:
        return _Writer(self, frames, self.OBJECT)


def _saying(text: str) -> Json:
    return {"text": text, "logprobs": None}


class _Reader(ChunkReader):
    def read_choice(self, choice: ChunkChoice) -> None:
        if choice.text and type(choice.text) is str:
            self.attempt.add("text", "text", choice.text)


class _Writer(ChunkWriter):
    def write(self, part: Part) -> bytes:
        return self.chunk(_saying(part.text)) if part.text else b""

    def nothing_said(self) -> Json:
        return _saying("")

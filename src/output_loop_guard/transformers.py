"""Stops the looping rows of a batch in Hugging Face `generate()`, and lets the other rows go on.

`generate()` calls a stopping criterion after each new token. Each row moves through these states:

    running --end token, padding or the token limit--> finished
    running --a loop--> stopped

This module imports neither torch nor transformers. It only calls methods of the objects that it is given.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from .core import think
from .core.block import Block, Watch
from .core.recovery import Recovery
from .core.transcript import Human, Transcript
from .core.trip import new_id
from .detect import Loop
from .errors import GuardError, SettingsError
from .hosts import journal
from .keywords import SettingsKeywords
from .settings import DEFAULTS, Settings

__all__ = ["LoopStopper", "Row"]

_MAX_WAITING_TOKENS = 32
"""A model can loop on bytes that never make a character, so the wait for the rest of one has to end."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True, slots=True)
class Row:
    """What the model wrote for one row of the batch."""

    text: str
    """The new text, without special tokens. If the row was stopped, this is the healthy text before the cut."""
    loop: Loop | None
    """The loop that was found, if any. In a dry run the row goes on, and `text` is whole."""


class LoopStopper:
    """A stopping criterion for one call of `generate()`, with greedy decoding or sampling.

    `max_new_tokens` is the limit that `generate()` is given: a row that reaches it while repeating was a loop.
    `eos_token_id` names the tokens that end a row, where they are not the tokenizer's own end and padding tokens.
    """

    def __init__(
        self,
        tokenizer: Any,
        *,
        max_new_tokens: int,
        eos_token_id: int | Sequence[int] | None = None,
        settings: Settings = DEFAULTS,
        **keywords: Unpack[SettingsKeywords],
    ) -> None:
        if type(max_new_tokens) is not int or max_new_tokens < 1:
            raise SettingsError(f"max_new_tokens must be a whole number from 1 up, not {max_new_tokens!r}")
        if eos_token_id is None:
            eos_token_id = [tokenizer.eos_token_id, tokenizer.pad_token_id]
        self._end_tokens = {eos_token_id} if isinstance(eos_token_id, int) else set(eos_token_id)
        self._tokenizer = tokenizer
        self._max_new_tokens = max_new_tokens
        self._settings = settings.changed(keywords)
        self._rows: list[_RowWatch] = []
        self._prompt_length = self._length = 0
        self._last_tokens: list[int] = []

    @property
    def rows(self) -> list[Row]:
        """The result for each row, in the order of the batch. Read it once `generate()` has returned."""
        return [row.result() for row in self._rows]

    def __call__(self, input_ids: Any, scores: Any = None, **_: Any) -> Any:
        """Take the newest token of each row. Return a tensor that is true for the rows to stop."""
        if self._rows:
            self._check_next_step(input_ids)
        else:
            self._prompt_length = input_ids.shape[1] - 1
            self._rows = [
                _RowWatch(self._tokenizer, tokens[:-1], self._settings, number)
                for number, tokens in enumerate(input_ids.tolist())
            ]
        self._length, self._last_tokens = input_ids.shape[1], input_ids[:, -1].tolist()
        at_limit = self._length - self._prompt_length == self._max_new_tokens
        for row, token in zip(self._rows, self._last_tokens, strict=True):
            ends = token in self._end_tokens
            row.advance(None if ends else token, at_limit=at_limit)
        return input_ids.new_tensor([row.stopped for row in self._rows]).bool()

    def _check_next_step(self, input_ids: Any) -> None:
        """Refuse to go on unless each row is the same as before, and one token longer."""
        if input_ids.shape[1] != self._length + 1 or input_ids[:, -2].tolist() != self._last_tokens:
            raise GuardError(
                "a LoopStopper follows one call of generate(), one token at a time: "
                "make a new one for each call, and do not use it with beam search or assisted decoding"
            )


class _RowWatch:
    def __init__(self, tokenizer: Any, prompt_tokens: list[int], settings: Settings, number: int) -> None:
        self.stopped = False
        self._finished = False
        self._loop: Loop | None = None
        self._settings = settings
        self._model = getattr(tokenizer, "name_or_path", None)
        self._number = number
        self._decoder = _Decoder(tokenizer)
        self._pieces: list[str] = []
        prompt = self._decoder.decode(prompt_tokens)
        watch = Watch(
            settings=settings,
            transcript=Transcript([Human(prompt)]),
            patient=frozenset(),
            judges_reasoning=True,
            constrained=False,
        )
        self._block = Block("text", watch)
        self._judging = True
        # Some chat templates open the reasoning in the prompt, so the model never writes the tag itself.
        self._tag_from_prompt = think.OPEN if prompt.rstrip().endswith(think.OPEN) else ""
        self._block.add(self._tag_from_prompt)

    def advance(self, token: int | None, *, at_limit: bool) -> None:
        """Take the next token, or `None` if the row has ended by itself."""
        if self._finished or self.stopped:
            return
        self._finished = token is None
        text = "" if token is None else self._decoder.add(token)
        if self._finished or at_limit:
            text += self._decoder.flush()
        self._pieces.append(text)
        if not self._judging:
            return
        try:
            # The limit may fall inside a character, and half of one would look like the end of the repetition.
            loop = self._block.add(text.rstrip("\ufffd") if at_limit else text)
            if not loop and (self._finished or at_limit):
                loop = self._block.finish(truncated=not self._finished)
            if loop:
                self._trip(loop)
        except Exception:
            self._judging = False
            logger.exception("the guard failed, so row %d goes on unguarded", self._number)

    def result(self) -> Row:
        text = "".join(self._pieces)
        if self.stopped and self._loop:
            text = text[: self._block.judged_from + self._loop.keep - len(self._tag_from_prompt)]
        return Row(text=text, loop=self._loop)

    def _trip(self, loop: Loop) -> None:
        trip = Recovery(self._settings).charge(loop, new_id(), can_retry=False)
        journal.record(self._settings, trip, host="transformers", model=self._model, session=f"row {self._number}")
        self._loop, self._judging, self.stopped = loop, False, trip.action != "observe"


class _Decoder:
    """Turns tokens into text as they come, at a cost that does not grow with the row.

    A token cannot be decoded alone: it may hold part of a character, and its leading space may depend on the token
    before it. So new tokens wait until they end on a whole character, and are decoded after the ones before them.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._context: list[int] = []
        self._context_chars = 0
        self._waiting: list[int] = []

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def add(self, token: int) -> str:
        self._waiting.append(token)
        text = self._waiting_text()
        if (not text or text.endswith("\ufffd")) and len(self._waiting) < _MAX_WAITING_TOKENS:
            return ""
        self._move_on()
        return text

    def flush(self) -> str:
        text = self._waiting_text()
        self._move_on()
        return text

    def _waiting_text(self) -> str:
        return self.decode(self._context + self._waiting)[self._context_chars :]

    def _move_on(self) -> None:
        if self._waiting:
            self._context, self._waiting = self._waiting, []
            self._context_chars = len(self.decode(self._context))

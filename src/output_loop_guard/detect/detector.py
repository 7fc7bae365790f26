"""Keeps the latest text, and decides when to measure it. Work is due at fixed offsets, so deltas never matter.

The stream is in one of four states:

    fresh     The gate grades each block, and nothing else is done but a rare routine look.
    stale     The gate sees little that is new. Quick looks for short loops are frequent. Full looks, with every
              measure, grow apart as the stretch grows, so that the cost of a character stays flat.
    waiting   A run has the shape of a loop, but may still end by itself. Its verdict is kept ready.
    tripped   The run outlasted every wait. Nothing more is done.
"""

import dataclasses
import math
import sys
from collections import deque
from itertools import islice
from typing import Unpack

from ..errors import SettingsError
from ..keywords import SettingsKeywords
from ..settings import DEFAULTS, Settings
from .allowance import GivenInputs, Inputs
from .gate import BLOCK_CHARS, Gate, has_few_words
from .judge import Judge
from .loop import CHANNELS, Channel, Loop
from .measures import NEAR_CHARS, Measures
from .onset import locate
from .plugin_rules import CHECK_EVERY_CHARS
from .run import Run

HISTORY_CHARS = 65_536
MIN_INTERVAL_CHARS, QUICK_INTERVAL_CHARS, MAX_INTERVAL_CHARS = 32, 512, 16_384
"""The least time between two looks, the most between two quick ones, and the most between two full ones."""
QUICK_RUN_CHARS = NEAR_CHARS * 3 // 4
"""A shorter run of less than two copies is mostly a quotation. Quick looks follow it, and no full one is hastened."""
ROUTINE_CHARS = 3072
"""How often the words of fresh text are counted, to see whether it needs a full look after all."""
SUSPECT_SHARE = 0.6
"""Text is held once a run is this far towards what would be a loop at the token limit."""
LOOKS_TO_CLEAR = 2
"""A few new lines at the very end can hide a run from one look."""

_NEVER = sys.maxsize


class Detector:
    """Watches one block of model output.

    `prompt` is what the human wrote, and `context` is other input, such as tool results. Repetition that either
    contains, or that `prompt` asks for, is left alone. So is any that ends within `tolerate_chars` characters.
    Further keywords are fields of `Settings`.
    """

    def __init__(
        self,
        channel: Channel = "text",
        prompt: str | Inputs | None = None,
        *,
        context: str | None = None,
        settings: Settings = DEFAULTS,
        tolerate_chars: int = 0,
        **keywords: Unpack[SettingsKeywords],
    ) -> None:
        if channel not in CHANNELS:
            raise SettingsError(f"channel must be one of {', '.join(CHANNELS)}, not {channel!r}")
        if type(tolerate_chars) is not int or tolerate_chars < 0:
            raise SettingsError(f"tolerate_chars must be a whole number, 0 or more, not {tolerate_chars!r}")
        self._settings = settings = settings.changed(keywords)
        self._channel = channel
        inputs = GivenInputs(prompt or "", context or "") if prompt is None or isinstance(prompt, str) else prompt
        self._judge = Judge(channel, settings, inputs, tolerate_chars)
        self._measures = Measures(channel, self._judge.rules)
        self._gate = Gate()
        self._blocks: deque[str] = deque(maxlen=HISTORY_CHARS // BLOCK_CHARS)
        self._blocks_end = 0
        self._pending: list[str] = []  # the text after the last whole block
        # With the plugin's thresholds, quick looks never stop.
        self._always_every = self._judge.rules.in_use and (settings.check_every_chars or CHECK_EVERY_CHARS)
        self._quick_at, self._full_at = self._always_every or _NEVER, _NEVER
        self._due = self._chars_to_due = min(BLOCK_CHARS, self._quick_at)  # the offset of the next work
        self._longest_run = 0  # at the last full look
        self._doubts = 0  # the full looks that must find nothing before held text is let go
        self._held_from: int | None = None
        self._waiting: Loop | None = None
        self._loop: Loop | None = None

    @property
    def safe(self) -> int:
        """The offset up to which the text is beyond suspicion. It never falls."""
        return self._due - self._chars_to_due if self._held_from is None else self._held_from

    def feed(self, delta: str) -> Loop | None:
        """Take the next piece of text. Once there is a loop, every call returns it."""
        if delta:
            self._pending.append(delta)
        self._chars_to_due = left = self._chars_to_due - len(delta)
        return None if left > 0 else self._advance(len(delta))

    def finish(self, truncated: bool) -> Loop | None:
        """Give the verdict at the end. Output that hit the token limit while it was repeating is a loop."""
        if truncated and not self._loop and self._settings.enabled:
            rest = "".join(self._pending)
            end = self._blocks_end + len(rest)
            text, runs = self._measure_back(rest, end, HISTORY_CHARS)
            for run in runs:
                need = self._judge.needed_chars(run, truncated=True)
                if run.chars >= need and run.chars >= self._judge.allowed_chars(run, text[-run.chars :]):
                    return self._describe(run, text, end)
        return self._loop

    def _advance(self, delta_chars: int) -> Loop | None:
        """Do all the work that is due in the pending text. Once there is no more to find, work stays due for good."""
        fed = self._due - self._chars_to_due
        text, base, gate = "".join(self._pending), self._blocks_end, self._gate
        while (end := self._due) <= fed and not self._loop and self._settings.enabled:
            rest = text[self._blocks_end - base : end - base]
            if len(rest) == BLOCK_CHARS:
                self._grade(rest)
                rest = ""
            if end >= self._quick_at or end >= self._full_at:
                self._look(rest, end)
            if not (self._loop or (gate.stale_chars and (self._doubts or gate.copying))):
                self._held_from = None
            elif self._held_from is None:  # a host may have passed on all that came before this delta
                self._held_from = max(fed - delta_chars, end - BLOCK_CHARS)
            if not self._loop:
                self._due = min(self._blocks_end + BLOCK_CHARS, self._quick_at, self._full_at)
        self._chars_to_due = self._due - fed
        self._pending = [text[self._blocks_end - base :]] if self._chars_to_due > 0 else []
        return self._loop

    def _grade(self, block: str) -> None:
        """Pass a block through the gate, and start or stop the looks."""
        was_stale = self._gate.stale_chars
        stale = self._gate.take(block)
        self._blocks.append(block)
        self._blocks_end = end = self._blocks_end + BLOCK_CHARS
        if stale and not was_stale:
            self._full_at, self._doubts = end, 0
        elif was_stale and not stale and not self._always_every:
            self._quick_at, self._full_at = _NEVER, self._full_at if self._stretch else _NEVER
        if end % ROUTINE_CHARS == 0 and self._stretch < NEAR_CHARS and has_few_words(self._recent("", NEAR_CHARS)):
            self._full_at, self._longest_run = end, NEAR_CHARS

    @property
    def _stretch(self) -> int:
        """How long the stream has said little that is new, by the gate or by the last full look."""
        unseen_by_gate = self._longest_run if self._longest_run >= NEAR_CHARS else 0
        return min(max(self._gate.stale_chars, unseen_by_gate), HISTORY_CHARS)

    def _recent(self, rest: str, chars: int) -> str:
        return "".join([*islice(self._blocks, max(0, len(self._blocks) - chars // BLOCK_CHARS), None), rest])

    def _measure_back(self, rest: str, end: int, stretch: int) -> tuple[str, list[Run]]:
        """Measure the stale stretch, and reach further back for as long as a run fills all that was looked at."""
        reach = NEAR_CHARS + 2 * self._stretch
        while True:
            text = self._recent(rest, reach)
            runs = self._measures.take(text, end, stretch)
            if reach >= min(end, HISTORY_CHARS) or not any(run.fills(text) for run in runs):
                return text, runs
            reach *= 4

    def _look(self, rest: str, end: int) -> None:
        """Measure the latest text, and trip if a run has the shape of a loop and has outlasted every wait."""
        judge, full = self._judge, end >= self._full_at
        if full or self._always_every:
            text, runs = self._measure_back(rest, end, self._stretch if full else 0)
        else:  # a run that began before a quick look's reach is left to the full ones
            text = self._recent(rest, NEAR_CHARS)
            runs = [run for run in self._measures.take(text, end, None) if len(text) == end or not run.fills(text)]
        waiting, chars_to_go = None, float(HISTORY_CHARS)
        for run in runs:
            missing = judge.needed_chars(run) - run.chars
            if missing <= 0:
                loop = self._describe(run, text, end)
                waiting = waiting or loop
                chars = end - loop.start if loop.start < end - len(text) else min(end - loop.start, run.chars)
                missing = judge.wait_chars(run, text[-run.chars :]) - chars
                if missing <= 0:
                    self._loop = loop
                    return
            chars_to_go = min(chars_to_go, missing)
        if full:
            self._waiting = waiting
        self._plan(runs, end, max(math.ceil(chars_to_go), MIN_INTERVAL_CHARS), full=full)

    def _plan(self, runs: list[Run], end: int, chars_to_go: int, *, full: bool) -> None:
        """Set the next looks. `chars_to_go` is how soon one of `runs` could trip."""
        if full:
            self._longest_run = max((run.chars for run in runs if run.copies >= 2), default=0)
            interval = min(max(self._stretch * 2 // 3, BLOCK_CHARS), MAX_INTERVAL_CHARS)
            if self._doubts and not runs:
                interval = QUICK_INTERVAL_CHARS
            self._full_at = end + interval if self._stretch else _NEVER
        left_to_quick = QUICK_RUN_CHARS if self._gate.stale_chars else 0
        if any(run.copies >= 2 or run.chars >= left_to_quick for run in runs):
            self._full_at = min(self._full_at, end + max(chars_to_go, self._stretch // 10))
        sentences = [run for run in runs if run.material == "prose" and run.chars > BLOCK_CHARS]
        # An answer that is already held cannot trip before its promised length, so it gains nothing from haste.
        urgent = not self._judge.promised if self._doubts else bool(sentences)
        quick = min(chars_to_go, QUICK_INTERVAL_CHARS // (2 if urgent else 1))
        quick = self._always_every or self._settings.check_every_chars or quick
        self._quick_at = end + quick if self._always_every or self._gate.stale_chars else _NEVER
        suspect = any(run.chars >= SUSPECT_SHARE * self._judge.needed_chars(run, truncated=True) for run in runs)
        suspect = suspect or any(run.measure == "shuffled" for run in sentences)
        self._doubts = LOOKS_TO_CLEAR if suspect else max(0, self._doubts - full)

    def _describe(self, run: Run, text: str, end: int) -> Loop:
        """A run that fills the whole history began earlier, and the verdict that is waiting knows where."""
        earlier = self._waiting
        if earlier and earlier.start < end - len(text) and len(text) >= HISTORY_CHARS and run.fills(text):
            copies = earlier.period and (end - earlier.start) // earlier.period
            return dataclasses.replace(earlier, seen_at=end, copies=copies)
        return locate(run, text, end, self._channel)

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
from collections import deque
from itertools import islice
from typing import Unpack

from ..errors import SettingsError
from ..keywords import SettingsKeywords
from ..settings import DEFAULTS, Settings
from .allowance import GivenInputs, Inputs
from .coverage import LATEST_CHARS, recycled
from .cycles import counters, cycles
from .gate import BLOCK_CHARS, Gate
from .gibberish import gibberish
from .judge import Judge
from .loop import CHANNELS, Channel, Loop
from .material import with_whitespace
from .onset import locate
from .plugin_rules import CHECK_EVERY_CHARS
from .run import Run

HISTORY_CHARS = 65_536
NEAR_CHARS = 2048
"""How far a quick look reaches back, and a full one beyond the stale stretch, since the first copies are not stale."""
MIN_INTERVAL_CHARS = 32
QUICK_INTERVAL_CHARS = 512
MAX_INTERVAL_CHARS = 16_384
ROUTINE_CHARS = {"reasoning": 8192, "text": 3072, "tool": 3072}
"""How often fresh text gets a full look. Some repetition escapes the gate, and the backstop must find it."""
STRETCH_CHARS = {"counter": 512, "phrases": 2048, "masked": 12_288}
"""The stale stretch from which on a costly measure is taken. Most are a short quotation, and end long before."""
EXPLAINED_SHARE = 0.8
"""Where a cycle or a counter is this much of another run, it is the better account, and is judged alone."""
SUSPECT_SHARE = 0.6
"""Text is held once a run is this far towards what would be a loop at the token limit."""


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
        self._gate: Gate | None = None  # a short reply pays for no compressor
        self._blocks: deque[str] = deque(maxlen=HISTORY_CHARS // BLOCK_CHARS)
        self._blocks_end = 0
        self._pending: list[str] = []  # the text after the last whole block
        self._quick_at: float = (
            (settings.check_every_chars or CHECK_EVERY_CHARS) if self._judge.rules.in_use else math.inf
        )
        self._full_at: float = math.inf
        self._due = int(min(BLOCK_CHARS, self._quick_at))  # the offset of the next work
        self._chars_to_due = self._due
        self._longest_run = 0  # at the last full look
        self._counted_to = 0  # the end of the last cycle that has the user's own count of copies
        self._suspect = False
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
        """Do all the work that is due in the pending text."""
        fed = self._due - self._chars_to_due
        text, base = "".join(self._pending), self._blocks_end
        while (end := self._due) <= fed and not self._loop and self._settings.enabled:
            rest = text[self._blocks_end - base : end - base]
            if len(rest) == BLOCK_CHARS:
                self._grade(rest)
                rest = ""
            if end >= self._quick_at or end >= self._full_at:
                self._look(rest, end)
            if not (self._loop or (self._gate and self._gate.stale_chars and (self._suspect or self._gate.copying))):
                self._held_from = None
            elif self._held_from is None:  # a host may have passed on all that came before this delta
                self._held_from = max(fed - delta_chars, end - BLOCK_CHARS)
            self._due = int(min(self._blocks_end + BLOCK_CHARS, self._quick_at, self._full_at))
        self._pending = [text[self._blocks_end - base :]] if self._due > fed and not self._loop else []
        self._chars_to_due = self._due - fed
        return self._loop

    def _grade(self, block: str) -> None:
        gate = self._gate = self._gate or Gate()
        gate.take(block)
        self._blocks.append(block)
        self._blocks_end += BLOCK_CHARS
        if gate.stale_chars == BLOCK_CHARS:
            self._full_at, self._suspect = self._blocks_end, False
        elif not gate.stale_chars and self._quick_at < math.inf and not self._judge.rules.in_use:
            self._quick_at = math.inf  # the stretch is over
            if not self._stretch:
                self._full_at = math.inf
        if self._blocks_end % ROUTINE_CHARS[self._channel] == 0 and self._stretch < STRETCH_CHARS["phrases"]:
            self._full_at = self._blocks_end

    def _recent(self, rest: str, chars: int) -> str:
        return "".join([*islice(self._blocks, max(0, len(self._blocks) - chars // BLOCK_CHARS), None), rest])

    def _measure_back(self, rest: str, end: int, stretch: int) -> tuple[str, list[Run]]:
        """Take a full look, and reach further back for as long as a run fills all that was looked at."""
        reach = NEAR_CHARS + 2 * self._stretch
        while True:
            text = self._recent(rest, reach)
            runs = self._measure(text, end, stretch)
            if reach >= min(end, HISTORY_CHARS) or not any(_fills(run, text) for run in runs):
                return text, runs
            reach *= 4

    def _measure(self, text: str, end: int, stretch: int) -> list[Run]:
        """The runs that `text` ends in, the best account first."""
        channel, judge = self._channel, self._judge
        runs = list(cycles(text, channel))
        if any(judge.is_literal(run) and run.copies > 4 and run.signal != "flat-tic" for run in runs):
            self._counted_to = end
        text = text[max(0, len(text) - (end - self._counted_to)) :]
        if stretch >= STRETCH_CHARS["counter"] and not any(_fills(run, text) for run in runs):
            runs += counters(text, channel)
        spaced = with_whitespace(text) if channel == "tool" else text
        costly = stretch >= STRETCH_CHARS["phrases"]
        others = list(judge.rules.dense(spaced, calibrated=costly))
        if not any(_fills(run, text) for run in runs):
            others += recycled(spaced if stretch else spaced[-2 * NEAR_CHARS :], channel, "lines")
            if costly:
                others += [*recycled(spaced, channel, "phrases"), *gibberish(spaced)]
            if stretch >= STRETCH_CHARS["masked"]:
                others += recycled(spaced, channel, "masked")
        if others:  # a cycle or a counter that has just ended still explains the text
            before = text[:-LATEST_CHARS]
            exact = [*runs, *cycles(before, channel), *(counters(before, channel) if stretch else ())]
            explained = max((run.chars + LATEST_CHARS for run in exact if run.copies >= 2), default=0)
            runs += [run for run in others if EXPLAINED_SHARE * run.chars > explained or run.measure == "plugin"]
        return runs

    def _look(self, rest: str, end: int) -> None:
        """Measure the latest text, trip if a run has outlasted every wait, and plan the next look."""
        judge, full = self._judge, end >= self._full_at
        if full or judge.rules.in_use:
            routine = end % ROUTINE_CHARS[self._channel] == 0 or self._longest_run >= NEAR_CHARS // 2
            stretch = max(self._stretch, STRETCH_CHARS["phrases"] * routine)
            text, runs = self._measure_back(rest, end, stretch if full else 0)
        else:
            text = self._recent(rest, NEAR_CHARS)
            runs = [run for run in self._measure(text, end, 0) if len(text) == end or not _fills(run, text)]
        waiting, chars_to_go = None, math.inf
        for run in runs:
            missing = min(judge.needed_chars(run) - run.chars, HISTORY_CHARS)
            if missing <= 0:
                loop = self._describe(run, text, end)
                waiting = waiting or loop
                chars = end - loop.start if loop.start < end - len(text) else min(end - loop.start, run.chars)
                missing = judge.wait_chars(run, text[-run.chars :]) - chars
                if missing <= 0:
                    self._loop = loop
                    return
            chars_to_go = min(chars_to_go, max(missing, MIN_INTERVAL_CHARS) // 1 + 1)
        suspect = any(run.chars >= SUSPECT_SHARE * judge.needed_chars(run, truncated=True) for run in runs)
        self._suspect = suspect or (self._suspect and not full)
        if full:
            self._waiting = waiting
            self._longest_run = max((run.chars for run in runs if run.copies >= 2), default=0)
            interval = min(max(self._stretch * 2 // 3, BLOCK_CHARS), MAX_INTERVAL_CHARS)
            self._full_at = end + interval if self._stretch else math.inf
        self._full_at = min(self._full_at, end + max(chars_to_go, self._stretch // 10))
        every = self._settings.check_every_chars
        if judge.rules.in_use:
            self._quick_at = end + (every or CHECK_EVERY_CHARS)
        elif self._gate and self._gate.stale_chars:
            self._quick_at = end + (every or math.ceil(min(chars_to_go, QUICK_INTERVAL_CHARS)))
        else:
            self._quick_at = math.inf

    @property
    def _stretch(self) -> int:
        """How long the stream has said little that is new, by the gate or by the last full look."""
        unseen_by_gate = self._longest_run if self._longest_run >= NEAR_CHARS // 2 else 0
        return min(max(self._gate.stale_chars if self._gate else 0, unseen_by_gate), HISTORY_CHARS)

    def _describe(self, run: Run, text: str, end: int) -> Loop:
        """A run that fills the whole history began earlier, and the verdict that is waiting knows where."""
        earlier = self._waiting
        if earlier and earlier.start < end - len(text) and len(text) >= HISTORY_CHARS and _fills(run, text):
            copies = earlier.period and (end - earlier.start) // earlier.period
            return dataclasses.replace(earlier, seen_at=end, copies=copies)
        return locate(run, text, end, self._channel)


def _fills(run: Run, text: str) -> bool:
    """Whether `run` may have begun before `text` does."""
    return run.copies >= 2 and len(text) - run.chars < min(run.distinct_chars, len(text) / 8) + 16

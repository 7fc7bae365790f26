"""Decides when to look. All work is due at fixed offsets, so the split into deltas never changes a verdict."""

import dataclasses
import sys
from collections import deque
from typing import Any

from ..errors import SettingsError
from ..settings import Settings
from .allowance import Allowance, GivenInputs, Inputs
from .evidence import HISTORY_CHARS, Tail
from .inspector import Inspector, has_literal_thresholds
from .loop import CHANNELS, Channel, Loop
from .novelty import BLOCK_CHARS, CALM_BLOCK_CHARS, ECHO, FRESH, STALE, TURNING, Gauge

MAX_CREDIT = 6
"""A stale stretch survives two fresh blocks for each stale one, up to this many."""
SLOWING = 4
MIN_INTERVAL_CHARS = 128
MAX_INTERVAL_CHARS = 2048
"""Inspections grow apart with the stretch, so the cost of a character stays flat."""
RECYCLING_INTERVAL_CHARS = 512
"""Filler is cut in time however long the stretch before it."""
LITERAL_INTERVAL_CHARS = 64
MAX_KEPT_CHARS = HISTORY_CHARS + 4096

_DEFAULTS = Settings()
_NEVER = sys.maxsize


class Detector:
    """Watches one block of model output.

    `prompt` is what the human wrote, and `context` is other input, such as tool results. Repetition that
    either contains, or that `prompt` asks for, is left alone. `patience` multiplies every threshold.
    Further keywords are fields of `Settings`.
    """

    __slots__ = (
        "_block_chars",
        "_blocks",
        "_channel",
        "_conversation",
        "_credit",
        "_due",
        "_echo",
        "_gauge",
        "_held_from",
        "_inspect_at",
        "_inspected",
        "_inspector",
        "_kept_from",
        "_literal",
        "_loop",
        "_offset",
        "_patience",
        "_pending",
        "_room",
        "_settings",
        "_stale_from",
        "_tolerate_chars",
    )

    def __init__(
        self,
        channel: Channel = "text",
        prompt: str | Inputs | None = None,
        *,
        context: str | None = None,
        settings: Settings = _DEFAULTS,
        tolerate_chars: int = 0,
        patience: float = 1.0,
        **overrides: Any,
    ) -> None:
        if channel not in CHANNELS:
            raise SettingsError(f"channel must be one of {', '.join(CHANNELS)}, not {channel!r}")
        if not patience >= 1:
            raise SettingsError(f"patience must be 1 or more, not {patience!r}")
        if overrides:
            settings = dataclasses.replace(settings, **settings.checked(overrides))
        self._channel = channel
        self._settings = settings
        self._patience = patience
        self._conversation = (
            GivenInputs(prompt or "", context or "") if prompt is None or isinstance(prompt, str) else prompt
        )
        self._tolerate_chars = tolerate_chars
        self._literal = has_literal_thresholds(settings)
        self._blocks: deque[str] = deque([""])
        self._kept_from = 0  # where the first block starts
        self._offset = 0  # where the last whole block ends
        self._pending: list[str] = []  # the text after it
        self._gauge: Gauge | None = None
        self._inspector: Inspector | None = None
        self._echo = False
        self._credit = 0
        self._stale_from = self._inspected = 0
        self._held_from: int | None = None
        self._inspect_at = (settings.check_every_chars or LITERAL_INTERVAL_CHARS) if self._literal else _NEVER
        self._block_chars = CALM_BLOCK_CHARS[channel]
        # The pending length at which work is due; 0 once there is nothing more to find.
        self._due = min(self._block_chars, self._inspect_at) if settings.enabled else 0
        self._room = self._due  # how much of that is left
        self._loop: Loop | None = None

    @property
    def safe(self) -> int:
        """The offset up to which the text is beyond suspicion. It never falls."""
        return self._offset + self._due - self._room if self._held_from is None else self._held_from

    @property
    def room(self) -> int:
        """Less than this much more text is sure to be safe, so a caller may feed it later, in one piece."""
        return self._room if self._held_from is None else 0

    @property
    def overlooked(self) -> Loop | None:
        """A loop under way that only `patience` lets run. If the model hits its token limit now, it was one."""
        return self._inspector.overlooked if self._inspector and self._credit else None

    def feed(self, delta: str) -> Loop | None:
        """Take the next piece of text. Once there is a loop, every call returns it."""
        if not delta:
            return self._loop
        self._pending.append(delta)
        self._room = room = self._room - len(delta)
        return None if room > 0 else self._advance()

    def finish(self, truncated: bool) -> Loop | None:
        """Give the verdict at the end. Output that hit the token limit while it was repeating is a loop."""
        return self._loop or (self.overlooked if truncated else None)

    def _advance(self) -> Loop | None:
        text = "".join(self._pending)
        if not self._due:
            self._offset += len(text)
            self._pending, self._room = [], 0
            return self._loop
        at = 0
        while len(text) >= at + self._due:
            rest = text[at : at + self._due]
            if self._due == self._block_chars:
                at += self._due
                self._offset += self._due
                if self._gauge is None:  # a short reply pays for no compressor
                    self._gauge = Gauge(self._channel)
                grade = self._gauge.grade(rest, self._blocks[-1])
                self._blocks.append(rest)
                if self._offset - self._kept_from > MAX_KEPT_CHARS:
                    self._forget()
                if grade or self._credit:
                    self._follow(grade, recycling=self._gauge.recycling)
                elif not self._literal:
                    continue
                rest = ""
            if self._inspect_at <= self._offset + len(rest) and self._inspect(rest):
                self._pending, self._due, self._room = [], 0, 0
                return self._loop
            self._due = min(self._block_chars, self._inspect_at - self._offset)
        self._pending = [text[at:]]
        self._room = self._due + at - len(text)
        return None

    def _forget(self) -> None:
        while self._offset - self._kept_from - len(self._blocks[0]) >= HISTORY_CHARS:
            self._kept_from += len(self._blocks.popleft())

    def _follow(self, grade: int, *, recycling: bool) -> None:
        """Track the stale stretch, and start or stop the inspections."""
        self._echo = grade == ECHO
        if grade == FRESH:
            self._credit -= 1
            if not (self._credit and self._inspector and self._inspector.under_way):
                self._held_from = None
                if not self._literal:
                    self._inspect_at = _NEVER
        else:
            if not self._credit:
                self._stale_from = self._offset - (BLOCK_CHARS if grade == TURNING else self._block_chars)
            self._credit = min(self._credit + 2, MAX_CREDIT)
            if self._inspect_at == _NEVER and (grade != STALE or self._offset - self._stale_from > BLOCK_CHARS):
                self._inspect_at = self._offset
            if recycling:
                self._inspect_at = min(self._inspect_at, self._inspected + RECYCLING_INTERVAL_CHARS)
            if self._echo and self._held_from is None:
                self._held_from = self._offset
        self._block_chars = BLOCK_CHARS if self._credit else CALM_BLOCK_CHARS[self._channel]

    def _inspect(self, rest: str) -> Loop | None:
        if self._inspector is None:
            self._inspector = Inspector(
                self._channel, self._settings, Allowance(self._conversation), self._patience, self._tolerate_chars
            )
        end = self._inspected = self._offset + len(rest)
        stale_chars = end - self._stale_from if self._credit else 0
        recycling = self._gauge is not None and self._gauge.recycling
        tail = Tail(self._blocks, rest, end, stale_chars, self._channel, recycling=recycling)
        self._loop = self._inspector.inspect(tail)
        if self._loop or self._inspector.suspect:
            self._held_from = end if self._held_from is None else self._held_from
        elif not self._echo:
            self._held_from = None
        interval = min(max(stale_chars // SLOWING, MIN_INTERVAL_CHARS), MAX_INTERVAL_CHARS)
        self._inspect_at = end + (self._settings.check_every_chars or min(interval, self._inspector.chars_to_go))
        return self._loop

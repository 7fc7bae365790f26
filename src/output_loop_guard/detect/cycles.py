"""Exact cycles: `repeated-block`, `repeated-line`, `repeated-phrase`, `flat-tic` and `char-run`."""

import math
import re

from ..settings import Settings
from .evidence import HISTORY_CHARS, MAX_PERIOD_CHARS, Finding, Tail
from .loop import Channel
from .material import SAMPLE_CHARS, Material, is_move_list, material_of
from .patience import patience_chars
from .periods import periods

MAX_TIC_CHARS = 16
FENCE_CHARS = 8000
"""How far back an open code fence is looked for."""

_LEADING_PUNCTUATION = re.compile(r"\W*\s|[。！？，、]+")


class Cycles:
    """Follows every exact cycle that the stream is in, also past the text that is kept."""

    def __init__(self, channel: Channel, settings: Settings) -> None:
        self._channel = channel
        self._settings = settings
        self._open: dict[int, Finding] = {}
        self._end = 0

    def inspect(self, tail: Tail, min_chars: int) -> list[Finding]:
        """The cycles of at least `min_chars` that reach the end, shortest period first."""
        # The stale stretch begins with the second copy, so it bounds the period.
        max_period = min(tail.stale_chars + 512, MAX_PERIOD_CHARS + 512)
        text = tail.raw(2 * max_period)
        known = self._open if tail.end - self._end <= len(text) - max_period else {}
        self._open, self._end = {}, tail.end
        for period, length in periods(text, max_period, min(16, min_chars // 2)):
            if length < min_chars:
                continue
            finding = known.get(period)
            if finding is None or (length < len(text) and finding.start < tail.end - length):
                finding = self._judge(tail, period, length)
            finding.amount = tail.end - finding.start
            self._open[period] = finding
        return list(self._open.values())

    def _judge(self, tail: Tail, period: int, length: int) -> Finding:
        before = tail.raw(min(HISTORY_CHARS, 4 * length))
        length = next((n for p, n in periods(before, period, length - period) if p == period), length)
        copies = tail.last(length)[: 2 * period + 1]
        skip = _LEADING_PUNCTUATION.match(copies, 0, period - 1)  # it ends the healthy text
        offset = skip.end() if skip and not copies.isspace() else 0
        unit = copies[offset : offset + period]
        start = tail.end - length + offset
        material = Material.DATA if is_move_list(unit) else material_of(unit * (1 + SAMPLE_CHARS // period))
        signal = self._name(unit)
        literal = self._literal_copies(signal)
        if literal is None:
            fenced = "\n" in unit and _in_fence(tail, start)
            need = patience_chars(
                signal, self._channel, unit, material, fenced=fenced, lead=tail.last(length + 48)[:96]
            )
        else:
            need = literal * period
        return Finding(
            signal=signal,
            start=start,
            keep=start + (unit.rfind("\n") + 1 or period),
            amount=0,
            need=need,
            material=material,
            item_chars=period,
            exact=True,
            literal=literal is not None,
        )

    def _name(self, unit: str) -> str:
        if len(unit) == 1 or unit.isspace():
            return "char-run"
        if "\n" in unit:
            head, _, rest = unit.partition("\n")
            lines = [line for line in (rest + head).split("\n") if line.strip()]
            return "repeated-block" if len(lines) > 1 else "repeated-line"
        if self._channel == "reasoning" and len(unit) <= MAX_TIC_CHARS and unit.split() == [unit]:
            return "flat-tic"
        return "repeated-phrase"

    def _literal_copies(self, signal: str) -> float | None:
        settings = self._settings
        if signal == "repeated-block":
            return settings.min_period_repeats
        if signal == "repeated-line":
            if self._channel == "reasoning":
                return settings.single_line_min_repeats
            return math.inf if settings.single_line_text_min_repeats == 0 else settings.single_line_text_min_repeats
        if signal == "flat-tic" and not (
            settings.use_flat_tic and settings.tic_min_count is settings.tic_min_coverage is None
        ):
            return math.inf  # off, or left to the density rule that those settings describe
        return None


def _in_fence(tail: Tail, offset: int) -> bool:
    reach = tail.end - offset
    return tail.last(reach + FENCE_CHARS)[:-reach].count("```") % 2 == 1

"""Runs the signals over suspect text and weighs what they find."""

import math
import re

from ..settings import Settings
from .allowance import Allowance
from .boundary import boundary_before
from .counters import Counters
from .cycles import Cycles
from .density import Density, density_signals
from .evidence import HISTORY_CHARS, Finding, Tail
from .loop import Channel, Loop
from .onset import trace_back
from .phrases import Phrases
from .sentences import Sentences
from .whitespace import Whitespace

EXCERPT_CHARS = 120
SENSITIVITY = {"cautious": 2.0, "default": 1.0, "eager": 0.7}
"""Scales every calibrated threshold."""
MIN_CYCLE_CHARS = 192
"""No calibrated threshold is lower, so a shorter cycle is not worth a look."""
MIN_STALE_CHARS = 256
"""Most stale stretches are a short quotation, and are not worth reading sentence by sentence."""
PATIENT_CHARS = 4500
"""What each step of patience is worth at least, since the lowest thresholds are far below a real file."""
HOLD_CHARS = 3000
"""A numbered table or a grid is far from its threshold, and is not suspect until it is half way there."""
PROMISED_BYTES = 4000
_ESCAPE = re.compile(r"\\u....|\\.")
_FAR = 1 << 30


class Inspector:
    def __init__(
        self, channel: Channel, settings: Settings, allowance: Allowance, patience: float, tolerate_chars: int
    ) -> None:
        self._tolerate_chars = tolerate_chars
        self._promised = channel != "reasoning" and settings.sensitivity != "eager"
        self._channel = channel
        self._allowance = allowance
        self._patience = patience
        self._least_chars = (patience - 1) * PATIENT_CHARS
        self._caution = SENSITIVITY[settings.sensitivity]
        self._min_cycle_chars = 2 if has_literal_thresholds(settings) else MIN_CYCLE_CHARS
        self._cycles = Cycles(channel, settings)
        self._whitespace = Whitespace(channel)
        self._counters = Counters(channel)
        self._sentences = Sentences(channel)
        self._phrases = Phrases(channel)
        self._density = density_signals(channel, settings)
        self.under_way = False
        """Whether any signal has found the beginnings of a loop."""
        self.suspect = False
        """Whether that is enough to hold the text back."""
        self.overlooked: Loop | None = None
        self.chars_to_go = _FAR
        """How soon a signal that is under way could be sure."""

    def inspect(self, tail: Tail) -> Loop | None:
        cycles = self._cycles.inspect(tail, self._min_cycle_chars)
        findings = cycles + self._inexact(tail, cycles)
        begun = [finding for finding in findings if finding.amount > 64]
        self.under_way = bool(begun)
        self.suspect = any(finding.need < HOLD_CHARS or 2 * finding.amount > finding.need for finding in begun)
        self.chars_to_go = _FAR
        self.overlooked = None
        for finding in findings:
            need = finding.need
            if not finding.literal:  # however eager, a passage may be written twice
                need = max(need * self._caution, 2.1 * finding.item_chars * finding.exact)
            if (missing := need - finding.amount) > 0:
                soonest = missing if finding.exact else max(missing, need / 8)
                self.chars_to_go = math.ceil(min(self.chars_to_go, soonest))
                continue
            length = tail.end - finding.start
            allowed = self._allowance.chars(finding, tail)
            if length < allowed:
                continue
            if (
                self._must_wait(tail, finding)
                or finding.amount < need * self._patience
                or length < max(allowed * self._patience, self._least_chars)
            ):
                self.overlooked = self.overlooked or self._verdict(tail, finding)
                continue
            if finding.signal == "recycled-lines":
                trace_back(tail, finding)
            # Another signal may be sure first, but an exact cycle is the better account of the same text.
            whole = [cycle for cycle in cycles if cycle.amount > max(length / 2, 2 * cycle.item_chars)]
            return self._verdict(tail, whole[0] if whole and not finding.exact else finding)
        return None

    def _must_wait(self, tail: Tail, finding: Finding) -> bool:
        length = tail.end - finding.start
        sample = tail.raw(min(length, 2000))
        if self._channel == "tool":
            length = length * len(_ESCAPE.sub("_", sample)) // len(sample)
        size = length * len(sample.encode("utf-8", "replace")) // len(sample)
        promised = self._promised and not finding.literal
        return length <= self._tolerate_chars * 1.02 or (promised and size <= PROMISED_BYTES + 300)

    def _inexact(self, tail: Tail, cycles: list[Finding]) -> list[Finding]:
        # Where a cycle has its own count of copies, no other signal may cut it sooner.
        if cycles and any(
            (cycle.literal or cycle.signal == "repeated-line")
            and cycle.amount >= max(MIN_CYCLE_CHARS, 2 * cycle.item_chars)
            and cycle.signal != "flat-tic"
            for cycle in cycles
        ):
            self._sentences.skip(tail)
            self._phrases.skip(tail)
            for density in self._density:
                density.skip(tail)
            return []
        signals: list[Whitespace | Counters | Density | Sentences | Phrases] = [*self._density]
        if tail.stale_chars >= MIN_STALE_CHARS:
            signals += (self._whitespace, self._counters, self._sentences, self._phrases)
        elif tail.recycling:
            signals.append(self._sentences)
        return [finding for signal in signals if (finding := signal.inspect(tail))]

    def _verdict(self, tail: Tail, finding: Finding) -> Loop:
        length = tail.end - finding.start
        period = finding.item_chars if finding.exact else None
        if period:
            excerpt = tail.raw(period + length % period)[: min(period, EXCERPT_CHARS)]
        else:
            excerpt = tail.raw(min(length, HISTORY_CHARS))[:EXCERPT_CHARS]
        text = tail.raw(length + 16)
        base = tail.end - len(text)
        keep = finding.keep
        if base <= finding.start:
            keep = base + boundary_before(text, keep - base, min(keep, finding.start + 1) - base)
        return Loop(
            signal=finding.signal,
            channel=self._channel,
            start=finding.start,
            keep=keep,
            seen_at=tail.end,
            period=period,
            copies=period and length // period,
            excerpt=excerpt,
        )


def has_literal_thresholds(settings: Settings) -> bool:
    """Such a threshold may be too low for the gauge to notice in time, so all text is then inspected."""
    return bool(
        settings.min_period_repeats
        or settings.single_line_min_repeats
        or settings.single_line_text_min_repeats
        or settings.dominant_gram_min_count
        or settings.tic_min_count
        or settings.dominant_gram_coverage is not None
        or settings.tic_min_coverage is not None
    )

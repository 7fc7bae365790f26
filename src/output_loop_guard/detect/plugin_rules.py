"""The rules of the original JavaScript plugin. Each of its thresholds that is set is taken literally."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator

from ..settings import Settings
from .coverage import LATEST_CHARS
from .cycles import MAX_TIC_CHARS
from .loop import Channel
from .material import material_of, sample_of
from .run import Run

CHECK_EVERY_CHARS = 64
GRAM_COUNT, GRAM_COVERAGE = 24, 0.55
TIC_COUNT, TIC_COVERAGE = 48, 0.25
"""The plugin's own defaults, for whichever key of a pair is unset."""


class PluginRules:
    def __init__(self, channel: Channel, settings: Settings) -> None:
        self._settings = settings
        lines = settings.single_line_min_repeats if channel == "reasoning" else settings.single_line_text_min_repeats
        self._tic = settings.use_flat_tic and channel == "reasoning"
        self._tic &= (settings.tic_min_count, settings.tic_min_coverage) != (None, None)
        self._gram = settings.use_dominant_gram
        self._gram &= (settings.dominant_gram_min_count, settings.dominant_gram_coverage) != (None, None)
        self.copies: dict[str, float | None] = {
            "repeated-block": settings.min_period_repeats,
            "repeated-line": math.inf if lines == 0 else lines,
            "flat-tic": math.inf if self._tic or not settings.use_flat_tic else None,
        }
        """The copies that an exact cycle needs, by signal, if the user has said. Infinity turns the signal off."""
        self.first_say_chars = settings.window_chars if self._tic or self._gram else 0
        """No fitted threshold cuts a ragged loop before the user's own window has had time to fill."""
        self.in_use = bool(settings.min_period_repeats or lines or self._tic or self._gram)
        """Whether a threshold may be too low for the gate to notice in time, so that all text must be looked at."""

    def is_literal(self, run: Run) -> bool:
        """Whether the user has set this run's threshold, which then takes the place of the fitted one."""
        return run.measure == "plugin" or (run.measure == "cycle" and self.copies.get(run.signal) is not None)

    def dense(self, text: str, *, calibrated: bool) -> Iterator[Run]:
        """Endings of `text` that one string fills. With `calibrated`, also where the user has set no threshold."""
        settings = self._settings
        if self._gram or (calibrated and settings.use_dominant_gram):
            share = GRAM_COVERAGE if settings.dominant_gram_coverage is None else settings.dominant_gram_coverage
            gram = self._grow(text, "\n", settings.dominant_gram_min_count or GRAM_COUNT, share, bool)
            yield from _dense_run(text, gram, share, "plugin" if self._gram else "gram", "dominant-gram")
        if self._tic:
            share = TIC_COVERAGE if settings.tic_min_coverage is None else settings.tic_min_coverage
            for seed, _ in Counter("".join(text[-settings.window_chars :].split())[::7]).most_common(1):
                gram = self._grow(text, seed, settings.tic_min_count or TIC_COUNT, share, _is_tic)
                yield from _dense_run(text, gram, share, "plugin", "flat-tic")

    def _grow(self, text: str, gram: str, min_count: int, share: float, allowed: Callable[[str], bool]) -> str:
        """Extend `gram` by its commonest neighbour while the window holds enough copies. Return what covers most."""
        window = text[-self._settings.window_chars :]
        best, best_cover = "", share * self._settings.window_chars
        while gram and len(gaps := window.split(gram)) > min_count:
            if (cover := (len(gaps) - 1) * len(gram)) >= best_cover and len(gram) > 1 and gram.strip():
                best, best_cover = gram, cover
            after = Counter([gap[:1] or gram[0] for gap in gaps[1:]]).most_common(2)
            before = Counter([gap[-1:] or gram[-1] for gap in gaps[:-1]]).most_common(2)
            longer = [(uses, gram + char) for char, uses in after] + [(uses, char + gram) for char, uses in before]
            gram = max((option for option in longer if allowed(option[1])), default=(0, ""))[1]
        return best


def _is_tic(gram: str) -> bool:
    return len(gram) <= MAX_TIC_CHARS and gram.split() == [gram] and len(set(gram)) > 1


def _dense_run(text: str, gram: str, share: float, measure: str, signal: str) -> Iterator[Run]:
    """The run begins where copies of `gram` stop being stray ones: from there they exceed their share the most."""
    if gram and gram in text[-len(gram) - LATEST_CHARS // 2 :]:  # else it has ended
        offsets = [match.start() for match in re.finditer(re.escape(gram), text)]
        first = max(range(len(offsets)), key=lambda at: 0.75 * share * offsets[at] - at * len(gram))
        chars = len(text) - offsets[first]
        distinct = chars - (len(offsets) - first - 1) * len(gram)
        material = material_of(sample_of(text, chars, escaped=False))
        yield Run(measure=measure, signal=signal, material=material, chars=chars, distinct_chars=distinct)

"""`dominant-gram` and `flat-tic`: one short string fills the window, although the text has no period."""

import re
from collections import Counter
from collections.abc import Callable

from ..settings import Settings
from .cycles import MAX_TIC_CHARS
from .evidence import Finding, Tail
from .loop import Channel
from .material import SAMPLE_CHARS, Material, material_of

LASTS_CHARS = {"reasoning": 3000, "text": 9000, "tool": 9000}
"""With no threshold set, the window must stay full this long, since a list with a fixed frame fills it too."""

_DIGIT = re.compile(r"\d")


class Density:
    """One of the two signals. Once either of its thresholds is set, it trips on them alone."""

    def __init__(
        self,
        signal: str,
        channel: Channel,
        window_chars: int,
        thresholds: tuple[int | None, float | None],
        defaults: tuple[int, float],
        find: Callable[[str, int, float], str],
    ) -> None:
        self._signal = signal
        self._window_chars = window_chars
        self._literal = thresholds != (None, None)
        self._min_count = thresholds[0] or defaults[0]
        self._min_coverage = defaults[1] if thresholds[1] is None else thresholds[1]
        self._find = find
        self._lasts_chars = 0 if self._literal else LASTS_CHARS[channel]
        self._finding: Finding | None = None
        self._end = 0
        self._skipped = 0

    def skip(self, tail: Tail) -> None:
        """Leave out of the window the text that another signal answers for."""
        self._skipped, self._finding = tail.end, None

    def inspect(self, tail: Tail) -> Finding | None:
        if not self._literal:
            if tail.stale_chars < self._lasts_chars - self._window_chars:
                self._finding = None
                return None
            if tail.end - self._end < self._window_chars:
                return self._finding
        self._end = tail.end
        window = tail.last(min(self._window_chars, tail.end - self._skipped))
        judged = self._literal or _is_terse_prose(window[-SAMPLE_CHARS:])
        gram = judged and self._find(window, self._min_count, self._min_coverage * self._window_chars)
        if not gram:
            self._finding = None
            return None
        if self._finding is None:
            start = tail.end - len(window) + _dense_from(window, gram, self._min_coverage)
            self._finding = Finding(
                signal=self._signal,
                start=start,
                keep=start + len(gram),
                amount=0,
                need=self._lasts_chars or 1,
                material=Material.PROSE,
                item_chars=len(window) // window.count(gram),
                literal=self._literal,
            )
        self._finding.amount = tail.end - self._finding.start
        return self._finding


def density_signals(channel: Channel, settings: Settings) -> list[Density]:
    signals = []
    window = settings.window_chars
    if settings.use_dominant_gram:
        thresholds = (settings.dominant_gram_min_count, settings.dominant_gram_coverage)
        signals.append(Density("dominant-gram", channel, window, thresholds, (24, 0.55), _gram_across_lines))
    if settings.use_flat_tic and channel == "reasoning":
        thresholds = (settings.tic_min_count, settings.tic_min_coverage)
        signals.append(Density("flat-tic", channel, window, thresholds, (48, 0.4), _tic))
    return signals


def _is_terse_prose(sample: str) -> bool:
    """Short lines or long unbroken words, with no numbers."""
    terse = 32 * sample.count("\n") > len(sample) > 0 or 10 * sample.count(" ") < len(sample)
    return terse and not _DIGIT.search(sample) and material_of(sample) is Material.PROSE


def _gram_across_lines(window: str, min_count: int, min_cover: float) -> str:
    return _grow(window, "\n", min_count, min_cover, lambda gram: True)


def _tic(window: str, min_count: int, min_cover: float) -> str:
    common = Counter(window[::13].replace(" ", "").replace("\n", "")).most_common(1)
    return _grow(window, common[0][0], min_count, min_cover, _is_tic) if common else ""


def _is_tic(gram: str) -> bool:
    return len(gram) <= MAX_TIC_CHARS and gram.split() == [gram] and (len(gram) == 1 or len(set(gram)) > 1)


def _grow(window: str, gram: str, min_count: int, min_cover: float, allowed: Callable[[str], bool]) -> str:
    """Extend `gram` by its commonest neighbour while it keeps `min_count` copies. Return the one that covers most."""
    best, best_cover = "", min_cover
    while len(gaps := window.split(gram)) > min_count:
        if (cover := (len(gaps) - 1) * len(gram)) >= best_cover and len(gram) > 1 and gram.strip():
            best, best_cover = gram, cover
        after = Counter([gap[:1] or gram[0] for gap in gaps[1:]]).most_common(2)
        before = Counter([gap[-1:] or gram[-1] for gap in gaps[:-1]]).most_common(2)
        longer = [(count, gram + char) for char, count in after] + [(count, char + gram) for char, count in before]
        gram = max((option for option in longer if allowed(option[1])), default=(0, ""))[1]
        if not gram:
            break
    return best


def _dense_from(window: str, gram: str, min_coverage: float) -> int:
    """Where the copies stop being stray ones: the offset from which they exceed their share the most."""
    offsets = [match.start() for match in re.finditer(re.escape(gram), window)]
    share = min_coverage / 2
    return max(enumerate(offsets), key=lambda copy: share * copy[1] - copy[0] * len(gram))[1]

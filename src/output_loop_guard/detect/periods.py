"""Finds the periods with which a text ends."""

from collections.abc import Iterator

_PROBE_CHARS = 16


def periods(text: str, max_period: int, probe: int = _PROBE_CHARS) -> Iterator[tuple[int, int]]:
    """Yield `(period, length)` for each way that `text` ends in nearly two copies or more, shortest period first.

    Each search looks for a longer ending than the last one matched, so there are O(log n) of them.
    The text is reversed because only forward search is linear in the worst case.
    """
    back = text[::-1]
    period = 0
    while (period := back.find(back[:probe], period + 1, max_period + probe)) > 0:
        matched = _matched(back, period, probe)
        if 3 * matched >= 2 * period:
            yield period, period + matched
        probe = max(matched + 1, 2 * period // 3, probe * 3 // 2)
        if period + probe > len(back):
            return


def _matched(text: str, shift: int, known: int) -> int:
    """The length of the common start of `text` and `text[shift:]`, which is at least `known`."""
    limit = len(text) - shift
    step = max(known, 1)
    while step:
        if known + step <= limit and text.startswith(text[known : known + step], shift + known):
            known += step
            step *= 2
        else:
            step //= 4 if step > 3 else 2
    return known

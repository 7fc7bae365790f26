"""Finds where a loop began and where its healthy text ends, and writes the verdict."""

import re
from bisect import bisect_left
from collections import Counter
from itertools import accumulate, pairwise

from .boundary import boundary_before
from .coverage import cut_up
from .loop import Channel, Loop
from .material import with_whitespace
from .run import Run

EXCERPT_CHARS = 120
NEWS_WEIGHT = 3
"""A loop reaches back over new text only if this many times as much before it is recycled. New text is work."""
FRAME_WEIGHT = 0.2
"""What a repeat counts for in records and phrases, which share their frame with the healthy ones before them."""
SHORT_CHARS = 40
"""A piece this short that is said once may be filler that has not come back yet."""

# A cycle seems to begin early if the healthy text ends as a copy does. This is the rest of that sentence or word.
_SHARED_ENDING = re.compile(
    r"(?:(?<=\w)|(?=[\s.,!?。！？]|\\n))(?:[^\n]*?(?:\n+|(?:\\n)+|[.!?] +|[。！？](?!\n|\\n))|\w*\W+)"
)


def locate(run: Run, text: str, end: int, channel: Channel) -> Loop:
    """Describe `run`, with which `text` ends at the offset `end` of the stream."""
    start = len(text) - run.chars
    period = int(run.distinct_chars) if run.measure == "cycle" else None
    if run.measure in ("lines", "varied", "shuffled", "phrases", "masked"):
        start, keep = _first_copies(with_whitespace(text) if channel == "tool" else text, start, run)
    elif period or run.measure == "counter":
        unit = round(run.distinct_chars)
        if start and run.signal != "char-run":
            shared = _SHARED_ENDING.match(text, start, start + unit - 1)
            start = shared.end() if shared else start
        keep = start + unit
    else:
        keep = start + min(int(run.distinct_chars), EXCERPT_CHARS if run.measure != "gibberish" else run.chars)
    base = end - len(text)
    return Loop(
        signal=run.signal,
        channel=channel,
        start=base + start,
        keep=base + boundary_before(text, keep, min(start + 1, keep)),
        seen_at=end,
        period=period,
        copies=period and (len(text) - start) // period,
        excerpt=text[start : start + min(period or EXCERPT_CHARS, EXCERPT_CHARS)],
    )


def _first_copies(text: str, since: int, run: Run) -> tuple[int, int]:
    """Where the pieces that are recycled after `since` begin, and where they have been said once."""
    pieces = cut_up(text, run.measure)
    keys, offsets = pieces.keys, pieces.offsets
    middle = bisect_left(offsets, since)
    looped = Counter(keys[middle:])
    sizes = [after - before for before, after in pairwise(offsets)]
    back = (
        sizes[at] * (1 if keys[at] in looped else -1 if sizes[at] <= SHORT_CHARS else -NEWS_WEIGHT)
        for at in range(middle - 1, -1, -1)
    )
    reach = list(accumulate(back, initial=0))
    first = middle - reach.index(max(reach))
    # The healthy text ends where first copies are furthest ahead of repeats.
    filler = run.signal == "recycled-lines" and run.material == "prose"
    once, again = (1, -NEWS_WEIGHT) if filler else (FRAME_WEIGHT, -FRAME_WEIGHT)
    if run.measure == "shuffled" and filler:  # nothing in it is work, so it is cut at the first repeat
        again = -len(text)
    said = set()
    totals = [0.0]
    for at in range(first, len(keys)):
        uses = looped[keys[at]]
        weight = again if uses and keys[at] in said else 1 if uses > 1 else once
        totals.append(totals[-1] + sizes[at] * weight)
        said.add(keys[at])
    return offsets[first], min(offsets[first + totals.index(max(totals))] + (0 if filler else SHORT_CHARS), len(text))

"""Where a stretch of recycled sentences began, which is before any of them came back."""

from collections import Counter
from itertools import accumulate, takewhile

from . import speech
from .evidence import HISTORY_CHARS, Finding, Tail
from .filler import FILLER_CHARS
from .sentences import NEAR_CHARS
from .speech import SHORT_CHARS

NEWS_FACTOR = 6
"""A loop reaches back over a new sentence only if this many times as much before it is recycled."""


def trace_back(tail: Tail, finding: Finding) -> None:
    """Move the start back over the first copies, and keep only those."""
    reach = tail.end - finding.start
    if reach + NEAR_CHARS > HISTORY_CHARS:
        return
    text = tail.last(reach + NEAR_CHARS)
    before = speech.split(text[:-reach])
    looped = {piece.strip() for piece in speech.split(text[-reach:])}
    said = Counter(piece.strip() for piece in before)
    longest = max(map(len, looped))
    short_chars = max(SHORT_CHARS, longest) if longest <= FILLER_CHARS else SHORT_CHARS

    def recycled_chars(piece: str) -> int:
        sentence = piece.strip()
        short = len(sentence) <= short_chars
        if sentence in looped or (short and said[sentence] > 1):
            return len(piece)
        # A short sentence may be one of the pool that has not come back yet. A long one is work, and must be kept.
        return -len(piece) // 2 if short else -NEWS_FACTOR * len(piece)

    # The loop reaches as far back as recycled text outweighs the rest.
    totals = list(accumulate(map(recycled_chars, reversed(before)), initial=0))
    run = before[len(before) - totals.index(max(totals)) :]
    # It begins with a sentence that comes back: a checklist before it repeats its verdicts, and is work.
    lead = list(takewhile(lambda piece: piece.strip() not in looped, run))
    run = run[len(lead) :]
    finding.start = finding.keep = finding.start - sum(map(len, run))
    first_copies = {piece.strip() for piece in lead}
    for piece in run:
        if piece.strip() in first_copies and speech.HAS_WORDS.search(piece):
            break
        first_copies.add(piece.strip())
        finding.keep += len(piece)

"""The measure of coverage: how much of the text is made of pieces that it holds more than once, in any order.

The pieces are sentences, or short phrases. Phrases are also compared with their numbers masked.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, pairwise

from .loop import Channel
from .material import NUMBER, SAMPLE_CHARS, WIDE_STOPS, density_of, mask, material_of, sample_of
from .run import Run, fills

PHRASE_CHARS = {"phrases": 12, "masked": 18}
"""About two words, and three where the mask has made them more alike."""
MAX_WORD_CHARS = 11
"""Where spaces are further apart than this, they do not mark the words."""
MAX_PHRASE_WORDS = 4
"""Phrases of more one-letter words would make a stutter look varied."""
LATEST_CHARS = 256
"""A run is about what is being repeated now, which is what this much of its end is made of."""
MIN_COPIES = 1.5
SHUFFLED_SHARE, VARIED_SHARE = 0.4, 0.85
"""Filler keeps its order less often than the first, and a rule that is restated for each case more often.
A draft that is copied keeps it more often than the second."""
MIN_RETURNS = 1.05
"""Each must also have come back more than once on average, so that a list may be sorted or said backwards."""
STRING_CHARS, STRING_COPIES = 8, 50
"""Healthy code and tables use each string of this length up to about twenty times."""
MIN_SPEECH_SHARE = 0.15
"""Numbers are masked only among sentences that hold none, as in subtitles. In rows of data they are the content."""
SPEECH_CHARS = 4096
"""Such sentences are first looked for in this much of the ending, so that a long table is not cut up in vain."""
VALUES_PER_FRAME = 3
"""With this many different lines for each frame, the values and their order are the content, as in a list of moves."""

_SENTENCE = re.compile(rf"[^\n.!?{WIDE_STOPS}]*+(?:[.!?]\w[^\n.!?{WIDE_STOPS}]*+)*+[\s.!?{WIDE_STOPS}]*+")
_SPACED_WORD = re.compile(r"\S*+\s*+")
_RUN_OF_ONE = re.compile(r"(.)\1+")
_VARIABLE = re.compile(r"\b[A-Z]\w*")

Key = str | int
"""A sentence, or the hash of a phrase, which is much quicker to compare than its words."""


@dataclass(frozen=True, slots=True)
class Pieces:
    """A text, cut up. `keys[i]` is what the piece from `offsets[i]` to `offsets[i + 1]` is compared by."""

    keys: Sequence[Key]
    offsets: list[int]


def cut_up(text: str, measure: str) -> Pieces:
    """Cut `text` into phrases for the measures `phrases` and `masked`, and otherwise into sentences."""
    compared = mask(text) if measure == "masked" else text
    pattern, width = _words_of(compared[-SAMPLE_CHARS:], measure) if measure in PHRASE_CHARS else (_SENTENCE, 1)
    parts = pattern.findall(text)[:-2]  # the last match is empty, and the one before may be unfinished
    offsets = [0, *accumulate(map(len, parts))]
    parts = list(map(str.strip, parts if compared is text else pattern.findall(compared)[:-2]))
    if width == 1:
        return Pieces(parts, offsets)
    return Pieces(list(map(hash, zip(*(parts[at:] for at in range(width)), strict=False))), offsets[width - 1 :])


def _words_of(sample: str, measure: str) -> tuple[re.Pattern[str], int]:
    """A word's pattern, and the words in a phrase. Where spaces are rare, the commonest characters serve."""
    sample = _RUN_OF_ONE.sub(r"\1", sample) or " "
    pattern, uses = _SPACED_WORD, len(sample.split())
    if uses * MAX_WORD_CHARS < len(sample) or uses < MAX_PHRASE_WORDS:
        gaps, uses = "", 0
        for char, times in Counter((sample.replace("0", "") or " ") if measure == "masked" else sample).most_common():
            if uses * PHRASE_CHARS["phrases"] < 2 * len(sample):
                gaps, uses = gaps + re.escape(char), uses + times
        pattern = re.compile(f"[^{gaps}]*+[{gaps}]*+")
    weight = len(sample) * density_of(sample)
    return pattern, max(1, min(round(PHRASE_CHARS[measure] * uses / weight), MAX_PHRASE_WORDS))


def recycled(text: str, channel: Channel, measure: str, *, inner: bool = False) -> Iterator[Run]:
    """The ending of `text` in which repeats most outweigh what is said once.

    With `inner`, a run that fills `text` is not wanted, which spares the work of describing it.
    """
    escaped = channel == "tool"
    if measure == "masked" and not _holds_speech(sample_of(text, min(len(text), SPEECH_CHARS), escaped=escaped)):
        return
    pieces = cut_up(text, measure)
    first = _outweighed_from(pieces)
    keys, offsets = pieces.keys[first:], pieces.offsets[first:]
    if len(keys) < 4:
        return
    # An earlier run of other pieces is no part of this one, so it begins where the latest pieces first appear.
    appears = dict(zip(reversed(keys), count(len(keys) - 1, -1)))
    latest = range(min(bisect_left(offsets, len(text) - LATEST_CHARS), len(keys) - 1), len(keys))
    unfinished = text[offsets[-1] :]
    new_chars = len(unfinished) if text.find(unfinished, 0, offsets[-1]) < 0 else 0
    ages = sorted((appears[keys[at]], offsets[at + 1] - offsets[at]) for at in latest)
    weights = list(accumulate(size for _, size in ages))
    median = bisect_left(weights, (weights[-1] + new_chars) / 2)
    if median == len(ages):
        return
    since = ages[median][0]
    chars, keys = len(text) - offsets[since], keys[since:]
    last_uses = dict(zip(keys, count(since)))
    distinct = new_chars + sum(offsets[at + 1] - offsets[at] for at in last_uses.values())
    if chars < MIN_COPIES * distinct or (inner and fills(text, chars, distinct)):
        return
    sample = sample_of(text, chars, escaped=escaped)
    material = material_of(sample)
    signal = "char-run" if sample.isspace() else "recycled-lines" if measure == "lines" else "recycled-phrases"
    if measure == "masked":
        if not _holds_speech(sample):
            return
    elif material == "layout":
        material = "data" if 4 * len("".join(sample.split())) > len(sample) else material  # a picture or a maze
    elif material != "data" and _lists_values(sample):
        material = "data"
    measure = _order_of(keys) if measure == "lines" else measure
    yield Run(measure=measure, signal=signal, material=material, chars=chars, distinct_chars=distinct)


def few_strings(text: str) -> Iterator[Run]:
    """The last resort for a very long text with no words or sentences to cut it into: count its short strings."""
    strings: set[str] = set()
    for start in range(0, len(text), SAMPLE_CHARS):
        strings.update(text[at : at + STRING_CHARS] for at in range(start, min(start + SAMPLE_CHARS, len(text))))
        if STRING_COPIES * len(strings) >= len(text):
            return
    material, distinct = material_of(sample_of(text, len(text), escaped=False)), len(strings)
    yield Run(measure="phrases", signal="recycled-phrases", material=material, chars=len(text), distinct_chars=distinct)


def _outweighed_from(pieces: Pieces) -> int:
    """The piece from which on the text holds the most repeated characters, less those that it needs once."""
    keys, offsets = pieces.keys, pieces.offsets
    first, best, distinct = len(keys), 0, 0
    seen: set[Key] = set()
    for at, key in zip(count(len(keys) - 1, -1), reversed(keys)):
        if key not in seen:  # the score rises with each repeat, so it peaks just after a piece's last use
            seen.add(key)
            if (score := offsets[-1] - offsets[at + 1] - 2 * distinct) > best:
                first, best = at + 1, score
            distinct += offsets[at + 1] - offsets[at]
            if offsets[-1] - 2 * distinct <= best:
                return first
    return 0 if keys and offsets[-1] - offsets[0] - 2 * distinct > best else first


def _order_of(keys: Sequence[Key]) -> str:
    """The measure that sentences count under, by how often one that comes back is followed by the same as before."""
    sizes = {key: len(str(key)) for key, uses in Counter(keys).items() if uses > 1}
    followed_by: dict[Key, Key] = {}
    returns = returned_chars = as_before = 0
    for key, following in pairwise(filter(sizes.__contains__, keys)):
        if key in followed_by:
            returns, returned_chars = returns + 1, returned_chars + sizes[key]
            as_before += sizes[key] * (followed_by[key] == following)
        followed_by[key] = following
    if returns <= MIN_RETURNS * len(followed_by) or as_before >= VARIED_SHARE * returned_chars:
        return "lines"
    return "shuffled" if as_before < SHUFFLED_SHARE * returned_chars else "varied"


def _holds_speech(sample: str) -> bool:
    """Whether enough of `sample` is sentences without a number."""
    speech = "".join(sentence for sentence in _SENTENCE.findall(sample) if not NUMBER.search(sentence))
    return len(speech) >= MIN_SPEECH_SHARE * len(sample) and material_of(speech) == "prose"


def _lists_values(sample: str) -> bool:
    """Whether most lines differ from others only in their numbers and names."""
    lines = sample.split("\n")
    frames = _VARIABLE.sub("", mask(sample)).split("\n")
    variants = Counter(dict(zip(lines, frames, strict=True)).values())
    varied = (len(frame) for frame in frames if variants[frame] >= VALUES_PER_FRAME and len(frame) > 4)
    return 2 * sum(varied) > sum(map(len, frames))

"""Splits text into sentences, and tells speech from the labels and moves that look like it."""

import re
from collections.abc import Collection

from .material import CODE_MARK, HAN, LETTERS, STOPS

SMALL_POOL = 7
MOVE_WORDS = 12
"""Fewer lines than `SMALL_POOL`, made of no more words than this, are moves or labels."""

_CLOSERS = "*)\"'»”）」"
_SENTENCE = re.compile(
    rf"[^\n{STOPS}]*+(?:(?:\.\.\. ?|[.!?]++(?![\s{_CLOSERS}]|\Z))[^\n{STOPS}]*+)*+[\n{STOPS}]*+[\s{_CLOSERS}]*+"
)
_WORD = re.compile(rf"[{HAN}]{{1,2}}|[^\W\d]+")
_SPOKEN = re.compile(rf"[{STOPS}）)][{_CLOSERS}]*\Z|\A\D+ \D+ \D+\Z|[{LETTERS}]{{6}}")

HAS_WORDS = re.compile(f"[A-Za-z]{{2}}|[{LETTERS}]")
CITED = re.compile(r"[:\"：]|\A[-*] ")
SELF_TALK = re.compile(
    r"\A[(（*]*(?:(?:Now|So|But|Actually|First|Next|Good|Right),? )?"
    r"(?:(?:OK|Ok(?:ay)?|Alright|Hmm+|[Ll]et me|[Ll]et's|Time to|I'll|I (?:will|am going|should|need|must))\b"
    r"|好[。，的]|嗯|让我|(?:现在)?我[来要先得])"
)
"""How a model announces what it will do. Such a sentence is never data, whatever file or number it names."""


def split(text: str) -> list[str]:
    """Sentences with the whitespace after them, so that they join to `text`."""
    return _SENTENCE.findall(text)[:-1]


def is_formal(sentence: str, *, reasoning: bool) -> bool:
    """Code, or a label. In reasoning, bare words are speech too."""
    return bool(CODE_MARK.search(sentence)) or not (reasoning or _SPOKEN.search(sentence))


def are_moves(pool: Collection[str], *, reasoning: bool) -> bool:
    """Whether these lines may be the few moves of some game, in which any order is healthy."""
    if len(pool) >= SMALL_POOL or any(map(SELF_TALK.search, pool)):
        return False
    spoken = [line for line in pool if _SPOKEN.search(line) and (reasoning or not CITED.search(line))]
    words = [word for line in spoken for word in _WORD.findall(line.lower())]
    # Terse filler is common in reasoning, so there the moves must also share a word.
    return len(set(words)) <= MOVE_WORDS and not (reasoning and 0 < len(set(words)) == len(words))


def could_be_filler(data: bytes) -> bool:
    """Few quotations, labels or numbers."""
    return len(data) - len(data.translate(None, b':">=*0123456789')) <= 5

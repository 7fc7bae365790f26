"""The measure of gibberish: a soup of tokens from many scripts, or an endless chain of unrelated words."""

import re
from collections.abc import Iterator

from .run import Run

SLICE_CHARS = 400
MIN_CHAIN_WORDS = 30
NEW_WORD_SHARE = 0.9
"""Speech without punctuation still repeats its small words. A chain does not."""

# Greek, Cyrillic, Hebrew, Arabic, Indic and Thai. Han, kana and hangul stand next to other letters in healthy text.
_SCRIPTS = ("\u0370-\u03ff", "\u0400-\u052f", "\u0590-\u05ff", "\u0600-\u06ff", "\u0900-\u0dff", "\u0e00-\u0e7f")
_EDGES = (rf"((?<=[^\W\d_{script}])[{script}]|[{script}](?=[^\W\d_{script}]))" for script in _SCRIPTS)
_GLUED = re.compile(f"(?=[\u0370-\u0e7f])(?:{'|'.join(_EDGES)})")
_ANY_SCRIPT = re.compile(f"[{''.join(_SCRIPTS)}]")  # much quicker to search for
_CHAIN = re.compile(r"(?:[^\W\d_]|[ '’-])*+")


def is_soup(text: str) -> bool:
    """Whether words change script in the middle, from two scripts or more. A list of translations does not."""
    return bool(_ANY_SCRIPT.search(text)) and len({match.lastindex for match in _GLUED.finditer(text)}) > 1


def _is_chain(text: str) -> bool:
    chain = text.split() if _CHAIN.fullmatch(text) else []
    return len(chain) >= MIN_CHAIN_WORDS and len(set(chain)) >= NEW_WORD_SHARE * len(chain)


def gibberish(text: str) -> Iterator[Run]:
    """The gibberish that `text` ends in. It reaches back over one slice that looks sound, but not over two."""
    start = len(text)
    for end in range(len(text), SLICE_CHARS, -SLICE_CHARS):
        piece = text[end - SLICE_CHARS : end]
        if _is_chain(piece) or is_soup(piece):
            start = end - SLICE_CHARS
        elif start > end or end == len(text):
            break
    if chars := len(text) - start:
        yield Run(measure="gibberish", signal="gibberish", material="prose", chars=chars, distinct_chars=SLICE_CHARS)

"""Whether sentences that were said moments ago are coming back. To a compressor they look like ordinary prose.

This runs on all text, so it splits roughly. It never finds a loop: it says when to read sentence by sentence.
"""

import re
from collections.abc import Collection

from .material import STOPS

MEMORY_CHARS = 1280
"""A sentence is remembered for this long at least, and twice as long at most."""
MAX_SENTENCE_BYTES = 256
RISING = 48
"""The level from which sentences are coming back. Each one adds its bytes and `BONUS`."""
BONUS = 8
NEW_COST = 20
"""What a new sentence takes from the level."""
LEAK = 1 / 8
"""What any character takes, so that the level also falls in text with no sentences."""
CODE_SHARE = 1 / 3
"""Code repeats its lines by nature, so they raise the level only where few are new."""
MAX_LEVEL = 256

_WIDE_STOPS = [stop for stop in STOPS if not stop.isascii()]
# Afterwards only the ends of sentences are whitespace.
_BREAKS = bytes.maketrans(b" \t.!?", b"\0\0\n\n\n")
# Not code, which has an equals sign, or is indented and in lower case.
_SPOKEN = re.compile(rb"^(?:\0?[^\0\r\n]|[\0#/*-]++[A-Z\x80-\xff])[^=\r\n]*+(?!=)", re.MULTILINE)


class Recycling:
    """Takes the blocks of one stream, in order."""

    __slots__ = ("_escaped", "_forget_in", "_level", "_older", "_recent", "_said", "_unfinished", "sentences")

    def __init__(self, *, escaped: bool) -> None:
        self._escaped = escaped
        self._unfinished = b""
        self._said: set[bytes] = set()
        self._recent: list[bytes] = []  # the same sentences, in order
        self._older = 0  # how many of them are forgotten next
        self._forget_in = MEMORY_CHARS
        self._level: float = 0
        self.sentences = 0
        """How many ended in the last block."""

    def take(self, block: str, data: bytes) -> bool:
        """`data` is `block` in UTF-8."""
        if 8 * len(data) > 9 * len(block):  # not in a Latin script
            for stop in _WIDE_STOPS:
                block = block.replace(stop, ".")
            data = block.encode("utf-8", "replace")
        if self._escaped:
            data = data.replace(b"\\n", b"\n")
        whole, _, unfinished = (self._unfinished + data.translate(_BREAKS)).rpartition(b"\n")
        self._unfinished = unfinished[-MAX_SENTENCE_BYTES:]
        sentences = whole.split()
        self.sentences = count = len(sentences)
        if self._forget_in <= 0:
            del self._recent[: self._older]
            self._said, self._older, self._forget_in = set(self._recent), len(self._recent), MEMORY_CHARS
        self._forget_in -= len(block)
        all_new = len(self._said) + count
        self._said.update(sentences)
        repeats = all_new - len(self._said)
        if repeats > 1 + count // 4 or self._level:
            self._weigh(whole, sentences, len(block))
        self._recent += sentences
        return self._level >= RISING

    def _weigh(self, whole: bytes, sentences: list[bytes], chars: int) -> None:
        new = set(sentences).difference(self._recent)
        level = self._level - NEW_COST * len(new) - chars * LEAK
        back = _points(sentences) - _points(new)
        if level + back > 0:  # else the level is zero, whatever came back
            spoken = _SPOKEN.findall(whole)
            level += max(_points(spoken) - _points(new.intersection(spoken)), back * CODE_SHARE)
        self._level = min(max(level, 0), MAX_LEVEL)


def _points(sentences: Collection[bytes]) -> int:
    return sum(map(len, sentences)) + BONUS * len(sentences)

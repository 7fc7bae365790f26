"""`recycled-phrases`: for pages on end, no three words stand together that did not before.

This slow signal catches what shuffles below the level of a sentence, or hides behind moving numbers.
"""

import re
from itertools import filterfalse
from zlib import crc32

from .evidence import Finding, Tail
from .loop import Channel
from .material import HAN, Material, material_of

STEP_CHARS = 512
NEW_SHARE = 0.06
"""A step with more new word triples than this takes from the score."""
NEED = {"reasoning": 7500, "text": 4000, "tool": 12_000}
FORMAL_FACTOR = 4
"""Code, and sentences full of numbers, carry their news outside their words."""
DIGIT_SHARE = 0.1
"""Full of numbers. Prose under numbered steps has fewer."""
MIN_TRIPLES = 20
"""Fewer are one frame around changing values: a table, an enumeration or a move list."""
TABLE_SIZE = 1 << 16
"""Triples are marked by hash. The table is cleared at a quarter full, so few new ones pass for old."""

_MASK = TABLE_SIZE - 1
_HAN = re.compile(f"([{HAN}])")
_WORDS_ONLY = bytes(byte if byte > 127 or chr(byte).isalpha() else 32 for byte in range(256))


class Phrases:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._seen = bytearray()
        self._marked = TABLE_SIZE
        self._read = 0
        self._start = 0
        self._score = 0.0
        self._finding: Finding | None = None

    def skip(self, tail: Tail) -> None:
        """Pass over text that another signal answers for."""
        self._read = tail.end

    def inspect(self, tail: Tail) -> Finding | None:
        if tail.stale_chars < NEED[self._channel] - STEP_CHARS:  # most stretches end before they are worth reading
            return None
        if tail.end - self._read > tail.stale_chars:
            self._read = self._start = tail.end - tail.stale_chars
            self._score, self._finding = 0.0, None
            self._marked = TABLE_SIZE  # forget the last stretch: this one may be its second draft
        while (unread := tail.end - self._read) >= STEP_CHARS:
            self._read += STEP_CHARS
            self._take(tail.last(unread + 32)[: STEP_CHARS + 32])
        return self._finding

    def _take(self, text: str) -> None:
        spaced = text if text.isascii() else " ".join(_HAN.split(text))
        words = spaced.encode(errors="replace").translate(_WORDS_ONLY).split()[1:-1]  # the outer ones may be cut
        codes = list(map(crc32, words))  # the same in every process, unlike hash(str)
        triples = {code & _MASK for code in map(hash, zip(codes, codes[1:], codes[2:], strict=False))}
        if 4 * self._marked > TABLE_SIZE:
            self._seen, self._marked = bytearray(TABLE_SIZE), 0
        new = list(filterfalse(self._seen.__getitem__, triples))
        for code in new:
            self._seen[code] = 1
        self._marked += len(new)
        gain = STEP_CHARS * (1 - len(new) / max(1, len(triples)) / NEW_SHARE)
        material = Material.CODE
        if gain > 0:
            material = material_of(text)
            if material is Material.DATA or len(triples) < MIN_TRIPLES:
                gain = 0
            elif material is Material.CODE or sum(map(text.count, "0123456789")) > DIGIT_SHARE * len(text):
                gain /= FORMAL_FACTOR
        self._score += gain
        need = NEED[self._channel]
        if self._score <= 0:
            self._score, self._start = 0.0, self._read
        self._finding = None
        if 2 * self._score >= need:
            self._finding = Finding(
                signal="recycled-phrases",
                start=self._start,
                keep=self._start,
                amount=self._score,
                need=need,
                material=material,
                item_chars=128,
            )

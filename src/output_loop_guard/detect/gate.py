"""The only work done on healthy text: a cheap guess at where a loop could be. It never finds one.

Each block goes through a streaming compressor, and its sentences into a set. The block is *stale* if it shrinks to
little, if most of its sentences were said moments ago, or if it could be gibberish.
"""

import re

from ..compression import zstd
from .gibberish import is_soup
from .material import WIDE_STOPS, mask

BLOCK_CHARS = 256
STALE_SHARE = 0.12
"""Fresh prose shrinks to about half, and healthy reasoning that restates much to a quarter."""
MAX_CREDIT = 3
"""A stale stretch outlives two fresh blocks, but not three."""
MAX_SENTENCES = 160
"""The set of sentences is emptied at this size, so that it holds only recent ones."""
FEW_WORDS_SHARE = 0.32
"""In a page of healthy text, about half of the words are different."""
NOVELTY_CHARS = 128

# Reaches two copies of the longest period in any script, with a table that stays in the CPU's cache.
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: -1,  # no entropy coding: only repetition saves bytes
    zstd.CompressionParameter.window_log: 17,
    zstd.CompressionParameter.hash_log: 13,
    zstd.CompressionParameter.min_match: 5,
}
_COPY_BYTES = 14  # a block's header and one back reference
_MASK = bytes.maketrans(b"123456789", b"000000000")
_BREAKS = bytes.maketrans(b" \t.!?", b"\0\0\n\n\n")  # afterwards only the ends of sentences are whitespace
_WIDE_STOP = re.compile(f"[{WIDE_STOPS}]")


class Gate:
    """Takes the blocks of one stream, in order."""

    __slots__ = ("_compressor", "_credit", "_sentences", "copying", "stale_chars")

    def __init__(self) -> None:
        self._compressor: zstd.ZstdCompressor | None = None  # a short reply pays for none
        self._sentences: set[bytes] = set()
        self._credit = 0
        self.stale_chars = 0
        """The length of the stale stretch that the stream is in, or 0."""
        self.copying = False
        """Whether the last block is a plain copy of earlier words, as the second copy of a long cycle is."""

    def take(self, block: str) -> int:
        """Grade the next block, and return `stale_chars`."""
        compressor = self._compressor = self._compressor or zstd.ZstdCompressor(options=_OPTIONS)
        data = block.encode("utf-8", "replace")
        soup = False
        if len(data) > BLOCK_CHARS * 9 // 8:  # not in a Latin script
            soup = is_soup(block)
            data = _WIDE_STOP.sub(".", mask(block)).encode("utf-8", "replace")
        data = data.translate(_MASK)
        cost = len(compressor.compress(data, 1)) - _COPY_BYTES  # 1 flushes the block
        sentences = data.replace(b"\\n", b"\n").translate(_BREAKS).split()
        known = len(self._sentences)
        self._sentences.update(sentences)
        repeats = known + len(sentences) - len(self._sentences)
        if known > MAX_SENTENCES:
            self._sentences = set(sentences)
        self.copying = cost <= 0 and 16 * data.count(b"0") < len(data)
        if cost < STALE_SHARE * len(data) or 2 * repeats > len(sentences) or soup or len(sentences) < 2:
            self._credit = min(2 * self._credit + 1, MAX_CREDIT)
        elif self._credit:
            self._credit -= 1
        self.stale_chars = self.stale_chars + BLOCK_CHARS if self._credit else 0
        return self.stale_chars


def has_few_words(text: str) -> bool:
    """Whether `text` could be a few words in a ragged order, which compress too badly for the gate to notice."""
    words = text.split()
    return len(set(words)) < max(FEW_WORDS_SHARE * len(words), len(text) / 40)


def novelty(text: str) -> list[float]:
    """For each block of `NOVELTY_CHARS`, the share of it that is new information, from 0 to 1."""
    compress = zstd.ZstdCompressor(options=_OPTIONS).compress
    blocks = (text[at : at + NOVELTY_CHARS].encode("utf-8", "replace") for at in range(0, len(text), NOVELTY_CHARS))
    return [min(1, max(0, len(compress(data.translate(_MASK), 1)) - _COPY_BYTES) / len(data)) for data in blocks]

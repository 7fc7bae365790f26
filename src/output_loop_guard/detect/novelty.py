"""New information along a stream, measured by a streaming compressor.

This is the only work done on healthy text. It never finds a loop: it says where one could be.
"""

from collections import deque
from itertools import islice

from ..compression import zstd
from .speech import could_be_filler

BLOCK_CHARS = 128
CALM_BLOCK_CHARS = {"reasoning": 384, "text": 256, "tool": 256}
"""Fresh text is graded less often, at less cost. Most of it is reasoning, where a late look matters least."""

# Reaches two copies of the longest period in any script, with a table that stays in the CPU's cache.
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: -1,  # no entropy coding: only repetition saves bytes
    zstd.CompressionParameter.window_log: 17,
    zstd.CompressionParameter.hash_log: 14,
    zstd.CompressionParameter.min_match: 5,
}
# A moving number or a change of whitespace is no news.
_BLUR = bytes.maketrans(b"123456789\n\r\t!?", b"000000000   ..")
_ECHO_BYTES = 14  # a block's header and one back reference
_STALE_RATIO = 8  # fresh prose shrinks to about half
_SENTENCE_BYTES = 5  # the back reference that each recycled short sentence costs
_FULL_STOP = ord(".")
_PROBE_CHARS = 40
_RECENT_BLOCKS = 6
_SAID_CHARS = 40

FRESH, TURNING, STALE, ECHO = range(4)
"""A `TURNING` block is fresh on the whole, but repetition may have begun late in it.
A `STALE` one is mostly made of earlier text. An `ECHO` is a plain copy of earlier words."""


class Gauge:
    """Grades the blocks of one stream, in order."""

    __slots__ = ("_compress", "_newline")

    def __init__(self, newline: str) -> None:
        self._compress = zstd.ZstdCompressor(options=_OPTIONS).compress
        self._newline = newline

    def grade(self, block: str, before: deque[str]) -> int:
        data = block.encode("utf-8", "replace").translate(_BLUR)
        cost = len(self._compress(data, 1)) - _ECHO_BYTES  # 1 flushes the block
        if cost <= 0:
            return ECHO if data.count(b"0") * 16 < len(block) else STALE
        cost -= len(data) // _STALE_RATIO
        if cost <= 0:
            return STALE
        if 3 * cost < len(data):
            # The short sentences that it would take to explain the cost, beyond the usual number.
            sentences = len(block) // 64 + cost / _SENTENCE_BYTES
            stops = data.count(_FULL_STOP) + (wide_stops := block.count("。"))
            if stops >= sentences and data.count(b". ") + wide_stops >= sentences:
                return STALE
            if block.count(self._newline) >= 1.5 * sentences:
                return STALE
            nearly = stops > 2 and 25 * (sentences - stops) < len(data)
            if nearly and could_be_filler(data) and _has_said(block, before):
                return STALE
        if len(block) > BLOCK_CHARS and (before[-1] + block).rfind(block[-_PROBE_CHARS:], 0, -1) >= 0:
            return TURNING
        return FRESH


def _has_said(block: str, before: deque[str]) -> bool:
    """Whether `block` has whole sentences that were said moments ago. They tell sooner than its cost does."""
    recent = "".join(islice(reversed(before), _RECENT_BLOCKS))
    whole = block.replace("。", ".").split(".")[1:-1]
    return sum([len(sentence) for sentence in whole if sentence.strip() in recent]) > _SAID_CHARS


def novelty(text: str) -> list[float]:
    """For each block of `BLOCK_CHARS`, the share of it that is new information, from 0 to 1."""
    compress = zstd.ZstdCompressor(options=_OPTIONS).compress
    shares = []
    for at in range(0, len(text), BLOCK_CHARS):
        data = text[at : at + BLOCK_CHARS].encode("utf-8", "replace").translate(_BLUR)
        shares.append(min(1.0, max(0, len(compress(data, 1)) - _ECHO_BYTES) / len(data)))
    return shares

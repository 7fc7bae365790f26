"""New information along a stream, measured by a streaming compressor.

With `recycling`, this is the only work done on healthy text.
It never finds a loop: it says where one could be.
"""

from ..compression import zstd
from .loop import Channel
from .recycling import Recycling

BLOCK_CHARS = 128
CALM_BLOCK_CHARS = {"reasoning": 448, "text": 256, "tool": 256}
"""Fresh text is graded less often, at less cost. Most of it is reasoning, where a late look matters least."""

# Reaches two copies of the longest period in any script, with a table that stays in the CPU's cache.
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: -1,  # no entropy coding: only repetition saves bytes
    zstd.CompressionParameter.window_log: 17,
    zstd.CompressionParameter.hash_log: 13,
    zstd.CompressionParameter.min_match: 5,
}
# A moving number or a change of whitespace is no news.
_BLUR = bytes.maketrans(b"123456789\n\r\t!?", b"000000000   ..")
_ECHO_BYTES = 14  # a block's header and one back reference
_STALE_RATIO = 8  # fresh prose shrinks to about half
_LATIN_REASONING_RATIO = 12  # healthy reasoning restates much, and other scripts shrink less
_NEARLY_RATIO = 16
_SENTENCE_BYTES = 5  # the back reference that each reworded short sentence costs
_PROBE_CHARS = 40

FRESH, TURNING, STALE, ECHO = range(4)
"""A `TURNING` block is fresh on the whole, but repetition may have begun late in it.
A `STALE` one is mostly made of earlier text. An `ECHO` is a plain copy of earlier words."""


class Gauge:
    """Grades the blocks of one stream, in order."""

    __slots__ = ("_compress", "_newline", "_recycling", "_stale_ratio", "recycling")

    def __init__(self, channel: Channel) -> None:
        escaped = channel == "tool"
        self._stale_ratio = _LATIN_REASONING_RATIO if channel == "reasoning" else _STALE_RATIO
        self._compress = zstd.ZstdCompressor(options=_OPTIONS).compress
        self._newline = "\\n" if escaped else "\n"
        self._recycling = Recycling(escaped=escaped)
        self.recycling = False
        """Whether sentences said moments ago are coming back, as of the last block."""

    def grade(self, block: str, before: str) -> int:
        data = block.encode("utf-8", "replace")
        chars, size = len(block), len(data)
        self.recycling = recycling = self._recycling.take(block, data)
        data = data.translate(_BLUR)
        cost = len(self._compress(data, 1)) - _ECHO_BYTES  # 1 flushes the block
        if cost <= 0:
            return ECHO if data.count(b"0") * 16 < chars else STALE
        cost -= size // (self._stale_ratio if size < 1.25 * chars else _STALE_RATIO)
        if cost <= 0 or recycling:
            return STALE
        # The short sentences or lines that it would take to explain the cost, beyond the usual number.
        needed = chars // 64 + cost // _SENTENCE_BYTES
        if self._recycling.sentences > needed and 3 * cost < size:
            if block.count(self._newline) > needed and self._newline + " " not in block:  # code is indented
                return STALE
            if _NEARLY_RATIO * cost < size and data.count(b". ") + block.count("。") > needed:
                return STALE
        if chars > BLOCK_CHARS and (before + block).rfind(block[-_PROBE_CHARS:], 0, -1) >= 0:
            return TURNING
        return FRESH


def novelty(text: str) -> list[float]:
    """For each block of `BLOCK_CHARS`, the share of it that is new information, from 0 to 1."""
    compress = zstd.ZstdCompressor(options=_OPTIONS).compress
    shares = []
    for at in range(0, len(text), BLOCK_CHARS):
        data = text[at : at + BLOCK_CHARS].encode("utf-8", "replace").translate(_BLUR)
        shares.append(min(1.0, max(0, len(compress(data, 1)) - _ECHO_BYTES) / len(data)))
    return shares

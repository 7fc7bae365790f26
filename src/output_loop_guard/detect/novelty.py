"""New information along a stream, measured by a streaming compressor.

This is the only work done on healthy text. It never finds a loop: it says where one could be.
"""

from ..compression import zstd

BLOCK_CHARS = 128

# Reaches two copies of the longest period in any script, with a table that stays in the CPU's cache.
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.window_log: 17,
    zstd.CompressionParameter.hash_log: 14,
    zstd.CompressionParameter.min_match: 5,
}
# A moving number or a change of whitespace is no news.
_BLUR = bytes.maketrans(b"123456789\n\r\t!?", b"000000000   ..")
_ECHO_BYTES = 14  # a block's header and one back reference
_STALE_RATIO = 8  # fresh prose shrinks to about two fifths
_SENTENCE_BYTES = 5  # the back reference that each recycled short sentence costs
_FRESH_BYTES = 34  # with that for each sentence, the most that stale ASCII costs


class Gauge:
    """Picks out the blocks of one stream that are mostly made of earlier text."""

    __slots__ = ("_compress", "_newline", "echo")

    def __init__(self, newline: str) -> None:
        self._compress = zstd.ZstdCompressor(options=_OPTIONS).compress
        self._newline = newline
        self.echo = False
        """Whether the last block was a plain copy of earlier words."""

    def is_stale(self, block: str) -> bool:
        data = block.encode("utf-8", "surrogatepass").translate(_BLUR)
        cost = len(self._compress(data, 1))  # 1 flushes the block
        if cost > _FRESH_BYTES + _SENTENCE_BYTES * data.count(46) and len(data) == BLOCK_CHARS:
            self.echo = False
            return False
        self.echo = cost <= _ECHO_BYTES and data.count(b"0") < 8
        sentences = max(2, data.count(b". "), block.count("。"), block.count(self._newline) * 2 // 3)
        return cost <= _ECHO_BYTES + len(data) // _STALE_RATIO + _SENTENCE_BYTES * (sentences - 2)


def novelty(text: str) -> list[float]:
    """For each block of `BLOCK_CHARS`, the share of it that is new information, from 0 to 1."""
    compress = zstd.ZstdCompressor(options=_OPTIONS).compress
    shares = []
    for at in range(0, len(text), BLOCK_CHARS):
        data = text[at : at + BLOCK_CHARS].encode("utf-8", "surrogatepass").translate(_BLUR)
        shares.append(min(1.0, max(0, len(compress(data, 1)) - _ECHO_BYTES) / len(data)))
    return shares

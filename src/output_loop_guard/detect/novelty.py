"""New information along a stream, measured by a streaming compressor."""

from ..compression import zstd

BLOCK_CHARS = 128


def novelty(text: str) -> list[float]:
    """For each block of `BLOCK_CHARS`, the share of it that is new, from 0 to 1."""
    compressor = zstd.ZstdCompressor(1)
    blocks = (text[i : i + BLOCK_CHARS].encode("utf-8", "replace") for i in range(0, len(text), BLOCK_CHARS))
    return [
        min(1.0, len(compressor.compress(block, compressor.FLUSH_BLOCK)) / len(block)) for block in blocks
    ]

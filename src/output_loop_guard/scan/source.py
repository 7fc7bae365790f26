"""Reads a log's lines: plain or zstd, whole or torn, within stated limits."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..compression import zstd
from ..errors import GuardError

MAX_LINE_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 8 << 30
MAX_UNPACK_RATIO = 1000
"""Past twice `MAX_LINE_BYTES`, a file that grows more than this is refused at once: no log packs that well."""

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_CHUNK_BYTES = 1 << 18


class Source:
    def __init__(self, file: io.BufferedReader, warn: Callable[[str], None], advance: Callable[[int], object]) -> None:
        """`advance` is told of the bytes read from the file."""
        self._file = file
        self._warn = warn
        self._advance = advance

    def chunks(self) -> Iterator[bytes]:
        first = self._read()
        return self._unpacked(first) if first.startswith(_ZSTD_MAGIC) else self._plain(first)

    def lines(self) -> Iterator[bytes]:
        """Lines with their ends, and without a byte order mark."""
        reader = io.BufferedReader(_Chunks(self.chunks()), _CHUNK_BYTES)
        while line := reader.readline(MAX_LINE_BYTES + 1):
            if len(line) > MAX_LINE_BYTES:
                raise GuardError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
            yield line.removeprefix(b"\xef\xbb\xbf")  # also further down, where files were joined

    def _read(self) -> bytes:
        chunk = self._file.read(_CHUNK_BYTES)
        self._advance(len(chunk))
        return chunk

    def _plain(self, chunk: bytes) -> Iterator[bytes]:
        while chunk:
            yield chunk
            chunk = self._read()

    def _unpacked(self, first: bytes) -> Iterator[bytes]:
        packed = _Chunks(self._plain(first))
        size = 0
        with zstd.ZstdFile(io.BufferedReader(packed)) as file:
            try:
                while chunk := file.read1(_CHUNK_BYTES):
                    size += len(chunk)
                    if size > min(MAX_UNPACKED_BYTES, max(2 * MAX_LINE_BYTES, MAX_UNPACK_RATIO * packed.size)):
                        limit = f"{MAX_UNPACKED_BYTES >> 30} GiB, or {MAX_UNPACK_RATIO} times its size"
                        raise GuardError(f"it unpacks to more than the limit of {limit}")
                    yield chunk
            except EOFError:
                self._warn("the last zstd frame is torn, as in a log that is still being written")
            except zstd.ZstdError as error:
                raise GuardError(f"damaged zstd data after {size} bytes: {error}") from error


class _Chunks(io.RawIOBase):
    """An iterator of bytes as a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")
        self.size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count] = rest[:count]
        self._rest = rest[count:]
        self.size += count
        return count


@contextmanager
def opened(name: str) -> Iterator[io.BufferedReader]:
    with ExitStack() as stack:
        yield sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))  # type: ignore[misc]

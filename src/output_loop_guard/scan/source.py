"""A file's bytes: unpacked if need be, whole or torn, within stated limits."""

import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

from ..compression import zstd
from ..errors import GuardError

MAX_ROW_BYTES = 64 << 20
"""A row is held in memory whole, and so is a plain text file."""
MAX_UNPACKED_BYTES = 8 << 30
MAX_UNPACK_RATIO = 1000
"""Past twice `MAX_ROW_BYTES`, a file that grows more than this is refused at once: no log packs that well."""
CHUNK_BYTES = 1 << 18
BYTE_ORDER_MARK = b"\xef\xbb\xbf"

PACKED_ENDINGS = (".gz", ".xz", ".zst", ".zstd")
_UNPACKERS: dict[bytes, tuple[str, Callable[[Any], io.BufferedIOBase]]] = {
    b"\x1f\x8b": ("gzip", lambda file: gzip.GzipFile(fileobj=file)),
    b"\xfd7zXZ\x00": ("xz", lzma.LZMAFile),
    b"\x28\xb5\x2f\xfd": ("zstd", zstd.ZstdFile),
}
"""Each kind of packing, by the bytes that it begins with."""


@contextmanager
def open_chunks(name: str, warn: Callable[[str], None], advance: Callable[[int], object]) -> Iterator[Iterator[bytes]]:
    """The unpacked content of a file, or of standard input for `-`. `advance` is told of the bytes read from it."""
    with ExitStack() as stack:
        file = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))

        def read() -> bytes:
            chunk = file.read(CHUNK_BYTES)
            advance(len(chunk))
            return chunk

        first = read()
        chunks = chain([first], iter(read, b""))
        packing = next((packing for magic, packing in _UNPACKERS.items() if first.startswith(magic)), None)
        yield _unpack(chunks, *packing, warn) if packing else chunks


def as_file(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Chunks(chunks), CHUNK_BYTES)


def too_long(what: str) -> GuardError:
    return GuardError(f"{what} is longer than the limit of {MAX_ROW_BYTES >> 20} MiB")


def _unpack(
    chunks: Iterator[bytes], kind: str, unpacker: Callable[[Any], io.BufferedIOBase], warn: Callable[[str], None]
) -> Iterator[bytes]:
    packed = _Chunks(chunks)
    size = 0
    with unpacker(io.BufferedReader(packed)) as file:
        try:
            while chunk := file.read1(CHUNK_BYTES):
                size += len(chunk)
                if size > min(MAX_UNPACKED_BYTES, max(2 * MAX_ROW_BYTES, MAX_UNPACK_RATIO * packed.size)):
                    limit = f"{MAX_UNPACKED_BYTES >> 30} GiB, or {MAX_UNPACK_RATIO} times its size"
                    raise GuardError(f"it unpacks to more than the limit of {limit}")
                yield chunk
        except EOFError:
            warn(f"the end of its {kind} data is torn, as in a log that is still being written")
        except (zstd.ZstdError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
            raise GuardError(f"damaged {kind} data after {size} bytes: {error}") from error


class _Chunks(io.RawIOBase):
    """An iterator of bytes as a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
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

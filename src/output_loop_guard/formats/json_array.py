"""A stream that is one JSON array of objects, as Gemini sends unless it is asked for events."""

import re
from typing import TypeVar

import msgspec

from . import frames

T = TypeVar("T")

_TOKENS = re.compile(rb'\\.?|["{}]', re.DOTALL)


class ArrayFramer(frames.Framer):
    """A frame is one element, with the bracket or the comma before it. Each byte is searched once."""

    __slots__ = ("_depth", "_in_string", "_searched")

    def __init__(self) -> None:
        super().__init__()
        self._depth = self._searched = 0
        self._in_string = False

    def feed(self, chunk: bytes) -> list[bytes]:
        rest = self.rest
        rest += chunk
        found, start, searched = [], 0, len(rest)
        for match in _TOKENS.finditer(rest, self._searched):
            token = match[0]
            if token == b"\\":
                searched = match.start()  # the byte that it escapes is still to come
            elif token == b'"':
                self._in_string = not self._in_string
            elif not self._in_string:
                self._depth += 1 if token == b"{" else -1
                if self._depth == 0:
                    found.append(bytes(rest[start : match.end()]))
                    start = match.end()
        self.rest, self._searched = rest[start:] if start else rest, searched - start
        return found


def element_of(frame: bytes, decoder: msgspec.json.Decoder[T]) -> T | None:
    """The frame's object as the decoder's type, or `None` if it has no such object."""
    return frames.decode(b"data:" + frame.lstrip(b"[, \t\r\n"), decoder)

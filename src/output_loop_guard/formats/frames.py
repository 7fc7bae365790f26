"""Splits a stream into frames: server-sent events, or lines of JSON.

Frames keep every byte, so that joined they are the stream again. Each byte is searched a bounded number of times.
"""

import json
import re
from typing import TypeVar

import msgspec

from .jsonio import Json, dumps

T = TypeVar("T")

_FRAME_END = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}")


class Framer:
    """Server-sent events, each of which ends in a blank line."""

    __slots__ = ("rest",)

    def __init__(self) -> None:
        self.rest = bytearray()
        """The unfinished frame."""

    def feed(self, chunk: bytes) -> list[bytes]:
        rest = self.rest
        if not rest and 13 not in chunk:  # no carriage return
            if chunk.find(b"\n\n") + 2 == len(chunk) > 1:
                return [chunk]
            *frames, last = chunk.split(b"\n\n")
            rest += last
            return [frame + b"\n\n" for frame in frames]
        if not rest and chunk.endswith(b"\r\n\r\n"):  # Gemini's events, of one line each
            lines = chunk.splitlines(keepends=True)
            if 2 * lines[1::2].count(b"\r\n") == len(lines):
                return [chunk] if len(lines) == 2 else [line + b"\r\n" for line in lines[::2]]
        searched = max(0, len(rest) - 3)
        rest += chunk
        frames, start = [], 0
        for match in _FRAME_END.finditer(rest, searched):
            if match.end() == len(rest) and match[0] == b"\r\n\r":
                break  # its line feed is still to come
            frames.append(bytes(rest[start : match.end()]))
            start = match.end()
        self.rest = rest[start:] if start else rest
        return frames


class LineFramer(Framer):
    """One JSON object a line."""

    __slots__ = ()

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, last = chunk.split(b"\n")
        if lines and self.rest:
            lines[0], self.rest = bytes(self.rest) + lines[0], bytearray()
        self.rest += last
        return [line + b"\n" for line in lines]


def data_of(frame: bytes) -> bytes | None:
    """The frame's data, or `None` for a comment."""
    lines = [line[5:] for line in frame.removeprefix(b"\xef\xbb\xbf").splitlines() if line.startswith(b"data:")]
    return b"\n".join(lines).strip() or None


def decode(frame: bytes, decoder: msgspec.json.Decoder[T]) -> T | None:
    """The frame's JSON as the decoder's type, or `None` if it has no such data."""
    before, found, data = frame.partition(b"data:")
    try:
        if found and (not before or before[-1] == 10):  # at the start of a line
            return decoder.decode(data)
    except (ValueError, RecursionError):
        pass
    try:  # several data lines, a trailing field, or a lone surrogate
        value: T = msgspec.convert(json.loads(data_of(frame) or b""), decoder.type)
    except (ValueError, RecursionError):
        return None
    return value


_OBJECT = msgspec.json.Decoder(Json)


def payload(frame: bytes) -> Json | None:
    """The event's data, if that is a JSON object."""
    return decode(frame, _OBJECT)


def encode(value: object, event: str | None = None) -> bytes:
    """`value` as a server-sent event."""
    return (b"event: %s\n" % event.encode() if event else b"") + b"data: %s\n\n" % dumps(value)

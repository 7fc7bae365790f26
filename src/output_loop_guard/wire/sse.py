"""Server-sent events as bytes. Frames keep every byte, so that joined they are the stream again."""

import json
import re
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_FRAME_END = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}")


class Framer:
    """Splits a stream into frames. Each byte is searched a bounded number of times."""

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


def data_of(frame: bytes) -> bytes | None:
    """The frame's data, or `None` for a comment."""
    lines = [line[5:] for line in frame.removeprefix(b"\xef\xbb\xbf").splitlines() if line.startswith(b"data:")]
    return b"\n".join(lines).strip() or None


def decode(frame: bytes, decoder: msgspec.json.Decoder[T]) -> T | None:
    """The frame's JSON as the decoder's type, or `None` if it has no such data."""
    at = frame.find(b"data:")
    try:
        if at == 0 or (at > 0 and frame[at - 1] == 10):
            return decoder.decode(frame[at + 5 :])
    except (ValueError, RecursionError):
        pass
    try:  # several data lines, a trailing field, or a lone surrogate
        value: T = msgspec.convert(json.loads(data_of(frame) or b""), decoder.type)
    except (ValueError, RecursionError):
        return None
    return value


_OBJECT = msgspec.json.Decoder(dict[str, Any])
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def payload(frame: bytes) -> dict[str, Any] | None:
    return decode(frame, _OBJECT)


def dumps(value: object) -> bytes:
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def encode(value: object, event: str | None = None) -> bytes:
    return (b"event: %s\n" % event.encode() if event else b"") + b"data: %s\n\n" % dumps(value)

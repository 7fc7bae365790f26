"""A short cut for the usual frame, which differs from the one before only in its text."""

from typing import Self

import msgspec

from . import sse
from .attempt import Block

_decode_string = msgspec.json.Decoder(str).decode


class Shape:
    __slots__ = ("_after", "_before", "_text", "block")

    def __init__(self, before: bytes, after: bytes, block: Block) -> None:
        self._before, self._after = before, after
        self._text = slice(len(before), -len(after))
        self.block = block

    @classmethod
    def of(cls, frame: bytes, text: str, block: Block) -> Self | None:
        """The shape of a frame whose one piece is `text`, if that stands in it exactly once."""
        parts = frame.split(sse.dumps(text))
        return cls(parts[0], parts[1], block) if len(parts) == 2 and parts[0].endswith((b":", b": ")) else None

    def text_of(self, chunk: bytes) -> str:
        """The text, if `chunk` is one frame of this shape."""
        try:
            return (
                _decode_string(chunk[self._text])
                if chunk.startswith(self._before) and chunk.endswith(self._after)
                else ""
            )
        except ValueError:
            return ""

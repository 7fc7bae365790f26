"""A short cut for the usual frame, which differs from the one before only in its text."""

import io
import re
from typing import Literal, Self

import msgspec

from . import sse
from .attempt import Block

_decode_string = msgspec.json.Decoder(str).decode
_PADDED = re.compile(rb'(.*"obfuscation": ?")[A-Za-z0-9]*("}\r?\n\r?\n)')
"""OpenAI ends each frame with random characters, which hide the length of its text."""
_MAX_PADDING_BYTES = 24
"""Too few to hide another frame with text."""
_UNWATCHED_CHARS = 4096


class Shape:
    """Reads such frames, and lets them pass for as long as their block's detector would not look at them."""

    __slots__ = ("_before", "_before_padding", "_end", "_passed", "_reach", "_room", "_start", "block")

    def __init__(self, before: bytes, after: bytes, block: Block) -> None:
        padded = b"obfuscation" in after and _PADDED.fullmatch(after)
        self._before, self._start = before, len(before)
        self._before_padding, self._end = padded.groups() if padded else (b"", after)
        self._reach = -len(self._before_padding + self._end) - (_MAX_PADDING_BYTES if padded else 0)
        self._room = 0
        # One buffer, since keeping a small string for each frame slows the SDK around us.
        # Only one that starts with text is written in place.
        self._passed = io.StringIO(" ", newline="")
        self.block = block

    @classmethod
    def of(cls, frame: bytes, text: str, block: Block) -> Self | None:
        """The shape of a frame whose one piece is `text`, if that stands in it exactly once."""
        parts = frame.split(sse.dumps(text))
        return cls(parts[0], parts[1], block) if len(parts) == 2 and parts[0].endswith((b":", b": ")) else None

    def open(self) -> None:
        """The client has all of the block, so more may pass."""
        self._room = self.block.detector.room if self.block.detector else _UNWATCHED_CHARS

    def close(self) -> str:
        """The text that has passed since `open`."""
        passed = self._passed.getvalue()[: self._passed.tell()]
        self._passed.seek(0)
        self._room = 0
        return passed

    def take(self, frame: bytes) -> str | Literal[True]:
        """`True` if `frame` has passed. Else its text, which is empty unless it is one frame of this shape."""
        if not (frame.startswith(self._before) and frame.endswith(self._end)):
            return ""
        stop = frame.rfind(self._before_padding, self._reach) if self._before_padding else self._reach
        try:
            text = _decode_string(frame[self._start : stop])
        except ValueError:
            return ""
        if len(text) >= self._room:
            return text
        self._room -= self._passed.write(text)
        return True

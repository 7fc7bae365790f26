"""Holds back the frames of a stream that a cut might have to leave out. They leave in the order in which they came."""

from collections import deque
from typing import NamedTuple

from ..core.block import Block


class _Held(NamedTuple):
    frame: bytes
    ends: dict[Block, int]
    """Where the frame's text ends in each block that it belongs to."""


class Hold:
    def __init__(self, out: list[bytes], max_bytes: int) -> None:
        """Released frames are appended to `out`. Past `max_bytes`, all that is held is released."""
        self.held: deque[_Held] = deque()
        self._out = out
        self._max_bytes = max_bytes
        self._bytes = 0
        self._structure: list[bytes] = []
        self._last = b""

    @property
    def sent(self) -> list[bytes]:
        """What a writer carries on from: the frames that did more than add text to an open block, and the last one."""
        is_listed = not self._last or (self._structure and self._structure[-1] is self._last)
        return self._structure if is_listed else [*self._structure, self._last]

    def place(self, frame: bytes, blocks: list[Block]) -> None:
        """Release or hold a frame that belongs to `blocks`."""
        if len(blocks) == 1 and not self.held:
            block = blocks[0]
            if 0 <= block.sent < block.size <= block.safe and not block.closed:  # the usual frame
                block.sent, self._last = block.size, frame
                self._out.append(frame)
                return
        self.held.append(_Held(frame, {block: block.size for block in blocks}))
        self._bytes += len(frame)
        self.release(everything=self._bytes > self._max_bytes)

    def release(self, *, everything: bool) -> None:
        while self.held:
            frame, ends = self.held[0]
            for block, end in ends.items():
                if not everything and end > block.safe:
                    return
            self.held.popleft()
            self._bytes -= len(frame)
            if not (ends and all(0 <= block.sent < end and not block.closed for block, end in ends.items())):
                self._structure.append(frame)
            for block, end in ends.items():
                block.sent = end
            self._last = frame
            self._out.append(frame)

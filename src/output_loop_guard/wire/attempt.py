"""One upstream reply: its blocks, their detectors, and the frames that are held back."""

import re
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from ..detect import Channel, Detector, Loop
from .dialect import Ending, Json, Piece

_LINE_END = re.compile(r"\n+|[.!?] |[。！？]")
_MAX_ROUNDING_CHARS = 200


@dataclass(slots=True, eq=False)
class Block:
    key: Hashable
    channel: Channel
    detector: Detector | None
    whole: bool
    """Held until the reply ends."""
    pieces: list[str] = field(default_factory=list)
    size: int = 0
    cleared: int = -1
    """Text up to here is not held, whatever the detector thinks."""
    sent: int = -1
    """How much the client has; -1 before the block's first frame."""

    @property
    def text(self) -> str:
        self.pieces[:] = ["".join(self.pieces)]
        return self.pieces[0]

    def cut_offset(self, loop: Loop) -> int:
        """Where the client's text ends: at `keep` or, if it has more already, where the continuation fits."""
        if self.sent <= loop.keep:
            return loop.keep
        if loop.period:
            same_place = self.sent + (loop.keep - self.sent) % loop.period
            if same_place <= min(self.size, self.sent + _MAX_ROUNDING_CHARS):
                return same_place
        end = _LINE_END.search(self.text, self.sent - 1, self.sent + _MAX_ROUNDING_CHARS)
        return end.end() if end else self.sent


Part = tuple[Block, str, int]
"""A piece, with the offset in its block where it ends."""
Frame = tuple[bytes, list[Part], Json | None, Ending | None]


class Attempt:
    def __init__(self) -> None:
        self._last: Block | None = None
        self.blocks: dict[Hashable, Block] = {}
        self.held: deque[Frame] = deque()
        self.held_bytes = 0
        self.ending: Ending | None = None
        self.loop: tuple[Block, Loop] | None = None

    def judge(self, piece: Piece, open_block: Callable[[Hashable, Channel], Block]) -> Part:
        """`open_block` is not kept: a reference cycle would leave each request's memory to the collector."""
        key, channel, text = piece
        block = self._last
        if block is None or block.key != key:
            if block and not block.whole:
                block.cleared = block.size  # the model has moved on
            block = self._last = self.blocks.get(key) or self.blocks.setdefault(key, open_block(key, channel))
        self.extend(block, text)
        return block, text, block.size

    def extend(self, block: Block, text: str) -> None:
        """Judge more text of `block`."""
        block.pieces.append(text)
        block.size += len(text)
        if block.detector and (loop := block.detector.feed(text)):
            self.loop = self.loop or (block, loop)

    def end(self, ending: Ending) -> None:
        self.ending = self.ending or ending
        block = self._last
        if ending == "limit" and not self.loop and block and block.detector and (loop := block.detector.overlooked):
            self.loop = (block, loop)

    def hold(self, frame: Frame) -> None:
        self.held.append(frame)
        self.held_bytes += len(frame[0])

    def release(self, *, everything: bool = False) -> Iterator[Frame]:
        while self.held and (everything or is_clear(self.held[0][1])):
            frame = self.held.popleft()
            self.held_bytes -= len(frame[0])
            yield frame

    def tokens(self) -> int:
        """An estimate: a reply that was cut reports no usage."""
        return sum(block.size for block in self.blocks.values()) // 4

    def text(self, channel: Channel, length: Callable[[Block], int]) -> str:
        return "".join(
            block.text[: max(0, length(block))] for block in self.blocks.values() if block.channel == channel
        )


def is_clear(parts: list[Part]) -> bool:
    for block, _, end in parts:
        if end > block.cleared and (block.whole or (block.detector is not None and end > block.detector.safe)):
            return False
    return True

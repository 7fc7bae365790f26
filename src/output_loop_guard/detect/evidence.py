"""What a signal is shown, and what it reports."""

from collections import deque
from dataclasses import dataclass
from itertools import islice

from .loop import Channel
from .material import Material
from .novelty import BLOCK_CHARS

MAX_PERIOD_CHARS = 20_000
HISTORY_CHARS = 48_000
"""The text that a detector is sure to keep."""


class Tail:
    """The latest text of a stream."""

    __slots__ = ("_blocks", "_escaped", "_raw", "_rest", "_text", "end", "recycling", "stale_chars")

    def __init__(
        self, blocks: deque[str], rest: str, end: int, stale_chars: int, channel: Channel, *, recycling: bool
    ) -> None:
        self._blocks = blocks
        self._rest = rest
        self._escaped = channel == "tool"
        self._raw = self._text = ""
        self.end = end
        """The offset in the stream where this text ends."""
        self.stale_chars = stale_chars
        """How long the stream has said little that is new."""
        self.recycling = recycling
        """Whether sentences said moments ago are coming back."""

    def last(self, chars: int) -> str:
        """Up to `chars` characters. JSON escapes of whitespace become whitespace of the same length."""
        if not self._escaped:
            return self.raw(chars)
        if chars > len(self._text):
            self._text = self.raw(chars + 1).replace("\\n", " \n").replace("\\t", "  ").replace("\\r", "  ")
        return self._text[-chars:] if chars > 0 else ""

    def raw(self, chars: int) -> str:
        """Up to `chars` characters, as they came."""
        if chars > len(self._raw):
            blocks = list(islice(reversed(self._blocks), chars // BLOCK_CHARS + 1))
            blocks.reverse()
            blocks.append(self._rest)
            self._raw = "".join(blocks)
        return self._raw[-chars:] if chars > 0 else ""


@dataclass(kw_only=True, slots=True)
class Finding:
    """Repetition that reaches the end of the tail. It is a loop once `amount` reaches `need`."""

    signal: str
    start: int
    keep: int
    amount: float
    need: float
    material: Material
    item_chars: int
    """The length of one copy, or of a typical one."""
    exact: bool = False
    literal: bool = False
    """Whether `need` is the user's own threshold, which `sensitivity` does not scale."""

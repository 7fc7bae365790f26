"""One reply from the model, as a format's reader reports it: its blocks, how it ended, and what repeats in it."""

import re
import sys
from collections.abc import Hashable
from dataclasses import dataclass

from ..detect import Loop, boundary_before
from .block import Block, Watch
from .floods import Flood, FloodWatch
from .part import Ending, Kind, Part
from .trip import loop_of_steps

REASONING_CAP = "reasoning-cap"
SHORT_LIMIT = "short-limit"
"""No loop, but a retry that ran out of the tokens which the guard had left it."""
_EQUAL_TOKENS = re.compile(r"(.{1,32}?)\1{24,}", re.DOTALL)
"""Ollama stops without a word after about 30 equal tokens. This is matched against the text's end, reversed."""
_EQUAL_TOKENS_CHARS = 4000


@dataclass(frozen=True, slots=True)
class Finding:
    """A loop in a block. The reply decides whether to act on it."""

    block: Block
    loop: Loop
    flood: Flood | None = None

    @property
    def keep(self) -> int:
        """Where the healthy text ends in the block."""
        return self.block.judged_from + self.loop.keep


class Attempt:
    """A reader calls `add` for each delta and `end` once, and sets `has_side_effects` if the server ran a tool."""

    def __init__(self, watch: Watch) -> None:
        self.blocks: dict[Hashable, Block] = {}
        self.calls: list[Block] = []
        self.current: Block | None = None
        """The block that was added to last."""
        self.touched: list[Block] = []
        """The blocks that were added to since a host last emptied this list."""
        self.ending: Ending | None = None
        self.finding: Finding | None = None
        self.has_side_effects = False
        self._watch = watch
        self._current_key: Hashable = None
        self._reasoning_cap = (watch.judges_reasoning and watch.settings.max_reasoning_chars) or sys.maxsize
        self._floods = FloodWatch(watch.transcript) if watch.settings.steps != "off" else None
        self._calls_counted = 0

    def add(self, key: Hashable, kind: Kind, text: str = "") -> Block:
        """Add `text` to the block that `key` names within this attempt. The first use of a key opens the block."""
        block = self.current
        if block is None or key != self._current_key:
            block = self._move_to(key, kind)
        self.touched.append(block)
        if text and (loop := block.add(text)):
            self.finding = self.finding or Finding(block, loop)
        elif block.size > self._reasoning_cap and not self.finding:
            self.finding = self._past_cap(block)
        return block

    def add_whole(self, part: Part) -> Block:
        """Add a block of a reply that was not streamed."""
        block = self.add(len(self.blocks), part.kind, part.text)
        block.name, block.call_id, block.signature, block.native = part.name, part.call_id, part.signature, part.native
        block.closed = True
        return block

    def end(self, ending: Ending) -> None:
        """Only the first ending counts."""
        if self.ending:
            return
        self.ending = ending
        self._count_calls(ended=True)
        block = next((block for block in (self.current, *reversed(self.blocks.values())) if block and block.size), None)
        if block and ending != "error" and not self.finding:
            loop = block.finish(truncated=ending == "limit")
            loop = loop or (_equal_tokens(block) if ending == "silent" else None)
            if not loop and ending == "limit" and self._watch.has_short_limit:
                loop = _cut_at(SHORT_LIMIT, block, block.size - block.judged_from)
            self.finding = Finding(block, loop) if loop else None

    def overlook(self, finding: Finding) -> None:
        """Let what was found run on, and do not find it again."""
        self.finding = None
        if finding.flood:
            self._floods = None
        elif finding.loop.signal == REASONING_CAP:
            self._reasoning_cap = sys.maxsize
        elif finding.loop.signal != SHORT_LIMIT:
            finding.block.stop_judging()

    def _move_to(self, key: Hashable, kind: Kind) -> Block:
        if self.current:
            self.current.cleared = self.current.size
            if self.current.seems_complete and self.current.kind == "tool" and not self.finding:
                self.current.stop_judging()  # a reply may have thousands of calls, and a detector takes memory
        block = self.blocks.get(key)
        if block is None:
            block = self.blocks[key] = Block(kind, self._watch)
            if kind == "tool":
                self.calls.append(block)
        self.current, self._current_key = block, key
        self._count_calls(ended=False)
        return block

    def _count_calls(self, *, ended: bool) -> None:
        """Show the finished calls to the flood watch, in order."""
        while self._floods and not self.finding and self._calls_counted < len(self.calls):
            call = self.calls[self._calls_counted]
            if not ended and (call is self.current or not call.seems_complete):
                return
            self._calls_counted += 1
            if flood := self._floods.add(call.name, call.text):
                self.finding = Finding(call, loop_of_steps("call-flood", "tool", flood.repeated, flood.copies), flood)

    def _past_cap(self, block: Block) -> Finding | None:
        cap = self._reasoning_cap
        if block.channel != "reasoning" or block.size - block.judged_from <= cap:
            return None
        return Finding(block, _cut_at(REASONING_CAP, block, cap))


def _cut_at(signal: str, block: Block, offset: int) -> Loop:
    """A `Loop` for text that does not repeat, but must end by `offset`."""
    text = block.text[block.judged_from :]
    keep = boundary_before(text, offset)
    return Loop(
        signal=signal,
        channel=block.channel,
        start=keep,
        keep=keep,
        seen_at=offset,
        period=None,
        copies=None,
        excerpt=text[max(offset - 120, 0) : offset],
    )


def _equal_tokens(block: Block) -> Loop | None:
    text = block.text[block.judged_from :]
    run = _EQUAL_TOKENS.match(text[: -_EQUAL_TOKENS_CHARS - 1 : -1])
    if not run:
        return None
    start, period = len(text) - run.end(), len(run[1])
    return Loop(
        signal="char-run" if period == 1 else "repeated-phrase",
        channel=block.channel,
        start=start,
        keep=boundary_before(text, start + period, start),
        seen_at=len(text),
        period=period,
        copies=run.end() // period,
        excerpt=text[start : start + period],
    )

"""Writes the rest of DSH's message after a cut.

Headless output, the SDK, a parent agent and the web UI all take a turn's last message for its answer. So all attempts
go into one message, and their visible text into one block, where a code fence or a table can span a cut.

DSH has by then shown the loop. The block in a `block-end` replaces what was shown, so the block that looped is ended
empty, which DSH does not send to a model, and a new block begins with the text that was kept.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...core.part import Part
from ...core.transcript import Output
from ...detect import Channel
from ...formats import dsh
from ...formats.dsh import Json
from ...text import well_formed


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a block stood in its attempt. The attempt's `finish` lists the blocks' signatures in that order."""

    attempt: int
    position: int


@dataclass(slots=True)
class _Written:
    index: int
    channel: Channel
    pieces: list[str] = field(default_factory=list)
    origin: Origin | None = None
    """Set if the block is exactly what the model wrote, so that its signature holds."""


class Message:
    def __init__(self) -> None:
        self.arguments: dict[Origin, str] = {}
        """Each call's arguments as its `block-end` gave them. A route may have repaired the JSON of the deltas."""
        self._blocks: dict[int, _Written] = {}
        self._open: dict[Channel, _Written] = {}
        self._next_index = 0
        self._chunks: list[Json] = []

    def take(self) -> list[Json]:
        """The chunks that have been written since the last call."""
        chunks, self._chunks = self._chunks, []
        return chunks

    def passed(self, index: int, channel: Channel) -> None:
        """Note a block that the shim has passed to DSH."""
        self._blocks.setdefault(index, _Written(index, channel))
        self._next_index = max(self._next_index, index + 1)

    def end_passed(self, kept: dict[int, Output], *, but: Iterable[int]) -> None:
        """End the blocks that were passed, with what `kept` holds for them or else empty. `but` have ended already."""
        for index in sorted(self._blocks.keys() - set(but)):
            self._end(self._blocks[index], kept.get(index, Output("text", "")))

    def write(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if part.kind == "other" or not (part.text or part.kind == "tool" or part.kind in self._open):
                continue
            block = self._open.get(part.kind) or self._start(part.kind)
            piece = Output(part.kind, self.arguments.get(part.native, part.text), part.name, part.call_id)
            if piece.text or part.kind == "tool":
                block.pieces.append(piece.text)
                self._chunks.append(dsh.write_delta(block.index, piece))
            if part.last and part.kind != "text":
                block.origin = part.native
                self._close(block, piece)

    def end_reasoning(self) -> None:
        """End reasoning that a cut left open, so that the next attempt's is a block of its own."""
        if block := self._open.get("reasoning"):
            self._close(block, Output("reasoning", ""))

    def finish(self, reason: Json, *, usage: Json | None = None, replay: Json | None = None, attempt: int = 0) -> None:
        """End the message. `replay` is the `replayState` of the last attempt, whose number is `attempt`."""
        for block in list(self._open.values()):
            self._close(block, Output(block.channel, ""))
        if usage:
            self._chunks.append(usage)
        finish: Json = {"type": "finish", "reason": reason}
        if replay and "blocks" in replay:
            signed = {Origin(attempt, position): entry for position, entry in enumerate(replay["blocks"])}
            entries = [
                (block.origin and signed.get(block.origin)) or {"type": dsh.BLOCK_TYPES[block.channel]}
                for block in self._blocks.values()
            ]
            finish["replayState"] = replay | {"blocks": entries}
        self._chunks.append(finish)

    def _start(self, channel: Channel) -> _Written:
        index = self._next_index
        self.passed(index, channel)
        self._chunks.append({"type": "block-start", "index": index, "blockType": dsh.BLOCK_TYPES[channel]})
        self._open[channel] = self._blocks[index]
        return self._blocks[index]

    def _close(self, block: _Written, last_piece: Output) -> None:
        del self._open[block.channel]
        text = well_formed("".join(block.pieces))
        self._end(block, Output(block.channel, text, last_piece.name, last_piece.call_id))

    def _end(self, block: _Written, output: Output) -> None:
        block.channel = output.channel
        self._chunks.append({"type": "block-end", "index": block.index, "block": dsh.write_block(output)})

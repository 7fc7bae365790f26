"""DSH's session logs, in format versions 0 to 4.

Versions 0 and 1 store deltas as events of their own, and version 0 packs runs of them into rows. From version 2 they
are in the `stream` of a message or of a failed attempt. The deltas are what the model wrote: the message itself is
trimmed after a cut, so it serves only where there are none.

The live guard leaves one of three marks on a call that it cut: a `block-end` with less than was streamed, a notice
after the message, or its error at the end of the turn. It asks again within one message, and the blocks that follow
a trimmed one are what it delivered. Loops in those further attempts are not in the log.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate

from ...core.part import Ending
from ...core.transcript import Output
from ...errors import GuardError
from ...formats import dsh
from ...formats.jsonio import Json, section, string
from ..model import GuardActed, ModelCall, Place, Session
from ..skips import FORKED_STEP, Skips
from .base import AgentReader, label

NEWEST_VERSION = 4
_REPLIES = ("assistant/message", "assistant/attempt")
_INHERITED_EVENTS = ("user/message", "tool/result", "request/header", "session/title")
"""A fork begins with a copy of its parent's history. These count in the fork too, but the steps are the parent's."""


@dataclass(frozen=True, slots=True)
class _Run:
    """Deltas that followed each other in one block, with times in milliseconds."""

    first_time: float
    gaps: list[float]
    pieces: list[str]


@dataclass(slots=True)
class _Block:
    opening: Output
    """Its channel, and for a call its name and id."""
    texts: list[str] = field(default_factory=list)
    runs: list[_Run] = field(default_factory=list)

    @property
    def output(self) -> Output:
        return replace(self.opening, text="".join(self.texts))

    def seconds_at(self, offset: int) -> float:
        time = 0.0
        for run in self.runs:
            for time, piece in zip(accumulate(run.gaps, initial=run.first_time), run.pieces, strict=False):
                if (offset := offset - len(piece)) <= 0:
                    return time / 1000
        return time / 1000


class DshReader(AgentReader):
    def __init__(self, session: Session, skipped: Skips) -> None:
        super().__init__(session, skipped)
        self._blocks: dict[int, _Block] = {}
        """The deltas of the call that is being read."""
        self._blocks_were_cut = False
        self._blocks_are_recovery = False
        self._ending: Ending = "done"
        self._seeded = False
        self._seed_length = 0  # how versions 0 and 1 say it

    def claims(self, row: object) -> bool:
        row = section(row)
        kind = row.get("type")
        return kind in ("assistant/message", "assistant/chunk", "user/message") or (
            kind == "session" and "createdAt" in row
        )

    def read(self, row: Json, number: int) -> None:
        kind = row["type"]
        if kind == "session":
            self._read_header(row)
        elif kind == "session/end-seed":
            self._seeded = False
        elif kind in _INHERITED_EVENTS or not (
            self._seeded or (row.get("seq") or row.get("seq0") or 0) < self._seed_length
        ):
            self._read_event(kind, row, row.get("data") or {})
        elif kind in _REPLIES:
            self._skipped[FORKED_STEP] += 1

    def end_call(self) -> None:
        self._gather()
        super().end_call()

    def _read_header(self, row: Json) -> None:
        if row.get("version", 0) > NEWEST_VERSION:
            raise GuardError(f"DSH log version {row['version']} is newer than this release reads ({NEWEST_VERSION})")
        self._seeded, self._seed_length = row.get("isSeeded") is True, int(row.get("seedLength") or 0)
        self._session.id = label(row.get("id"))
        self._note_time(row.get("createdAt"))

    def _read_event(self, kind: str, row: Json, data: Json) -> None:
        if kind == "assistant/chunk":
            self._move_to(data)
            self._read_chunk(row.get("time"), data["chunk"])
        elif kind.endswith("-chunks"):
            self._move_to(data)
            self._read_run(kind, row.get("time0"), data)
        elif kind in _REPLIES:
            self._move_to(data)
            self._read_reply(data, failed=kind == "assistant/attempt")
        elif kind == "user/message":
            if dsh.source_of(data) == dsh.GUARD_SOURCE:
                self._note_guard(cut=not string(data["source"].get("summary")).startswith("Stuck"))
            self._add(dsh.read_message(data, "user"))
        elif kind == "tool/result":
            self._add(dsh.read_message(data.get("message") or data, "tool"))
        elif kind == "request/header":
            self._model = label((data.get("header") or data).get("config", {}).get("model"))
        elif kind == "session/title":
            self._session.title = label(data.get("title"))
        elif kind == "turn/end" and section(section(data.get("reason")).get("error")).get("code") == dsh.ERROR_CODE:
            self._note_guard(cut=True)

    def _note_guard(self, *, cut: bool) -> None:
        if self._open and cut:
            self._open.was_cut = True
        self._follow(GuardActed())

    def _move_to(self, data: Json) -> None:
        turn, step = int(data["turn"]), int(data["step"])
        if self._blocks and (turn, step) != (self._turn, self._step):
            self._gather()
        self._turn, self._step = turn, step

    def _read_reply(self, data: Json, *, failed: bool) -> None:
        message = data.get("message") or data
        self._model = label(section(message.get("source")).get("model")) or self._model
        for record in data.get("stream") or ():
            if record["type"] == "chunk":
                self._read_chunk(record.get("time"), record["chunk"])
            else:
                self._read_run(record["type"], record.get("time0"), record)
        outputs = [entry for entry in dsh.read_message(message, "assistant") if isinstance(entry, Output)]
        if not self._blocks:
            for index, output in enumerate(outputs):
                self._add_deltas(index, output, None)
        elif signature := max((output.signature for output in outputs), key=len, default=""):
            for block in self._blocks.values():  # deltas carry no signature
                block.opening = replace(block.opening, signature=signature)
        self._gather(failed=failed)

    def _read_chunk(self, time: object, chunk: Json) -> None:
        kind = chunk["type"]
        if kind.endswith("-delta"):
            piece = dsh.read_delta(chunk)
            self._add_deltas(chunk["index"], piece, _timed(time, [], [piece.text]))
        elif kind == "block-start" and (self._blocks_were_cut or chunk["index"] in self._blocks):
            was_cut = self._blocks_were_cut
            self._gather()  # the guard, or DSH itself, has asked again in the same step
            self._blocks_are_recovery = was_cut
        elif kind == "block-end" and (block := self._blocks.get(chunk["index"])):
            self._blocks_were_cut |= dsh.was_cut(block.output, chunk["block"])
        elif kind == "finish":
            self._ending = "limit" if section(chunk.get("reason")).get("kind") == "max-tokens" else "done"

    def _read_run(self, kind: str, time: object, run: Json) -> None:
        if channel := dsh.CHANNELS.get(kind.removesuffix("-chunks")):
            pieces = run.get("texts") or run["args"]
            joined = Output(channel, "".join(pieces), string(run.get("name")), string(run.get("id")))
            self._add_deltas(run["index"], joined, _timed(time, run.get("dt") or [], pieces))

    def _add_deltas(self, index: int, deltas: Output, run: _Run | None) -> None:
        if not all(isinstance(value, str) for value in (deltas.text, deltas.name, deltas.call_id, deltas.signature)):
            raise TypeError("a delta is not text")
        block = self._blocks.setdefault(index, _Block(deltas))
        block.texts.append(deltas.text)
        if run:
            block.runs.append(run)

    def _gather(self, *, failed: bool = False) -> None:
        """Make the deltas that were read into the open call, which a notice further down may yet mark as cut."""
        if self._blocks:
            super().end_call()
            blocks, self._blocks = self._blocks.values(), {}
            self._open = ModelCall(
                Place(turn=self._turn, step=self._step, model=self._model),
                [block.output for block in blocks],
                ending=self._ending,
                alone=failed,
                was_cut=self._blocks_were_cut,
                is_recovery=self._blocks_are_recovery,
                clocks=[block.seconds_at if block.runs else None for block in blocks],
            )
        self._blocks_were_cut, self._blocks_are_recovery, self._ending = False, False, "done"


def _timed(time: object, gaps: list[float], pieces: list[str]) -> _Run | None:
    return _Run(time, gaps, pieces) if isinstance(time, int | float) and math.isfinite(time + sum(gaps)) else None

"""DSH's session logs, in format versions 0 to 4.

Versions 0 and 1 store deltas as events of their own, and version 0 packs runs of them into rows.
From version 2 they are in the `stream` of a message or of a failed attempt.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from ...errors import GuardError
from ...hosts.dsh import ROW_ID
from ...hosts.dsh.stream import CHANNELS, ERROR_CODE
from ...wire.dialect import Json, text_of
from ..model import Input, Item, Output, Step
from .base import Reader, name_of, output

NEWEST_VERSION = 4


@dataclass(slots=True)
class _Block:
    kind: str
    runs: list[tuple[float, list[int], list[str]]] = field(default_factory=list)
    """The time of the first piece, the gaps after it, and the pieces."""
    texts: list[str] = field(default_factory=list)

    def seconds_at(self, offset: int) -> float:
        time = 0.0
        for first, gaps, pieces in self.runs:
            for time, piece in zip(accumulate(gaps, initial=first), pieces, strict=False):
                if (offset := offset - len(piece)) <= 0:
                    return time / 1000
        return time / 1000


class DshReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, _Block] = {}
        self._position: tuple[int | None, int | None] = (None, None)
        self._results: list[Input] = []
        self._seeded = False
        self._seed_length = 0  # how versions 0 and 1 say it

    @staticmethod
    def claims(row: Json) -> bool:
        kind = row.get("type")
        return (kind == "session" and "createdAt" in row) or kind in (
            "assistant/message",
            "assistant/chunk",
            "user/message",
        )

    def read(self, row: Json) -> Iterator[Item]:
        """A fork begins with a copy of its parent's history. Its inputs count, but its steps are the parent's."""
        inherited = self._seeded or (row.get("seq") or row.get("seq0") or 0) < self._seed_length
        if row["type"] == "session":
            self._seeded, self._seed_length = row.get("isSeeded") is True, int(row.get("seedLength") or 0)
        elif row["type"] == "session/end-seed":
            self._seeded = False
        if not inherited or row["type"] in ("user/message", "tool/result", "request/header"):
            yield from self._read(row)

    def _read(self, row: Json) -> Iterator[Item]:
        kind, data = row["type"], row.get("data") or {}
        if kind == "assistant/chunk" or kind.endswith("-chunks"):
            yield from self._enter(data)
            if kind != "assistant/chunk":
                self._add_run(kind, row.get("time0"), data)
            elif data["chunk"]["type"] == "block-start" and data["chunk"]["index"] in self._blocks:
                yield from self._end_attempt()  # a retry in the same step
            else:
                self._add_chunk(row.get("time"), data["chunk"])
        elif kind in ("assistant/message", "assistant/attempt"):
            yield from self._enter(data)
            self._open = self._settle(data)
        elif kind == "user/message":
            source = (data.get("source") or {}).get("kind", "user")
            if source == ROW_ID and self._open:
                self._open.was_cut = True
            elif source == "user":
                yield from self.flush()
                yield Input("user", text_of(data.get("content")))
        elif kind == "tool/result":
            # Held behind the step, which a notice further down may yet mark as cut.
            self._results.append(Input("tool", _result_text(data.get("message") or data)))
        elif kind == "request/header":
            self.model = name_of((data.get("header") or data).get("config", {}).get("model"))
        elif kind == "turn/end":
            reason = data.get("reason") or {}
            if self._open and (reason.get("error") or {}).get("code") == ERROR_CODE:
                self._open.was_cut = True
        elif kind == "session" and row.get("version", 0) > NEWEST_VERSION:
            raise GuardError(f"DSH log version {row['version']} is newer than this release reads ({NEWEST_VERSION})")

    def flush(self) -> Iterator[Item]:
        yield from self._end_attempt()
        yield from super().flush()
        results, self._results = self._results, []
        yield from results

    def _enter(self, data: Json) -> Iterator[Item]:
        position = (int(data["turn"]), int(data["step"]))
        if position != self._position or self._open:
            yield from self.flush()
        self._position = position

    def _end_attempt(self) -> Iterator[Step]:
        if self._blocks:
            yield self._take_step()

    def _take_step(self) -> Step:
        blocks, self._blocks = self._blocks.values(), {}
        outputs = [Output(CHANNELS[b.kind], "".join(b.texts), b.seconds_at if b.runs else None) for b in blocks]
        return Step(outputs=outputs, turn=self._position[0], step=self._position[1], model=self.model)

    def _settle(self, data: Json) -> Step:
        for record in data.get("stream") or ():
            if record["type"] == "chunk":
                self._add_chunk(record.get("time"), record["chunk"])
            else:
                self._add_run(record["type"], record.get("time0"), record)
        message = data.get("message") or data
        self.model = name_of((message.get("source") or {}).get("model")) or self.model
        step = self._take_step()
        if not step.outputs:  # the message is trimmed after a cut, so it serves only if there are no deltas
            blocks = [block for block in message.get("content") or () if block["type"] in CHANNELS]
            step.outputs = [
                output(CHANNELS[block["type"]], block.get("text", block.get("arguments"))) for block in blocks
            ]
        return step

    def _add_chunk(self, time: object, chunk: Json) -> None:
        if chunk["type"].endswith("-delta"):
            piece = chunk["text"] if "text" in chunk else chunk["argumentsDelta"]
            self._add(chunk["type"].removesuffix("-delta"), chunk["index"], time, [], [piece])

    def _add_run(self, kind: str, time: object, run: Json) -> None:
        self._add(
            kind.removesuffix("-chunks"), run["index"], time, run.get("dt") or [], run.get("texts") or run["args"]
        )

    def _add(self, kind: str, index: int, time: object, gaps: list[int], pieces: list[str]) -> None:
        if kind in CHANNELS:
            block = self._blocks.setdefault(index, _Block(kind))
            block.texts.append("".join(pieces))
            if isinstance(time, int | float) and math.isfinite(time + sum(gaps)):
                block.runs.append((time, gaps, pieces))


def _result_text(message: Json) -> str:
    """Older versions wrap the text in a `tool-result` block."""
    content = message.get("content") or []
    return text_of(content) or "\n".join(text_of(block.get("content")) for block in content)

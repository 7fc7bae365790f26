"""One model call in DSH: judges its chunks, and says how to end it after a loop."""

from dataclasses import dataclass, field
from typing import Any

from ...conversation import Conversation
from ...detect import Channel, Detector
from ...notices import unfinished_call
from ...recovery import Decision, Recovery
from ...text import is_json, well_formed

Json = dict[str, Any]

ERROR_CODE = "OUTPUT_LOOP"
CHANNELS: dict[str, Channel] = {"text": "text", "reasoning": "reasoning", "tool-call": "tool"}


@dataclass(slots=True)
class _Block:
    kind: str
    detector: Detector | None
    """`None` once a dry run has recorded its loop."""
    pieces: list[str] = field(default_factory=list)
    call_id: str = ""
    tool_name: str = ""


class Stream:
    def __init__(self, recovery: Recovery, opened: Json) -> None:
        self.recovery = recovery
        self.session: str = opened["session"]
        self.model: str | None = opened.get("model")
        self.decisions: list[Decision] = []
        """Trips that are not yet in the journal."""
        self.looped = False
        self._opened = opened
        self._conversation = Conversation((role, text) for role, _, text in opened["messages"])
        self._open: dict[int, _Block] = {}
        self._has_call = False

    def feed(self, chunks: list[Json]) -> Json | None:
        """Take chunks that DSH has already seen. Return the shim's orders if it must cut."""
        cut: tuple[int, Decision] | None = None
        for chunk in chunks:
            kind, index = chunk["type"], chunk.get("index", -1)
            if kind == "block-start":
                self._block(index, chunk["blockType"])
            elif kind == "block-end" and index in self._open:
                self._has_call |= self._open.pop(index).kind == "tool-call"
            elif kind.endswith("-delta"):
                block = self._block(index, kind.removesuffix("-delta"))
                block.pieces.append(chunk["text"])
                block.call_id = chunk.get("id") or block.call_id
                block.tool_name = chunk.get("name") or block.tool_name
                if not cut and block.detector and (loop := block.detector.feed(chunk["text"])):
                    block.detector = None
                    self.looped = True
                    self.decisions.append(decision := self.recovery.trip(loop, self._conversation))
                    cut = None if decision.action == "observe" else (index, decision)
        return self._orders(*cut) if cut else None

    def _block(self, index: int, kind: str) -> _Block:
        if index not in self._open:
            self._open[index] = _Block(kind, self.recovery.detector(CHANNELS[kind], self._conversation))
        return self._open[index]

    def _orders(self, looped_index: int, decision: Decision) -> Json:
        # The block in `block-end` replaces the deltas, in the history and on the screen.
        ends = [
            {
                "type": "block-end",
                "index": index,
                "block": _close(block, decision.loop.keep if index == looped_index else None),
            }
            for index, block in self._open.items()
        ]
        has_call = self._has_call or any(end["block"]["type"] == "tool-call" for end in ends)  # type: ignore[index]
        orders: Json = {
            "chunks": ends,
            "notice": decision.notice,
            "summary": f"Output loop cut ({decision.loop.signal})",
            # After a tool call the turn goes on whatever we do, so the notice must go with it.
            "then": "steer" if decision.action == "retry" or has_call else "leave",
            "finish": {"kind": "tool-calls" if has_call else "stop"},
        }
        if decision.action == "give-up":
            failure = {"code": ERROR_CODE, "message": decision.message}
            return orders | {"then": "fail", "finish": {"kind": "error", "failure": failure}}
        changes = {
            "temperature": decision.rung.temperature(self._opened.get("temperature")),
            "reasoningEffort": decision.rung.effort(self._opened.get("effort")),
        }
        return orders | {"overrides": {key: value for key, value in changes.items() if value is not None} or None}


def _close(block: _Block, keep: int | None) -> Json:
    """The block as it ends. `keep` is set for the one that looped."""
    text = well_formed("".join(block.pieces)[:keep])
    if block.kind != "tool-call":
        return {"type": block.kind, "text": text if text.strip() else "…"}  # APIs reject an empty block
    if keep is None and is_json(text):
        return {"type": "tool-call", "id": block.call_id, "name": block.tool_name, "arguments": text}
    return {"type": "text", "text": unfinished_call(block.tool_name, text)}

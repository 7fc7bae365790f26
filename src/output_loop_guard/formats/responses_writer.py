"""Carries on a Responses stream after a cut.

The closing events of this API repeat an item's whole text, and the last event repeats every item. So the writer first
works out from the frames that were sent which items the client has, and which of them are still open. Text goes on in
the open message, since some clients take only the last message for the answer.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ..core.block import Block
from ..core.part import Kind, Part
from . import frames
from .dialect import MARKER, Closing, Failure, Writer, error_object
from .jsonio import Json, count, section, string
from .responses_items import (
    ANSWER,
    DELTAS,
    FORMS,
    RAW_REASONING,
    STREAMED_CALLS,
    SUMMARY,
    Form,
    Places,
    id_in,
    item_of,
    new_item,
)

_ERROR_CODES = {400: "invalid_prompt", 429: "rate_limit_exceeded"}
"""Codex sends the request five more times after any other code than the first."""


@dataclass(slots=True)
class _Item:
    """An item that the client knows of."""

    index: int
    kind: Kind
    json: Json
    form: Form
    is_open: bool = True
    finished_pieces: list[Json] = field(default_factory=list)
    open_piece: list[str] | None = None
    """The text of the piece that is being written, if one is."""

    @property
    def place(self) -> Json:
        piece_index = {f"{self.form.list_key}_index": len(self.finished_pieces)}
        return {"item_id": self.json.get("id"), "output_index": self.index} | piece_index


class Origin(Protocol):
    """What the writer needs from the dialect."""

    reasoning_form: Form | None

    @property
    def own_head(self) -> Json: ...

    def ended(self, head: Json, output: list[Json], closing: Closing) -> Json: ...


class ResponsesWriter(Writer):
    def __init__(self, origin: Origin, sent: Sequence[bytes], blocks: Sequence[Block]) -> None:
        self._origin = origin
        self._head, self._has_begun = origin.own_head, False
        self._sequence_number = -1
        self._items: list[_Item] = []
        self._hidden_reasoning: list[Json] = []
        places = Places()
        for event in filter(None, map(frames.payload, sent)):
            self._note(event, places)
        for item, block in zip(self._items, blocks, strict=False):
            self._catch_up(item, block)

    def _note(self, event: Json, places: Places) -> None:
        name, index = string(event.get("type")), count(event.get("output_index"))
        self._sequence_number = count(event.get("sequence_number")) or self._sequence_number + 1
        if response := section(event.get("response")):
            self._head, self._has_begun = response, True
        place = None if name == "response.output_item.added" else places.find(id_in(event), index)
        if place is None:
            if not (name in DELTAS or name.startswith("response.output_item.")):
                return
            place = places.add(id_in(event), index)
            self._items.append(_Item(place if index is None else index, "other", section(event.get("item")), ANSWER))
        item, piece = self._items[place], section(event.get("part"))
        if name == "response.output_item.done":
            item.json, item.is_open = section(event.get("item")), False
        elif name.endswith("_part.added"):
            item.form, item.open_piece = FORMS.get(string(piece.get("type")), item.form), []
        elif name.endswith("_part.done"):
            item.finished_pieces.append(piece)
            item.open_piece = None

    def _catch_up(self, item: _Item, block: Block) -> None:
        """Fill in the text of the deltas that were sent, since those frames are not kept."""
        item.kind, item.json = block.kind, item.json or section(block.native)
        if not item.is_open or block.kind in ("tool", "other"):
            return
        if block.kind == "reasoning" and item.form is ANSWER:  # llama.cpp and Ollama announce no pieces there
            item.form = self._origin.reasoning_form or RAW_REASONING
        finished = sum(len(string(piece.get(item.form.text_key))) for piece in item.finished_pieces)
        if block.sent > finished:
            item.open_piece = [block.text[finished : block.sent]]

    def write(self, part: Part) -> bytes:
        return self._encode(self._write(part))

    def end(self, closing: Closing) -> bytes:
        events = self._encode(self._close_all("incomplete" if closing.stop == "limit" else "completed"))
        response = self._origin.ended(self._head, self._output(), closing)
        return events + self._encode([{"type": response["status"], "response": response, MARKER: closing.marker}])

    def fail(self, failure: Failure) -> bytes:
        events = self._encode(self._close_all("incomplete"))
        error = {"code": _ERROR_CODES.get(failure.status, "server_error"), "message": failure.message}
        response = self._head | {"status": "failed", "error": error, "output": self._output()}
        # OpenAI's SDK raises, and shows the message, only if the event has an `error` of its own.
        failed = {"type": "failed", "response": failure.marked(response), "error": error_object(failure)}
        return events + self._encode([failure.marked(failed)])

    def _output(self) -> list[Json]:
        return [item.json for item in self._items]

    def _write(self, part: Part) -> Iterator[Json]:
        if part.kind in ("text", "reasoning"):
            if part.text:
                yield from self._write_text(part)
            return
        whole = item_of(part)
        known = next((item for item in self._items if "id" in whole and item.json.get("id") == whole["id"]), None)
        if known:
            known.json = whole if known.is_open else known.json
        elif whole.get("type") == "reasoning":
            self._hidden_reasoning.append(whole)
        else:
            # A server-side call is only taken back together with the reasoning that led to it. Ours need none.
            for item in [*self._hidden_reasoning, whole] if part.kind == "other" else [whole]:
                yield from self._write_whole(part.kind, item)
            self._hidden_reasoning.clear()

    def _write_text(self, part: Part) -> Iterator[Json]:
        item = self._items[-1] if self._items else None
        if not (item and item.is_open and item.kind == part.kind):
            if part.kind == "reasoning" and self._origin.reasoning_form is SUMMARY:
                return  # a summary stands for reasoning that the server keeps, and it has none under an id of ours
            item = yield from self._open(part.kind, new_item(part.kind))
        self._hidden_reasoning.clear()
        form = item.form
        if item.open_piece is None:
            item.open_piece = []
            yield {"type": f"{form.part_events}.added", **item.place, "part": form.piece("")}
        item.open_piece.append(part.text)
        yield {"type": f"{form.text_events}.delta", **item.place, "delta": part.text, **_no_logprobs(form)}

    def _write_whole(self, kind: Kind, whole: Json) -> Iterator[Json]:
        key, events = STREAMED_CALLS.get(string(whole.get("type")), ("", ""))
        item = yield from self._open(kind, whole | {key: "", "status": "in_progress"} if key else whole)
        if key:
            place = {"item_id": whole["id"], "output_index": item.index}
            yield {"type": f"{events}.delta", **place, "delta": whole[key]}
            yield {"type": f"{events}.done", **place, "name": whole.get("name"), key: whole[key]}
        item.json, item.is_open = whole, False
        yield {"type": "output_item.done", "output_index": item.index, "item": whole}

    def _open(self, kind: Kind, json: Json) -> Generator[Json, None, _Item]:
        yield from self._close_all("completed")
        index = max(len(self._items), self._items[-1].index + 1) if self._items else 0
        self._items.append(_Item(index, kind, json, RAW_REASONING if kind == "reasoning" else ANSWER))
        yield {"type": "output_item.added", "output_index": index, "item": json}
        return self._items[-1]

    def _close_all(self, status: str) -> Iterator[Json]:
        """A call that the upstream left open stays so, since agents run one as soon as it is closed."""
        for item in [item for item in self._items if item.is_open and item.kind != "tool"]:
            form, item.is_open = item.form, False
            if item.open_piece is not None:
                text = "".join(item.open_piece)
                yield {"type": f"{form.text_events}.done", **item.place, form.text_key: text, **_no_logprobs(form)}
                yield {"type": f"{form.part_events}.done", **item.place, "part": form.piece(text)}
                item.finished_pieces.append(form.piece(text))
            if item.kind != "other":
                item.json = item.json | {form.list_key: item.finished_pieces, "status": status}
            yield {"type": "output_item.done", "output_index": item.index, "item": item.json}

    def _encode(self, events: Iterable[Json]) -> bytes:
        batch = list(events)
        if batch and not self._has_begun:
            self._has_begun, batch = True, [{"type": "created", "response": self._head}, *batch]
        encoded = []
        for event in batch:
            self._sequence_number += 1
            name = f"response.{event['type']}"
            encoded.append(frames.encode(event | {"type": name, "sequence_number": self._sequence_number}, name))
        return b"".join(encoded)


def _no_logprobs(form: Form) -> Json:
    """The API demands the field on an answer's events."""
    return {"logprobs": []} if form is ANSWER else {}

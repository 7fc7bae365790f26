"""OpenAI Responses.

A reply is a list of items, and each item is one block. The server may store the reply, for the client to refer to by
its id. A request that relies on that gets an attempt exactly as the server has it, or an error.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import msgspec

from ..core.attempt import Attempt
from ..core.block import Block
from ..core.follow_up import Turn
from ..core.part import Ending, Part, joined, outputs
from ..core.transcript import Aside, Entry, Human, Output, ToolResult
from . import frames
from .body import Appended, Body, Changes
from .dialect import MARKER, Choice, Closing, Dialect, Failure, Fields, Reader, Usage, Writer, true_ending
from .jsonio import Json, count, dumps, objects, parse, result_text, section, string, text_of
from .openai_chunks import error_body, is_constrained
from .responses_items import (
    DELTAS,
    RAW_REASONING,
    Form,
    Places,
    has_side_effects,
    id_in,
    is_hidden,
    item_of,
    kind_of,
    own_id,
    part_of,
    text_in,
)
from .responses_memory import CUT_REPLIES
from .responses_writer import ResponsesWriter

_TOKEN_LIMIT = "max_output_tokens"


class Responses(Dialect):
    PATHS = ("/responses",)
    FIELDS = Fields(max_tokens=[(_TOKEN_LIMIT,)], temperature=[("temperature",)], effort=[("reasoning", "effort")])
    HIDES_LIMIT = True
    keepalive = frames.encode({"type": "keepalive"}, "keepalive")  # Codex's idle timer does not count comments

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        self.constrained = body.get("text", "format", "type") not in (None, "text") or is_constrained(body)
        self.unguardable = "a background response" if body.get("background") else ""  # it outlives a disconnect
        store = body.get("store")
        if body.get("conversation"):  # every attempt would be added to it
            self.editable, self.retry = False, "never"
        elif store or (store is None and body.get("previous_response_id")):
            # A stream names its id in its first event, so no later attempt can take its place.
            self.editable, self.retry = False, "never" if self.streaming else "same-messages"
        self.reasoning_form: Form | None = None
        """How this upstream streams reasoning, once it has."""
        self._sender = b""

    @classmethod
    def from_sender(cls, body: Body, path: str, sender: bytes) -> Self:
        if earlier := CUT_REPLIES.recall(sender, string(body.get("previous_response_id"))):
            body = Body(body.changed({("previous_response_id",): None, ("input",): parse(earlier) + _input(body)}))
        dialect = cls(body, path)
        dialect._sender, dialect.is_corrected = sender, bool(earlier)
        return dialect

    def history(self) -> Iterator[Entry]:
        for item in self.body.newest("input") if self.body.has_items("input") else _input(self.body):
            yield from self.entries(item)

    @staticmethod
    def entries(message: Json) -> Iterator[Entry]:
        name, role = string(message.get("type")), message.get("role")
        if name.endswith("_output"):
            text = result_text(message.get("output"), message.get("tools"))
            yield ToolResult(text, string(message.get("call_id")), message.get("status") == "failed" or None)
        elif name == "reasoning":
            yield Output("reasoning", text_in(message))
        elif role in (None, "assistant"):
            yield from outputs([part_of(message)])
        else:
            yield (Human if role == "user" else Aside)(text_of(message.get("content")))

    def add_turns(self, turns: Sequence[Turn], *, reasoning_field: bool) -> Changes:
        items: list[Json] = []
        for turn in turns:
            if turn.reasoning and reasoning_field:
                items.append({"type": "reasoning", "summary": [], "content": [RAW_REASONING.piece(turn.reasoning)]})
            items.append({"type": "message", "role": turn.role, "content": turn.text})  # llama.cpp needs the type
        return {("input",): Appended(items) if self.body.has_items("input") else _input(self.body) + items}

    @staticmethod
    def choices(reply: Json) -> list[Choice]:
        if not isinstance(reply.get("output"), list):
            return []
        items = objects(reply["output"])
        return [
            Choice(
                parts=list(map(part_of, items)),
                ending=_ending(reply),
                reason=reply.get("incomplete_details"),
                has_side_effects=any(map(has_side_effects, items)),
            )
        ]

    @staticmethod
    def usage(reply: Json) -> Usage:
        usage = section(reply.get("usage"))
        return Usage(count(usage.get("input_tokens")), count(usage.get("output_tokens")), usage)

    def write_reply(self, last: Json, parts: Sequence[Part], closing: Closing) -> Json:
        # Reasoning that the server keeps to itself could not be replayed beside items that are ours.
        has_raw = any(item.get("type") == "reasoning" and item.get("content") for item in objects(last.get("output")))
        keeps_reasoning = has_raw or not self.body.get("reasoning", "summary")
        has_server_calls = any(has_side_effects(part.native) for part in parts if part.kind == "other")
        kept = [
            replace(part, last=part.kind != "text")  # so that text which only reasoning kept apart is one message
            for part in parts
            if (
                keeps_reasoning if part.kind == "reasoning" else has_server_calls or not is_hidden(section(part.native))
            )
        ]
        output = [item_of(part) for part in joined(kept) if part.text or part.kind != "reasoning"]
        # Under an id of ours, a server that is asked to go on from this reply says that it has none.
        named = {"id": self.own_head["id"]} if self._may_be_stored(last) else {}
        return self.ended(self.own_head | last | named, output, closing)

    def _may_be_stored(self, response: Json) -> bool:
        return response.get("store") is not False and self.body.get("store") is not False

    def ended(self, head: Json, output: list[Json], closing: Closing) -> Json:
        """The final response of a reply that was cut. It says that the server has not stored it."""
        if self._sender and self._may_be_stored(head):
            said = [item for item in output if kind_of(item) in ("text", "tool")]
            anonymous = [{key: value for key, value in item.items() if key != "id"} for item in said]
            CUT_REPLIES.remember(self._sender, string(head.get("id")), dumps(_input(self.body) + anonymous))
        details = closing.reason or ({"reason": _TOKEN_LIMIT} if closing.stop == "limit" else None)
        response = head | {
            "status": "incomplete" if details else "completed",
            "incomplete_details": details,
            "output": output,
            "store": False,
            "usage": _usage_object(closing.usage),
            MARKER: closing.marker,
        }
        if "output_text" in head:  # OpenRouter's summary of the items
            response["output_text"] = "".join([text_in(item) for item in output if kind_of(item) == "text"])
        return response

    @classmethod
    def error(cls, failure: Failure) -> Json:
        return error_body(failure)

    def reader(self, attempt: Attempt) -> Reader:
        return _Reader(attempt, self)

    def writer(self, frames: Sequence[bytes], blocks: Sequence[Block]) -> Writer:
        return ResponsesWriter(self, frames, blocks)

    @cached_property
    def own_head(self) -> Json:
        """A response for which the upstream has sent nothing."""
        names = {"id": own_id("resp_loop_guard"), "object": "response", "created_at": 0, "model": self.model}
        return names | {"status": "in_progress", "output": [], "error": None}


def _input(body: Body) -> list[Json]:
    given = body.get("input")
    return [{"type": "message", "role": "user", "content": given}] if isinstance(given, str) else objects(given)


def _ending(response: Json) -> Ending:
    if response.get("status") == "failed" or response.get("error"):
        return "error"
    if section(response.get("incomplete_details")).get("reason") == _TOKEN_LIMIT:
        return "limit"
    return "silent" if Responses.usage(response).output_tokens == 0 else "done"  # as after Ollama's silent stop


def _usage_object(usage: Usage) -> Json:
    """Clients demand both objects of details."""
    given, written = usage.input_tokens or 0, usage.output_tokens or 0
    thought = count(section(usage.native.get("output_tokens_details")).get("reasoning_tokens")) or 0
    input_details = section(usage.native.get("input_tokens_details"))
    cached = count(input_details.get("cached_tokens")) or 0
    return usage.native | {
        "input_tokens": given,
        "input_tokens_details": input_details | {"cached_tokens": min(cached, given)},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": min(thought, written)},
        "total_tokens": given + written,
    }


class _Event(msgspec.Struct, gc=False):
    type: str
    item_id: str | None = None
    output_index: int | None = None
    delta: Any = None


_DECODER = msgspec.json.Decoder(_Event)


class _Reader(Reader):
    """Events that only repeat an item's text belong to no block: they leave the hold in their turn."""

    def __init__(self, attempt: Attempt, dialect: Responses) -> None:
        super().__init__(attempt)
        self._dialect = dialect
        self._places = Places()

    def read(self, frame: bytes) -> None:
        event = frames.decode(frame, _DECODER)
        if event is None:
            return
        if event.type in DELTAS:
            self._read_delta(event)
        elif event.type in ("response.output_item.added", "response.output_item.done"):
            self._read_item(frames.payload(frame) or {}, event.output_index)
        elif event.type in ("response.completed", "response.incomplete", "response.failed"):
            self._read_end(section((frames.payload(frame) or {}).get("response")), failed=event.type.endswith("failed"))
        elif event.type == "error":
            error = frames.payload(frame) or {}
            self.end_in_error(error.get("error") or error)

    def _read_delta(self, event: _Event) -> None:
        implied, form = DELTAS[event.type]
        place = self._places.find(event.item_id or "", event.output_index)
        if place is None:
            place = self._places.add(event.item_id or "", event.output_index)
            self._open(place, implied | {"id": event.item_id})
        kind = self.attempt.blocks[place].kind
        if form and kind == "reasoning":
            self._dialect.reasoning_form = self._dialect.reasoning_form or form
        # Where reasoning comes both raw and summarised, only the form that came first is read.
        if kind != "other" and type(event.delta) is str and (form is None or form is self._dialect.reasoning_form):
            self.attempt.add(place, kind, event.delta)

    def _read_item(self, event: Json, index: int | None) -> None:
        item, is_done = section(event.get("item")), event["type"].endswith("done")
        place = self._places.find(id_in(event), index) if is_done else None
        if place is None:
            place = self._places.add(id_in(event), index)
            self._open(place, item)
        if is_done:
            self._finish(place, item)

    def _open(self, place: int, item: Json) -> None:
        _describe(self.attempt.add(place, kind_of(item)), part_of(item))
        self.attempt.has_side_effects |= has_side_effects(item)

    def _finish(self, place: int, item: Json) -> None:
        block, part = self.attempt.blocks[place], part_of(item)
        if part.text and not block.size and block.kind != "other":  # it came with no deltas
            self.attempt.add(place, block.kind, part.text)
        _describe(block, part)
        block.closed = item.get("status") != "incomplete"

    def _read_end(self, response: Json, *, failed: bool) -> None:
        for item in () if self._places.count else objects(response.get("output")):
            self._open(place := self._places.add("", None), item)
            self._finish(place, item)
        self.usage, self.reason = Responses.usage(response), response.get("incomplete_details")
        self.error = section(response.get("error"))
        self.attempt.end("error" if failed else true_ending(_ending(response), self.usage, self.max_tokens))


def _describe(block: Block, part: Part) -> None:
    block.name, block.call_id, block.native = part.name, part.call_id, part.native

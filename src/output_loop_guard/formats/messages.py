"""Anthropic Messages."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from ..core.attempt import Attempt
from ..core.block import Block
from ..core.follow_up import Turn
from ..core.part import Ending, Kind, Part, outputs
from ..core.transcript import Aside, Entry, Human, ToolResult
from . import frames
from .body import Appended, Body, Changes
from .dialect import MARKER, Choice, Closing, Dialect, Failure, Fields, Reader, Usage, Writer, error_object
from .jsonio import Json, arguments_text, count, objects, parse, result_text, section, string, text_of

_KINDS: dict[str, Kind] = {
    "text": "text",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
    "tool_use": "tool",
}
_WITHOUT_SIDE_EFFECTS = {*_KINDS, "compaction", "fallback"}
"""Any other block is taken for the work of a server-side tool, which must not be done twice."""
_REMINDER_TAGS = ("<system-reminder>", "<environment_details>")
_STOP_REASONS = {"done": "end_turn", "called": "tool_use", "limit": "max_tokens"}


class Messages(Dialect):
    PATHS = ("/messages",)
    FIELDS = Fields(
        max_tokens=[("max_tokens",)],
        temperature=[("temperature",)],
        effort=[("output_config", "effort")],
        thinking_tokens=[("thinking", "budget_tokens")],
    )
    FAILS_IN_STREAM = True  # Claude Code takes a 400 for a refused feature, and sends the request again without it
    keepalive = b'event: ping\ndata: {"type": "ping"}\n\n'

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        last = next(body.newest("messages"), None)
        if last is None:
            raise ValueError("there are no messages")
        self._unfinished = _content(last) if last.get("role") == "assistant" else None
        """The client's own prefill, or a turn that a server-side tool has paused."""
        self.constrained = bool(body.get("output_config", "format") or body.get("output_format"))
        if self._unfinished:
            self.note_prefill(text_of(self._unfinished))

    @staticmethod
    def entries(message: Json) -> Iterator[Entry]:
        content = _content(message)
        if message.get("role") == "assistant":
            yield from outputs(map(_part, content))
            return
        results = [block for block in content if block.get("type") == "tool_result"]
        for block in results:
            yield ToolResult(
                result_text(block.get("content")), string(block.get("tool_use_id")), bool(block.get("is_error"))
            )
        text = text_of(content)
        # Agents put their reminders beside tool results, and also what a person typed meanwhile.
        texts = (string(block.get("text")).lstrip() for block in content)
        only_reminders = all(text.startswith(_REMINDER_TAGS) for text in texts if text)
        is_reminder = message.get("role") != "user" or (results and only_reminders)
        if not is_reminder:
            yield Human(text)
        elif text:
            yield Aside(text)

    def add_turns(self, turns: Sequence[Turn], *, reasoning_field: bool) -> Changes:
        messages: list[Json] = []
        for turn in turns:
            thinking = [{"type": "thinking", "thinking": turn.reasoning}] if turn.reasoning and reasoning_field else []
            blocks = [*thinking, {"type": "text", "text": turn.text}]
            messages.append({"role": turn.role, "content": blocks if turn.role == "assistant" else turn.text})
        extends = self._unfinished is not None and turns[0].role == "assistant"
        if self._unfinished and extends:
            *earlier, last = self._unfinished
            if last.get("type") == "text":
                messages[0]["content"] = [*earlier, last | {"text": string(last.get("text")) + turns[0].text}]
            else:
                messages[0]["content"][:0] = self._unfinished
        return {("messages",): Appended(messages, replaces_last=extends)}

    @staticmethod
    def choices(reply: Json) -> list[Choice]:
        if reply.get("type") != "message" and "stop_reason" not in reply:
            return []
        content, reason = _content(reply), reply.get("stop_reason")
        return [
            Choice(
                parts=list(map(_part, content)),
                ending=_ending(reason) if reason or Messages.usage(reply).output_tokens else "silent",
                reason={"stop_reason": reason, "stop_sequence": reply.get("stop_sequence")},
                has_side_effects=any(string(block.get("type")) not in _WITHOUT_SIDE_EFFECTS for block in content),
            )
        ]

    @staticmethod
    def usage(reply: Json) -> Usage:
        usage = section(reply.get("usage"))
        return Usage(count(usage.get("input_tokens")), count(usage.get("output_tokens")), usage)

    def write_reply(self, last: Json, parts: Sequence[Part], closing: Closing) -> Json:
        counts = {"input_tokens": closing.usage.input_tokens, "output_tokens": closing.usage.output_tokens}
        content = {"content": list(map(_block, parts)), "usage": closing.usage.native | counts, MARKER: closing.marker}
        return self.own_message | last | _stop(closing) | content

    @classmethod
    def error(cls, failure: Failure) -> Json:
        return failure.marked({"type": "error", "error": error_object(failure)})

    def reader(self, attempt: Attempt) -> Reader:
        return _Reader(attempt)

    def writer(self, frames: Sequence[bytes], blocks: Sequence[Block]) -> Writer:
        return _Writer(self.own_message, frames)

    @property
    def own_message(self) -> Json:
        """A reply for which the upstream has sent nothing."""
        names = {"id": "msg_loop_guard", "type": "message", "role": "assistant", "model": self.model}
        return names | {"content": [], "stop_reason": None, "usage": {"input_tokens": 0, "output_tokens": 0}}


def _content(message: Json) -> list[Json]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)


def _ending(reason: object) -> Ending:
    return "limit" if reason in ("max_tokens", "model_context_window_exceeded") else "done"


def _stop(closing: Closing) -> Json:
    """A reason such as `refusal` or `pause_turn` says more than ours would."""
    own = {"stop_sequence": None} | section(closing.reason)
    plain = own.get("stop_reason") in (None, *_STOP_REASONS.values())
    return own | {"stop_reason": _STOP_REASONS[closing.stop]} if plain else own


def _part(block: Json) -> Part:
    kind = _KINDS.get(string(block.get("type")), "other")
    if kind == "tool":
        # The input of a call that is marked incomplete is not what the model wrote, so it must not pass for finished.
        arguments = "{" if block.get("incomplete") else arguments_text(block.get("input"))
        return Part(kind, arguments, string(block.get("name")), string(block.get("id")), native=block)
    if kind == "text":
        return Part(kind, string(block.get("text")), native=block if block.get("citations") else None)
    if block.get("type") == "thinking":
        return Part(kind, string(block.get("thinking")), signature=string(block.get("signature")))
    return Part(kind, signature=string(block.get("data")) if kind == "reasoning" else "", native=block)


def _block(part: Part) -> Json:
    native = section(part.native)
    if part.kind == "text":
        return native | {"type": "text", "text": part.text}
    if part.kind == "tool":
        return native | {"id": part.call_id, "input": _input(part.text, native)}
    return native or {"type": "thinking", "thinking": part.text, "signature": part.signature}


def _input(arguments: str, block: Json) -> object:
    with suppress(ValueError):
        return parse(arguments.encode(errors="backslashreplace"))
    return block.get("input") or {}


class _Delta(msgspec.Struct, gc=False):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None


class _Event(msgspec.Struct, gc=False):
    type: str
    index: int = 0
    delta: _Delta | None = None


_DECODER = msgspec.json.Decoder(_Event)


class _Reader(Reader):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._server_input: list[str] = []

    def read(self, frame: bytes) -> None:
        event = frames.decode(frame, _DECODER)
        if event is None:
            return
        block, delta = self.attempt.blocks.get(event.index), event.delta
        if block and delta and block.kind != "other" and (text := delta.text or delta.thinking or delta.partial_json):
            self.attempt.add(event.index, block.kind, text)
        else:
            self._read_structure(event.index, block, frames.payload(frame) or {})

    def _read_structure(self, index: int, block: Block | None, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self.usage = Messages.usage(section(event.get("message")))
            case "content_block_start" if block is None:
                self._start(index, section(event.get("content_block")))
            case "content_block_delta" if block:
                self._read_extra(self.attempt.add(index, block.kind), section(event.get("delta")))
            case "content_block_stop" if block:
                self.attempt.add(index, block.kind).closed = not section(block.native).get("incomplete")
                if block.kind == "other" and self._server_input:
                    block.native["input"] = _input("".join(self._server_input), block.native)
            case "message_delta":
                counts = {key: value for key, value in section(event.get("usage")).items() if value is not None}
                self.usage = Messages.usage({"usage": self.usage.native | counts})
                self.reason = section(event.get("delta"))
                if reason := self.reason.get("stop_reason"):
                    self.attempt.end(_ending(reason))
            case "message_stop":
                self.attempt.end("done")
            case "error":
                self.error = section(event.get("error"))
                self.attempt.end("error")

    def _start(self, index: int, content: Json) -> None:
        part = _part(content)
        # A call opens with an empty input, unless the server sends all of it here.
        block = self.attempt.add(index, part.kind, part.text if part.kind != "tool" or content.get("input") else "")
        block.name, block.call_id, block.signature, block.native = part.name, part.call_id, part.signature, part.native
        self.attempt.has_side_effects |= string(content.get("type")) not in _WITHOUT_SIDE_EFFECTS
        self._server_input = []

    def _read_extra(self, block: Block, delta: Json) -> None:
        """A delta that is not judged."""
        if "signature" in delta:
            block.signature += string(delta["signature"])
        elif "citation" in delta:
            block.native = block.native or {}
            block.native.setdefault("citations", []).append(delta["citation"])
        elif block.kind == "other" and "partial_json" in delta:
            self._server_input.append(string(delta["partial_json"]))
        elif block.kind == "other":  # a compaction's summary, which comes in one delta
            block.native |= {key: value for key, value in delta.items() if key != "type"}


class _Writer(Writer):
    def __init__(self, own_message: Json, sent: Sequence[bytes]) -> None:
        self._start = _event("message_start", message=own_message)
        self._blocks = 0
        self._open: Kind | None = None
        for event in filter(None, map(frames.payload, sent)):
            match event.get("type"):
                case "message_start":
                    self._start = b""
                case "content_block_start":
                    self._blocks += 1
                    self._open = _part(section(event.get("content_block"))).kind
                case "content_block_stop":
                    self._open = None

    def write(self, part: Part) -> bytes:
        native = section(part.native)
        if part.kind == "tool":
            start = self._begin("tool", native | {"id": part.call_id, "input": {}})
            return start + self._delta("input_json_delta", partial_json=part.text) + self._close()
        if part.kind == "other" or (part.kind == "reasoning" and native):
            return self._begin("other", native) + self._close()
        events = []
        if self._open != part.kind:
            if not (part.text or part.signature):  # APIs reject an empty block
                return b""
            events.append(self._begin(part.kind, _block(Part(part.kind))))
        if part.text and part.kind == "text":
            events.append(self._delta("text_delta", text=part.text))
        elif part.text:
            events.append(self._delta("thinking_delta", thinking=part.text))
        events += [self._delta("citations_delta", citation=citation) for citation in native.get("citations") or ()]
        if part.signature:
            events.append(self._delta("signature_delta", signature=part.signature))
        return b"".join(events) + (self._close() if part.last else b"")

    def end(self, closing: Closing) -> bytes:
        marker, usage = {MARKER: closing.marker}, {"output_tokens": closing.usage.output_tokens}
        ending = _event("message_delta", delta=_stop(closing), usage=usage, **marker)
        return self._opening() + self._close() + ending + _event("message_stop", **marker)

    def fail(self, failure: Failure) -> bytes:
        # Claude Code sends the whole request again unless it has a finished block.
        shown = b"" if self._blocks else self.write(Part("text", f"[{failure.message}]"))
        return shown + self._close() + frames.encode(Messages.error(failure), "error")

    def _opening(self) -> bytes:
        start, self._start = self._start, b""
        return start

    def _begin(self, kind: Kind, block: Json) -> bytes:
        events = (
            self._opening() + self._close() + _event("content_block_start", index=self._blocks, content_block=block)
        )
        self._blocks, self._open = self._blocks + 1, kind
        return events

    def _delta(self, kind: str, **fields: object) -> bytes:
        return _event("content_block_delta", index=self._blocks - 1, delta={"type": kind, **fields})

    def _close(self) -> bytes:
        was_open, self._open = self._open, None
        return _event("content_block_stop", index=self._blocks - 1) if was_open else b""


def _event(kind: str, **fields: Any) -> bytes:
    return frames.encode({"type": kind, **fields}, kind)

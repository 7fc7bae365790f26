"""OpenAI Chat Completions.

Servers put reasoning in `reasoning_content`, `reasoning` or `reasoning_details`, often in several at once, or (Mistral)
in a `content` that is a list of parts.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ..core.attempt import Attempt
from ..core.block import Block
from ..core.follow_up import Turn
from ..core.part import Part, outputs
from ..core.transcript import Aside, Entry, Human, ToolResult
from .body import Body, Changes
from .chat_calls import LEGACY_CALL, CallNumbers, name_and_arguments
from .dialect import Assembler, Choice, Closing, Fields, Reader, Writer, after_prefill, client_prefill
from .jsonio import Json, objects, result_text, section, string, text_of
from .openai_chunks import ChunkChoice, ChunkedDialect, ChunkReader, ChunkWriter, Delta, ending_in

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


class Chat(ChunkedDialect):
    PATHS = ("/chat/completions",)
    FIELDS = Fields(
        max_tokens=[("max_tokens",), ("max_completion_tokens",)],
        temperature=[("temperature",)],
        frequency_penalty=[("frequency_penalty",)],
        penalty_tokens=[("repeat_last_n",)],
        effort=[("reasoning_effort",), ("reasoning", "effort")],
        thinking_tokens=[("reasoning", "max_tokens")],
    )
    OBJECT = "chat.completion"

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        last = next(body.newest("messages"), None)
        if last is None:
            raise ValueError("there are no messages")
        self._prefill = client_prefill(last)
        if self._prefill:
            self.note_prefill(text_of(last.get("content")))
        self.unguardable = "audio output" if "audio" in (body.get("modalities") or ()) else ""
        self.reasoning_fields: set[str] = set()
        """Where this upstream puts reasoning, so that ours goes there too."""

    @property
    def has_tools(self) -> bool:
        return super().has_tools or self.body.has_items("functions")

    @staticmethod
    def entries(message: Json) -> Iterator[Entry]:
        role = message.get("role")
        if role in ("assistant", "model"):
            yield from outputs(_parts(message))
        elif role in ("user", "human", "system", "developer"):
            yield (Human if role in ("user", "human") else Aside)(text_of(message.get("content")))
        else:  # `tool`, or a chat template's own name for it, such as `ipython` or `observation`
            yield ToolResult(result_text(message.get("content")), string(message.get("tool_call_id")))

    def add_turns(self, turns: Sequence[Turn], *, reasoning_field: bool) -> Changes:
        messages = [{"role": turn.role, "content": turn.text} for turn in turns]
        for message, turn in zip(messages, turns, strict=True):
            if reasoning_field and turn.role == "assistant":  # DeepSeek requires the field once there are tools
                message["reasoning_content"] = turn.reasoning
        changes: Changes = {("messages",): after_prefill(self._prefill, messages)}
        if turns[-1].role == "user":
            changes |= {("continue_final_message",): None, ("add_generation_prompt",): None}
        return changes

    def parse_reply(self, data: bytes | bytearray) -> Any:
        reply = super().parse_reply(data)
        for choice in objects(reply.get("choices")):
            self.reasoning_fields.update(_reasoning_fields(section(choice.get("message"))))
        return reply

    @staticmethod
    def choices(reply: Json) -> list[Choice]:
        return [
            Choice(
                parts=list(_parts(message)),
                ending=ending_in(reply, choice),
                reason=choice.get("finish_reason"),
                has_side_effects=bool(message.get("executed_tools")),
            )
            for choice in objects(reply.get("choices"))
            if (message := section(choice.get("message")))
        ]

    def write_reply(self, last: Json, parts: Sequence[Part], closing: Closing) -> Json:
        choice = next(iter(objects(last.get("choices"))), {})
        old = section(choice.get("message"))
        thought, text = ("".join([p.text for p in parts if p.kind == kind]) for kind in ("reasoning", "text"))
        calls = _carrying([part for part in parts if part.kind == "tool"])
        ours = {*_REASONING_FIELDS, "tool_calls", LEGACY_CALL, "annotations"}
        message = {key: value for key, value in old.items() if key not in ours}
        message |= {"role": "assistant", "content": text or (None if calls else "")}
        reasoning = self.reasoning_delta(thought) if thought else {}
        if "content" in reasoning:
            reasoning["content"] += [{"type": "text", "text": text}] * bool(text)
        if sealed := _sealed_details(old.get("reasoning_details")):
            reasoning["reasoning_details"] = [*reasoning.get("reasoning_details", ()), *sealed]
        message |= reasoning | calls
        return self.reply_with(last, {"message": message}, closing)

    def reader(self, attempt: Attempt) -> Reader:
        return _Reader(attempt, self.reasoning_fields)

    def writer(self, frames: Sequence[bytes], blocks: Sequence[Block]) -> Writer:
        return _Writer(self, frames, blocks)

    def as_stream(self) -> tuple[Changes, Assembler] | None:
        """llama.cpp repeats the client's prefill in a whole reply, and leaves it out of a stream."""
        return None if self._prefill else super().as_stream()

    def reasoning_delta(self, thought: str) -> Json:
        forms = {
            "reasoning_details": [{"type": "reasoning.text", "text": thought, "index": 0}],
            "content": [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}],
        }
        return {name: forms.get(name, thought) for name in sorted(self.reasoning_fields) or ["reasoning_content"]}


def _parts(message: Json) -> Iterator[Part]:
    details = objects(message.get("reasoning_details"))
    thought = text_of(message.get("reasoning_content") or message.get("reasoning") or details)
    if thought:
        signature = max((string(detail.get("signature")) for detail in details), key=len, default="")
        yield Part("reasoning", thought, signature=signature)
    yield from _content_parts(message.get("content"))
    legacy = [{LEGACY_CALL: message[LEGACY_CALL]}] if message.get(LEGACY_CALL) else []
    for call in objects(message.get("tool_calls")) or legacy:
        name, arguments = name_and_arguments(call)
        yield Part("tool", arguments, name, string(call.get("id")), native=call)


def _content_parts(content: object) -> Iterator[Part]:
    if isinstance(content, str) and content:
        yield Part("text", content)
    for part in objects(content):
        if thought := text_of(part.get("thinking")):
            yield Part("reasoning", thought)
        elif text := string(part.get("text")):
            yield Part("text", text)


def _reasoning_fields(message: Json) -> list[str]:
    in_content = any("thinking" in part for part in objects(message.get("content")))
    return [name for name in _REASONING_FIELDS if text_of(message.get(name))] + ["content"] * in_content


def _sealed_details(details: object) -> list[Json]:
    """Encrypted reasoning, which stands by itself. A signature on readable text does not."""
    return [detail for detail in objects(details) if "data" in detail]


def _carrying(calls: Sequence[Part], first_index: int | None = None) -> Json:
    """The fields of a message that hold `calls`. In a stream they are numbered from `first_index`."""
    if calls and LEGACY_CALL in section(calls[-1].native):
        return {LEGACY_CALL: {"name": calls[-1].name, "arguments": calls[-1].text}}
    written = list(map(_call, calls))
    if first_index is not None:
        written = [{"index": index} | call for index, call in enumerate(written, first_index)]
    return {"tool_calls": written} if written else {}


def _call(part: Part) -> Json:
    call = {key: value for key, value in section(part.native).items() if key != "index"} | {"id": part.call_id}
    if "custom" in call:
        return call | {"custom": {"name": part.name, "input": part.text}}
    return call | {"type": "function", "function": {"name": part.name, "arguments": part.text}}


class _Reader(ChunkReader):
    def __init__(self, attempt: Attempt, reasoning_fields: set[str]) -> None:
        super().__init__(attempt)
        self._reasoning_fields = reasoning_fields
        self._numbers = CallNumbers()
        self._calls_left_behind = 0

    def read_choice(self, choice: ChunkChoice) -> None:
        if (delta := choice.delta) is None:
            return
        attempt, content = self.attempt, delta.content
        if thought := delta.reasoning_content or delta.reasoning or delta.reasoning_details:
            self._read_reasoning(delta, text_of(thought))  # servers mirror one text in several fields
        if type(content) is str:
            if content:
                attempt.add("text", "text", content)
        elif content:
            self._reasoning_fields.update(_reasoning_fields({"content": content}))
            for part in _content_parts(content):
                attempt.add(part.kind, part.kind, part.text)
        if delta.tool_calls:
            for call in objects(delta.tool_calls):
                self._read_call(call)
        elif delta.function_call:
            self._read_call({"index": 0, LEGACY_CALL: delta.function_call})
        if delta.executed_tools or delta.refusal or delta.images:
            attempt.has_side_effects |= bool(delta.executed_tools)
            others = {name: getattr(delta, name) for name in ("executed_tools", "refusal", "images")}
            self._add_other({name: value for name, value in others.items() if value})

    def _read_reasoning(self, delta: Delta, thought: str) -> None:
        if thought:
            if not self._reasoning_fields:
                self._reasoning_fields.update(_reasoning_fields(msgspec.structs.asdict(delta)))
            self.attempt.add("reasoning", "reasoning", thought)
        if delta.reasoning_details:
            for detail in objects(delta.reasoning_details):
                if signature := string(detail.get("signature")):
                    self.attempt.add("reasoning", "reasoning").signature = signature
            if sealed := _sealed_details(delta.reasoning_details):
                self._add_other({"reasoning_details": sealed})

    def _read_call(self, call: Json) -> None:
        call_id, (name, arguments) = string(call.get("id")), name_and_arguments(call)
        number = self._numbers.of(call, name, arguments)
        block = self.attempt.add(("call", number), "tool", arguments)
        if arguments:
            block.closed = False
            if number > self._calls_left_behind:
                self._close_calls_before(number)
        if name or call_id or len(call) > 2:
            block.name, block.call_id = name or block.name, call_id or block.call_id
            block.native = section(block.native) | {key: value for key, value in call.items() if value}

    def _close_calls_before(self, number: int) -> None:
        """Nothing marks the end of a call. One that has no JSON to show it has ended once a later one has arguments."""
        for block in self.attempt.calls[self._calls_left_behind : number]:
            block.closed = not block.size or "custom" in section(block.native)
        self._calls_left_behind = number

    def _add_other(self, delta: Json) -> None:
        self.attempt.add(len(self.attempt.blocks), "other").native = delta


class _Writer(ChunkWriter):
    def __init__(self, chat: Chat, sent: Sequence[bytes], blocks: Sequence[Block]) -> None:
        super().__init__(chat, sent, "chat.completion.chunk")
        self._chat = chat
        self._calls = sum(block.kind == "tool" and block.sent >= 0 for block in blocks)

    def write(self, part: Part) -> bytes:
        if part.kind == "tool":
            self._calls += 1
            return self._chunk(_carrying([part], self._calls - 1))
        if part.kind == "other":
            return self._chunk(part.native)
        if not part.text:
            return b""
        return self._chunk({"content": part.text} if part.kind == "text" else self._chat.reasoning_delta(part.text))

    def nothing_said(self) -> Json:
        return self._saying({})

    def _chunk(self, delta: Json) -> bytes:
        return self.chunk(self._saying(delta))

    def _saying(self, delta: Json) -> Json:
        """Only the first chunk may have a role: the SDK would join two of them."""
        role, self.has_begun = {} if self.has_begun else {"role": "assistant"}, True
        return {"delta": role | delta}

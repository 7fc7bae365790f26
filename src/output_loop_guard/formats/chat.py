"""OpenAI Chat Completions.

Servers put reasoning in `reasoning_content`, `reasoning` or `reasoning_details`, often in several at once, or (Mistral)
in a `content` that is a list of parts.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ..core.attempt import Attempt
from ..core.block import Block
from ..core.documents import opens_as_json
from ..core.follow_up import Turn
from ..core.part import Ending, Part, outputs
from ..core.transcript import Aside, Entry, Human, ToolResult
from . import frames
from .body import Appended, Body, Changes
from .chat_assembler import PLAIN_FIELDS, ChatAssembler
from .dialect import MARKER, Assembler, Choice, Closing, Dialect, Failure, Fields, Reader, Usage, Writer, error_object
from .jsonio import Json, arguments_text, count, objects, section, string, text_of

_CONSTRAINTS = {"structured_outputs", "json_schema", "grammar", "regex", "structural_tag", "ebnf"}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_OF_ONE_ATTEMPT = frozenset({"logprobs", "token_ids"})
"""These describe one attempt's tokens, so a reply that was cut leaves them out. They can be very large."""
_FINISH_REASONS = {"done": "stop", "called": "tool_calls", "limit": "length"}
DONE = b"data: [DONE]\n\n"


def is_constrained(body: Body) -> bool:
    """Whether a request to an OpenAI-compatible server demands a format."""
    asks = (key for key in body if key in _CONSTRAINTS or key.startswith("guided_"))
    return body.get("response_format", "type") not in (None, "text") or any(map(body.get, asks))


def ending_of(reason: object) -> Ending:
    if reason in ("length", "model_length"):
        return "limit"
    return "error" if reason == "error" else "done"


def finish_reason(closing: Closing) -> str:
    """A reason such as `content_filter` says more than ours would."""
    plain = closing.reason in (None, "", *_FINISH_REASONS.values())
    return _FINISH_REASONS[closing.stop] if plain else str(closing.reason)


def usage_object(usage: Usage) -> Json:
    prompt, completion = usage.input_tokens or 0, usage.output_tokens or 0
    others = {key: value for key, value in usage.native.items() if key != "completion_tokens_details"}
    return others | {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


class Chat(Dialect):
    PATHS = ("/chat/completions",)
    FIELDS = Fields(
        max_tokens=[("max_tokens",), ("max_completion_tokens",)],
        temperature=[("temperature",)],
        frequency_penalty=[("frequency_penalty",)],
        penalty_tokens=[("repeat_last_n",)],
        effort=[("reasoning_effort",), ("reasoning", "effort")],
        thinking_tokens=[("reasoning", "max_tokens")],
    )
    CHOICES = "choices"
    keepalive = b": keep-alive\n\n"

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        last = next(body.newest("messages"), None)
        if last is None:
            raise ValueError("there are no messages")
        self._prefill = last if last.get("role") == "assistant" and not last.get("tool_calls") else None
        self.constrained = is_constrained(body)
        if self._prefill and opens_as_json(text_of(last.get("content")).strip() or ".") is not False:
            self.constrained, self.retry = True, "same-messages"
        self.several_choices = body.get("n") not in (None, 1)
        self.unguardable = "audio output" if "audio" in (body.get("modalities") or ()) else ""
        self.reasoning_fields: set[str] = set()
        """Where this upstream puts reasoning, so that ours goes there too."""

    @staticmethod
    def entries(message: Json) -> Iterator[Entry]:
        role = message.get("role")
        if role in ("assistant", "model"):
            yield from outputs(_parts(message))
        elif role in ("tool", "function"):
            yield ToolResult(text_of(message.get("content")), string(message.get("tool_call_id")))
        else:
            yield (Human if role in ("user", "human") else Aside)(text_of(message.get("content")))

    def add_turns(self, turns: Sequence[Turn], *, reasoning_field: bool) -> Changes:
        messages = [{"role": turn.role, "content": turn.text} for turn in turns]
        for message, turn in zip(messages, turns, strict=True):
            if reasoning_field and turn.role == "assistant":  # DeepSeek requires the field once there are tools
                message["reasoning_content"] = turn.reasoning
        extends = self._prefill is not None and turns[0].role == "assistant"
        if self._prefill and extends:
            messages[0]["content"] = text_of(self._prefill.get("content")) + turns[0].text
        changes: Changes = {("messages",): Appended(messages, replaces_last=extends)}
        if turns[-1].role == "user":
            changes |= {("continue_final_message",): None, ("add_generation_prompt",): None}
        return changes

    def parse_reply(self, data: bytes | bytearray) -> Any:
        reply = Body(data).parsed_but("choices", _OF_ONE_ATTEMPT)
        for choice in objects(reply.get("choices")):
            self.reasoning_fields.update(_reasoning_fields(section(choice.get("message"))))
        return reply

    @staticmethod
    def choices(reply: Json) -> list[Choice]:
        has_usage = bool(Chat.usage(reply).output_tokens)
        return [
            Choice(
                parts=list(_parts(message)),
                ending=ending_of(reason) if (reason := choice.get("finish_reason")) or has_usage else "silent",
                reason=reason,
                has_side_effects=bool(message.get("executed_tools")),
            )
            for choice in objects(reply.get("choices"))
            if (message := section(choice.get("message")))
        ]

    @staticmethod
    def usage(reply: Json) -> Usage:
        usage = section(reply.get("usage"))
        return Usage(count(usage.get("prompt_tokens")), count(usage.get("completion_tokens")), usage)

    def write_reply(self, last: Json, parts: Sequence[Part], closing: Closing) -> Json:
        choice = next(iter(objects(last.get("choices"))), {})
        old = section(choice.get("message"))
        thought, text = ("".join([p.text for p in parts if p.kind == kind]) for kind in ("reasoning", "text"))
        calls = [_call(part) for part in parts if part.kind == "tool"]
        ours = {*_REASONING_FIELDS, "tool_calls", "annotations"}
        message = {key: value for key, value in old.items() if key not in ours}
        message |= {"role": "assistant", "content": text or (None if calls else "")}
        reasoning = self.reasoning_delta(thought) if thought else {}
        if "content" in reasoning:
            reasoning["content"] += [{"type": "text", "text": text}] * bool(text)
        if sealed := _sealed_details(old.get("reasoning_details")):
            reasoning["reasoning_details"] = [*reasoning.get("reasoning_details", ()), *sealed]
        message |= reasoning | ({"tool_calls": calls} if calls else {})
        choice = {"index": 0} | {key: None if key in _OF_ONE_ATTEMPT else value for key, value in choice.items()}
        choice |= {"message": message, "finish_reason": finish_reason(closing)}
        ending = {"choices": [choice], "usage": usage_object(closing.usage), MARKER: closing.marker}
        return self.own_head | {"object": "chat.completion"} | last | ending

    @classmethod
    def error(cls, failure: Failure) -> Json:
        return failure.marked({"error": error_object(failure) | {"param": None}})

    def reader(self, attempt: Attempt) -> Reader:
        return _Reader(attempt, self.reasoning_fields)

    def writer(self, frames: Sequence[bytes], blocks: Sequence[Block]) -> Writer:
        return _Writer(self, frames, blocks)

    def as_stream(self) -> tuple[Changes, Assembler] | None:
        if not PLAIN_FIELDS.issuperset(key for key in self.body if key in PLAIN_FIELDS or self.body.get(key)):
            return None
        return {("stream",): True, ("stream_options",): {"include_usage": True}}, ChatAssembler()

    @property
    def own_head(self) -> Json:
        """Names a reply for which the upstream has sent nothing."""
        return {"id": "chatcmpl-loop-guard", "created": 0, "model": self.model}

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
    for call in objects(message.get("tool_calls")):
        name, arguments = _name_and_arguments(call)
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


def _name_and_arguments(call: Json) -> tuple[str, str]:
    inner = section(call.get("function") or call.get("custom")) or call
    arguments = inner.get("arguments", inner.get("input"))
    return string(inner.get("name")), "" if arguments is None else arguments_text(arguments)


def _call(part: Part) -> Json:
    call = {key: value for key, value in section(part.native).items() if key != "index"} | {"id": part.call_id}
    if "custom" in call:
        return call | {"custom": {"name": part.name, "input": part.text}}
    return call | {"type": "function", "function": {"name": part.name, "arguments": part.text}}


class _Delta(msgspec.Struct, gc=False):
    content: Any = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_details: Any = None
    tool_calls: Any = None
    executed_tools: Any = None
    refusal: Any = None
    images: Any = None


class _Choice(msgspec.Struct, gc=False):
    index: int | None = None
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None


_DECODER = msgspec.json.Decoder(_Chunk)


class _Reader(Reader):
    def __init__(self, attempt: Attempt, reasoning_fields: set[str]) -> None:
        super().__init__(attempt)
        self._reasoning_fields = reasoning_fields
        self._call_keys: dict[int | None, int] = {}

    def read(self, frame: bytes) -> None:
        chunk = frames.decode(frame, _DECODER)
        if chunk is None:
            if frames.data_of(frame) == b"[DONE]":  # some servers send no finish reason
                self.attempt.end("done")
            return
        if chunk.usage:
            self.usage = Chat.usage({"usage": chunk.usage})
        if chunk.error:
            self.error = section(chunk.error) or {"message": chunk.error}
            self.attempt.end("error")
        for choice in chunk.choices or ():
            if choice.index:
                continue  # a further choice, which is not judged
            if choice.delta:
                self._read_delta(choice.delta)
            if choice.finish_reason:
                self.reason = choice.finish_reason
                self.attempt.end(ending_of(choice.finish_reason))

    def _read_delta(self, delta: _Delta) -> None:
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
        if delta.executed_tools or delta.refusal or delta.images:
            attempt.has_side_effects |= bool(delta.executed_tools)
            others = {name: getattr(delta, name) for name in ("executed_tools", "refusal", "images")}
            self._add_other({name: value for name, value in others.items() if value})

    def _read_reasoning(self, delta: _Delta, thought: str) -> None:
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
        index, call_id = count(call.get("index")), string(call.get("id"))
        name, arguments = _name_and_arguments(call)
        block = self.attempt.blocks.get(self._call_keys.get(index))
        # Some servers send no index, or the same for all, and an empty id too. A name then begins each call.
        if block is None or (name and (call_id != block.call_id if call_id else arguments and block.is_finished_call)):
            self._call_keys[index] = len(self.attempt.blocks)
        block = self.attempt.add(self._call_keys[index], "tool", arguments)
        if name or call_id or len(call) > 2:
            block.name, block.call_id = name or block.name, call_id or block.call_id
            block.native = section(block.native) | {key: value for key, value in call.items() if value}

    def _add_other(self, delta: Json) -> None:
        self.attempt.add(len(self.attempt.blocks), "other").native = delta


class _Writer(Writer):
    def __init__(self, chat: Chat, sent: Sequence[bytes], blocks: Sequence[Block]) -> None:
        # Azure's first chunk has no choices, and a blank id.
        first = next((chunk for frame in sent if (chunk := frames.payload(frame)) and chunk.get("choices")), {})
        self._chat = chat
        self._head = chat.own_head | {key: first[key] for key in ("id", "created", "model") if key in first}
        self._head["object"] = "chat.completion.chunk"
        self._has_role = bool(first)
        self._calls = sum(block.kind == "tool" and block.sent >= 0 for block in blocks)

    def write(self, part: Part) -> bytes:
        if part.kind == "tool":
            self._calls += 1
            return self._chunk({"tool_calls": [{"index": self._calls - 1} | _call(part)]})
        if part.kind == "other":
            return self._chunk(part.native)
        if not part.text:
            return b""
        return self._chunk({"content": part.text} if part.kind == "text" else self._chat.reasoning_delta(part.text))

    def end(self, closing: Closing) -> bytes:
        marker, usage = {MARKER: closing.marker}, {"usage": usage_object(closing.usage)}
        if not self._chat.body.get("stream_options", "include_usage"):  # such a client may not expect empty choices
            return self._chunk({}, finish_reason(closing), marker | (usage if closing.usage.native else {})) + DONE
        last = frames.encode(self._head | {"choices": []} | usage | marker)
        return self._chunk({}, finish_reason(closing), marker) + last + DONE

    def fail(self, failure: Failure) -> bytes:
        return frames.encode(Chat.error(failure))

    def _chunk(self, delta: Json, finish: str | None = None, extra: Json | None = None) -> bytes:
        if not self._has_role:
            self._has_role, delta = True, {"role": "assistant"} | delta
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return frames.encode(self._head | {"choices": [choice]} | (extra or {}))

"""OpenAI Chat Completions, with reasoning in `reasoning_content`, `reasoning`, `reasoning_details` or `<think>`."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import msgspec

from ...conversation import Role
from .. import sse, think
from ..body import Body
from ..dialect import ERROR_TYPE, NOTHING, BrokenReply, Dialect, Ending, Json, Piece, Reading, Retry, text_of


class _Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: str | None = None


class _Call(msgspec.Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(msgspec.Struct, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: Any = None
    tool_calls: list[_Call] | None = None


class _Choice(msgspec.Struct, gc=False):
    index: int = 0
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    error: Any = None


_DECODER = msgspec.json.Decoder(_Chunk)
_NO_DELTA = _Delta()
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_NAMES = {"role", "id", "type", "name", "format"}
"""Strings that some servers send again in each chunk. All others add up."""


class Chat(Dialect):
    PATH = "/chat/completions"
    KEEPALIVE = b": keep-alive\n\n"

    def __init__(self, body: Body) -> None:
        super().__init__(body)
        self.can_stream = "audio" not in (body.get("modalities") or ())
        self.observe_only = not self.can_stream or body.get("n") not in (None, 1)
        self.wants_document = body.section("response_format").get("type") in ("json_object", "json_schema")
        self._inline = False
        # What the client has.
        self.first_frame = b""
        self.in_think = False
        self._calls_sent = 0
        self.begin_attempt()

    @classmethod
    def error(cls, message: str, code: str, kind: str = ERROR_TYPE) -> Json:
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    @staticmethod
    def inputs(message: Json) -> Iterator[tuple[Role, str]]:
        if (role := message.get("role")) in ("user", "tool"):
            yield role, text_of(message.get("content"))

    def streaming_changes(self) -> Json:
        return {"stream": True, "stream_options": {"include_usage": True}}

    def retry_request(self, retry: Retry, changes: Json) -> bytes:
        rung, body = retry.rung, self.body
        penalty = rung.frequency_penalty(
            body.get("frequency_penalty"), tools=bool(body.get("tools")), windowed=bool(retry.penalty_window)
        )
        ladder: Json = {
            "temperature": rung.temperature(body.get("temperature")),
            "frequency_penalty": penalty,
            "reasoning_effort": rung.effort(body.get("reasoning_effort")),
        }
        if penalty and retry.penalty_window and body.get(retry.penalty_window) is None:
            ladder[retry.penalty_window] = rung.penalty_tokens
        changes = changes | {key: value for key, value in ladder.items() if value and key not in retry.refused}
        last = next(body.newest_messages(), {})
        prefilled = last.get("role") == "assistant" and not last.get("tool_calls")
        text = text_of(last.get("content")) * prefilled + retry.text
        if self._inline and retry.reasoning:
            text = think.OPEN + retry.reasoning + think.CLOSE + text
        turn = {"role": "assistant", "content": text if text.strip() else "…"}
        if "reasoning_content" not in retry.refused:  # DeepSeek requires it once there are tools
            turn["reasoning_content"] = "" if self._inline else retry.reasoning
        if retry.notice is None:
            return body.changed(changes, [turn], drop_last=prefilled)
        changes |= dict.fromkeys(("continue_final_message", "add_generation_prompt"))
        return body.changed(changes, [turn, {"role": "user", "content": retry.notice}], drop_last=prefilled)

    def begin_attempt(self) -> None:
        self._first = True
        self._think = think.ThinkSplitter()
        self._last_call: Hashable = 0
        self._call_numbers: dict[Hashable, int] = {}

    def read(self, frame: bytes) -> Reading:
        if b"[DONE]" in frame and sse.data_of(frame) == b"[DONE]":
            return (), None, "done"
        chunk = sse.decode(frame, _DECODER)
        if chunk is None:
            return NOTHING
        if not chunk.choices:
            return ((), None, "error") if chunk.error else NOTHING
        pieces: list[Piece] = []
        known: Json | None = None
        ending: Ending | None = None
        if self._first:
            self._first = False
            known = {"first_frame": frame}
        for choice in chunk.choices:
            delta, number = choice.delta or _NO_DELTA, choice.index
            # Servers mirror one text in several fields, so only the first counts.
            if (
                thought := delta.reasoning_content
                or delta.reasoning
                or (delta.reasoning_details and text_of(delta.reasoning_details))
            ):
                pieces.append((("reasoning", number), "reasoning", thought))
            if number or self._think.done:
                if delta.content:
                    pieces.append((number, "text", delta.content))
            elif delta.content or choice.finish_reason:
                known = self._read_inline(delta.content or "", bool(choice.finish_reason), pieces, known)
            if delta.tool_calls:
                for call in delta.tool_calls:
                    key = ("call", number, self._call_key(call.index, call.id))
                    function = call.function or _Function()
                    self.tool_names[key] = function.name or self.tool_names.get(key, "")
                    pieces.append((key, "tool", function.arguments or ""))
            if choice.finish_reason:
                ending = "limit" if choice.finish_reason == "length" else "done"
        self.steady = self._think.done or not any(choice.delta and choice.delta.content for choice in chunk.choices)
        return pieces, known, ending

    def _read_inline(self, content: str, last: bool, pieces: list[Piece], known: Json | None) -> Json | None:
        was_thinking = self._think.thinking
        thought, answer = self._think.feed(content, last=last)
        if thought:
            self._inline = True
            pieces.append(("think", "reasoning", thought))
        if answer:
            pieces.append((0, "text", answer))
        return known if self._think.thinking == was_thinking else (known or {}) | {"in_think": self._think.thinking}

    def _call_key(self, index: int | None, call_id: str | None) -> Hashable:
        """Some servers send no index, and start each call with an id."""
        self._last_call = index if index is not None else call_id or self._last_call
        return self._last_call

    def write(self, frame: bytes, texts: Mapping[Hashable, str], *, cut: bool) -> bytes:
        chunk = sse.payload(frame)
        if chunk is None or "choices" not in chunk or sse.decode(frame, _DECODER) is None:
            return b"" if cut else frame
        if cut:
            chunk.pop("usage", None)
        for choice in chunk["choices"] or ():
            if cut:
                choice["finish_reason"] = None
            delta = choice["delta"] = choice.get("delta") or {}
            self._write_delta(delta, texts, ending=bool(choice.get("finish_reason")))
            if not self.first_frame:
                self.first_frame, delta["role"] = frame, "assistant"
            if not (delta or choice.get("finish_reason") or chunk.get("usage")):
                return b""
        return sse.encode(chunk | (self._head if self.first_frame else {}))

    @cached_property
    def _head(self) -> Json:
        """The fields that name the client's message."""
        chunk = sse.payload(self.first_frame) or {}
        return {key: chunk[key] for key in ("id", "created", "model") if key in chunk}

    def _write_delta(self, delta: Json, texts: Mapping[Hashable, str], *, ending: bool) -> None:
        delta.pop("role", None)
        thought = texts.get(("reasoning", 0), "")
        for name in _REASONING_FIELDS:
            if delta.pop(name, None) and thought:
                delta[name] = thought
        if text_of(delta.get("reasoning_details")) != thought:
            delta.pop("reasoning_details", None)
        calls = []
        for call in delta.pop("tool_calls", None) or ():
            key = ("call", 0, self._call_key(call.get("index"), call.get("id")))
            if key in texts:
                if key not in self._call_numbers:
                    self._call_numbers[key] = self._calls_sent
                    self._calls_sent += 1
                calls.append(call | {"index": self._call_numbers[key]})
        if calls:
            delta["tool_calls"] = calls
        delta.pop("content", None)
        if content := self._content(texts.get("think", ""), texts.get(0, ""), leave_think=ending or bool(calls)):
            delta["content"] = content

    def _content(self, thought: str, answer: str, *, leave_think: bool) -> str:
        """The tags are ours, so that the client gets one pair however many attempts had them."""
        if thought and not self.in_think:
            thought, self.in_think = think.OPEN + thought, True
        if self.in_think and (answer or leave_think):
            thought, self.in_think = thought + think.CLOSE, False
        return thought + answer

    def write_text(self, text: str) -> bytes:
        return self._own_chunk({0: text}, None)

    def write_end(self, *, called: bool, output_tokens: int) -> bytes:
        return self._own_chunk({}, "tool_calls" if called else "stop") + b"data: [DONE]\n\n"

    def _own_chunk(self, texts: Mapping[Hashable, str], finish: str | None) -> bytes:
        head = {"id": "chatcmpl-loop-guard", "created": 0, "model": self.body.get("model")}
        chunk = head | {"object": "chat.completion.chunk", "choices": [{"index": 0, "finish_reason": finish}]}
        return self.write(sse.encode(chunk), texts, cut=False)

    def write_error(self, error: Json) -> bytes:
        return sse.encode(error)

    def assemble(self, payloads: Iterable[Json]) -> Json:
        reply: Json = {}
        choices: dict[int, Json] = {}
        for chunk in payloads:
            if chunk.get("error"):
                raise BrokenReply(chunk)
            for part in chunk.pop("choices", None) or ():
                number = part.pop("index", 0)
                choice = choices.setdefault(
                    number, {"index": number, "message": {"role": "assistant", "content": None}}
                )
                _merge(choice["message"], part.pop("delta", None) or {})
                _merge(choice, {"logprobs": part.pop("logprobs", None)})
                choice |= {key: value for key, value in part.items() if value is not None}
            reply |= {key: value for key, value in chunk.items() if value is not None and key != "obfuscation"}
        if not choices or not all(choice.get("finish_reason") for choice in choices.values()):
            raise BrokenReply
        for choice in choices.values():
            message = choice["message"] = _joined(choice["message"])
            for call in message.get("tool_calls") or ():
                call.pop("index", None)
                message["content"] = message["content"] or None
        return reply | {"object": "chat.completion", "choices": [choices[number] for number in sorted(choices)]}


class _Parts(list[str]):
    """A string that is still growing. Adding to a `str` would take quadratic time."""


def _merge(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        if isinstance(value, str) and key not in _NAMES:
            whole[key] = whole.get(key) or _Parts()
            whole[key].append(value)
        elif isinstance(value, dict):
            whole[key] = whole.get(key) or {}
            _merge(whole[key], value)
        elif isinstance(value, list):
            whole[key] = whole.get(key) or []
            for item in value:
                _merge_item(whole[key], item, calls=key == "tool_calls")
        elif value not in (None, "") or key not in whole:
            whole[key] = value


def _merge_item(items: list[Any], item: Any, *, calls: bool) -> None:
    """An item with an index continues the one with that index. A call with no index or id continues the last."""
    if not (isinstance(item, dict) and (calls or "index" in item)):
        items.append(item)
        return
    for known in reversed(items):
        if known.get("index") == item.get("index") and all(
            not item.get(name) or known.get(name) in (None, item[name]) for name in ("id", "type")
        ):
            break
    else:
        items.append(known := {})
    _merge(known, item)


def _joined(value: Any) -> Any:
    if isinstance(value, _Parts):
        return "".join(value)
    if isinstance(value, dict):
        return {key: _joined(item) for key, item in value.items()}
    return [_joined(item) for item in value] if isinstance(value, list) else value

"""Adds up a Chat or Completions stream to a whole reply, for the requests and servers where the two agree."""

import io
from typing import Any

from . import frames
from .chat_calls import CallNumbers, name_and_arguments
from .jsonio import Json, objects, section

PLAIN_FIELDS = frozenset(
    {"model", "messages", "stream", "tools", "tool_choice", "parallel_tool_calls", "response_format", "stop", "user"}
    | {"max_tokens", "max_completion_tokens", "temperature", "top_p", "top_k", "min_p", "seed", "logit_bias"}
    | {"frequency_penalty", "presence_penalty", "repetition_penalty", "repeat_penalty", "repeat_last_n"}
    | {"thinking", "reasoning_effort", "chat_template_kwargs", "prompt", "suffix", "n"}
)
"""A request with any other field may ask for something that a stream reports differently, such as `logprobs`."""
_GROWING = {"content", "reasoning_content", "reasoning", "refusal", "arguments", "text"}


class ChunkAssembler:
    def __init__(self, reply_object: str) -> None:
        self._reply_object = reply_object
        self._reply: Json = {}
        self._choice: Json = {"index": 0, "finish_reason": None}
        self._message: Json = {"role": "assistant", "content": None}
        self._calls: dict[int, Json] = {}
        self._numbers = CallNumbers()

    def add(self, frame: bytes) -> None:
        chunk = frames.payload(frame) or {}
        for choice in objects(chunk.pop("choices", None)):
            delta = section(choice.pop("delta", None))
            for call in objects(delta.pop("tool_calls", None)):
                number = self._numbers.of(call, *name_and_arguments(call))
                call.pop("index", None)
                _merge(self._calls.setdefault(number, {}), call)
            _merge(self._message, delta)
            _merge(self._choice, choice)
        _merge(self._reply, chunk)

    def reply(self) -> Json:
        message = _finished(self._message)
        if self._calls:
            message |= {"content": message["content"] or None, "tool_calls": list(map(_finished, self._calls.values()))}
        choice = _finished(self._choice) | ({"message": message} if self._reply_object == "chat.completion" else {})
        return self._reply | {"object": self._reply_object, "choices": [choice]}


def _merge(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        if key in _GROWING and isinstance(value, str):
            if not whole.get(key):
                whole[key] = io.StringIO(newline="")  # adding to a `str` would take quadratic time
            whole[key].write(value)
        elif key == "function":
            _merge(whole.setdefault(key, {}), section(value))
        elif value or key not in whole:  # a later blank never replaces what is known
            whole[key] = value


def _finished(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finished(item) for key, item in value.items()}
    return value.getvalue() if isinstance(value, io.StringIO) else value

"""Ollama's own API: `/api/chat`, `/api/generate`, and the questions that clients ask about a model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..script import Api, Pieces, Reasoning, Reply, Request, ToolCall
from .common import INPUT_TOKENS, argument_object, encode, ending, message_turns, prompt_turns, tokens

Json = dict[str, Any]

_DETAILS = {"format": "gguf", "family": "scripted", "parameter_size": "1B", "quantization_level": "Q8_0"}
SIDE_ANSWERS: dict[str, Json] = {
    "/api/show": {
        "template": "{{ .Tools }}{{ .Prompt }}",
        "details": _DETAILS,
        "model_info": {"general.architecture": "scripted", "scripted.context_length": 131_072},
        "capabilities": ["completion", "tools", "thinking"],
    },
    "/api/tags": {"models": [{"name": "scripted:latest", "model": "scripted:latest", "details": _DETAILS}]},
    "/api/version": {"version": "0.24.0"},
}


def events(reply: Reply, request: Request, pieces: Pieces) -> Iterator[bytes]:
    for delta in _deltas(reply, request, pieces):
        yield encode(_line(request, delta) | {"done": False}) + b"\n"
    yield encode(_line(request, {}) | _ending(reply, request)) + b"\n"


def body(reply: Reply, request: Request, pieces: Pieces) -> Json:
    values: dict[str, list[Any]] = {}
    for delta in _deltas(reply, request, pieces):
        for key, value in delta.items():
            values.setdefault(key, []).extend(value if key == "tool_calls" else [value])
    joined = {key: value if key == "tool_calls" else "".join(value) for key, value in values.items()}
    return _line(request, joined) | _ending(reply, request)


def _deltas(reply: Reply, request: Request, pieces: Pieces) -> Iterator[Json]:
    """A call comes whole, in one line. `/api/generate` has no calls, so there its arguments come as text."""
    calls = 0
    for block in reply.blocks:
        if isinstance(block, ToolCall) and request.api is CHAT:
            function = {"index": calls, "name": block.name, "arguments": argument_object("".join(pieces(block)))}
            yield {"tool_calls": [{"id": f"call_{request.index}_{calls}", "function": function}]}
            calls += 1
        else:
            yield from ({"thinking" if isinstance(block, Reasoning) else "content": piece} for piece in pieces(block))


def _line(request: Request, delta: Json) -> Json:
    head = {"model": request.body.get("model"), "created_at": "2026-01-01T00:00:00Z"}
    if request.api is CHAT:
        return head | {"message": {"role": "assistant", "content": "", **delta}}
    return head | {"response": ""} | {"response" if key == "content" else key: text for key, text in delta.items()}


def _ending(reply: Reply, request: Request) -> Json:
    fields: Json = {"done": True, "done_reason": ending(reply, limit="length", done="stop")}
    if request.api is GENERATE and not request.body.get("raw"):
        fields["context"] = [*(request.body.get("context") or ()), request.index]
    return fields | {"total_duration": 2, "prompt_eval_count": INPUT_TOKENS, "eval_count": tokens(request)}


def _max_tokens(body: Any) -> int | None:
    limit: int = (body.get("options") or {}).get("num_predict") or 0
    return limit if limit > 0 else None  # -1 and -2 stand for no limit


CHAT = Api(
    name="ollama",
    path_endings=("/api/chat",),
    turns=message_turns,
    max_tokens=_max_tokens,
    events=events,
    body=body,
    streams=lambda request: request.body.get("stream") is not False,
    stream_type=lambda request: "application/x-ndjson",
)
GENERATE = replace(CHAT, name="generate", path_endings=("/api/generate",), turns=prompt_turns)

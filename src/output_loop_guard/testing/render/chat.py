"""OpenAI Chat Completions."""

from collections.abc import Iterator
from typing import Any

from ..script import Api, Pieces, Reasoning, Reply, Request, Text, ToolCall
from .common import DONE, data, ending, message_turns, openai_usage, wants_usage


def events(reply: Reply, request: Request, pieces: Pieces) -> Iterator[bytes]:
    head = _head(request, "chat.completion.chunk")

    def chunk(delta: dict[str, Any], finish: str | None = None) -> bytes:
        return data(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk({"role": "assistant", "content": ""})
    calls = 0
    for position, block in enumerate(reply.blocks):
        if isinstance(block, ToolCall):
            yield chunk({"tool_calls": [{"index": calls, **_call(request, position, block.name, "")}]})
            for piece in pieces(block):
                yield chunk({"tool_calls": [{"index": calls, "function": {"arguments": piece}}]})
            calls += 1
        else:
            yield from (chunk({_field(block): piece}) for piece in pieces(block))
    yield chunk({}, _finish_reason(reply))
    if wants_usage(request):
        yield data(head | {"choices": [], "usage": openai_usage(request)})
    yield DONE


def body(reply: Reply, request: Request, pieces: Pieces) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": None}
    for position, block in enumerate(reply.blocks):
        text = "".join(pieces(block))
        if isinstance(block, ToolCall):
            message.setdefault("tool_calls", []).append(_call(request, position, block.name, text))
        else:
            message[_field(block)] = (message.get(_field(block)) or "") + text
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return _head(request, "chat.completion") | {"choices": [choice], "usage": openai_usage(request)}


def _finish_reason(reply: Reply) -> str:
    return ending(reply, limit="length", called="tool_calls", done="stop")


def _head(request: Request, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{request.index}", "object": kind, "created": 1, "model": request.body.get("model")}


def _field(block: Text) -> str:
    return "reasoning_content" if isinstance(block, Reasoning) else "content"


def _call(request: Request, position: int, name: str, arguments: str) -> dict[str, Any]:
    function = {"name": name, "arguments": arguments}
    return {"id": f"call_{request.index}_{position}", "type": "function", "function": function}


API = Api(
    name="chat",
    path_endings=("/chat/completions",),
    turns=message_turns,
    max_tokens=lambda body: body.get("max_completion_tokens") or body.get("max_tokens"),
    events=events,
    body=body,
)

"""A scripted `Reply` as each API sends it. Written apart from the guard's dialects, which it tests."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from .script import Reasoning, Reply, Request, Text, ToolCall

Pieces = Callable[[Text], Iterator[str]]
INPUT_TOKENS = 10


def chat_events(reply: Reply, request: Request, pieces: Pieces) -> Iterator[bytes]:
    head = _chat_head(request, "chat.completion.chunk")

    def chunk(delta: dict[str, Any], finish: str | None = None) -> bytes:
        return _data(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk({"role": "assistant", "content": ""})
    calls = 0
    for position, block in enumerate(reply.blocks):
        if isinstance(block, ToolCall):
            yield chunk({"tool_calls": [{"index": calls, **_chat_call(request, position, block.name, "")}]})
            for piece in pieces(block):
                yield chunk({"tool_calls": [{"index": calls, "function": {"arguments": piece}}]})
            calls += 1
        else:
            yield from (chunk({_chat_field(block): piece}) for piece in pieces(block))
    yield chunk({}, _ending(reply, "length", "tool_calls", "stop"))
    if (request.body.get("stream_options") or {}).get("include_usage"):
        yield _data(head | {"choices": [], "usage": _chat_usage(request)})
    yield b"data: [DONE]\n\n"


def chat_body(reply: Reply, request: Request, pieces: Pieces) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": None}
    for position, block in enumerate(reply.blocks):
        text = "".join(pieces(block))
        if isinstance(block, ToolCall):
            message.setdefault("tool_calls", []).append(_chat_call(request, position, block.name, text))
        else:
            message[_chat_field(block)] = (message.get(_chat_field(block)) or "") + text
    choice = {"index": 0, "message": message, "finish_reason": _ending(reply, "length", "tool_calls", "stop")}
    return _chat_head(request, "chat.completion") | {"choices": [choice], "usage": _chat_usage(request)}


def messages_events(reply: Reply, request: Request, pieces: Pieces) -> Iterator[bytes]:
    yield _event("message_start", message=_message(request, [], None))
    for index, block in enumerate(reply.blocks):
        yield _event("content_block_start", index=index, content_block=_content(request, index, block, ""))
        kind, key = _DELTAS[type(block)]
        for piece in pieces(block):
            yield _event("content_block_delta", index=index, delta={"type": kind, key: piece})
        if isinstance(block, Reasoning) and block.signature:
            signature = {"type": "signature_delta", "signature": block.signature}
            yield _event("content_block_delta", index=index, delta=signature)
        yield _event("content_block_stop", index=index)
    stop = {"stop_reason": _ending(reply, "max_tokens", "tool_use", "end_turn"), "stop_sequence": None}
    yield _event("message_delta", delta=stop, usage={"output_tokens": _tokens(request)})
    yield _event("message_stop")


def messages_body(reply: Reply, request: Request, pieces: Pieces) -> dict[str, Any]:
    content = [_content(request, index, block, "".join(pieces(block))) for index, block in enumerate(reply.blocks)]
    return _message(request, content, _ending(reply, "max_tokens", "tool_use", "end_turn"))


_DELTAS = {
    Text: ("text_delta", "text"),
    Reasoning: ("thinking_delta", "thinking"),
    ToolCall: ("input_json_delta", "partial_json"),
}


def _data(payload: object) -> bytes:
    text = json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
    return b"data: %s\n\n" % text.encode(errors="backslashreplace")


def _event(kind: str, **fields: object) -> bytes:
    return b"event: %s\n%s" % (kind.encode(), _data({"type": kind, **fields}))


def _tokens(request: Request) -> int:
    return -(-request.sent_chars // 4)


def _ending(reply: Reply, looped: str, called: str, answered: str) -> str:
    if any(block.loop for block in reply.blocks):
        return looped
    return called if any(isinstance(block, ToolCall) for block in reply.blocks) else answered


def _chat_head(request: Request, kind: str) -> dict[str, Any]:
    return {
        "id": f"chatcmpl-{request.index}",
        "object": kind,
        "created": 1,
        "model": request.body.get("model"),
    }


def _chat_field(block: Text) -> str:
    return "reasoning_content" if isinstance(block, Reasoning) else "content"


def _chat_call(request: Request, position: int, name: str, arguments: str) -> dict[str, Any]:
    function = {"name": name, "arguments": arguments}
    return {"id": f"call_{request.index}_{position}", "type": "function", "function": function}


def _chat_usage(request: Request) -> dict[str, int]:
    tokens = _tokens(request)
    return {"prompt_tokens": INPUT_TOKENS, "completion_tokens": tokens, "total_tokens": INPUT_TOKENS + tokens}


def _message(request: Request, content: list[dict[str, Any]], stop_reason: str | None) -> dict[str, Any]:
    return {
        "id": f"msg_{request.index}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": _tokens(request)},
    }


def _content(request: Request, index: int, block: Text, text: str) -> dict[str, Any]:
    if isinstance(block, ToolCall):
        arguments = json.loads(text) if text and not block.loop else {}
        return {
            "type": "tool_use",
            "id": f"toolu_{request.index}_{index}",
            "name": block.name,
            "input": arguments,
        }
    if isinstance(block, Reasoning):
        return {"type": "thinking", "thinking": text, "signature": block.signature if text else ""}
    return {"type": "text", "text": text}

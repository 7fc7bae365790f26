"""Anthropic Messages."""

import json
from collections.abc import Iterator
from typing import Any

from ..script import Api, Pieces, Reasoning, Reply, Request, Text, ToolCall, Turn
from .common import INPUT_TOKENS, ending, event, text_of, tokens

_DELTAS = {
    Text: ("text_delta", "text"),
    Reasoning: ("thinking_delta", "thinking"),
    ToolCall: ("input_json_delta", "partial_json"),
}


def events(reply: Reply, request: Request, pieces: Pieces) -> Iterator[bytes]:
    yield event("message_start", message=_message(request, [], None))
    for index, block in enumerate(reply.blocks):
        yield event("content_block_start", index=index, content_block=_content(request, index, block, ""))
        kind, key = _DELTAS[type(block)]
        for piece in pieces(block):
            yield event("content_block_delta", index=index, delta={"type": kind, key: piece})
        if isinstance(block, Reasoning) and block.signature:
            signature = {"type": "signature_delta", "signature": block.signature}
            yield event("content_block_delta", index=index, delta=signature)
        yield event("content_block_stop", index=index)
    stop = {"stop_reason": _stop_reason(reply), "stop_sequence": None}
    yield event("message_delta", delta=stop, usage={"output_tokens": tokens(request)})
    yield event("message_stop")


def body(reply: Reply, request: Request, pieces: Pieces) -> dict[str, Any]:
    content = [_content(request, index, block, "".join(pieces(block))) for index, block in enumerate(reply.blocks)]
    return _message(request, content, _stop_reason(reply))


def _stop_reason(reply: Reply) -> str:
    return ending(reply, limit="max_tokens", called="tool_use", done="end_turn")


def _message(request: Request, content: list[dict[str, Any]], stop_reason: str | None) -> dict[str, Any]:
    return {
        "id": f"msg_{request.index}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": tokens(request)},
    }


def _content(request: Request, index: int, block: Text, text: str) -> dict[str, Any]:
    if isinstance(block, ToolCall):
        try:
            arguments = json.loads(text)
        except ValueError:
            arguments = {}  # as Anthropic sends a call that the token limit cut off
        return {"type": "tool_use", "id": f"toolu_{request.index}_{index}", "name": block.name, "input": arguments}
    if isinstance(block, Reasoning):
        return {"type": "thinking", "thinking": text, "signature": block.signature if text else ""}
    return {"type": "text", "text": text}


def _turns(body: Any) -> Iterator[Turn]:
    for message in body.get("messages") or ():
        content = message["content"]
        if not isinstance(content, str):
            results = (block for block in content if block.get("type") == "tool_result")
            yield from (Turn("tool", text_of(result.get("content"))) for result in results)
        yield Turn(message["role"], text_of(content))


API = Api(
    name="messages",
    path_endings=("/messages",),
    turns=_turns,
    max_tokens=lambda body: body.get("max_tokens"),
    events=events,
    body=body,
)

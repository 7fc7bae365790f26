"""Gemini's `generateContent`, whose URL names the model and says whether and how to stream."""

import base64
import json
from collections.abc import Iterator
from typing import Any

from ..script import Api, Pieces, Reasoning, Reply, Request, ToolCall, Turn
from .common import INPUT_TOKENS, argument_object, encode, ending, text_of, tokens

Json = dict[str, Any]

SIDE_ANSWERS: dict[str, Json] = {":countTokens": {"totalTokens": INPUT_TOKENS}}


def events(reply: Reply, request: Request, pieces: Pieces) -> Iterator[bytes]:
    """Server-sent events if the URL has `alt=sse`, and otherwise one JSON array, an element at a time."""
    chunks = _chunks(reply, request, pieces)
    if "alt=sse" in request.path:
        yield from (b"data: %s\r\n\r\n" % encode(chunk) for chunk in chunks)
        return
    for position, chunk in enumerate(chunks):
        yield (b"\n,\r\n" if position else b"[") + json.dumps(chunk, indent=2).encode()
    yield b"\n]"


def body(reply: Reply, request: Request, pieces: Pieces) -> Json:
    parts = list(_parts(reply, lambda block: iter(["".join(pieces(block))])))
    return _response(request, parts, finishReason=_finish_reason(reply))


def _chunks(reply: Reply, request: Request, pieces: Pieces) -> Iterator[Json]:
    yield from (_response(request, [part]) for part in _parts(reply, pieces))
    yield _response(request, [{"text": ""}], finishReason=_finish_reason(reply))


def _parts(reply: Reply, pieces: Pieces) -> Iterator[Json]:
    """As Gemini 3 does, this puts the reasoning's signature on the first call, or else on empty text at the end."""
    signature: Json = {}
    for block in reply.blocks:
        if isinstance(block, ToolCall):
            yield {"functionCall": {"name": block.name, "args": argument_object("".join(pieces(block)))}, **signature}
            signature = {}
        elif isinstance(block, Reasoning):
            yield from ({"text": piece, "thought": True} for piece in pieces(block))
            if block.signature:
                signature = {"thoughtSignature": base64.b64encode(block.signature.encode()).decode()}
        else:
            yield from ({"text": piece} for piece in pieces(block))
    if signature:
        yield {"text": "", **signature}


def _finish_reason(reply: Reply) -> str:
    return ending(reply, limit="MAX_TOKENS", done="STOP")


def _response(request: Request, parts: list[Json], **finish: str) -> Json:
    return {
        "candidates": [{"content": {"parts": parts, "role": "model"}, **finish, "index": 0}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": tokens(request),
            "totalTokenCount": INPUT_TOKENS + tokens(request),
        },
        "modelVersion": request.path.partition("?")[0].rpartition("/")[2].rpartition(":")[0],
        "responseId": f"response-{request.index}",
    }


def _turns(body: Any) -> Iterator[Turn]:
    for content in body.get("contents") or ():
        parts = content.get("parts") or ()
        for result in filter(None, (part.get("functionResponse") for part in parts)):
            values = result["response"].values()
            yield Turn("tool", "".join(value if isinstance(value, str) else json.dumps(value) for value in values))
        role = "assistant" if content.get("role") == "model" else "user"
        yield Turn(role, text_of([part for part in parts if not part.get("thought")]))


API = Api(
    name="gemini",
    path_endings=(":generateContent", ":streamGenerateContent"),
    turns=_turns,
    max_tokens=lambda body: (body.get("generationConfig") or {}).get("maxOutputTokens"),
    events=events,
    body=body,
    streams=lambda request: ":streamGenerateContent" in request.path,
    stream_type=lambda request: "text/event-stream" if "alt=sse" in request.path else "application/json",
)

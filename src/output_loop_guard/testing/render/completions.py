"""OpenAI's legacy Completions. There is only text: reasoning comes in `<think>` tags, and a call as its arguments."""

from collections.abc import Iterator
from typing import Any

from ..script import Api, Pieces, Reasoning, Reply, Request
from .common import DONE, data, ending, openai_usage, prompt_turns, wants_usage


def events(reply: Reply, request: Request, pieces: Pieces) -> Iterator[bytes]:
    yield from (data(_completion(request, text, None)) for text in _texts(reply, request, pieces))
    yield data(_completion(request, "", ending(reply, limit="length", done="stop")))
    if wants_usage(request):
        yield data(_completion(request, "", None) | {"choices": [], "usage": openai_usage(request)})
    yield DONE


def body(reply: Reply, request: Request, pieces: Pieces) -> dict[str, Any]:
    text = "".join(_texts(reply, request, pieces))
    return _completion(request, text, ending(reply, limit="length", done="stop")) | {"usage": openai_usage(request)}


def _texts(reply: Reply, request: Request, pieces: Pieces) -> Iterator[str]:
    if request.body.get("echo"):
        yield request.turns[0].text
    for block in reply.blocks:
        if isinstance(block, Reasoning):
            yield "<think>"
        yield from pieces(block)
        if isinstance(block, Reasoning) and not (reply.truncated and block is reply.blocks[-1]):
            yield "</think>"


def _completion(request: Request, text: str, finish_reason: str | None) -> dict[str, Any]:
    return {
        "id": f"cmpl-{request.index}",
        "object": "text_completion",
        "created": 1,
        "model": request.body.get("model"),
        "choices": [{"index": 0, "text": text, "logprobs": None, "finish_reason": finish_reason}],
    }


API = Api(
    name="completions",
    path_endings=("/completions",),
    turns=prompt_turns,
    max_tokens=lambda body: body.get("max_tokens"),
    events=events,
    body=body,
)

"""What the scripted APIs have in common."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from ..script import CHARS_PER_TOKEN, Reply, Request, ToolCall, Turn

INPUT_TOKENS = 10
DONE = b"data: [DONE]\n\n"


def encode(payload: object) -> bytes:
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def data(payload: object) -> bytes:
    return b"data: %s\n\n" % encode(payload)


def event(kind: str, **fields: object) -> bytes:
    return b"event: %s\n%s" % (kind.encode(), data({"type": kind, **fields}))


def tokens(request: Request) -> int:
    return -(-request.sent_chars // CHARS_PER_TOKEN)


def openai_usage(request: Request) -> dict[str, int]:
    written = tokens(request)
    return {"prompt_tokens": INPUT_TOKENS, "completion_tokens": written, "total_tokens": INPUT_TOKENS + written}


def wants_usage(request: Request) -> bool:
    return bool((request.body.get("stream_options") or {}).get("include_usage"))


def ending(reply: Reply, *, limit: str, done: str, called: str = "") -> str:
    """The API's word for why the reply ended."""
    if reply.truncated:
        return limit
    return called if called and any(isinstance(block, ToolCall) for block in reply.blocks) else done


def argument_object(text: str) -> Any:
    """Arguments for an API that sends them as an object. A string that was cut off is closed where it ends."""
    for candidate in (text, text.rstrip("\\") + '"}'):
        with contextlib.suppress(ValueError):
            return json.loads(candidate)
    return {"unfinished": text} if text else {}


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content or ())


def message_turns(body: Any) -> Iterator[Turn]:
    return (Turn(message["role"], text_of(message.get("content"))) for message in body.get("messages") or ())


def prompt_turns(body: Any) -> list[Turn]:
    prompt = body.get("prompt") or ""
    return [Turn("user", text) for text in ([prompt] if isinstance(prompt, str) else prompt) if isinstance(text, str)]

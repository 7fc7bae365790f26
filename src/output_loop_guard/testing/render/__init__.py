"""A scripted `Reply` as each API sends it. Written apart from the guard's formats, which it tests."""

import json
import time
from collections.abc import Iterator

from ..script import Api, Raw, Reply, Request, Text
from . import chat, completions, gemini, messages, ollama, responses
from .chat import events as chat_events
from .messages import events as messages_events

__all__ = ["api_for", "chat_events", "messages_events", "respond", "side_answer"]

# Chat comes before Completions, since its path ends with theirs.
_APIS = (chat.API, messages.API, responses.API, ollama.CHAT, ollama.GENERATE, completions.API, gemini.API)
_SIDE_ANSWERS = ollama.SIDE_ANSWERS | gemini.SIDE_ANSWERS


def api_for(path: str) -> Api | None:
    return next((api for api in _APIS if path.partition("?")[0].endswith(api.path_endings)), None)


def side_answer(path: str) -> Raw | None:
    """The fixed answer to a question about the server or the model, if `path` asks one."""
    route = path.partition("?")[0]
    return next((_json(answer) for ending, answer in _SIDE_ANSWERS.items() if route.endswith(ending)), None)


def respond(reply: Reply, request: Request) -> Raw:
    """The HTTP response that carries `reply`, in the API and the form that `request` asked for."""
    api = request.api
    if api is None:
        return _json({"error": {"message": "the scripted model does not serve this request"}}, status=404)
    if reply.obeys_limit and request.max_tokens:
        reply = reply.within(request.max_tokens)
    began = time.monotonic()
    count = 0

    def pieces(block: Text) -> Iterator[str]:
        nonlocal count
        for piece in block.pieces(reply.chunk_chars):
            if reply.chunks_per_second:
                time.sleep(max(0.0, began + count / reply.chunks_per_second - time.monotonic()))
                count += 1
            request.sent_chars += len(piece)
            yield piece

    if api.streams(request):
        return Raw(api.events(reply, request, pieces), headers={"content-type": api.stream_type(request)})
    return _json(api.body(reply, request, pieces))


def _json(payload: object, status: int = 200) -> Raw:
    return Raw([json.dumps(payload).encode()], status=status, headers={"content-type": "application/json"})

"""The official SDKs as clients of the guard, through each host."""

import asyncio
import contextlib
import json
import queue
import threading
from dataclasses import dataclass

import anthropic
import httpx2
import openai

from output_loop_guard.hosts.proxy.server import running
from output_loop_guard.hosts.proxy.settings import ProxySettings
from output_loop_guard.testing import Raw
from output_loop_guard.transport import AsyncGuardTransport, GuardTransport

PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages"}
API_ERRORS = (openai.APIError, anthropic.APIError)


@contextlib.contextmanager
def proxy(upstream, **settings):
    started = queue.Queue()

    async def main():
        stop = asyncio.Event()
        async with running(ProxySettings(upstream=upstream, port=0, shutdown_seconds=0, **settings)) as url:
            started.put((url, asyncio.get_running_loop(), stop))
            await stop.wait()

    thread = threading.Thread(target=lambda: asyncio.run(main()), daemon=True)
    thread.start()
    url, loop, stop = started.get(timeout=10)
    try:
        yield url
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(10)


class _Blocking(httpx2.BaseTransport):
    """Drives the async transport from sync tests."""

    def __init__(self, inner):
        self.inner, self.runner = inner, asyncio.Runner()

    def handle_request(self, request):
        response = self.runner.run(self.inner.handle_async_request(request))
        run = self.runner.get_loop().run_until_complete

        class Stream(httpx2.SyncByteStream):
            def __iter__(self):
                chunks = aiter(response.stream)
                while (chunk := run(anext(chunks, None))) is not None:
                    yield chunk

            def close(self):
                run(response.aclose())

        return httpx2.Response(response.status_code, headers=response.headers, stream=Stream())

    def close(self):
        self.runner.run(self.inner.aclose())
        self.runner.close()


@contextlib.contextmanager
def connect(host, upstream, **settings):
    """An HTTP client whose requests are guarded."""
    with contextlib.ExitStack() as stack:
        if host == "proxy":
            url, transport = stack.enter_context(proxy(upstream, **settings)), None
        else:
            url = upstream
            transport = GuardTransport(**settings) if host == "sync" else _Blocking(AsyncGuardTransport(**settings))
        yield stack.enter_context(httpx2.Client(base_url=url, transport=transport, timeout=30))


@dataclass
class Answer:
    text: str
    reasoning: str
    calls: list
    stop: str
    output_tokens: int
    message: object


def ask(http, dialect, *, stream=True, model="m", prompt="Fix the import.", **fields):
    """One reply, as the SDK's own accumulator builds it."""
    url = str(http.base_url).rstrip("/")
    request = {"model": model, "messages": [{"role": "user", "content": prompt}], **fields}
    if dialect == "chat":
        chat = openai.OpenAI(base_url=url + "/v1", api_key="sk-test", http_client=http).chat.completions
        if stream:
            with chat.stream(stream_options={"include_usage": True}, **request) as events:
                reply = events.get_final_completion()
        else:
            reply = chat.create(**request)
        message = reply.choices[0].message
        assert message.role == "assistant"
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or ()]
        thought = getattr(message, "reasoning_content", None) or ""
        tokens = reply.usage and reply.usage.completion_tokens
        return Answer(message.content or "", thought, calls, reply.choices[0].finish_reason, tokens, reply)
    messages = anthropic.Anthropic(base_url=url, api_key="sk-test", http_client=http).messages
    if stream:
        with messages.stream(max_tokens=999, **request) as events:
            reply = events.get_final_message()
    else:
        reply = messages.create(max_tokens=999, **request)
    text, thought = (
        "".join(getattr(b, kind) for b in reply.content if b.type == kind) for kind in ("text", "thinking")
    )
    calls = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    return Answer(text, thought, calls, reply.stop_reason, reply.usage.output_tokens, reply)


def streamed(dialect="chat", **fields):
    """Arguments for `http.post` or `http.stream`."""
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Go."}], **fields}
    return {"url": PATHS[dialect], "json": body}


def chat_stream(deltas, finish="stop"):
    """A Chat reply made of exactly these deltas."""
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in [{"role": "assistant"}, *deltas]]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    events = [b"data: %s\n\n" % json.dumps(head | {"choices": [choice]}).encode() for choice in choices]
    return Raw([*events, b"data: [DONE]\n\n"])


def pieces(text, size=4):
    return [text[at : at + size] for at in range(0, len(text), size)]

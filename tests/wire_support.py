"""The hosts on the wire, for the official clients to talk through."""

import asyncio
import contextlib
import json
import queue
import threading

import httpx2
from clients import API_ERRORS, PATHS, ask

from output_loop_guard.hosts.proxy.server import running
from output_loop_guard.hosts.proxy.settings import ProxySettings
from output_loop_guard.testing import Raw, ScriptedModel
from output_loop_guard.transport import AsyncGuardTransport, GuardTransport

HOSTS = ["proxy", "sync", "async"]
JSON = {"content-type": "application/json"}
SSE = {"content-type": "text/event-stream"}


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


class Redirect(httpx2.HTTPTransport):
    """Sends every request to a scripted model, so that a test can name a provider without reaching it."""

    def __init__(self, url):
        super().__init__()
        self.url = httpx2.URL(url)

    def handle_request(self, request):
        url = request.url.copy_with(scheme="http", host=self.url.host, port=self.url.port)
        local = httpx2.Request(
            request.method, url, headers=request.headers, stream=request.stream, extensions=request.extensions
        )
        return super().handle_request(local)


def posing_as(provider, upstream, **settings):
    """A guarded client that believes `upstream` to be `provider`."""
    return httpx2.Client(base_url=f"http://{provider}", transport=GuardTransport(Redirect(upstream), **settings))


def run(script, dialect, host="sync", settings=None, provider=None, **request):
    """The client's answer or its error, and the requests that the model got."""
    with ScriptedModel(script) as model:
        settings = settings or {}
        with posing_as(provider, model.url, **settings) if provider else connect(host, model.url, **settings) as http:
            try:
                return ask(http, dialect, **request), model.requests
            except API_ERRORS as error:
                return error, model.requests


def streamed(dialect="chat", **fields):
    """Arguments for `http.post` or `http.stream`."""
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Go."}], **fields}
    return {"url": PATHS[dialect], "json": body}


def events(*payloads, named=False):
    """Server-sent events. Messages wants them `named`."""
    names = [b"event: %s\n" % payload["type"].encode() if named else b"" for payload in payloads]
    return [
        name + b"data: %s\n\n" % json.dumps(payload).encode() for name, payload in zip(names, payloads, strict=True)
    ]


def chat_chunk(delta, finish=None, **fields):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice], **fields}


def chat_stream(deltas, finish="stop"):
    """A Chat reply made of exactly these deltas."""
    chunks = [*map(chat_chunk, [{"role": "assistant"}, *deltas]), chat_chunk({}, finish)]
    return Raw([*events(*chunks), b"data: [DONE]\n\n"])


def whole(body, status=200, **headers):
    return Raw([json.dumps(body).encode()], status=status, headers=JSON | headers)


def chat_reply(*messages, finish="stop", **fields):
    """The body of a whole Chat reply. A message that is a string is its content."""
    choices = [
        {
            "index": index,
            "message": {"role": "assistant"} | ({"content": message} if isinstance(message, str) else message),
            "finish_reason": finish[index] if isinstance(finish, list) else finish,
        }
        for index, message in enumerate(messages)
    ]
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": choices, **fields}


def pieces(text, size=4):
    return [text[at : at + size] for at in range(0, len(text), size)]

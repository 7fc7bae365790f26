"""The benchmarks' own servers, on loopback: `upstream PORT`, or `relay PORT UPSTREAM_URL`."""

import asyncio
import functools
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import aiohttp
import common  # noqa: F401 (it puts the samples on the path)
import psutil
import uvloop
from aiohttp import web
from samples import BLOCK, prose

from output_loop_guard.testing import Reply, Request, Text, render

TEXT = prose(200_000, seed=11)
SERVERS = [sys.executable, __file__]
KEY = "sk-" + secrets.token_hex(32)
OFFLINE = {
    "LITELLM_MASTER_KEY": KEY,
    "LOOP_GUARD_JOURNAL": "off",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_API_KEY": "none",
    "NO_PROXY": "127.0.0.1",
}


@contextmanager
def started(*command):
    """Run a server, with a free port in place of PORT."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [str(port) if part == "PORT" else part for part in command]
    with psutil.Popen(
        arguments, env=os.environ | OFFLINE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            for _ in range(600):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            process.url = f"http://127.0.0.1:{port}"
            yield process
        finally:
            process.kill()


def event(delta, finish=None, **fields):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
    return b"data: %s\n\n" % json.dumps(chunk | fields).encode()


def answer(number, events):
    """What stream `number` must deliver."""
    return f"Reply {number}. " + TEXT[number * 50 :][: 4 * events]


@functools.cache
def chat_frames(text, model):
    """The model `call` writes a tool call, and `padded` adds the random field that OpenAI's own servers send."""
    pieces = [text[at : at + 4] for at in range(0, len(text), 4)]
    deltas = [{"content": piece} for piece in pieces]
    if model == "call":
        deltas = [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces]
    frames = [
        event(delta, obfuscation=secrets.token_hex(n % 7)) if model == "padded" else event(delta)
        for n, delta in enumerate([{"role": "assistant"}, *deltas])
    ]
    return [*frames, event({}, "stop"), b"data: [DONE]\n\n"]


@functools.cache
def other_frames(text, path):
    api = render.api_for(path)
    request = Request(index=0, method="POST", path=path, headers={}, raw_body=b"", body={"model": "m"}, api=api)
    return list(api.events(Reply(Text(text)), request, lambda block: block.pieces(4))), api.stream_type(request)


@functools.cache
def whole_reply(tokens):
    """A Chat reply with five alternatives for each token, as `top_logprobs` gives."""
    text = prose(4 * tokens, seed=12)
    pieces = [text[at : at + 4] for at in range(0, len(text), 4)]
    entries = [{"token": piece, "logprob": -0.123456, "bytes": list(piece.encode())} for piece in pieces]
    logprobs = {"content": [entry | {"top_logprobs": [entry] * 5} for entry in entries]}
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "logprobs": logprobs, "finish_reason": "stop"}
    return json.dumps({"id": "chatcmpl-1", "object": "chat.completion", "choices": [choice]}).encode()


def script(number, events, gap=0.0, loops=False):
    """A prompt that tells the upstream what to answer, in any API."""
    return f"script {number} {events} {gap:f} {loops:d}."


async def upstream(request):
    raw = await request.content.read()
    body = json.loads(raw)
    number, events, gap, loops = map(json.loads, re.search(rb"script (\d+) (\d+) ([\d.]+) (\d)", raw).groups())
    if body.get("stream") is False:
        return web.Response(body=whole_reply(events), content_type="application/json")
    text, stream_type = answer(number, events), "text/event-stream"
    if not request.path.endswith("/chat/completions"):
        frames, stream_type = other_frames(text, request.path_qs)
    elif loops and len(body["messages"]) == 1:
        frames = [event({"reasoning_content": BLOCK[at : at + 4]}) for at in range(0, len(BLOCK), 4)] * 1000
    else:
        frames = chat_frames(text, body["model"])
    response = web.StreamResponse(headers={"content-type": stream_type})
    await response.prepare(request)
    with suppress(ConnectionError):
        for frame in frames:
            await response.write(frame)
            await asyncio.sleep(gap)
    return response


async def serve(kind, port, target=None):
    async def relay(request):
        async with session.post(target + request.path_qs, data=await request.content.read()) as source:
            response = web.StreamResponse(headers={"content-type": source.content_type})
            await response.prepare(request)
            async for chunk in source.content.iter_any():
                await response.write(chunk)
            return response

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        runner = web.ServerRunner(web.Server(relay if kind == "relay" else upstream, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", int(port), backlog=2048).start()
        await asyncio.sleep(1800)


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))

"""The proxy benchmark's own servers, on loopback: `upstream PORT`, or `relay PORT UPSTREAM_URL`."""

import asyncio
import functools
import json
import sys
from contextlib import suppress

import aiohttp
import common  # noqa: F401 (it puts the samples on the path)
import uvloop
from aiohttp import web
from samples import BLOCK, prose

from output_loop_guard.testing import Reply, Request, Text, render

TEXT = prose(200_000, seed=11)
SSE = {"content-type": "text/event-stream"}


def event(delta, finish=None):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
    return b"data: %s\n\n" % json.dumps(chunk).encode()


def answer(number, events):
    """What stream `number` must deliver."""
    return f"Reply {number}. " + TEXT[number * 50 :][: 4 * events]


@functools.cache
def chat_frames(text):
    deltas = [{"role": "assistant"}, *({"content": text[at : at + 4]} for at in range(0, len(text), 4))]
    return [*map(event, deltas), event({}, "stop"), b"data: [DONE]\n\n"]


@functools.cache
def messages_frames(text):
    request = Request(index=0, method="", path="", headers={}, raw_body=b"", body={"model": "m"})
    return list(render.messages_events(Reply(Text(text)), request, lambda block: block.pieces(4)))


async def upstream(request):
    """The first message scripts the reply: `[number, events, gap, loops]`."""
    messages = json.loads(await request.content.read())["messages"]
    number, events, gap, loops = json.loads(messages[0]["content"])
    response = web.StreamResponse(headers=SSE)
    await response.prepare(request)
    text = answer(number, events)
    frames = messages_frames(text) if request.path.endswith("/messages") else chat_frames(text)
    if loops and len(messages) == 1:
        frames = [event({"reasoning_content": BLOCK[at : at + 4]}) for at in range(0, len(BLOCK), 4)] * 1000
    with suppress(ConnectionError):
        for frame in frames:
            await response.write(frame)
            await asyncio.sleep(gap)
    return response


async def serve(kind, port, target=None):
    async def relay(request):
        async with session.post(target + request.path, data=await request.content.read()) as source:
            response = web.StreamResponse(headers=SSE)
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

"""The proxy beside a bare aiohttp relay and the LiteLLM proxy.

    python benchmarks/proxy.py [PATH_TO_LITELLM]

Install `litellm[proxy]` in an environment of its own. Everything runs on loopback.
"""

import asyncio
import contextlib
import json
import sys
import time
from statistics import median

import aiohttp
import uvloop
from common import COMMAND, table

# isort: split
from clients import PATHS, PROMPT_ONLY
from servers import KEY, SERVERS, TEXT, answer, script, started

CHAT = PATHS["chat"]


def body(number, events, gap=0.0, loops=False, history=()):
    messages = [{"role": "user", "content": script(number, events, gap, loops)}, *history]
    return json.dumps({"model": "m", "stream": True, "messages": messages}).encode()


async def fetch(session, server, data):
    """The seconds to the first token, and the text."""
    began, first, chunks = time.perf_counter(), None, []
    async with session.post(server.url + CHAT, data=data) as reply:
        async for chunk in reply.content.iter_any():
            first = first or (b"Repl" in chunk and time.perf_counter() - began)
            chunks.append(chunk)
    events = [json.loads(line[5:]) for line in b"".join(chunks).splitlines() if line.startswith(b"data: {")]
    return first, "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])


async def cpu_per_event(session, server, api, streams, events=1000):
    async def read(number):
        prompt = script(number, events, 0.01)
        messages = [{"role": "user", "content": prompt}]
        conversation = {
            "responses": {"input": messages, "store": False},
            "gemini": {"contents": [{"role": "user", "parts": [{"text": prompt}]}]},
        }.get(api, {"prompt": prompt} if api in PROMPT_ONLY else {"messages": messages})
        async with session.post(server.url + PATHS[api], json={"model": "m", "stream": True} | conversation) as reply:
            assert (await reply.read()).count(b"\n") > events

    before = sum(server.cpu_times()[:2])
    await asyncio.gather(*map(read, range(streams)))
    return 1e6 * (sum(server.cpu_times()[:2]) - before) / (streams * events)


async def compare_cpu(session, relay, guard, litellm):
    """The relay and the guard carry their streams at the same time, so that both see the same machine."""
    rows = []
    for api, streams in [*((api, 20) for api in PATHS), ("chat", 5)]:
        events = 10_000 // streams
        pair = lambda: (cpu_per_event(session, server, api, streams, events) for server in (relay, guard))  # noqa: B023, E731
        rounds = [await asyncio.gather(*pair()) for _ in range(3)]
        bare, ours = map(median, zip(*rounds, strict=True))
        rows.append([api, streams, f"{bare:.1f}", f"{ours:.1f}", f"{median(b / a for a, b in rounds):.2f}"])
    table(["API", "Streams", "Bare relay, µs an event", "Guard", "Guard / relay"], rows)
    for server in litellm:
        other = await cpu_per_event(session, server, "chat", 5)
        print(f"LiteLLM on 5 Chat streams: {other:.0f} µs an event, {other / ours:.1f} times the guard.\n")


def tool_steps(count, result_chars):
    """An agent's history, in which every step brings something new."""
    for step in range(count):
        function = {"name": "read", "arguments": json.dumps({"path": f"src/file_{step}.py"})}
        yield {"role": "assistant", "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}]}
        yield {"role": "tool", "tool_call_id": f"c{step}", "content": TEXT[step * 13 :][:result_chars]}


async def compare_first_token(session, upstream, guard):
    rows = []
    for name, history, rounds in (
        ("small", [], 300),
        ("4 MB in one message", [{"role": "user", "content": TEXT * 20}], 30),
        ("4 MB in 100 tool steps", tool_steps(100, 40_000), 30),
        ("4 MB in 7,000 tool steps", tool_steps(7000, 400), 30),
    ):
        data = body(0, 2, history=history)
        times = [[(await fetch(session, server, data))[0] for server in (upstream, guard)] for _ in range(rounds)]
        direct, guarded = (1000 * median(column) for column in zip(*times, strict=True))
        rows.append([name, f"{direct:.2f}", f"{guarded - direct:.2f}"])
    table(["Request", "First token direct, ms", "Added by the proxy, ms"], rows)


async def large_replies(session, upstream, guard):
    """How long the proxy leaves other requests waiting while it judges one large whole reply."""

    async def read(server, tokens):
        request = {"model": "m", "stream": False, "messages": [{"role": "user", "content": script(0, tokens)}]}
        async with session.post(server.url + CHAT, json=request) as reply:
            return sum([len(chunk) async for chunk in reply.content.iter_any()])

    rows = []
    for tokens in (3200, 32_000, 320_000):
        await read(upstream, tokens)
        before = peak = guard.memory_info().rss
        large, worst = asyncio.ensure_future(read(guard, tokens)), 0.0
        while not large.done():
            began = time.perf_counter()
            async with session.get(guard.url + "/healthz") as reply:
                await reply.read()
            worst, peak = max(worst, time.perf_counter() - began), max(peak, guard.memory_info().rss)
        rows.append(
            [f"{tokens:,}", f"{large.result() / 1e6:.1f}", f"{(peak - before) / 1e6:.0f}", f"{1000 * worst:.0f}"]
        )
    table(["Tokens with logprobs", "Reply, MB", "Added memory, MB", "Longest wait of others, ms"], rows)


async def crowd(session, guard):
    replies = asyncio.gather(*(fetch(session, guard, body(n, 500, 0.02, n % 10 == 0)) for n in range(500)))
    peak = 0
    while not replies.done():
        peak = max(peak, guard.memory_info().rss)
        await asyncio.sleep(0.1)
    right = sum(text == answer(n, 500) for n, (_, text) in enumerate(replies.result()))
    print(f"500 streams, a tenth looping: {right} replies right, at most {peak / 1e6:.0f} MB.\n")


async def over_http(upstream, relay, guard, litellm):
    headers = {"content-type": "application/json", "authorization": f"Bearer {KEY}"}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers) as session:
        await large_replies(session, upstream, guard)  # first, while the proxy's heap says nothing of other work
        await compare_cpu(session, relay, guard, litellm)
        await compare_first_token(session, upstream, guard)
        await crowd(session, guard)


def main():
    with contextlib.ExitStack() as stack:
        upstream = stack.enter_context(started(*SERVERS, "upstream", "PORT"))
        relay = stack.enter_context(started(*SERVERS, "relay", "PORT", upstream.url))
        guard = stack.enter_context(started(*COMMAND, "serve", "--upstream", upstream.url, "--port", "PORT"))
        flags = [
            "--model",
            "openai/m",
            "--api_base",
            upstream.url + "/v1",
            "--host",
            "127.0.0.1",
            "--port",
            "PORT",
            "--telemetry",
            "False",
        ]
        litellm = [stack.enter_context(started(path, *flags)) for path in sys.argv[1:2]]
        uvloop.run(over_http(upstream, relay, guard, litellm))


if __name__ == "__main__":
    main()

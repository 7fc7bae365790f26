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
from servers import KEY, SERVERS, TEXT, answer, started


def body(number, events, gap=0.0, loops=False, history=()):
    messages = [{"role": "user", "content": json.dumps([number, events, gap, loops])}, *history]
    return json.dumps({"model": "m", "stream": True, "messages": messages}).encode()


async def fetch(session, server, data):
    """The seconds to the first token, and the text."""
    began, first, chunks = time.perf_counter(), None, []
    async with session.post(server.url + "/v1/chat/completions", data=data) as reply:
        async for chunk in reply.content.iter_any():
            first = first or (b"Repl" in chunk and time.perf_counter() - began)
            chunks.append(chunk)
    events = [json.loads(line[5:]) for line in b"".join(chunks).splitlines() if line.startswith(b"data: {")]
    return first, "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])


async def cpu_per_event(session, server, streams, events):
    before = sum(server.cpu_times()[:2])
    replies = await asyncio.gather(*(fetch(session, server, body(n, events, 0.01)) for n in range(streams)))
    assert [text for _, text in replies] == [answer(n, events) for n in range(streams)]
    return 1e6 * (sum(server.cpu_times()[:2]) - before) / (streams * events)


async def first_token(session, servers, data, rounds):
    times = [[(await fetch(session, server, data))[0] for server in servers] for _ in range(rounds)]
    return [1000 * median(column) for column in zip(*times, strict=True)]


async def over_http(upstream, relay, guard, litellm):
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        connector=connector, headers={"content-type": "application/json", "authorization": f"Bearer {KEY}"}
    ) as session:
        rows = []
        for streams, servers in ((40, [relay, guard]), (5, [relay, guard, *litellm])):
            rounds = [[await cpu_per_event(session, server, streams, 1000) for server in servers] for _ in range(3)]
            bare, ours, *other = map(median, zip(*rounds, strict=True))
            rows.append(
                [
                    streams,
                    f"{bare:.1f}",
                    f"{ours:.1f}",
                    f"{ours / bare:.2f}",
                    *([f"{other[0]:.0f}", f"{other[0] / ours:.1f}"] if other else ["", ""]),
                ]
            )
        table(["Streams", "Bare relay, µs an event", "Guard", "Guard / relay", "LiteLLM", "LiteLLM / guard"], rows)

        rows = []
        turns = [{"role": role, "content": TEXT[:400]} for role in ("assistant", "user")]
        for name, history, rounds in (
            ("small", [], 300),
            ("4 MB in one message", [{"role": "user", "content": TEXT * 20}], 30),
            ("4 MB in 10,000 messages", turns * 5000, 30),
        ):
            direct, guarded = await first_token(session, [upstream, guard], body(0, 2, history=history), rounds)
            rows.append([name, f"{direct:.2f}", f"{guarded - direct:.2f}"])
        table(["Request", "First token direct, ms", "Added by the proxy, ms"], rows)

        crowd = asyncio.gather(*(fetch(session, guard, body(n, 500, 0.02, n % 10 == 0)) for n in range(500)))
        peak = 0
        while not crowd.done():
            peak = max(peak, guard.memory_info().rss)
            await asyncio.sleep(0.1)
        right = sum(text == answer(n, 500) for n, (_, text) in enumerate(crowd.result()))
        print(f"500 streams, a tenth looping: {right} replies right, at most {peak / 1e6:.0f} MB.\n")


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

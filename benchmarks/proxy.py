"""The proxy beside a bare aiohttp relay and the LiteLLM proxy, and the transport beside a bare SDK.

    python benchmarks/proxy.py [PATH_TO_LITELLM]

Install `litellm[proxy]` in an environment of its own. Everything runs on loopback.
"""

import asyncio
import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import aiohttp
import anthropic
import httpx2
import openai
import psutil
import uvloop
from common import COMMAND, table
from servers import TEXT, answer

from output_loop_guard.transport import GuardTransport

SERVERS = [sys.executable, str(Path(__file__).with_name("servers.py"))]
KEY = "sk-" + secrets.token_hex(32)
OFFLINE = {
    "LITELLM_MASTER_KEY": KEY,
    "LOOP_GUARD_JOURNAL": "off",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_API_KEY": "none",
    "NO_PROXY": "127.0.0.1",
}


@contextlib.contextmanager
def started(*command):
    """Run a server, with a free port in place of PORT."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [str(port) if part == "PORT" else part for part in command]
    with psutil.Popen(arguments, env=os.environ | OFFLINE, stdout=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            process.url = f"http://127.0.0.1:{port}"
            yield process
        finally:
            process.kill()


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


def in_process(upstream):
    """The CPU that each SDK takes to read a stream from loopback, with and without the transport."""
    rows = []
    for name, api_of in (
        ("openai", lambda **options: openai.OpenAI(**options).chat.completions),
        ("anthropic", lambda **options: anthropic.Anthropic(**options).messages),
    ):
        clients = [httpx2.Client(transport=transport) for transport in (None, GuardTransport())]
        apis = [api_of(base_url=upstream.url, api_key="none", http_client=http) for http in clients]
        for count, gap, repeats in ((20, 0, 200), (500, 0.002, 9), (5000, 0, 41)):
            messages = json.loads(body(0, count, gap))["messages"]
            rounds = []
            for _ in range(repeats):
                rounds.append(spent := [])
                for api in apis:
                    began = time.process_time()
                    assert sum(1 for _ in api.create(model="m", messages=messages, max_tokens=9, stream=True)) > count
                    spent.append(1e6 * (time.process_time() - began) / count)
            bare, ours = map(median, zip(*rounds, strict=True))
            pace = f"{count:,}, {f'{1 / gap:.0f} a second' if gap else 'unthrottled'}"
            rows.append([name, pace, f"{bare:.1f}", f"{ours - bare:.1f}", f"{ours / bare - 1:.1%}"])
    table(["SDK", "Events", "Alone, µs an event", "Added by the transport", "Share"], rows)


def main():
    with contextlib.ExitStack() as stack:
        upstream = stack.enter_context(started(*SERVERS, "upstream", "PORT"))
        in_process(upstream)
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

"""The CPU that each SDK takes to read a stream from loopback, with and without the transport.

python benchmarks/transport.py
"""

import asyncio
import time
from statistics import median

import anthropic
import httpx2
import openai
from common import table
from servers import SERVERS, script, started

from output_loop_guard.transport import AsyncGuardTransport, GuardTransport

CASES = (
    ("openai", openai.OpenAI, "m"),
    ("openai, padded events", openai.OpenAI, "padded"),
    ("openai, a tool call", openai.OpenAI, "call"),
    ("openai, async", openai.AsyncOpenAI, "m"),
    ("anthropic", anthropic.Anthropic, "m"),
    ("anthropic, async", anthropic.AsyncAnthropic, "m"),
)
ROUNDS = {20: 600, 500: 120, 5000: 40}
"""By the events in a reply."""


async def microseconds(api, model, events):
    """CPU an event."""
    messages = [{"role": "user", "content": script(0, events)}]
    began = time.process_time()
    stream = api.create(model=model, messages=messages, max_tokens=9, stream=True)
    read = [1 async for _ in await stream] if asyncio.iscoroutine(stream) else [1 for _ in stream]
    assert len(read) > events
    return 1e6 * (time.process_time() - began) / events


async def compare(url, name, sdk, model):
    is_async = sdk.__name__.startswith("Async")
    http, guard = (httpx2.AsyncClient, AsyncGuardTransport) if is_async else (httpx2.Client, GuardTransport)
    clients = [sdk(base_url=url, api_key="none", http_client=http(transport=way)) for way in (None, guard())]
    bare, ours = (client.chat.completions if "openai" in name else client.messages for client in clients)
    row = [name]
    for events, rounds in ROUNDS.items():
        pairs = []
        for turn in range(rounds):  # each goes first in every other round
            spent = {api: await microseconds(api, model, events) for api in ((bare, ours), (ours, bare))[turn % 2]}
            pairs.append((spent[bare], spent[ours] / spent[bare] - 1))
        alone, share = map(median, zip(*pairs, strict=True))
        row.append(f"{share:.1%} of {alone:.0f} µs")
    return row


def main():
    with started(*SERVERS, "upstream", "PORT") as upstream:
        rows = [asyncio.run(compare(upstream.url, *case)) for case in CASES]
    table(["Added an event", *(f"{events:,} events" for events in ROUNDS)], rows)


if __name__ == "__main__":
    main()

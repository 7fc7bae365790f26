"""Bounded runs against upstreams and clients that misbehave. LOOP_GUARD_TEST_SOAK multiplies their length."""

import gc
import json
import os
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil
import pytest
from clients import PATHS
from dsh_support import guard_children
from samples import BLOCK, chinese, prose
from scripts import ANSWER, wait_for
from wire_support import connect, pieces, streamed

from output_loop_guard.formats import frames
from output_loop_guard.testing import Raw, Reasoning, Reply, ScriptedModel, Text, render
from output_loop_guard.wire import Exchange

SCALE = int(os.environ.get("LOOP_GUARD_TEST_SOAK", "1"))
HEALTHY = chinese(150) + "😀\n"
pytestmark = [
    pytest.mark.timeout(180 * SCALE),
    pytest.mark.skipif(not os.path.exists("/dev/full"), reason="Linux only"),
]


def misbehaving(request, fault, block):
    """The reply in packets that split characters, with a fault after the healthy text."""
    events = list(render.messages_events(Reply(block), request, lambda block: block.pieces(8)))
    packets = pieces(b"".join(events[:-3] if fault in ("reset", "stall") else events), 101)

    def stalling():
        yield from packets
        time.sleep(3)

    return Raw(stalling() if fault == "stall" else packets, reset=fault == "reset")


def test_the_proxy(journal_path):
    journal_path.symlink_to("/dev/full")

    def script(request):
        fault, *_ = (message["content"] for message in request.body["messages"])
        if len(request.body["messages"]) > 1:
            return ANSWER
        return misbehaving(request, fault, Text(HEALTHY + BLOCK * 99 * ("loop" in fault)))

    def client(fault):
        request = streamed("messages", messages=[{"role": "user", "content": fault}])
        if "vanish" in fault:
            body = json.dumps(request["json"]).encode()
            with socket.create_connection(("127.0.0.1", http.base_url.port)) as connection:
                head = f"POST {PATHS['messages']} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
                connection.sendall(head.encode() + body[: None if "loop" in fault else 9])
                time.sleep(0.01)
            return
        data, broke = b"", False
        try:
            with http.stream("POST", **request) as reply:
                for chunk in reply.iter_bytes():
                    data += chunk
                    time.sleep(0.005 * ("slow" in fault))
        except httpx2.TransportError:
            broke = True
        text = "".join(frames.payload(frame).get("delta", {}).get("text", "") for frame in frames.Framer().feed(data))
        assert broke == (fault in ("reset", "stall"))
        assert (text.startswith(HEALTHY) and text.endswith("All done.")) if "loop" in fault else text == HEALTHY

    kinds = ["none", "loop", "reset", "stall", "slow", "slow loop", "vanish", "vanish in a loop"]
    before = psutil.Process().num_fds()
    with ScriptedModel(script) as model, connect("proxy", model.url, upstream_timeout_seconds=2) as http:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(client, random.Random(0).choices(kinds, k=80 * SCALE)))
        wait_for(lambda: "loop_guard_open_requests 0.0" in http.get("/metrics").text)
        assert "loop_guard_faults_total 0.0" in http.get("/metrics").text
        gc.collect()
        assert sum(isinstance(thing, Exchange) for thing in gc.get_objects()) <= 16
    wait_for(lambda: psutil.Process().num_fds() <= before)


def test_dsh(dsh, journal_path):
    journal_path.symlink_to("/dev/full")
    faults = [*random.Random(1).choices(["none", "loop", "kill", "reset", "stall"], k=8 * SCALE), "loop"]
    pending = []

    def script(request):
        if not pending:
            return ANSWER
        fault = pending.pop()
        if fault == "kill":
            for child in guard_children():
                child.kill()
        return misbehaving(request, fault, Reasoning(HEALTHY + prose(99) + BLOCK * 40 * (fault in ("loop", "kill"))))

    idle = dsh.patch([{"id": "llm-deepseek", "config": {"streamIdleTimeoutMs": 1000}}])
    with ScriptedModel(script) as model, dsh.sdk(model, idle) as harness:
        for fault in faults:
            pending.append(fault)
            result = harness.run("Go.")
            assert result.finish_reason == "completed"
            if fault in ("none", "loop", "kill"):
                step = next(event["data"] for event in result.events if event["type"] == "assistant/message")
                assert step["message"]["content"][0]["text"].startswith(HEALTHY + prose(99))
                assert step["message"]["content"][0]["text"].count(BLOCK) <= 1
        (child,) = guard_children()
        assert child.memory_info().rss < 60e6
        assert "not written to the journal" in "".join(harness.client._stderr_lines)
    assert psutil.wait_procs([child], timeout=5)[1] == []

"""A real model that loops. See docs/development.md for how to run these."""

import os
from types import SimpleNamespace

import pytest
from wire_support import ask, connect

from output_loop_guard import journal

URL = os.environ.get("LOOP_GUARD_TEST_MODEL")
pytestmark = [
    pytest.mark.skipif(not URL, reason="set LOOP_GUARD_TEST_MODEL to llama-server's loopback URL"),
    pytest.mark.timeout(900),
]
PROMPT = "Escribe un cuento largo sobre un gato."


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_the_proxy_recovers(dialect, stream, journal_path):
    with connect("proxy", URL) as http:
        answer = ask(http, dialect, stream=stream, prompt=PROMPT, timeout=600, extra_body={"temperature": 0, "seed": 1})
    print(answer.text)
    assert answer.stop in ("stop", "end_turn")
    assert next(journal.read(journal_path))["action"] == "retry"


def test_dsh_recovers(dsh, journal_path):
    """The minimal profile, since the full one's tools alone overflow so small a model."""
    greedy = dsh.plugin(
        "export function apply(ctx) {"
        "  ctx.on('agent/request', async (_, next) => ({...await next(), temperature: 0}), {global: true}) }"
    )
    with dsh.sdk(SimpleNamespace(url=URL), greedy, profile="sdk-minimal", options={"max_tokens": 1500}) as harness:
        for topic in ("a lighthouse keeper", "a clockmaker", "a paper boat", "an old map", "a lost umbrella"):
            result = harness.run(f"Write a long story about {topic}.")
            if journal_path.exists():
                break
    trips = list(journal.read(journal_path))
    print(trips, result.finish_reason, result.final_response)
    assert (trips[0]["action"], result.finish_reason) == ("retry", "completed")
    assert result.final_response

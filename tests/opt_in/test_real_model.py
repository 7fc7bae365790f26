"""A real model that loops, on llama.cpp's server. See docs/development.md for how to run these."""

import os
from types import SimpleNamespace

import openai
import pytest
from clients import Answer, ask
from real_model_support import HEALTHY_PROMPT, LOOPING_PROMPT, MAX_TOKENS, assert_recovered, in_template, repeats
from wire_support import connect

from output_loop_guard.hosts import journal

URL = os.environ.get("LOOP_GUARD_TEST_MODEL")
pytestmark = [
    pytest.mark.skipif(not URL, reason="set LOOP_GUARD_TEST_MODEL to llama-server's loopback URL"),
    pytest.mark.timeout(1800),
]
dialects = pytest.mark.parametrize("dialect", ["chat", "messages", "responses", "completions"])


def greedy(http, dialect, prompt, *, stream):
    prompt = in_template(prompt) if dialect == "completions" else prompt
    fields = {"timeout": 900, "extra_body": {"temperature": 0, "seed": 1}}
    if dialect == "responses" and stream:
        return streamed_response(http, prompt, fields)
    return ask(http, dialect, stream=stream, prompt=prompt, max_tokens=MAX_TOKENS, **fields)


def streamed_response(http, prompt, fields):
    """Read the events one by one. llama.cpp's have no indices, so the SDK's accumulator fails even with no guard."""
    client = openai.OpenAI(base_url=str(http.base_url.join("/v1")), api_key="none")
    events = list(client.responses.create(model="m", input=prompt, max_output_tokens=MAX_TOKENS, stream=True, **fields))
    reply = events[-1].response
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == reply.output_text
    stop = {"response.completed": "done", "response.incomplete": "limit"}[events[-1].type]
    marker = getattr(reply, "loop_guard", None) or events[-1].loop_guard
    return Answer(reply.output_text, "", [], stop, reply.usage.output_tokens, reply, marker)


@dialects
@pytest.mark.parametrize(("stream", "sensitivity"), [(True, "default"), (False, "eager")])
def test_the_proxy_recovers(dialect, stream, sensitivity):
    """By default this loop is found at the token limit. An eager guard hangs up on it."""
    with connect("proxy", URL, sensitivity=sensitivity) as http:
        http.timeout = 900
        assert_recovered(greedy(http, dialect, LOOPING_PROMPT, stream=stream))


@dialects
def test_a_healthy_answer_is_the_same(dialect):
    with connect("proxy", URL) as http:
        guarded = greedy(http, dialect, HEALTHY_PROMPT, stream=False)
    plain = greedy(URL, dialect, HEALTHY_PROMPT, stream=False)
    assert "Paris" in plain.text
    assert (guarded.text, guarded.stop, guarded.marker) == (plain.text, "done", None)


def test_dsh_recovers(dsh, journal_path):
    """The minimal profile, since the full one's tools alone overflow so small a model."""
    no_sampling = dsh.plugin(
        "export function apply(ctx) {"
        "  ctx.on('agent/request', async (_, next) => ({...await next(), temperature: 0}), {global: true}) }"
    )
    with dsh.sdk(SimpleNamespace(url=URL), no_sampling, profile="sdk-minimal", options={"max_tokens": 700}) as harness:
        for topic in ("a lighthouse keeper", "a clockmaker", "a paper boat", "an old map", "a lost umbrella"):
            result = harness.run(f"Write a long story about {topic}.")
            if journal_path.exists():
                break
    trips = list(journal.read(journal_path))
    print(trips, result.finish_reason, result.final_response)
    assert trips[0]["action"] == "retry"
    assert len(result.final_response) >= trips[0]["keep"]
    assert not repeats(result.final_response)

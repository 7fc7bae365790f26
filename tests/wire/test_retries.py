"""What a retry asks of each upstream, and what happens when it is turned down."""

import pytest
from samples import BLOCK, OPENING
from scripts import ANSWER, LOOPS
from wire_support import HOSTS, SSE, events, run, whole

from output_loop_guard.testing import Raw, Reasoning, Reply, Text
from output_loop_guard.wire import asking

hosts = pytest.mark.parametrize("host", HOSTS)
dialects = pytest.mark.parametrize("dialect", ["chat", "messages"])
modes = pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
TOOLS = {"tools": [{"type": "function", "function": {"name": "ls"}}]}
BUSY = whole({"error": {"message": "Busy."}}, 503)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(asking, "WAITS_SECONDS", (0.001, 0.001, 0.001))


def served_by(server, replies):
    """A script whose streams carry a `Server` header."""

    def script(request):
        reply = replies[request.index]
        if isinstance(reply, Raw):
            return reply
        return Raw(request.api.events(reply, request, lambda block: block.pieces(4)), headers=SSE | {"server": server})

    return script


@dialects
@pytest.mark.parametrize(
    ("provider", "fields", "in_text"),
    [(None, {}, True), (None, TOOLS, True), ("api.deepseek.com", {}, True), ("api.deepseek.com", TOOLS, False)],
)
def test_kept_reasoning_is_sent_once_in_a_form_that_reaches_the_model(dialect, provider, fields, in_text):
    _, (_, retry) = run([LOOPS["reasoning"], ANSWER], dialect, provider=provider, extra_body=fields)
    assert (OPENING in retry.turns[1].text) == in_text
    assert retry.raw_body.count(OPENING.strip().encode()) == 1
    assert dialect != "chat" or "reasoning_content" in retry.body["messages"][1]


@pytest.mark.parametrize(
    ("provider", "model", "asked", "retries"),
    [
        (
            None,
            "qwen3",
            {},
            [{"temperature": 1}, {"temperature": 1, "frequency_penalty": 0.5, "reasoning_effort": "low"}],
        ),
        (None, "gpt-5.2", {"reasoning_effort": "high"}, [{}, {"reasoning_effort": "low"}]),
        (None, "gpt-5.2", {"reasoning_effort": "minimal"}, [{}, {}]),
        ("api.deepseek.com", "m", {}, [{"reasoning_effort": "low"}] * 2),
        ("openrouter.ai", "m", {"temperature": 1, "frequency_penalty": 1}, [{}, {"reasoning": {"effort": "low"}}]),
    ],
)
def test_each_upstream_gets_the_levers_that_it_has(provider, model, asked, retries):
    _, (first, *others) = run([LOOPS["reasoning"]], "chat", provider=provider, model=model, extra_body=asked)
    changed = [{k: v for k, v in retry.body.items() if first.body.get(k) != v and k != "messages"} for retry in others]
    assert changed == retries


def test_a_thinking_budget_is_lowered_and_stays_under_the_token_limit():
    thinking = {"type": "enabled", "budget_tokens": 4000}
    _, requests = run([LOOPS["reasoning"]], "messages", thinking=thinking, max_tokens=4001)
    assert [request.body["thinking"]["budget_tokens"] for request in requests] == [4000, 4000, 1024]
    assert all(request.body["max_tokens"] > request.body["thinking"]["budget_tokens"] for request in requests)


@pytest.mark.parametrize(
    ("loop", "fields"), [(LOOPS["tool"], {}), (LOOPS["text"], TOOLS), (Reply(Text(loop="0 0 0\n")), {})]
)
def test_no_penalty_where_it_could_spoil_the_output(loop, fields):
    _, requests = run([loop], "chat", extra_body=fields)
    assert [request.body.get("frequency_penalty") for request in requests] == [None] * 3


@pytest.mark.parametrize(("asked", "sent"), [({}, 256), ({"repeat_last_n": 32}, 32)])
def test_a_penalty_that_can_be_limited_comes_with_the_first_retry(asked, sent):
    _, (_, retry) = run(served_by("llama.cpp", [LOOPS["reasoning"], ANSWER]), "chat", extra_body=asked)
    assert (retry.body["frequency_penalty"], retry.body["repeat_last_n"]) == (0.5, sent)


@dialects
def test_a_prefill_ends_on_a_word_and_its_whitespace_is_not_doubled(dialect):
    script = served_by("llama.cpp", [LOOPS["text"], Reply(Text("\n  All done."))])
    answer, requests = run(script, dialect)
    assert requests[-1].turns[-1] == ("assistant", (OPENING + BLOCK).rstrip())
    assert answer.text.endswith(BLOCK + "  All done.")


@dialects
def test_a_refused_prefill_becomes_a_notice(dialect):
    def script(request):
        reply = whole({"error": "no"}, 400) if request.turns[-1].role == "assistant" else None
        return reply or served_by("llama.cpp", [LOOPS["text"], ANSWER, ANSWER])(request)

    answer, requests = run(script, dialect)
    assert [request.turns[-1].role for request in requests[-2:]] == ["assistant", "user"]
    assert answer.text.endswith(BLOCK + "All done.")


def test_a_field_that_a_refusal_names_is_left_out():
    answer, requests = run([LOOPS["text"], whole({"error": "unknown field reasoning_content"}, 422), ANSWER], "chat")
    assert answer.text.endswith("All done.")
    assert "reasoning_content" not in requests[2].body["messages"][1]
    assert requests[2].body["temperature"] == 1


@modes
def test_a_refusal_that_names_nothing_is_sent_once_more_without_our_extras(stream):
    refusal = whole({"error": {"message": "Request contains an invalid argument."}}, 400)
    answer, (first, _, plain) = run([LOOPS["text"], refusal, ANSWER], "chat", stream=stream)
    assert (answer.text[-9:], answer.marker["attempts"], answer.marker["sampling"]) == ("All done.", 2, {})
    assert plain.body.keys() == first.body.keys()
    error, requests = run([LOOPS["text"], refusal], "chat", stream=stream)
    assert (error.code, len(requests)) == ("retry_failed", 3)
    assert "invalid argument" in str(error)


@hosts
@dialects
@modes
@pytest.mark.parametrize(
    "failure",
    [BUSY, whole({}, 429, **{"retry-after": "0"}), Raw([b": hi\n\n"], reset=True), Raw([]), None],
    ids=["503", "429", "reset", "empty", "hangs up"],
)
def test_a_retry_waits_for_a_busy_upstream(host, dialect, stream, failure):
    def script(request):
        if request.index in (1, 2) and failure is None:
            raise ConnectionResetError
        if request.index in (1, 2):
            return Raw(
                failure.chunks, status=failure.status, headers=failure.headers if stream else {}, reset=failure.reset
            )
        return ANSWER if request.index else Reply(Text(OPENING + BLOCK * 99), truncated=True)

    answer, requests = run(script, dialect, host, stream=stream)
    assert (answer.text[-9:], len(requests), answer.marker["attempts"]) == ("All done.", 4, 2)


@dialects
def test_an_error_event_in_a_retry_is_waited_for_too(dialect):
    overloaded = Raw(events({"type": "error", "error": {"type": "overloaded_error"}}, named=True))
    assert run([LOOPS["text"], overloaded, ANSWER], dialect)[0].text.endswith("All done.")


@dialects
@pytest.mark.parametrize(("failure", "asked"), [(BUSY, 5), (whole({}, 429, **{"retry-after": "600"}), 2)])
def test_the_waiting_is_bounded_and_is_no_spent_budget(dialect, failure, asked):
    error, requests = run([LOOPS["text"], failure], dialect)
    assert ("retry_failed" in str(error.body), len(requests)) == (True, asked)
    assert "Output loop" not in str(error)


def test_a_retry_that_breaks_off_is_an_error_after_its_text():
    def script(request):
        retry = list(request.api.events(Reply(Text("Half of the rest")), request, lambda block: block.pieces(4)))
        return Raw(retry[:5], reset=True) if request.index else LOOPS["text"]

    error, requests = run(script, "chat")
    assert (error.code, len(requests)) == ("retry_failed", 2)


@modes
@pytest.mark.parametrize("provider", ["api.anthropic.com", None])
def test_claudes_thinking_is_not_judged(stream, provider):
    earlier = [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, {"type": "text", "text": "Yes?"}]
    history = [] if provider else [("assistant", earlier), ("user", "Go on.")]
    script = [Reply(Reasoning(BLOCK * 99), Text("Yes."))]
    answer, requests = run(script, "messages", provider=provider, model="claude-x", stream=stream, history=history)
    assert (answer.reasoning, len(requests)) == (BLOCK * 99, 1)


@dialects
def test_an_open_model_under_claudes_name_is_judged(dialect):
    answer, _ = run([LOOPS["reasoning"], ANSWER], dialect, model="claude-sonnet-5")
    assert answer.text == "All done."


@pytest.mark.parametrize(("model", "signature"), [("claude-x", "c2ln"), ("my-alias", "c2ln" * 80)])
def test_signed_thinking_that_was_sent_ends_the_reply(model, signature):
    script = [Reply(Reasoning("Plan.", signature=signature), *LOOPS["text"].blocks), ANSWER]
    error, requests = run(script, "messages", model=model)
    assert ("Output loop" in str(error), len(requests)) == (True, 1)


def test_signed_thinking_that_was_not_sent_is_asked_for_unchanged():
    looping = Reply(Reasoning("First.", signature="one"), *LOOPS["text"].blocks)
    script = [looping, looping, Reply(Reasoning("Second.", signature="two"), Text("Yes."))]
    answer, requests = run(script, "messages", provider="api.anthropic.com", stream=False)
    assert len({request.raw_body for request in requests}) == 1
    thinking, text = answer.message.content
    assert (thinking.thinking, thinking.signature, text.text) == ("Second.", "two", "Yes.")


@modes
def test_thinking_signed_over_a_notice_never_reaches_the_client(stream):
    script = [Reply(Text('{"a": "', loop="so far ")), Reply(Reasoning("Hm."), Text("{}"))]
    answer, requests = run(script, "messages", provider="api.anthropic.com", stream=stream)
    assert [block.type for block in answer.message.content] == ["text"]
    assert "temperature" not in requests[1].body


@modes
def test_a_signature_stays_only_with_its_own_text(stream):
    script = [Reply(Reasoning(OPENING, loop=BLOCK, signature="one")), Reply(Reasoning("Simple.", signature="two"))]
    cut, second = run(script, "messages", stream=stream)[0].message.content
    assert (cut.signature, second.thinking, second.signature) == ("", "Simple.", "two")

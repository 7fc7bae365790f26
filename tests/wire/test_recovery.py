"""Real clients accept each recovery, through every host."""

import json

import pytest
from samples import BLOCK, OPENING, prose
from scripts import ANSWER, LOOPS, call, history
from wire_support import API_ERRORS, ask, chat_stream, connect, pieces, streamed

from output_loop_guard import journal
from output_loop_guard.testing import Raw, Reasoning, Reply, ScriptedModel, Text, render
from output_loop_guard.wire.dialect import text_of

LINE = BLOCK.splitlines()[0]
DONE = {"chat": "stop", "messages": "end_turn"}
CALLED = {"chat": "tool_calls", "messages": "tool_use"}
hosts = pytest.mark.parametrize("host", ["proxy", "sync", "async"])
dialects = pytest.mark.parametrize("dialect", ["chat", "messages"])
modes = pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])


def run(script, dialect, host="sync", settings=None, **request):
    with ScriptedModel(script) as model, connect(host, model.url, **(settings or {})) as http:
        try:
            return ask(http, dialect, **request), model.requests
        except API_ERRORS as error:
            return error, model.requests


@hosts
@dialects
@modes
@pytest.mark.parametrize("channel", LOOPS)
def test_one_loop(host, dialect, stream, channel, journal_path):
    answer, (first, second) = run([LOOPS[channel], ANSWER], dialect, host, stream=stream)
    assert first.done.wait(5)
    assert first.disconnected
    assert (answer.stop, answer.calls, answer.output_tokens) == (DONE[dialect], [], 3)
    assert answer.text.endswith("All done.")
    kept = answer.reasoning + answer.text.removesuffix("All done.")
    lines = (OPENING + BLOCK * (8 if stream else 1)).splitlines(keepends=True)
    assert kept in ([""] if channel == "tool" else ["".join(lines[:end]) for end in range(3, len(lines) + 1)])
    if channel == "text" or (channel == "reasoning" and not stream):  # streamed reasoning may trip before a copy ends
        assert kept == OPENING + BLOCK * kept.count(LINE)
    assert second.body["messages"][0] == first.body["messages"][0]
    assert OPENING in history(second)
    assert history(second).count(LINE) <= 1
    assert [message["role"] for message in second.body["messages"]] == ["user", "assistant", "user"]
    assert dialect != "chat" or "reasoning_content" in second.body["messages"][1]
    assert [trip["action"] for trip in journal.read(journal_path)] == ["retry"]


@hosts
@dialects
@modes
def test_a_spent_budget_is_an_error_that_clients_do_not_retry(host, dialect, stream):
    error, requests = run([LOOPS["reasoning"]], dialect, host, stream=stream)
    assert len(requests) == 3
    assert "Output loop" in str(error)
    assert LINE in str(error)
    assert stream or error.status_code == 400


@dialects
@modes
def test_a_chat_ui_can_have_a_notice_in_place_of_the_error(dialect, stream):
    answer, _ = run([LOOPS["reasoning"]], dialect, settings={"give_up": "notice"}, stream=stream)
    assert answer.stop == DONE[dialect]
    assert answer.text.strip().startswith("[Output loop")


@dialects
@modes
@pytest.mark.parametrize("again", [OPENING, OPENING + BLOCK, BLOCK, " " + OPENING, ""], ids=range(5))
def test_nothing_is_restated(dialect, stream, again):
    plain, _ = run([LOOPS["text"], ANSWER], dialect, stream=stream)
    answer, _ = run([LOOPS["text"], Reply(Reasoning("Hm. " * 3), Text(again + "All done."))], dialect, stream=stream)
    assert answer.text == plain.text


@dialects
@modes
def test_loops_in_turn_add_up_to_one_message(dialect, stream):
    second = Reply(Reasoning("Now the fix."), Text("It is fixed.\n", loop="And so it goes on, and on.\nYes.\n"))
    third = Reply(Reasoning("Once more."), Text("Done."), call("write", path="a"), call("read", path="b"))
    answer, requests = run([LOOPS["reasoning"], second, third], dialect, stream=stream)
    assert answer.calls == [("write", {"path": "a"}), ("read", {"path": "b"})]
    assert answer.stop == CALLED[dialect]
    assert answer.reasoning.endswith("Now the fix.")
    assert (answer.text[:12], answer.text[-5:]) == ("It is fixed.", "Done.")
    assert all(text in history(requests[2]) for text in (OPENING, "Now the fix.", "It is fixed."))
    assert dialect == "chat" or [block.type for block in answer.message.content].count("text") == 1


@dialects
@modes
@pytest.mark.parametrize("channel", ["text", "tool"])
def test_a_finished_call_is_delivered_and_not_asked_for_twice(dialect, stream, channel):
    answer, requests = run([Reply(call("read", path="a"), *LOOPS[channel].blocks)], dialect, stream=stream)
    assert (answer.calls, answer.stop, len(requests)) == ([("read", {"path": "a"})], CALLED[dialect], 1)


@dialects
def test_a_call_released_by_the_cap_ends_in_an_error(dialect):
    error, requests = run([LOOPS["tool"], ANSWER], dialect, settings={"max_held_bytes": 2048})
    assert ("Output loop" in str(error), len(requests)) == (True, 1)


@dialects
@modes
def test_a_json_answer_is_one_valid_document(dialect, stream):
    schema = {"type": "json_schema", "schema": {"type": "object"}}
    mode = {"response_format": {"type": "json_object"}} if dialect == "chat" else {"output_config": {"format": schema}}
    script = [Reply(Text('{"note": "', loop="so far ")), Reply(Text('{"note": "so far so good"}'))]
    answer, requests = run(script, dialect, stream=stream, extra_body=mode)
    assert json.loads(answer.text) == {"note": "so far so good"}
    assert "whole JSON" in history(requests[1])


@dialects
@modes
@pytest.mark.parametrize("channel", ["text", "tool"])
def test_a_finite_answer_that_the_model_insists_on_is_delivered(dialect, stream, channel):
    content = OPENING + BLOCK * 300 + "The end."
    reply = Reply(Text(content) if channel == "text" else call("write", content=content), chunk_chars=30)
    answer, requests = run([reply], dialect, stream=stream)
    assert (answer.text if channel == "text" else answer.calls[0][1]["content"]) == content
    assert len(requests) == 3


def test_a_loop_that_patience_let_run_to_the_token_limit_is_no_success():
    error, _ = run([chat_stream([{"content": BLOCK}] * 99, "length")], "chat", stream=False)
    assert "Output loop" in str(error)


@modes
@pytest.mark.parametrize("retry", ["<think>Simple.</think>All done.", "All done."], ids=["thinks again", "answers"])
@pytest.mark.parametrize("first", ["<think>", "<think>Hm.</think>"], ids=["in thinking", "in the answer"])
def test_inline_think_tags_come_as_one_pair(stream, first, retry, journal_path):
    script = [Reply(Text("\n" + first + OPENING, loop=BLOCK), chunk_chars=3), Reply(Text(retry), chunk_chars=3)]
    answer, _ = run(script, "chat", stream=stream)
    assert (answer.text.count("<think>"), answer.text.count("</think>")) == (1, 1)
    assert answer.text.partition("</think>")[2].endswith("All done.")
    assert OPENING in answer.text
    assert next(journal.read(journal_path))["channel"] == ("text" if "</" in first else "reasoning")


@pytest.mark.parametrize("names", [["reasoning"], ["reasoning", "reasoning_content"], ["reasoning_details"]])
def test_mirrored_reasoning_counts_once(names):
    def reply(text):
        shapes = lambda piece: {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": piece}]}  # noqa: E731
        return chat_stream([{name: shapes(piece).get(name, piece) for name in names} for piece in pieces(text, 60)])

    assert len(run([reply(prose(4000))], "chat")[1]) == 1
    assert run([reply(BLOCK * 99), ANSWER], "chat")[0].text == "All done."


@modes
def test_claudes_thinking_is_not_judged(stream):
    answer, requests = run([Reply(Reasoning(BLOCK * 99), Text("Yes."))], "messages", model="claude-x", stream=stream)
    assert (answer.reasoning, len(requests)) == (BLOCK * 99, 1)


def test_signed_thinking_that_was_sent_ends_the_reply():
    error, requests = run([Reply(Reasoning("Plan."), *LOOPS["text"].blocks), ANSWER], "messages", model="claude-x")
    assert ("Output loop" in str(error), len(requests)) == (True, 1)


def test_signed_thinking_that_was_not_sent_is_asked_for_unchanged():
    looping = Reply(Reasoning("First.", signature="one"), *LOOPS["text"].blocks)
    script = [looping, looping, Reply(Reasoning("Second.", signature="two"), Text("Yes."))]
    answer, requests = run(script, "messages", model="claude-x", stream=False)
    assert len({request.raw_body for request in requests}) == 1
    thinking, text = answer.message.content
    assert (thinking.thinking, thinking.signature, text.text) == ("Second.", "two", "Yes.")


def test_thinking_signed_over_a_notice_never_reaches_the_client():
    answer, requests = run([LOOPS["text"], Reply(Reasoning("Hm."), Text("Yes."))], "messages", model="claude-x")
    assert [block.type for block in answer.message.content] == ["text"]
    assert "temperature" not in requests[1].body


@pytest.mark.parametrize(("model", "sampled"), [("qwen3", True), ("gpt-5.2", False), ("openai/o3", False)])
def test_the_ladder_spares_fields_that_a_model_refuses(model, sampled):
    _, requests = run([LOOPS["text"]], "chat", model=model, temperature=0, reasoning_effort="high")
    assert [request.body["temperature"] > 0 for request in requests] == [False, sampled, sampled]
    assert [request.body["reasoning_effort"] for request in requests] == ["high", "high", "low"]


def test_a_field_that_the_upstream_refuses_is_left_out():
    refusal = Raw([b'{"error": {"message": "unknown field reasoning_content"}}'], status=400, headers={})
    answer, requests = run([LOOPS["text"], refusal, ANSWER], "chat")
    assert answer.text.endswith("All done.")
    assert "reasoning_content" not in requests[2].body["messages"][1]


@hosts
@dialects
@modes
@pytest.mark.parametrize(
    "failure",
    [
        Raw([b"{}"], status=500),
        Raw([b": hi\n\n"], reset=True),
        Raw([]),
        Raw([b'data: {"type": "error", "error": 1}\n\n']),
    ],
    ids=["500", "reset", "empty", "error event"],
)
def test_a_failed_retry_ends_like_a_spent_budget(host, dialect, stream, failure):
    error, requests = run([LOOPS["text"], failure], dialect, host, stream=stream)
    assert ("Output loop" in str(error), len(requests)) == (True, 2)


@hosts
@pytest.mark.parametrize(("mode", "trips"), [("dry-run", 1), ("off", 0)])
def test_the_header_switches_the_guard(host, mode, trips, journal_path):
    answer, requests = run([Reply(Text(BLOCK * 99))], "chat", host, extra_headers={"X-Loop-Guard": mode})
    assert answer.text == BLOCK * 99
    assert "x-loop-guard" not in requests[0].headers
    assert len(list(journal.read(journal_path))) == trips


@pytest.mark.parametrize("host", ["sync", "async"])
def test_the_header_holds_across_a_redirect(host):
    moved = Raw([], status=307, headers={"location": "/v2/chat/completions"})
    with ScriptedModel([moved, Reply(Text(BLOCK * 99))]) as model, connect(host, model.url) as http:
        reply = http.post(**streamed(), headers={"x-loop-guard": "off"}, follow_redirects=True)
    assert (reply.status_code, len(model.requests)) == (200, 2)


def test_several_choices_are_only_observed(journal_path):
    with ScriptedModel([Reply(Text(BLOCK * 99))]) as model, connect("sync", model.url) as http:
        assert http.post(**streamed(n=2)).text.endswith("[DONE]\n\n")
    assert [trip["action"] for trip in journal.read(journal_path)] == ["observe"]


@dialects
def test_the_prompt_reaches_the_detector_and_the_notice(dialect):
    assert len(run([Reply(Text(BLOCK * 150))], dialect, prompt="Say it 150 times.")[1]) == 1
    assert "不要复述" in history(run([LOOPS["text"], ANSWER], dialect, prompt="请修复这个错误")[1][1])


@hosts
def test_a_retry_on_a_dead_connection_is_sent_again(host):
    def script(request):
        if request.index == 1:
            raise ConnectionResetError  # the server hangs up with no answer
        return ANSWER if request.index else LOOPS["reasoning"]

    assert run(script, "chat", host)[0].text == "All done."


@pytest.mark.parametrize(
    ("channel", "tools", "penalties"),
    [
        ("reasoning", [], [None, 0.5]),
        ("text", [], [0.5, None]),
        ("tool", [], [None] * 2),
        ("reasoning", [{}], [None] * 2),
    ],
)
def test_no_penalty_where_it_could_spoil_the_output(channel, tools, penalties):
    _, requests = run([LOOPS[channel]], "chat", extra_body={"tools": tools})
    assert [request.body.get("frequency_penalty") for request in requests[1:]] == penalties


def test_no_penalty_after_a_grid():
    _, (_, retry) = run(llama("chat", [Reply(Text(loop="0 0 0 0 0 0 0 0\n")), ANSWER]), "chat")
    assert "frequency_penalty" not in retry.body


def llama(dialect, replies):
    def script(request):
        reply = replies[request.index]
        if isinstance(reply, Raw):
            return reply
        events = render.chat_events if dialect == "chat" else render.messages_events
        headers = {"content-type": "text/event-stream", "server": "llama.cpp"}
        return Raw(events(reply, request, lambda block: block.pieces(4)), headers=headers)

    return script


@pytest.mark.parametrize(("asked", "sent"), [({}, 256), ({"repeat_last_n": 32}, 32)])
def test_a_penalty_that_can_be_limited_comes_with_the_first_retry(asked, sent):
    _, (_, retry) = run(llama("chat", [LOOPS["text"], ANSWER]), "chat", extra_body=asked)
    assert (retry.body["frequency_penalty"], retry.body["repeat_last_n"]) == (0.5, sent)


@dialects
def test_the_last_retry_is_a_prefill_that_ends_on_a_word(dialect):
    replies = [LOOPS["text"], LOOPS["text"], Reply(Text("\n  All done."))]
    answer, requests = run(llama(dialect, replies), dialect, stream=False)
    assert [request.body["messages"][-1]["role"] for request in requests] == ["user", "user", "assistant"]
    assert text_of(requests[-1].body["messages"][-1]["content"]) == (OPENING + BLOCK).rstrip()
    assert answer.text == OPENING + BLOCK + "  All done."


@dialects
def test_a_refused_prefill_becomes_a_notice(dialect):
    refusal = Raw([b'{"error": "no prefill here"}'], status=400)
    answer, requests = run(llama(dialect, [LOOPS["text"], LOOPS["text"], refusal, ANSWER]), dialect, stream=False)
    assert [request.body["messages"][-1]["role"] for request in requests[2:]] == ["assistant", "user"]
    assert answer.text == OPENING + BLOCK + "All done."

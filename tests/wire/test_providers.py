"""The shapes that real providers send and require."""

import json
import time

import httpx2
import pytest
from clients import ask
from samples import BLOCK, OPENING, prose
from scripts import ANSWER, LOOPS, call
from wire_support import (
    HOSTS,
    JSON,
    Redirect,
    chat_chunk,
    chat_reply,
    chat_stream,
    connect,
    events,
    pieces,
    posing_as,
    run,
    streamed,
    whole,
)

from output_loop_guard.testing import Raw, Reasoning, Reply, ScriptedModel, Text
from output_loop_guard.transport import GuardTransport

hosts = pytest.mark.parametrize("host", HOSTS)
modes = pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
DEEPSEEK = "api.deepseek.com"
LOOPED = OPENING + BLOCK * 200
DONE = b"data: [DONE]\n\n"
AWS = {"authorization": "AWS4-HMAC-SHA256 Credential=key/scope, SignedHeaders=host, Signature=0f"}


def thinking(text):
    return [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]


def nameless_call(arguments):
    return {"tool_calls": [{"id": "", "type": "function", "function": {"name": "f", "arguments": arguments}}]}


def message_events(*blocks, stop="end_turn"):
    """A Messages stream. Each block is its opening object and then its deltas."""
    usage = {"input_tokens": 7, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    payloads = [{"type": "message_start", "message": message}]
    for index, (start, *deltas) in enumerate(blocks):
        payloads.append({"type": "content_block_start", "index": index, "content_block": start})
        payloads += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        payloads.append({"type": "content_block_stop", "index": index})
    payloads.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 9}})
    return Raw(events(*payloads, {"type": "message_stop"}, named=True))


def text_block(text):
    return [{"type": "text", "text": ""}, *({"type": "text_delta", "text": piece} for piece in pieces(text, 40))]


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
SEARCH_BLOCKS = [[SEARCH, {"type": "input_json_delta", "partial_json": '{"query": "q"}'}], [FOUND]]
ODD_STREAMS = {
    "parts for content": chat_stream([{"content": thinking("Hm.")}, {"content": "Yes."}]),
    "calls with no index or id": chat_stream([nameless_call('{"x":1}'), nameless_call('{"x":2}')]),
    "no finish reason": Raw([*events(chat_chunk({"content": "-" * 80})), DONE]),
    "an error with a status": Raw(events(chat_chunk({"content": "So"}), {"error": {"code": 429}})),
    "a late filter chunk": Raw([*events(chat_chunk({"content": "Hi"}, "stop"), chat_chunk({}, id="", model="")), DONE]),
}
ODD_REPLIES = {
    "token ids": whole(chat_reply({"content": "Hi"}) | {"prompt_token_ids": [11, 12, 13]}),
    "parts for content": whole(chat_reply({"content": [*thinking("Hm."), {"type": "text", "text": "Yes."}]})),
    "no finish reason": whole(chat_reply("-" * 80, finish="", usage={"completion_tokens": 5})),
    "an error as a 200": whole({"error": {"code": 429}}),
    "padding": Raw([b"\n  \n", b"\n", json.dumps(chat_reply("Hi")).encode()], headers=JSON),
}


@hosts
@pytest.mark.parametrize(
    ("stream", "reply"),
    [pytest.param(True, reply, id=f"stream, {name}") for name, reply in ODD_STREAMS.items()]
    + [pytest.param(False, reply, id=f"whole, {name}") for name, reply in ODD_REPLIES.items()],
)
def test_a_healthy_reply_of_any_shape_is_untouched(host, stream, reply):
    with ScriptedModel([reply]) as model, connect(host, model.url) as http:
        response = http.post(**streamed(stream=stream))
    assert (response.status_code, response.content, len(model.requests)) == (200, b"".join(reply.chunks), 1)


@modes
def test_a_loop_in_parts_for_content_is_seen(stream):
    first = chat_stream([{"content": thinking(piece)} for piece in pieces(LOOPED, 40)])
    first = first if stream else whole(chat_reply({"content": thinking(LOOPED)}, finish="length"))
    with ScriptedModel([first, ANSWER]) as model, posing_as("api.mistral.ai", model.url) as http:
        body = http.post(**streamed(stream=stream)).text
    assert ("All " in body, body.count("OK, w") < 12, '"thinking"' in body) == (True, True, True)
    assert "reasoning_content" not in model.requests[1].body["messages"][1]


def test_calls_with_no_index_or_id_stay_apart_after_a_cut():
    answer, _ = run([LOOPS["text"], ODD_STREAMS["calls with no index or id"]], "chat")
    assert (answer.calls, answer.stop) == ([("f", {"x": 1}), ("f", {"x": 2})], "called")


def test_a_retry_with_no_finish_reason_is_complete():
    answer, _ = run([LOOPS["reasoning"], ODD_STREAMS["no finish reason"]], "chat")
    assert (answer.text, answer.stop) == ("-" * 80, "done")


def test_a_retrys_own_reason_and_refusal_are_passed_on():
    answer, _ = run([LOOPS["reasoning"], chat_stream([{"refusal": "No."}], "content_filter")], "chat")
    assert (answer.message.choices[0].message.refusal, answer.stop) == ("No.", "content_filter")


@modes
def test_ollamas_silent_stop_on_equal_tokens_is_a_loop(stream):
    text = OPENING + "ha " * 31
    silent = Raw(chat_stream([{"content": piece} for piece in pieces(text)]).chunks[:-2])
    answer, requests = run([silent if stream else whole(chat_reply(text, finish=None)), ANSWER], "chat", stream=stream)
    assert (answer.text[: len(OPENING)], answer.text[-9:], len(requests)) == (OPENING, "All done.", 2)


@hosts
@modes
def test_a_signed_request_is_never_rewritten(host, stream):
    script = [Reply(Text('{"a": "', loop="so far ")), Reply(Text("{}"))]
    settings = {"stream_upstream": "always"}
    answer, (first, second) = run(script, "messages", host, settings, stream=stream, extra_headers=AWS)
    assert answer.text == "{}"
    assert (first.raw_body, first.headers) == (second.raw_body, second.headers)
    assert first.body.get("stream", False) == stream


@modes
def test_tools_that_the_server_has_run_are_not_run_again(stream):
    ran = {"executed_tools": [{"type": "search", "index": 0}]}
    first = chat_stream([ran, *[{"content": BLOCK}] * 900])
    first = first if stream else whole(chat_reply(ran | {"content": BLOCK * 900}))
    error, requests = run([first, ANSWER], "chat", stream=stream)
    assert ("Output loop" in str(error), len(requests)) == (True, 1)


def test_a_compaction_block_does_not_block_recovery():
    compaction = [{"type": "compaction", "content": None}, {"type": "compaction_delta", "content": "Summary."}]
    answer, _ = run([message_events(compaction, text_block(LOOPED)), ANSWER], "messages")
    assert [block.type for block in answer.message.content] == ["compaction", "text"]
    assert answer.text.endswith("All done.")


def test_a_paused_turn_keeps_its_results():
    paused = [SEARCH, FOUND]
    answer, (_, retry) = run([LOOPS["text"], ANSWER], "messages", history=[("assistant", paused)])
    assert retry.body["messages"][1]["content"] == [*paused, {"type": "text", "text": OPENING + BLOCK}]
    assert answer.text.endswith("All done.")


def test_a_retry_delivers_server_tools_citations_and_its_pause():
    citation = {"type": "web_search_result_location", "url": "u", "cited_text": "c", "encrypted_index": "e"}
    cited = [*text_block("Found it."), {"type": "citations_delta", "citation": citation}]
    answer, _ = run([LOOPS["reasoning"], message_events(*SEARCH_BLOCKS, cited, stop="pause_turn")], "messages")
    _, search, found, text = answer.message.content
    assert (search.input, found.tool_use_id, text.citations[0].url) == ({"query": "q"}, "s", "u")
    assert (answer.stop, answer.message.usage.input_tokens) == ("pause_turn", 10)


def test_an_incomplete_call_is_not_delivered_as_a_whole_one():
    start = {"type": "tool_use", "id": "t", "name": "write", "input": {}, "incomplete": True}
    assert run([LOOPS["reasoning"], message_events([start], stop="max_tokens")], "messages")[0].calls == []


@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_the_clients_own_prefill_is_extended(dialect):
    _, (_, retry) = run([LOOPS["text"], ANSWER], dialect, history=[("assistant", "My view: ")])
    assert retry.turns[1] == ("assistant", "My view: " + OPENING + BLOCK)
    script = [Reply(Text('"a": "', loop="so far ")), Reply(Text('"a": 1}'))]
    answer, (first, retry) = run(script, dialect, history=[("assistant", "{")])
    assert (answer.text, retry.turns) == ('"a": 1}', first.turns)


class TestRebuiltReplies:
    """A request for a whole reply that is sent as a stream."""

    def test_it_is_the_reply_that_the_upstream_would_have_sent(self):
        reply = Reply(Reasoning(prose(500)), Text(prose(500, 1)), call("write", text=prose(300)), call("ls"))
        with ScriptedModel([reply]) as model, httpx2.Client(base_url=model.url) as http:
            plain = http.post(**streamed(stream=False)).json()
        with ScriptedModel([reply]) as model, posing_as(DEEPSEEK, model.url) as http:
            assert http.post(**streamed(stream=False)).json() == plain
        assert model.requests[0].body["stream"] is True

    @pytest.mark.parametrize("channel", LOOPS)
    def test_a_loop_is_cut_early(self, channel):
        answer, (first, _) = run([LOOPS[channel], ANSWER], "chat", provider=DEEPSEEK, stream=False)
        assert (first.done.wait(5), first.disconnected) == (True, True)
        assert answer.reasoning + answer.text == (OPENING + BLOCK) * (channel != "tool") + "All done."

    @pytest.mark.parametrize(
        ("fields", "settings"),
        [
            ({"logprobs": True}, {}),
            ({"return_token_ids": True}, {}),
            ({}, {"dry_run": True}),
            ({}, {"stream_upstream": "never"}),
        ],
    )
    def test_it_is_not_done_where_something_could_be_lost(self, fields, settings):
        _, (request,) = run([ANSWER], "chat", settings=settings, provider=DEEPSEEK, stream=False, extra_body=fields)
        assert "stream" not in request.body

    @pytest.mark.parametrize("status", [400, 403, 404, 422, 500, 501])
    def test_any_refusal_falls_back(self, status):
        script = lambda request: whole({"error": "No."}, status) if request.body.get("stream") else ANSWER  # noqa: E731
        assert run(script, "chat", provider=DEEPSEEK, stream=False)[0].text == "All done."

    def test_an_error_in_the_stream_keeps_its_status(self):
        with ScriptedModel([ODD_STREAMS["an error with a status"]]) as model, posing_as(DEEPSEEK, model.url) as http:
            assert http.post(**streamed(stream=False)).status_code == 429

    def test_half_a_stream_is_never_a_whole_reply(self):
        script = [Raw(chat_stream([{"content": "Half"}]).chunks[:-2]), ANSWER]
        answer, (_, again) = run(script, "chat", provider=DEEPSEEK, stream=False)
        assert (answer.text, answer.marker, "stream" in again.body) == ("All done.", None, False)

    def test_a_late_blank_chunk_changes_nothing(self):
        message = run([ODD_STREAMS["a late filter chunk"]], "chat", provider=DEEPSEEK, stream=False)[0].message
        assert (message.id, message.model) == ("c", "m")

    def test_the_clients_time_out_ends_a_slow_one(self):
        with ScriptedModel([Reply(Text(prose(90_000)), chunks_per_second=200)]) as model:
            http = httpx2.Client(transport=GuardTransport(Redirect(model.url)), timeout=0.3)
            with http, pytest.raises(httpx2.ReadTimeout):
                http.post(f"http://{DEEPSEEK}/v1/chat/completions", json=streamed(stream=False)["json"])

    @hosts
    def test_llama_cpp_is_known_from_its_first_reply(self, host, monkeypatch):
        monkeypatch.setattr("http.server.BaseHTTPRequestHandler.version_string", lambda self: "llama.cpp")
        with ScriptedModel([ANSWER]) as model, connect(host, model.url) as http:
            assert [ask(http, "chat", stream=False).text for _ in range(2)] == ["All done."] * 2
        assert [request.body.get("stream") for request in model.requests] == [None, True]


def test_padding_keeps_a_slow_whole_reply_alive_through_the_proxy():
    def padded():
        for _ in range(8):
            yield b"\n"
            time.sleep(0.25)
        yield json.dumps(chat_reply("Hi")).encode()

    with ScriptedModel([Raw(padded(), headers=JSON)]) as model, connect("proxy", model.url) as http:
        assert http.post(**streamed(stream=False), timeout=1.5).json()["id"] == "c"


class TestSeveralChoices:
    @hosts
    def test_healthy_choices_are_kept_and_looped_ones_replaced(self, host):
        script = [
            whole(chat_reply("One.", LOOPED, "Three.", finish=["stop", "length", "stop"])),
            whole(chat_reply(LOOPED, "Two.", "Spare.", finish=["length", "stop", "stop"])),
        ]
        answer, (first, second) = run(script, "chat", host, stream=False, n=3)
        choices = [(choice.index, choice.message.content) for choice in answer.message.choices]
        assert choices == [(0, "One."), (1, "Two."), (2, "Three.")]
        assert (second.body["messages"], answer.marker["attempts"]) == (first.body["messages"], 2)

    def test_a_spent_budget_does_not_cost_the_healthy_ones(self):
        script = [
            whole(chat_reply("One.", LOOPED, finish=["stop", "length"])),
            whole(chat_reply(LOOPED, LOOPED, finish="length")),
        ]
        answer, requests = run(script, "chat", stream=False, n=2)
        choices = [(choice.message.content, choice.finish_reason) for choice in answer.message.choices]
        assert (choices, len(requests)) == ([("One.", "stop"), (OPENING + BLOCK, "length")], 3)
        assert [trip["action"] for trip in answer.marker["trips"]] == ["retry", "retry", "give-up"]

    def test_a_healthy_reply_is_untouched(self):
        reply = whole(chat_reply("One.", "Two."))
        assert run([reply], "chat", stream=False, n=2)[0].raw == reply.chunks[0]

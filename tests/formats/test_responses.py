"""OpenAI Responses: its items, the servers that bend its rules, and replies that the server stores."""

import json

import openai
import pytest
from clients import PATHS, ask
from samples import BLOCK, OPENING
from scenarios import ALL_FINDINGS, FINDINGS, LAST_FINDING, PROMPT, REASONING_LOOP, TEXT_LOOP, TOOL_LOOP, says, write
from wire_support import connect, events, pieces, run, whole

from output_loop_guard.formats import responses_memory
from output_loop_guard.testing import Raw, Reasoning, ScriptedModel, Text, render

both_forms = pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
GOES_ON = says(LAST_FINDING)
ENCRYPTED = {"include": ["reasoning.encrypted_content"], "reasoning": {"summary": "auto"}}


def payloads(data):
    return [json.loads(line[5:]) for line in data.splitlines() if line.startswith(b"data:")]


def received(script, **fields):
    """The events that a client gets, read with no SDK, and the model's requests."""
    with ScriptedModel(script) as model, connect("sync", model.url) as http:
        reply = http.post(PATHS["responses"], json={"model": "m", "input": PROMPT, "stream": True} | fields)
    return payloads(reply.content), model.requests


def bent(change, *replies):
    """A model whose streams have gone through `change`, which takes and gives a list of events."""

    def script(request):
        reply = replies[min(request.index, len(replies) - 1)].within(4000)
        return Raw(events(*change(payloads(b"".join(render.respond(reply, request).chunks))), named=True))

    return script


def finished(sent):
    """The items as Codex takes them."""
    return [event["item"] for event in sent if event["type"] == "response.output_item.done"]


def test_a_cut_reply_is_one_response_with_one_message():
    sent, requests = received([says(Reasoning("Plan."), Text(FINDINGS, loop=BLOCK)), says(Reasoning("Hm."), "End.")])
    assert [event["sequence_number"] for event in sent] == list(range(len(sent)))
    assert {event["response"]["id"] for event in sent if "response" in event} == {"resp_0"}
    assert [item["id"] for item in finished(sent)] == ["rs_0_0", "msg_0_1"]
    assert sent[-1]["response"]["output"] == finished(sent)
    assert sent[-1]["loop_guard"] == sent[-1]["response"]["loop_guard"]
    assert requests[1].turns[0] == ("user", PROMPT)


def test_a_spent_budget_has_the_code_that_codex_does_not_retry():
    sent, _ = received([TEXT_LOOP])
    assert (sent[-1]["type"], sent[-1]["response"]["error"]["code"]) == ("response.failed", "invalid_prompt")
    assert finished(sent)[0]["content"][0]["text"].startswith(FINDINGS)


def test_a_cut_call_is_never_closed_and_a_custom_tool_keeps_its_form():
    def as_custom(stream):
        text = json.dumps(stream).replace("function_call_arguments", "custom_tool_call_input")
        return json.loads(text.replace('"function_call"', '"custom_tool_call"').replace('"arguments"', '"input"'))

    sent, _ = received(bent(as_custom, says(TOOL_LOOP), says(write("b.txt", "short"))))
    (call,) = finished(sent)
    assert (call["type"], call["call_id"]) == ("custom_tool_call", "call_1_0")
    assert [event["delta"] for event in sent if "delta" in event] == [call["input"]]


def like_llama_cpp(stream):
    """No indices or sequence numbers, no id on a call, and every item closed only at the end."""
    for event in stream:
        for name in ("output_index", "content_index", "sequence_number"):
            event.pop(name, None)
        if event.get("item", {}).get("type") == "function_call":
            event["item"]["call_id"] = event["item"].pop("id")
    stream = [event for event in stream if event.get("part", {}).get("type") != "reasoning_text"]
    return sorted(stream[:-1], key=lambda event: event["type"].endswith(".done")) + stream[-1:]


def with_new_ids(stream):
    return [event | {"item_id": f"id{number}"} if "item_id" in event else event for number, event in enumerate(stream)]


def with_no_deltas(stream):
    return [event for event in stream if "item_id" not in event]


@pytest.mark.parametrize("change", [like_llama_cpp, with_new_ids, with_no_deltas])
def test_servers_that_bend_the_rules(change):
    looped = says(Reasoning("Plan."), Text(FINDINGS, loop=BLOCK))
    sent, _ = received(bent(change, looped, says(LAST_FINDING, write("a.txt", "one"), write("b.txt", "two"))))
    thought, message, *calls = finished(sent)
    assert thought["content"][0]["text"] == "Plan."
    assert ALL_FINDINGS.fullmatch(message["content"][0]["text"])
    assert [json.loads(call["arguments"])["content"] for call in calls] == ["one", "two"]
    assert sent[-1]["response"]["output"] == finished(sent)


@both_forms
def test_a_token_limit_that_is_reported_as_completed(stream):
    """Too short to be cut by itself, this repetition is a loop only because it ran into the limit."""

    def script(request):
        reply = GOES_ON if request.index else says(Text(FINDINGS, loop=BLOCK), obeys_limit=True)
        raw = render.respond(reply, request)
        data = b"".join(raw.chunks).replace(b"incomplete_details", b"unsaid").replace(b"incomplete", b"completed")
        return Raw([data], headers=raw.headers)

    answer, _ = run(script, "responses", stream=stream, max_tokens=700)
    assert ALL_FINDINGS.fullmatch(answer.text)


def test_reasoning_that_is_sent_as_a_summary_goes_on_in_its_item():
    """Ollama sends a model's own reasoning so."""
    script = [says(Reasoning(OPENING, loop=BLOCK, summary=True)), says(Reasoning("Found it.", summary=True), "Done.")]
    answer, _ = run(script, "responses", **ENCRYPTED)
    thought, _ = answer.message.output
    assert (thought.summary[0].text.endswith("Found it."), thought.encrypted_content) == (True, None)
    assert answer.text == "Done."


def sealed_from_the_start(stream):
    """OpenAI's reasoning item has encrypted content as soon as it opens."""
    for event in stream:
        if event["type"] == "response.output_item.added" and event["item"]["type"] == "reasoning":
            event["item"]["encrypted_content"] = "so far"
    return stream


def test_a_summary_of_encrypted_reasoning_is_not_judged():
    reply = says(Reasoning(BLOCK * 100, summary=True), "Done.")
    sent, requests = received(bent(sealed_from_the_start, reply), **ENCRYPTED)
    assert (len(requests), finished(sent)[0]["encrypted_content"]) == (1, "scripted-signature")


def test_a_retry_brings_no_id_or_reasoning_that_could_not_be_replayed():
    first = says(Reasoning("One.", summary=True, signature="first"), Text(FINDINGS, loop=BLOCK))
    second = says(Reasoning("Two.", summary=True, signature="second"), LAST_FINDING, write("a.txt", "one"))
    sent, _ = received(bent(sealed_from_the_start, first, second), **ENCRYPTED)
    thought, message, call = finished(sent)
    assert (thought["encrypted_content"], message["id"], call["call_id"]) == ("first", "msg_0_1", "call_1_2")
    assert call["id"] != "fc_1_2"
    whole_reply, _ = run([first, second], "responses", stream=False, **ENCRYPTED)
    assert [item.type for item in whole_reply.message.output] == ["message", "function_call"]


def test_nothing_is_asked_again_after_a_server_side_tool():
    def after_a_search(stream):
        search = {"item": {"type": "web_search_call", "id": "ws_1"}, "output_index": 7}
        return [*stream[:2], *({"type": f"response.output_item.{s}"} | search for s in ("added", "done")), *stream[2:]]

    sent, requests = received(bent(after_a_search, TEXT_LOOP))
    assert (sent[-1]["type"], len(requests)) == ("response.incomplete", 1)
    assert [item["type"] for item in finished(sent)] == ["web_search_call", "message"]


def test_a_retry_that_fails_on_the_server_is_not_passed_off_as_an_answer():
    failed = {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "It broke."}}}
    deltas = [{"type": "response.output_text.delta", "item_id": "m", "delta": piece} for piece in pieces(LAST_FINDING)]
    sent, _ = received([TEXT_LOOP, Raw(events(*deltas, failed, named=True))])
    assert sent[-1]["response"]["error"]["code"] == "server_error"
    assert "It broke." in sent[-1]["response"]["error"]["message"]


STORED = pytest.mark.parametrize("fields", [{"previous_response_id": "resp_earlier"}, {"store": True}], ids=str)


@STORED
def test_a_whole_reply_that_is_stored_is_one_attempt_exactly(fields):
    answer, requests = run([TEXT_LOOP, GOES_ON], "responses", stream=False, **fields)
    assert (answer.message.id, answer.text, answer.marker["attempts"]) == ("resp_1", LAST_FINDING, 2)
    assert requests[1].body["input"] == requests[0].body["input"]


@STORED
@pytest.mark.parametrize("give_up", ["error", "truncate", "notice"])
def test_a_stream_that_is_stored_is_stopped(fields, give_up):
    error, requests = run([REASONING_LOOP, GOES_ON], "responses", settings={"give_up": give_up}, **fields)
    assert (isinstance(error, openai.APIError), len(requests)) == (True, 1)


@both_forms
def test_a_conversation_is_never_asked_twice(stream):
    _, requests = run([TEXT_LOOP, GOES_ON], "responses", stream=stream, conversation="conv_1")
    assert len(requests) == 1


def test_an_earlier_id_is_no_obstacle_if_this_reply_is_not_stored():
    answer, _ = run([TEXT_LOOP, GOES_ON], "responses", previous_response_id="resp_earlier", store=False)
    assert ALL_FINDINGS.fullmatch(answer.text)


@both_forms
def test_a_chain_goes_on_from_what_the_client_saw_and_only_for_that_client(stream):
    with ScriptedModel([TEXT_LOOP, GOES_ON]) as model, connect("sync", model.url) as http:
        first = ask(http, "responses", stream=stream, prompt=PROMPT)
        follow = {"stream": stream, "prompt": "Thanks.", "previous_response_id": first.message.id}
        ask(http, "responses", **follow)
        ask(http, "responses", **follow, extra_headers={"authorization": "Bearer another"})
    own, another = model.requests[2:]
    assert own.turns == [("user", PROMPT), ("assistant", first.text), ("user", "Thanks.")]
    assert "previous_response_id" not in own.body
    assert (another.turns, another.body["previous_response_id"]) == ([("user", "Thanks.")], first.message.id)
    assert stream or first.message.id not in ("resp_0", "resp_1")


def test_the_memory_forgets_the_oldest_replies(monkeypatch):
    monkeypatch.setattr(responses_memory, "MAX_BYTES", 25)
    memory = responses_memory.Memory()
    for name in "abc":
        memory.remember(b"me", name, name.encode() * 10)
    assert [memory.recall(b"me", name) for name in "abc"] == [None, b"b" * 10, b"c" * 10]


def test_a_background_response_passes_untouched():
    queued = {"id": "resp_0", "status": "queued", "output": []}
    with ScriptedModel([whole(queued)]) as model, connect("sync", model.url) as http:
        assert http.post(PATHS["responses"], json={"input": PROMPT, "background": True}).json() == queued

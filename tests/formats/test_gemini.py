"""Gemini's generateContent."""

import json

import pytest
from clients import KEY, PATHS
from google import genai
from hypothesis import given
from hypothesis import strategies as st
from samples import BLOCK
from scenarios import ALL_FINDINGS, FINDINGS, LAST_FINDING, PROMPT, TEXT_LOOP, TOOL_LOOP, says, write
from wire_support import connect, events, run, whole

from output_loop_guard.formats.json_array import ArrayFramer
from output_loop_guard.testing import Raw, Reasoning, Reply, ScriptedModel, Text

both_forms = pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
GOES_ON = says(LAST_FINDING)
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": PROMPT}]}]}
WHOLE_PATH = "/v1beta/models/m:generateContent"
ARRAY_PATH = PATHS["gemini"].removesuffix("?alt=sse")


def post(script, path, body=CONTENTS):
    with ScriptedModel(script) as model, connect("sync", model.url) as http:
        return http.post(path, json=body), model.requests


def candidate(*parts, **fields):
    return {"content": {"role": "model", "parts": list(parts)}, **fields}


def calls_in(answer):
    chunks = [json.loads(line.removeprefix(b"data: ")) for line in answer.raw.splitlines() if line]
    return [part for chunk in chunks for part in chunk["candidates"][0]["content"]["parts"] if "functionCall" in part]


def test_the_sdks_chat_keeps_a_turn_that_was_cut_and_kept_alive():
    script = [TEXT_LOOP, Reply(Text(LAST_FINDING), chunks_per_second=30), says("Welcome.")]
    with ScriptedModel(script) as model, connect("proxy", model.url, keepalive_seconds=0.01) as http:
        client = genai.Client(api_key=KEY, http_options={"base_url": str(http.base_url)})
        chat = client.chats.create(model="m")
        list(chat.send_message_stream(PROMPT))
        chat.send_message("Thanks.")
    assert ALL_FINDINGS.fullmatch("".join(text for role, text in model.requests[2].turns if role == "assistant"))


@both_forms
def test_a_retrys_call_comes_with_its_signature(stream):
    script = [
        says(Reasoning("One.", signature="first"), TOOL_LOOP),
        says(Reasoning("Two.", signature="two"), write("b", "")),
    ]
    answer, _ = run(script, "gemini", stream=stream)
    assert [call["thoughtSignature"] for call in calls_in(answer)] == ["dHdv"]


def test_a_signature_that_comes_late_goes_to_its_call():
    parts = [{"functionCall": {"name": "write", "args": {}}}, {"text": "", "thoughtSignature": "bGF0ZQ=="}]
    chunks = [{"candidates": [candidate(parts[0])]}, {"candidates": [candidate(parts[1], finishReason="STOP")]}]
    answer, _ = run([says(TOOL_LOOP), Raw(events(*chunks))], "gemini")
    assert calls_in(answer) == [parts[0] | {"thoughtSignature": "bGF0ZQ=="}]


def test_the_first_call_is_signed_even_if_it_was_not_the_first_of_its_attempt():
    script = [says(write("a", "kept"), TOOL_LOOP), says(Reasoning("Again."), write("b", "short"))]
    answer, _ = run(script, "gemini")
    assert [bool(call.get("thoughtSignature")) for call in calls_in(answer)] == [True, True]


def test_an_error_after_events_is_bare_json():
    """Gemini CLI sees no other kind, and would spend the budget three more times."""
    reply, _ = post([TEXT_LOOP], PATHS["gemini"])
    assert json.loads(reply.content.rpartition(b"\r\n\r\n")[2])["error"]["code"] == 400


def test_a_stream_without_events_is_one_json_array():
    reply, _ = post([TEXT_LOOP, GOES_ON], ARRAY_PATH)
    chunks = reply.json()
    assert ALL_FINDINGS.fullmatch("".join(chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in chunks))
    assert chunks[-1]["loop_guard"]["attempts"] == 2
    failed, _ = post([TEXT_LOOP], ARRAY_PATH)
    assert failed.json()[-1]["error"]["status"] == "INVALID_ARGUMENT"


@given(st.lists(st.text('{}"\\,]x'), min_size=1, max_size=5), st.integers(1, 9))
def test_an_array_is_framed_alike_however_it_is_split(texts, size):
    data = json.dumps([{"inner": {"text": text}} for text in texts], indent=1).encode()
    framer = ArrayFramer()
    frames = [frame for at in range(0, len(data), size) for frame in framer.feed(data[at : at + size])]
    assert b"".join(frames) + framer.rest == data
    assert [json.loads(frame[1:])["inner"]["text"] for frame in frames] == texts


def test_a_candidate_that_looped_is_replaced():
    def candidates(*texts):
        reasons = ["MAX_TOKENS" if BLOCK in text else "STOP" for text in texts]
        made = [candidate({"text": text}, finishReason=reasons[at], index=at) for at, text in enumerate(texts)]
        return whole({"candidates": made})

    script = [candidates("One.", FINDINGS + BLOCK * 100), candidates("Two.", "Three.")]
    reply, _ = post(script, WHOLE_PATH, CONTENTS | {"generationConfig": {"candidateCount": 2}})
    texts = [(item["index"], item["content"]["parts"][0]["text"]) for item in reply.json()["candidates"]]
    assert texts == [(0, "One."), (1, "Two.")]


def test_a_retry_keeps_the_clients_spelling_and_adds_no_penalty():
    body = CONTENTS | {"generation_config": {"max_output_tokens": 60_000}}
    _, (_, retry) = post([TEXT_LOOP, GOES_ON], PATHS["gemini"], body)
    assert retry.body.keys() == body.keys()
    assert retry.body["generation_config"].keys() == {"max_output_tokens", "temperature"}
    assert [content["role"] for content in retry.body["contents"]] == ["user", "model", "user"]


@both_forms
def test_a_schema_is_never_spliced(stream):
    script = [says(Text('"', loop=BLOCK)), says('"short"')]
    answer, _ = run(script, "gemini", stream=stream, response_mime_type="application/json")
    assert answer.text == '"short"'


def test_nothing_is_asked_again_after_the_server_has_run_code():
    looped = candidate({"executableCode": {"code": "1"}}, {"text": BLOCK * 100}, finishReason="MAX_TOKENS")
    reply, requests = post([whole({"candidates": [looped]})], WHOLE_PATH)
    (kept,) = reply.json()["candidates"]
    assert (len(requests), kept["finishReason"]) == (1, "MAX_TOKENS")
    assert kept["content"]["parts"] == [{"executableCode": {"code": "1"}}, {"text": BLOCK}]


def test_a_retry_that_is_blocked_says_why():
    answer, _ = run([TEXT_LOOP, Raw(events({"promptFeedback": {"blockReason": "SAFETY"}}))], "gemini")
    assert answer.stop == "SAFETY"

"""Ollama's own API."""

import json

import pytest
from clients import PATHS
from samples import BLOCK
from scenarios import ALL_FINDINGS, FINDINGS, LAST_FINDING, PROMPT, TEXT_LOOP, says, write
from wire_support import connect, run

from output_loop_guard.testing import Raw, Reasoning, ScriptedModel, Text, render

both_forms = pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
both_paths = pytest.mark.parametrize("dialect", ["ollama", "generate"])
GOES_ON = says(LAST_FINDING)


def test_a_request_with_no_stream_key_is_a_stream():
    with ScriptedModel([TEXT_LOOP, GOES_ON]) as model, connect("sync", model.url) as http:
        reply = http.post(PATHS["generate"], json={"model": "m", "prompt": PROMPT})
    lines = list(map(json.loads, reply.text.splitlines()))
    assert ALL_FINDINGS.fullmatch("".join(line["response"] for line in lines))
    assert [line["done"] for line in lines] == [False] * (len(lines) - 1) + [True]


@both_paths
@both_forms
def test_a_whole_reply_is_cut_early_and_the_retry_has_ollamas_options(dialect, stream):
    _, (first, retry) = run([TEXT_LOOP, GOES_ON], dialect, stream=stream, options={"num_ctx": 8192, "num_predict": -1})
    assert first.done.wait(10)
    assert first.disconnected
    assert retry.body["options"].keys() >= {"temperature", "frequency_penalty", "repeat_last_n"}
    assert (retry.body["options"]["num_ctx"], retry.body["options"]["num_predict"]) == (8192, -1)


@both_paths
@both_forms
def test_the_silent_stop_after_equal_tokens_is_a_loop(dialect, stream):
    def script(request):
        if request.index:
            return GOES_ON
        raw = render.respond(says(FINDINGS + "no " * 31), request)
        return Raw(list(raw.chunks)[:-1], headers=raw.headers)

    answer, requests = run(script, dialect, stream=stream)
    assert (answer.text.startswith(FINDINGS), answer.text.endswith(LAST_FINDING), len(requests)) == (True, True, 2)


@both_forms
def test_the_context_is_that_of_the_attempt_that_ended_well(stream):
    answer, requests = run([TEXT_LOOP, GOES_ON], "generate", stream=stream, context=[7])
    assert (requests[1].body["context"], answer.message.context) == ([7], [7, 1])
    truncated, _ = run([TEXT_LOOP], "generate", settings={"give_up": "truncate"}, stream=stream)
    assert truncated.message.context is None


@pytest.mark.parametrize("fields", [{"raw": True}, {"suffix": "The end."}], ids=str)
def test_a_prompt_that_the_model_extends_gets_no_notice(fields):
    answer, requests = run([TEXT_LOOP, GOES_ON], "generate", prompt=PROMPT, **fields)
    assert requests[1].body["prompt"] == PROMPT + (FINDINGS + BLOCK).rstrip()
    assert (answer.text.startswith(FINDINGS), answer.text.endswith(LAST_FINDING)) == (True, True)


@both_paths
@both_forms
def test_a_format_is_never_spliced(dialect, stream):
    answer, _ = run([says(Text('"', loop=BLOCK)), says('"short"')], dialect, stream=stream, format={"type": "string"})
    assert answer.text == '"short"'


def test_a_rebuilt_reply_has_its_reasoning_text_and_calls():
    answer, (request,) = run([says(Reasoning("Plan."), "Writing.", write("a", "b"))], "ollama", stream=False)
    assert (request.body["stream"], answer.reasoning, answer.text, len(answer.calls)) == (True, "Plan.", "Writing.", 1)


def test_an_error_in_a_reply_that_is_rebuilt_has_the_servers_status():
    failed = Raw([b'{"error": "the runner crashed"}\n'], headers={"content-type": "application/x-ndjson"})
    error, _ = run([failed], "ollama", stream=False)
    assert (error.status_code, error.error) == (500, "the runner crashed")


def test_the_clients_own_prefill_is_extended():
    _, requests = run([TEXT_LOOP, GOES_ON], "ollama", history=[("assistant", "Findings:\n")])
    assert [turn.role for turn in requests[1].turns] == ["user", "assistant"]
    assert requests[1].turns[1].text.startswith("Findings:\n" + FINDINGS)


def test_our_lines_hold_nothing_that_the_client_takes_for_a_line_break():
    answer, _ = run([TEXT_LOOP, says("One\u2028two\x85three.")], "ollama")
    assert answer.text.endswith("One\u2028two\x85three.")

"""The scripted model, unguarded, as each official client sees it."""

import httpx2
import ollama
import pytest
from clients import DIALECTS, PATHS, PROMPT_ONLY, Used, ask
from scripts import call

from output_loop_guard.testing import Reasoning, Reply, ScriptedModel, Text

WITH_TOOLS = [dialect for dialect in DIALECTS if dialect not in PROMPT_ONLY]
both_forms = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@both_forms
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_client_gets_what_the_script_says(dialect, stream):
    """The second reply obeys the request's limit, and the third only claims to have reached it."""
    script = [
        Reply(Reasoning("Plan it."), Text("Déjà vu.")),
        Reply(Text("Once ", loop="more "), obeys_limit=True),
        Reply(Text("Half a"), truncated=True),
    ]
    with ScriptedModel(script) as model:
        answers = [ask(model.url, dialect, stream=stream, prompt="Go.", max_tokens=5) for _ in script]
    assert [(answer.reasoning, answer.text, answer.stop, answer.output_tokens) for answer in answers] == [
        ("Plan it.", "Déjà vu.", "done", 4),
        ("", "Once more more more ", "limit", 5),
        ("", "Half a", "limit", 2),
    ]
    request = model.requests[0]
    assert (request.api.name, request.turns, request.max_tokens) == (dialect, [("user", "Go.")], 5)


@both_forms
@pytest.mark.parametrize("dialect", WITH_TOOLS)
def test_calls_arrive_and_the_history_reads_alike(dialect, stream):
    history = [Used("read", {"path": "a"}, "empty"), ("assistant", "It is empty."), ("user", "Fill it.")]
    with ScriptedModel([Reply(Reasoning("Two."), call("write", path="a"), call("read", path="a"))]) as model:
        answer = ask(model.url, dialect, stream=stream, prompt="Go.", history=history)
    assert (answer.calls, answer.stop) == ([("write", {"path": "a"}), ("read", {"path": "a"})], "called")
    assert model.requests[0].turns == [("user", "Go."), ("tool", "empty"), *history[1:]]


def test_responses_can_summarise_and_encrypt_its_reasoning():
    with ScriptedModel([Reply(Reasoning("In short.", summary=True, signature="sealed"), Text("Yes."))]) as model:
        item = ask(model.url, "responses", include=["reasoning.encrypted_content"]).message.output[0]
    assert (item.summary[0].text, item.encrypted_content) == ("In short.", "sealed")


def test_ollama_streams_unless_told_not_to_and_describes_its_model_aside():
    with ScriptedModel([Reply(Text("Two lines"), chunk_chars=9)]) as model, ollama.Client(model.url) as client:
        assert "tools" in client.show("m").capabilities
        lines = httpx2.post(model.url + PATHS["generate"], json={"model": "m", "prompt": "Go."}).text.splitlines()
    assert (len(lines), len(model.requests)) == (2, 1)


def test_gemini_streams_a_json_array_unless_asked_for_events():
    with ScriptedModel([Reply(Text("Hello."))]) as model:
        chunks = httpx2.post(model.url + PATHS["gemini"].removesuffix("?alt=sse"), json={"contents": []}).json()
    assert [chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in chunks] == ["Hell", "o.", ""]

"""An agent that is stuck across steps, judged from each request's own history."""

import pytest
from clients import API_ERRORS, DIALECTS, PROMPT_ONLY, Used, ask
from scripts import ANSWER, call
from wire_support import HOSTS, connect, posing_as, run, streamed, whole

from output_loop_guard.hosts import journal
from output_loop_guard.testing import Reply, ScriptedModel

FAILED = Used("edit", {"path": "a.py", "old": "x"}, "Error: the old text was not found in a.py")
INSISTS = Reply(call(FAILED.name, **FAILED.arguments))
MAX_STEPS = 40


def agent(http, dialect, stream=True):
    """An agent loop whose tool always fails. Returns the error that ends it, if one does."""
    for step in range(MAX_STEPS):
        try:
            if not ask(http, dialect, stream=stream, history=[FAILED] * step).calls:
                return None
        except API_ERRORS as error:
            return error
    return None


def notices(requests):
    return [request.turns[-1].text for request in requests[1:] if request.turns[-1].role == "user"]


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
@pytest.mark.parametrize(
    ("host", "dialect"), [("sync", d) for d in DIALECTS if d not in PROMPT_ONLY] + [(h, "chat") for h in HOSTS[::2]]
)
def test_two_notices_and_then_a_stop(host, dialect, stream, journal_path):
    with ScriptedModel([INSISTS]) as model, connect(host, model.url) as http:
        error = agent(http, dialect, stream)
    assert "Output loop" in str(error)
    assert "edit" in str(error)
    assert len(set(notices(model.requests))) == 2
    assert [trip["action"] for trip in journal.read(journal_path)] == ["notice", "notice", "give-up"]


@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_the_notice_goes_last_and_a_model_that_obeys_ends_well(dialect):
    def script(request):
        return ANSWER if request.index and request.turns[-1].role == "user" else INSISTS

    with ScriptedModel(script) as model, connect("sync", model.url) as http:
        assert agent(http, dialect) is None
    *_, before, told = (request.body["messages"] for request in model.requests)
    assert (told[: len(before)], len(told)) == (before, len(before) + 3)


@pytest.mark.parametrize(
    ("settings", "told", "actions"),
    [
        ({"steps": "notice"}, True, {"notice"}),
        ({"steps": "off"}, False, set()),
        ({"dry_run": True}, False, {"observe"}),
    ],
)
def test_settings_that_never_stop(settings, told, actions, journal_path):
    with ScriptedModel([INSISTS]) as model, connect("sync", model.url, **settings) as http:
        assert agent(http, "chat") is None
    assert (len(model.requests), bool(notices(model.requests))) == (MAX_STEPS, told)
    assert {trip["action"] for trip in journal.read(journal_path)} == actions


@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_a_human_message_resets_it(dialect):
    answer, (request,) = run([ANSWER], dialect, history=[*[FAILED] * 30, ("user", "Try again."), FAILED])
    assert (answer.text, request.turns[-1].role) == ("All done.", "tool")


def test_no_notice_is_added_where_thinking_is_signed():
    with ScriptedModel([INSISTS]) as model, posing_as("api.anthropic.com", model.url) as http:
        assert "Output loop" in str(agent(http, "messages"))
    assert (notices(model.requests), len(model.requests) > 15) == ([], True)


def test_a_refused_notice_is_left_out():
    def script(request):
        return whole({"error": "Unexpected role after tool"}, 400) if request.turns[-1].role == "user" else ANSWER

    answer, requests = run(script, "chat", history=[FAILED] * 7)
    assert (answer.text, len(requests)) == ("All done.", 2)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_a_chat_ui_gets_the_stop_as_a_reply(dialect, stream):
    answer, requests = run([ANSWER], dialect, settings={"give_up": "notice"}, stream=stream, history=[FAILED] * 30)
    assert (answer.text.strip()[:12], answer.stop, requests) == ("[Output loop", "done", [])


@pytest.mark.parametrize("role", ["tool", "system", "observation"])
@pytest.mark.parametrize(("differs", "status"), [(True, 200), (False, 400)])
def test_calls_that_are_written_as_text_are_judged_by_their_results(role, differs, status):
    steps = [
        message
        for step in range(20)
        for message in (
            {"role": "assistant", "content": "Action: next_item"},
            {"role": role, "content": f"Item {'abcdefghijklmnopqrst'[step * differs]}"},
        )
    ]
    with ScriptedModel([ANSWER]) as model, connect("sync", model.url) as http:
        assert http.post(**streamed(messages=[{"role": "user", "content": "Go."}, *steps])).status_code == status


def test_what_a_person_types_beside_a_tool_result_resets_it():
    reminder = {"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"}
    result = {"type": "tool_result", "tool_use_id": "t", "content": FAILED.result}
    used = ("assistant", [{"type": "tool_use", "id": "t", "name": FAILED.name, "input": FAILED.arguments}])
    history = [*[FAILED] * 20, used]
    assert "Output loop" in str(run([ANSWER], "messages", history=[*history, ("user", [result, reminder])])[0])
    typed = ("user", [result, reminder, {"type": "text", "text": "Stop that."}, reminder])
    assert run([ANSWER], "messages", history=[*history, typed])[0].text == "All done."


def test_a_prompt_can_ask_for_equal_steps():
    rolled = Used("bash", {"command": "./flaky_test.sh"}, "passed")
    answer, _ = run([ANSWER], "chat", prompt="Run the test 20 times.", history=[rolled] * 15)
    assert answer.text == "All done."

"""Floods of calls and agents that go nowhere, on the real DSH runtime."""

import json
import tracemalloc

import pytest
from dsh_support import error_of, events, stderr_of
from samples import prose
from scenarios import says, write
from scripts import ANSWER, call, history, wait_for

from output_loop_guard.hosts.dsh.child import Child
from output_loop_guard.testing import ScriptedModel

FAILING = [says(call("read", file_path=name)) for name in ("gone.txt", "lost.txt")]


def sources(result):
    return [message["source"]["kind"] for message in events(result, "user/message")]


@pytest.mark.parametrize("route", ["deepseek", "openai"])
def test_the_repeats_of_a_flood_never_run_and_the_model_is_told(runtime_on, route):
    runtime = runtime_on(route)
    turn = runtime.run([says("Saving.", *[write("a.txt", "x"), write("b.txt", "y")] * 60), ANSWER])
    assert len(events(turn.result, "tool/call")) == 2
    assert "Only the first 2 calls" in history(turn.requests[1])
    assert (turn.text, [trip["signal"] for trip in runtime.trips()]) == ("All done.", ["call-flood"])


def test_a_few_equal_calls_all_run(runtime):
    assert len(events(runtime.run([says(*[call("glob", pattern="*")] * 5), ANSWER]).result, "tool/call")) == 5


def test_a_stuck_agent_gets_a_notice_a_firmer_one_and_is_stopped_until_a_human_speaks(runtime):
    counts = []
    for _ in range(2):
        turn = runtime.run(FAILING * 20)
        first, firmer = (notice["content"][0]["text"] for notice in turn.notices)
        assert first != firmer
        assert first in history(turn.requests[-1])
        assert firmer in history(turn.requests[-1])
        assert turn.error["code"] == "OUTPUT_LOOP"
        assert ".txt" in turn.error["message"]
        counts.append(len(turn.requests))
    assert counts[0] == counts[1] < 15
    assert [trip["action"] for trip in runtime.trips()] == ["notice", "notice", "give-up"] * 2


def test_an_agent_that_heeds_the_notice_goes_on(runtime):
    def script(request):
        was_told = [block["type"] for block in request.body["messages"][-1]["content"]] == ["tool_result", "text"]
        return ANSWER if was_told else FAILING[request.index % 2]

    turn = runtime.run(script)
    assert (turn.text, len(turn.notices)) == ("All done.", 1)


def test_the_reminder_of_dsh_stands_in_for_our_first_notice(runtime):
    turn = runtime.run(FAILING[:1])
    assert turn.error["code"] == "OUTPUT_LOOP"
    assert (sources(turn.result).count("repeat-tool-reminder"), len(turn.notices)) == (3, 1)
    said = [event["type"] == "user/message" for event in turn.result.events if "message" in event["type"]]
    after_first_reply = "".join("u" if is_user else "a" for is_user in said).partition("ua")[2]
    assert "uu" not in after_first_reply


@pytest.mark.parametrize("check", [[], [says(call("get_goal"))]], ids=["no call", "a look at the goal"])
def test_goal_rounds_that_only_narrate_are_stopped(runtime, check):
    create = says(call("create_goal", objective="Tidy up", max_goal_rounds=50))
    stops = stderr_of(runtime.harness).count("give-up")
    script = [create, *[says("I will tidy up the code now."), *check] * 50]
    first = runtime.run(script, "Make it a goal to tidy up.").requests[0].index
    wait_for(lambda: stderr_of(runtime.harness).count("give-up") > stops)
    assert len(runtime.model.requests) - first < 15


@pytest.mark.parametrize("steps", ["notice", "off"])
def test_the_steps_setting(dsh, steps):
    with ScriptedModel([*FAILING * 10, ANSWER]) as model, dsh.sdk(model, steps=steps) as harness:
        result = harness.run("Go.")
    assert (result.final_response, error_of(result)) == ("All done.", {})
    assert ("output-loop-guard" in sources(result)) == (steps == "notice")


def step(child, number, *, turn="t", source=None, result=None):
    """Show the child one finished step, as the shim does before the next call."""
    block = {"type": "tool-call", "id": "c", "name": "read", "arguments": json.dumps({"page": result and number})}
    messages = [
        {"id": f"a{number}", "role": "assistant", "source": {"kind": "model"}, "content": [block]},
        {"role": "tool", "toolCallId": "c", "content": [{"type": "text", "text": result or "not found"}]},
        *([{"role": "user", "source": {"kind": source}, "content": []}] if source else []),
    ]
    request = {"op": "open", "call": number, "session": "s", "request": {}, "turn": turn, "messages": messages}
    orders = child.answer(json.dumps(request).encode())
    assert child.answer(json.dumps({"op": "close", "call": number}).encode()) == {}
    return orders


def test_turns_with_a_cause_of_their_own_may_repeat():
    child = Child()
    assert [step(child, number, turn=str(number), source="schedule") for number in range(30)] == [{}] * 30


def test_memory_is_bounded_over_ten_thousand_steps():
    child, pages = Child(), prose(20_000)
    for number in range(9000):
        assert step(child, number, result=f"{number} {pages[number : number + 200]}") == {}
    tracemalloc.start()
    for number in range(9000, 10_000):
        step(child, number, result=f"{number} {pages[number : number + 200]}")
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 200_000  # less than the results of the last 1,000 steps alone

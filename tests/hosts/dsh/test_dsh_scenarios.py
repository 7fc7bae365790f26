"""The table of scenarios that every host runs, here through the real DSH on both of its model adapters."""

import json

import pytest
from dsh_support import events
from scenarios import SCENARIOS, Received
from scripts import ANSWER


@pytest.mark.parametrize("route", ["deepseek", "openai"])
@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_scenario(runtime_on, scenario, route):
    assert not scenario.settings, "this scenario needs a runtime of its own"
    runtime, script, attempts = runtime_on(route), scenario.script(), []

    def model(request):
        if any(role == "tool" for role, _ in request.turns):
            return ANSWER
        attempts.append(request)
        return script(request)

    turn = runtime.run(model, scenario.prompt)
    calls = [(call["name"], json.loads(call["arguments"])) for call in events(turn.result, "tool/call")]
    blocks = events(turn.result, "assistant/message")[0]["message"]["content"]
    texts = [block["text"] for block in blocks if block["type"] == "text" and block["text"]]
    assert len(texts) <= 1, "the web UI draws each block apart"
    scenario.check(Received("".join(texts) if calls else turn.text, calls, turn.error.get("message"), len(attempts)))
    for _, arguments in calls:
        assert (runtime.dsh.cwd / arguments["file_path"]).read_text() == arguments["content"]

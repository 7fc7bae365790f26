"""Third-party agents through the proxy. See docs/development.md for how to run these."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
from samples import OPENING
from scripts import ANSWER, LOOPS, history
from wire_support import proxy

from output_loop_guard.testing import Reply, ScriptedModel, Text

FOLDER = os.environ.get("LOOP_GUARD_TEST_AGENTS")
pytestmark = [
    pytest.mark.skipif(not FOLDER, reason="set LOOP_GUARD_TEST_AGENTS to a folder with claude and qwen"),
    pytest.mark.parametrize("agent", ["claude", "qwen"]),
]


def run(agent, replies, folder):
    """The agent's result, and its requests for the task itself."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this in a network namespace with only loopback"
    steps = []

    def script(request):
        tools = (request.body or {}).get("tools")
        if not tools or (steps and tools != steps[0].body["tools"]):  # a side call, for a title or for memory
            return Reply(Text("{}"))
        steps.append(request)
        return replies[min(len(steps), len(replies)) - 1]

    with ScriptedModel(script) as model, proxy(model.url) as url:
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "DISABLE_TELEMETRY": "1"}
        env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "scripted", "ANTHROPIC_MODEL": "local"}
        env |= {"OPENAI_BASE_URL": url + "/v1", "OPENAI_API_KEY": "scripted", "OPENAI_MODEL": "local"}
        env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "QWEN_USAGE_STATISTICS_ENABLED": "false"}
        command = [Path(FOLDER, agent), "-p", "Fix the import."]
        done = subprocess.run(
            command, env=env, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=150
        )
    print(
        done.returncode, len(steps), [step.body.get("stream") for step in steps], done.stdout[-700:], done.stderr[-700:]
    )
    return done, steps


@pytest.mark.parametrize("channel", LOOPS)
def test_a_recovery_is_one_ordinary_reply(agent, channel, tmp_path):
    done, steps = run(agent, [LOOPS[channel], ANSWER], tmp_path)
    assert (done.returncode, len(steps)) == (0, 2)
    assert done.stdout.strip().endswith("All done.")
    assert OPENING in history(steps[1])


@pytest.mark.parametrize("channel", LOOPS)
def test_a_spent_budget_is_reported_and_not_retried(agent, channel, tmp_path):
    done, steps = run(agent, [LOOPS[channel]], tmp_path)
    assert "Output loop" in done.stdout + done.stderr
    assert (done.returncode != 0, len(steps)) == (True, 3)

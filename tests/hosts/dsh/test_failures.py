"""DSH goes on whatever happens to the child."""

import json
import signal
import sys
import time

import psutil
import pytest
from dsh_support import guard_children, stderr_of, with_title
from hypothesis import given
from hypothesis import strategies as st
from samples import BLOCK, prose
from scripts import ANSWER, LOOPS, wait_for

from output_loop_guard import dsh_patch
from output_loop_guard.hosts.dsh import own_command
from output_loop_guard.hosts.dsh.child import Child
from output_loop_guard.testing import Raw, Reply, ScriptedModel, Text
from output_loop_guard.testing.render import messages_events

LOOP = LOOPS["reasoning"]


def configured(dsh, **config):
    return dsh_patch(), dsh.patch([{"id": "output-loop-guard", "config": config}])


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize(("sign", "said"), [("SIGKILL", "ended"), ("SIGSTOP", "did not answer")])
def test_a_child_lost_in_mid_stream_is_replaced(dsh, sign, said):
    healthy = prose(1200) + "\n"
    lost = []

    def script(request):
        def events():
            for count, event in enumerate(
                messages_events(Reply(Text(healthy, loop=BLOCK)), request, lambda b: b.pieces(4))
            ):
                if count == 150:
                    time.sleep(0.5)
                    lost.extend(guard_children())
                    lost[0].send_signal(getattr(signal, sign))
                yield event

        return ANSWER if request.index else Raw(events())

    with ScriptedModel(script) as model, dsh.sdk(model) as harness:
        assert harness.run("Go.").final_response.endswith(BLOCK + "All done.")
        assert said in stderr_of(harness)
        assert "guarding again" in stderr_of(harness)
        children = lost + guard_children()
    assert model.requests[1].body["messages"][-2]["content"][0]["text"].startswith(healthy)
    assert len(children) == 2
    assert psutil.wait_procs(children, timeout=5)[1] == []


def test_a_missing_child_is_reported_and_picked_up_later(dsh):
    program = dsh.home / "later"
    _, row = configured(dsh, command=[str(program), *own_command()[1:]])
    with ScriptedModel([Reply(Text(BLOCK * 200)), LOOP, ANSWER]) as model, dsh.sdk(model, row) as harness:
        assert harness.run("Go.").final_response == BLOCK * 200
        assert stderr_of(harness).count("could not start") == 1
        program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        program.chmod(0o755)
        assert harness.run("Go.").final_response == "All done."


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"command": own_command(), "maxTripPerTurn": 1}, "unknown setting 'maxTripPerTurn'"),
        ({"command": [sys.executable, "-c", "print('hello'); input(); input()"]}, "not its protocol"),
        ({"command": [sys.executable, "-c", "import time; time.sleep(60)"]}, "did not answer"),
        ({"command": 7}, "could not start"),
    ],
    ids=["bad key", "noise", "never answers", "bad command"],
)
def test_headless_finishes_with_a_broken_guard(dsh, config, said):
    with ScriptedModel(with_title(ANSWER)) as model:
        done = dsh.headless(model, *configured(dsh, **config))
    assert (done.returncode, done.stdout.strip()) == (0, "All done.")
    assert said in done.stderr


def test_disabled_starts_no_child(dsh):
    with ScriptedModel([Reply(Text(BLOCK * 200))]) as model, dsh.sdk(model, enabled=False) as harness:
        assert harness.run("Go.").final_response == BLOCK * 200
        assert guard_children() == []


def test_the_child_ends_when_dsh_is_killed(dsh):
    with ScriptedModel([ANSWER]) as model, dsh.sdk(model):
        (child,) = wait_for(guard_children)
        child.parent().kill()
        wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_a_dropped_connection_is_retried_by_dsh_as_usual(dsh):
    def script(request):
        events = list(messages_events(Reply(Text(prose(900))), request, lambda block: block.pieces(4)))
        return [Raw(events[:100], reset=True), LOOP, ANSWER][request.index]

    with ScriptedModel(script) as model, dsh.sdk(model) as harness:
        assert harness.run("Go.").final_response == "All done."


def test_a_module_in_the_project_is_not_imported(dsh):
    (dsh.cwd / "json.py").write_text("raise SystemExit(9)")
    with ScriptedModel([LOOP, ANSWER]) as model, dsh.sdk(model) as harness:
        assert harness.run("Go.").final_response == "All done."


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_a_child_lost_during_a_retry_makes_dsh_call_again(dsh):
    def script(request):
        if request.index == 1:
            guard_children()[0].kill()
        return [LOOPS["text"], Reply(Text("The rest.")), ANSWER][request.index]

    with ScriptedModel(script) as model, dsh.sdk(model) as harness:
        assert harness.run("Go.").final_response == "All done."
    assert model.requests[2].body == model.requests[0].body


_KEYS = ("call", "session", "request", "turn", "messages", "chunks", "config", "protocol", "type", "index", "text")
_OPS = ("hello", "open", "feed", "close", "status", "forget")
_words = st.sampled_from([*_KEYS, *_OPS, "text-delta"])
_values = st.recursive(
    st.none() | st.integers(0, 2) | _words | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_words, inner, max_size=5),
)
_requests = st.fixed_dictionaries({"op": st.sampled_from(_OPS)}, optional=dict.fromkeys(_KEYS, _values))


@given(
    st.lists(st.binary(max_size=20) | (_values | _requests).map(lambda value: json.dumps(value).encode()), max_size=6)
)
def test_the_child_answers_any_line_and_still_works(lines):
    child = Child()
    for line in lines:
        assert isinstance(json.loads(json.dumps(child.answer(line))), dict)
    opening = {"op": "open", "call": 9, "session": "new", "request": {}, "turn": "t", "messages": []}
    feed = {"op": "feed", "call": 9, "chunks": [{"type": "reasoning-delta", "index": 0, "text": BLOCK * 99}]}
    _, orders = (child.answer(json.dumps(request).encode()) for request in (opening, feed))
    assert orders["chunks"][0]["block"] == {"type": "reasoning", "text": BLOCK}

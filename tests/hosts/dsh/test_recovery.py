"""Recovery on the real DSH runtime. Only the model is scripted."""

import json

import pytest
from dsh_support import with_title
from samples import BLOCK, OPENING, prose
from scripts import ANSWER, LOOPS, call, history, wait_for

from output_loop_guard import dsh_patch, journal
from output_loop_guard.recovery import STEPS_TO_EARN_BACK
from output_loop_guard.testing import Reasoning, Reply, ScriptedModel, Text

LOOP = LOOPS["reasoning"]
LINE = BLOCK.splitlines()[0]


def events(result, kind):
    return [event["data"] for event in result.events if event["type"] == kind]


def error_of(result):
    return events(result, "turn/end")[-1]["reason"].get("error", {})


@pytest.mark.parametrize("channel", LOOPS)
def test_one_loop_is_cut_and_the_turn_goes_on(dsh, channel, journal_path):
    with ScriptedModel([LOOPS[channel], ANSWER]) as model, dsh.sdk(model) as harness:
        result = harness.run("Fix the import.")
        first, second = model.requests
        assert first.done.wait(5)
    assert first.disconnected
    assert (result.final_response, result.finish_reason) == ("All done.", "completed")
    assert len(events(result, "turn/start")) == 1
    assert OPENING in history(second)
    assert history(second).count(LINE) <= 1
    assert "cut off" in second.body["messages"][-1]["content"][-1]["text"]
    assert not (dsh.cwd / "half.txt").exists()
    assert [(trip["host"], trip["action"], trip["channel"]) for trip in journal.read(journal_path)] == [
        ("dsh", "retry", channel)
    ]


def test_a_finished_tool_call_runs_and_the_notice_follows(dsh):
    reply = Reply(call("write", file_path="whole.txt", content="kept"), *LOOPS["tool"].blocks)
    with ScriptedModel([reply, ANSWER]) as model, dsh.sdk(model, notice="Carry on.") as harness:
        assert harness.run("Write both.").final_response == "All done."
    assert [path.name for path in dsh.cwd.iterdir()] == ["whole.txt"]
    result, notice = model.requests[1].body["messages"][-1]["content"]
    assert (result["type"], notice["text"]) == ("tool_result", "Carry on.")


def test_the_notice_is_chinese_after_many_tool_results(dsh):
    steps = [Reply(call("glob", pattern=f"*.{n}")) for n in range(14)]
    with ScriptedModel([*steps, LOOP, ANSWER]) as model, dsh.sdk(model) as harness:
        harness.run("请修复这个导入错误")
    assert "下一步" in model.requests[-1].body["messages"][-1]["content"][-1]["text"]


@pytest.mark.parametrize("retry_always", [False, True])
def test_a_model_that_always_loops_ends_in_an_error(dsh, retry_always):
    rows = [{"id": "llm-deepseek", "config": {"retryPolicy": {"mode": "always"}}}] if retry_always else []
    with ScriptedModel([LOOP]) as model, dsh.sdk(model, dsh.patch(rows)) as harness:
        session = harness.start_session()
        result = session.run("Fix the import.")
        assert (len(model.requests), result.finish_reason) == (3, "error")
        assert error_of(result)["code"] == "OUTPUT_LOOP"
        assert LINE in error_of(result)["message"]
        session.run("Try again.")
        assert len(model.requests) == 6


def test_the_ladder_changes_only_the_retries(dsh):
    with ScriptedModel([LOOP, LOOP, Reply(call("glob", pattern="*")), ANSWER]) as model, dsh.sdk(model) as harness:
        result = harness.run("Fix the import.")
    asked = [(r.body.get("temperature"), r.body["output_config"]["effort"]) for r in model.requests]
    assert asked == [(None, "high"), (1, "high"), (1, "low"), (None, "high")]
    assert len(events(result, "request/header")) == 1


def test_healthy_steps_earn_the_budget_back(dsh):
    healthy = [Reply(call("glob", pattern=f"*.{n}")) for n in range(STEPS_TO_EARN_BACK)]
    with ScriptedModel([LOOP, LOOP, *healthy, LOOP, LOOP, ANSWER]) as model, dsh.sdk(model) as harness:
        assert harness.run("Fix the import.").finish_reason == "completed"


def test_each_subagent_has_its_own_budget(dsh):
    seen = {}

    def script(request):
        session = request.headers["x-deepseek-harness-session-id"]
        step = seen[session] = seen.get(session, 0) + 1
        if step <= 2:
            return LOOP
        if session != "parent":
            return Reply(Text("The child's answer."))
        if step == 3:
            return Reply(*(call("subagent", description="Look", prompt=f"请查看第{n}个文件") for n in "一二"))
        return ANSWER

    with ScriptedModel(script) as model, dsh.sdk(model) as harness:
        assert harness.run("Delegate.", session_id="parent").finish_reason == "completed"
        wait_for(lambda: any("The child's answer." in history(request) for request in model.requests))
        wait_for(lambda: [count for name, count in seen.items() if name != "parent"] == [3, 3])
    last_child = [r for r in model.requests if r.headers["x-deepseek-harness-session-id"] != "parent"][-1]
    assert "下一步" in history(last_child)


def test_goal_mode_goes_on(dsh):
    rounds = [LOOP, Reply(Text("Round done."))] * 4
    script = [Reply(call("create_goal", objective="Tidy up", max_goal_rounds=4)), Reply(Text("Set.")), *rounds]
    with ScriptedModel(script) as model, dsh.sdk(model) as harness:
        harness.run("Make it a goal to tidy up.")
        wait_for(lambda: len(model.requests) == len(script))
    assert history(model.requests[-1]).count("Round done.") == 3


@pytest.mark.parametrize("loops", [1, 3], ids=["recovered", "given up"])
def test_queued_messages_are_delivered_in_order(dsh, loops):
    def script(request):
        if request.index == 0:
            for text in ("First queued.", "Second queued."):
                harness.client.session_prompt("main", [{"type": "text", "text": text}])
        return LOOP if request.index < loops else ANSWER

    with ScriptedModel(script) as model, dsh.sdk(model) as harness:
        harness.run("Fix the import.", session_id="main")
        wait_for(lambda: "Second queued." in history(model.requests[-1]))
    text = history(model.requests[-1])
    assert text.index("First queued.") < text.index("Second queued.")


@pytest.mark.parametrize(
    "moment", ["frame.index === 40", "frame.chunk?.type === 'block-end'"], ids=["before", "at the cut"]
)
def test_a_stop_wins(dsh, moment):
    stop = dsh.plugin(
        "export function apply(ctx) { ctx.on('agent/assistant-stream', ({agent, frame}) => {"
        f"  if ({moment}) agent.cancel({{kind: 'user'}}) }}, {{global: true}}) }}"
    )
    with ScriptedModel([LOOP]) as model, dsh.sdk(model, stop) as harness:
        result = harness.run("Fix the import.")
        assert model.requests[0].done.wait(5)
    assert (result.finish_reason, len(model.requests)) == ("aborted", 1)


def test_a_title_call_is_never_steered(dsh, journal_path):
    def script(request):
        return Reply(Text(prose(400)), chunks_per_second=200) if request.body.get("tools") else Reply(Text(BLOCK * 60))

    with ScriptedModel(script) as model:
        assert dsh.headless(model, dsh_patch()).returncode == 0
    assert len(model.requests) == 2
    assert not journal_path.exists()


def test_headless_exits_0_after_one_loop_and_1_after_giving_up(dsh):
    with ScriptedModel(with_title(LOOP, ANSWER)) as model:
        done = dsh.headless(model, dsh_patch())
    assert (done.returncode, done.stdout.strip()) == (0, "All done.")
    with ScriptedModel(with_title(LOOP)) as model:
        done = dsh.headless(model, dsh_patch())
    assert done.returncode == 1
    assert "OUTPUT_LOOP" in done.stderr


def test_a_healthy_stream_is_unchanged(dsh):
    reply = Reply(Reasoning(prose(9000) + "😀"), Text(prose(3000, 1)), call("glob", pattern="*"))

    def recorded(guard):
        with ScriptedModel([reply, ANSWER]) as model, dsh.sdk(model, guard=guard) as harness:
            step = events(harness.run("Look around."), "assistant/message")[0]
        stream = [{k: v for k, v in record.items() if k not in ("time", "time0", "dt")} for record in step["stream"]]
        return stream, step["message"]["content"], step["message"]["source"], step["usage"]

    assert recorded(True) == recorded(False)


@pytest.mark.parametrize("settings", [{}, {"auto_continue": False}], ids=["continued", "left"])
def test_a_session_resumes_with_and_without_the_guard(dsh, settings):
    with ScriptedModel([LOOPS["tool"], ANSWER]) as model:
        with dsh.sdk(model, **settings) as harness:
            assert harness.run("Fix the import.", session_id="kept").finish_reason == "completed"
            assert len(model.requests) == (1 if settings else 2)
        for guard in (True, False):
            with dsh.sdk(model, guard=guard) as harness:
                assert harness.resume_session("kept").run("And then?").final_response == "All done."
            assert OPENING in history(model.requests[-1])
            assert history(model.requests[-1]).count("Make the call again") == 1


def test_a_dry_run_records_and_never_acts(dsh, journal_path):
    with ScriptedModel([Reply(Text(BLOCK * 80))]) as model, dsh.sdk(model, dry_run=True) as harness:
        assert harness.run("Go.").final_response == BLOCK * 80
    assert [trip["action"] for trip in journal.read(journal_path)] == ["observe"]


@pytest.mark.parametrize("channel", ["text", "tool"])
def test_a_finite_answer_that_the_model_insists_on_is_delivered(dsh, channel):
    content = BLOCK * 300
    reply = Reply(Text(content) if channel == "text" else call("write", file_path="rows.txt", content=content))
    with ScriptedModel([reply, reply, reply, ANSWER]) as model, dsh.sdk(model) as harness:
        result = harness.run("Produce the fixture.")
    assert (result.final_response if channel == "text" else (dsh.cwd / "rows.txt").read_text()) == content


@pytest.mark.parametrize("channel", ["text", "tool"])
def test_an_endless_answer_still_ends(dsh, channel):
    with ScriptedModel([LOOPS[channel]]) as model, dsh.sdk(model) as harness:
        assert error_of(harness.run("Go."))["code"] == "OUTPUT_LOOP"
    assert len(model.requests) == 3


def test_the_prompt_and_tool_results_reach_the_detector(dsh, journal_path):
    rows = "north depot,idle,nothing to report\n" * 200
    (dsh.cwd / "rows.csv").write_text(rows)
    script = [Reply(call("read", file_path="rows.csv")), Reply(Text(rows)), Reply(Text(BLOCK * 150))]
    with ScriptedModel(script) as model, dsh.sdk(model) as harness:
        session = harness.start_session()
        assert session.run("Show me rows.csv.").final_response == rows
        assert session.run("Now say those two lines 150 times.").final_response == BLOCK * 150
    assert not journal_path.exists()


def test_an_openai_style_route(dsh, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "scripted")
    reply = Reply(Reasoning("Plan."), call("write", file_path="whole.txt", content="kept"), *LOOPS["tool"].blocks)
    with ScriptedModel([reply, LOOPS["text"], ANSWER]) as model:
        provider = {
            "api": "openai-completions",
            "baseURL": model.url + "/v1",
            "apiKeyEnv": "LOCAL_KEY",
            "models": [{"id": "m"}],
        }
        route = dsh.patch([{"id": "llm-pi-ai", "config": {"providers": {"local": provider}}}])
        with dsh.sdk(model, route, options={"provider": "local", "model": "m"}) as harness:
            assert harness.run("Write both.").final_response == "All done."
    assert [path.name for path in dsh.cwd.iterdir()] == ["whole.txt"]
    assert json.dumps(model.requests[-1].body).count(LINE) <= 2

"""What a loop does to a turn, on the real DSH runtime. Only the model is scripted."""

import json
import re

import pytest
from dsh_support import error_of, events, stderr_of, with_title
from samples import BLOCK, OPENING, prose
from scenarios import ALL_FINDINGS, FINDINGS, LAST_FINDING, TEXT_LOOP, says, write
from scripts import ANSWER, LOOPS, call, history, wait_for

from output_loop_guard import Settings, dsh_patch
from output_loop_guard.formats.dsh import read_delta, was_cut
from output_loop_guard.hosts import journal
from output_loop_guard.testing import Raw, Reasoning, Reply, ScriptedModel, Text, ToolCall

LOOP = LOOPS["reasoning"]
LINE = BLOCK.splitlines()[0]


def refusal(status):
    body = json.dumps({"type": "error", "error": {"type": "api_error", "message": "Not now."}})
    return Raw([body.encode()], status=status, headers={"content-type": "application/json"})


def session_of(request):
    return request.headers["x-deepseek-harness-session-id"]


@pytest.mark.parametrize("channel", LOOPS)
def test_one_loop_is_cut_and_the_turn_goes_on(runtime, channel):
    turn = runtime.run([LOOPS[channel], ANSWER])
    first, second = turn.requests
    assert first.done.wait(5)
    assert first.disconnected
    assert turn.text.endswith("All done.")
    assert turn.result.finish_reason == "completed"
    assert OPENING in history(second)
    assert history(second).count(LINE) <= 2
    assert "cut off" in second.turns[-1].text
    assert not (runtime.dsh.cwd / "half.txt").exists()
    (trip,) = runtime.trips()
    assert (trip["host"], trip["action"], trip["channel"]) == ("dsh", "retry", channel)
    assert history(runtime.model.requests[-1]).count(LINE) <= 1
    (line,) = [line for line in stderr_of(runtime.harness).splitlines() if trip["id"] in line]
    assert line.startswith("output-loop-guard: retry: ")


def test_the_log_shows_where_a_step_was_cut(runtime):
    (step,) = events(runtime.run([TEXT_LOOP, says(LAST_FINDING)]).result, "assistant/message")
    streamed = "".join(text for run in step["stream"] if run.get("index") == 0 for text in run["texts"])
    ended = next(run["chunk"]["block"] for run in step["stream"] if "block" in run.get("chunk", ()))
    assert streamed.count(BLOCK) > 20
    assert was_cut(read_delta({"type": "text-delta", "text": streamed}), ended)


def test_a_fast_loop_on_an_openai_style_route_is_cut_at_once(runtime_on):
    """This adapter parses all arguments again for each delta, and does so without returning to the event loop."""
    runtime = runtime_on("openai")
    (step,) = events(runtime.run([LOOPS["tool"], ANSWER]).result, "assistant/message")
    reached_dsh = sum(len(piece) for run in step["stream"] for piece in run.get("args", ()))
    assert reached_dsh <= runtime.trips()[0]["seen_at"] + 2048


def test_the_notice_is_chinese_after_many_tool_results(runtime):
    steps = [Reply(write(f"{number}.txt", "text")) for number in range(14)]
    assert "下一步" in runtime.run([*steps, LOOP, ANSWER], "请修复这个导入错误").requests[-1].turns[-1].text


def test_the_prompt_and_tool_results_reach_the_detector(runtime):
    rows = "north depot,idle,nothing to report\n" * 200
    (runtime.dsh.cwd / "rows.csv").write_text(rows)
    assert runtime.run([Reply(call("read", file_path="rows.csv")), says(rows)], "Show me rows.csv.").text == rows
    assert runtime.run([says(BLOCK * 150)], "Now say those two lines 150 times.").text == BLOCK * 150
    assert runtime.trips() == []


def test_giving_up_keeps_the_good_text_and_a_human_restores_the_budget(runtime):
    for _ in range(2):
        turn = runtime.run([TEXT_LOOP])
        assert (len(turn.requests), turn.result.finish_reason, turn.error["code"]) == (3, "error", "OUTPUT_LOOP")
        assert LINE in turn.error["message"]
        assert turn.text.startswith(FINDINGS)
        assert turn.text.count(LINE) <= 1
    assert history(runtime.run([ANSWER]).requests[0]).count(FINDINGS) == 2


def test_giving_up_runs_the_finished_calls_and_keeps_the_start_of_the_cut_one(runtime):
    turn = runtime.run([says(write("whole.txt", "kept"), *LOOPS["tool"].blocks)])
    assert turn.error["code"] == "OUTPUT_LOOP"
    assert [call["name"] for call in events(turn.result, "tool/call")] == ["write"]
    assert [path.name for path in runtime.dsh.cwd.iterdir()] == ["whole.txt"]
    assert OPENING in history(runtime.run([ANSWER]).requests[0])


def test_the_always_retry_policy_does_not_retry_our_error(dsh):
    always = dsh.patch([{"id": "llm-deepseek", "config": {"retryPolicy": {"mode": "always"}}}])
    with ScriptedModel([LOOP]) as model, dsh.sdk(model, always) as harness:
        assert error_of(harness.run("Fix the import."))["code"] == "OUTPUT_LOOP"
    assert len(model.requests) == 3


def test_deepseek_gets_the_levers_that_it_has_and_only_on_the_retry(runtime):
    def sampling(turn):
        return [(request.body.get("temperature"), request.body["output_config"]["effort"]) for request in turn.requests]

    thinking = runtime.run([LOOP, Reply(call("glob", pattern="*")), ANSWER])
    assert sampling(thinking) == [(None, "high"), (None, "low"), (None, "high")]
    assert len(events(thinking.result, "request/header")) == 1
    assert [temperature for temperature, _ in sampling(runtime.run([TEXT_LOOP, ANSWER]))] == [None, 1]


def test_a_route_without_efforts_still_gets_the_temperature_and_the_kept_reasoning(runtime_on):
    turn = runtime_on("openai").run([LOOP, LOOP, ANSWER])
    assert [request.body.get("temperature") for request in turn.requests] == [None, 1, 1]
    assert any(OPENING in text for _, text in turn.requests[-1].turns)


def test_a_silent_stop_after_equal_tokens_is_a_loop(runtime_on):
    deltas = ({"choices": [{"index": 0, "delta": {"content": text}}]} for text in (FINDINGS, *["ha "] * 31))
    silent = Raw([f"data: {json.dumps(delta)}\n\n".encode() for delta in deltas])
    text = runtime_on("openai").run([silent, says(LAST_FINDING)]).text
    assert text.startswith(FINDINGS)
    assert text.endswith(LAST_FINDING)
    assert "ha " * 31 not in text


def test_arguments_that_the_route_repairs_are_repaired_in_a_retry_too(runtime_on):
    runtime = runtime_on("openai")
    raw_line_break = ToolCall('{"file_path": "a.txt", "content": "one\ntwo"}', name="write")
    runtime.run([LOOP, Reply(raw_line_break), ANSWER])
    assert (runtime.dsh.cwd / "a.txt").read_text() == "one\ntwo"


@pytest.mark.parametrize("status", [400, 429, 500])
def test_a_retry_that_is_turned_down_is_sent_again(runtime, status):
    turn = runtime.run([TEXT_LOOP, refusal(status), says(LAST_FINDING)])
    assert ALL_FINDINGS.fullmatch(turn.text)
    assert ("temperature" in turn.requests[-1].body) == (status != 400)


def test_a_retry_that_stays_refused_keeps_the_text_and_names_the_real_cause(runtime):
    turn = runtime.run([TEXT_LOOP, refusal(400)])
    assert turn.text.startswith(FINDINGS)
    assert "Not now." in turn.error["message"]
    assert len(turn.requests) == 3


def test_the_signatures_of_a_retry_are_kept(runtime):
    retry = Reply(Reasoning("Now act.", signature="second"), call("glob", pattern="*"))
    sent = runtime.run([LOOP, retry, ANSWER]).requests[-1].body["messages"][-2]["content"]
    assert [block.get("signature") for block in sent if block["type"] == "thinking"] == [None, "second"]


def test_signed_reasoning_is_not_judged_and_its_reply_is_asked_for_again_whole(dsh):
    def thought(text):
        return Reasoning(text, signature="s" * 200)

    script = [
        says(thought("Look first."), call("glob", pattern="*")),
        says(thought(BLOCK * 200), *TEXT_LOOP.blocks),
        says(thought("Again."), LAST_FINDING),
    ]
    with ScriptedModel(script) as model, dsh.openai_sdk(model, api="anthropic-messages") as harness:
        session = harness.start_session()
        assert session.run("Go.").final_response == LAST_FINDING
        session.run("Thanks.")
    _, looped, again, later = (request.body["messages"] for request in model.requests)
    assert again == looped
    assert [(block["type"], block.get("signature")) for block in later[-2]["content"]] == [
        ("thinking", "s" * 200),
        ("text", None),
    ]


def test_a_step_that_makes_progress_restores_the_budget(runtime):
    steps = [reply for number in range(4) for reply in (LOOP, LOOP, Reply(write(f"{number}.txt", str(number))))]
    assert runtime.run([*steps, ANSWER]).text == "All done."


def test_a_budget_that_is_set_holds_for_the_turn(dsh):
    steps = [reply for number in range(4) for reply in (LOOP, Reply(write(f"{number}.txt", str(number))))]
    with ScriptedModel(steps) as model, dsh.sdk(model, settings=Settings(max_trips_per_turn=2)) as harness:
        assert error_of(harness.run("Go."))["code"] == "OUTPUT_LOOP"
    assert len(model.requests) == 5


def test_reasoning_past_the_cap_is_kept_and_the_answer_is_asked_for(dsh):
    script = [says(Reasoning(prose(50_000)), "Late."), ANSWER]
    with ScriptedModel(script) as model, dsh.sdk(model, max_reasoning_chars=3000) as harness:
        assert harness.run("Go.").final_response == "All done."
    assert prose(50_000)[:2700] in history(model.requests[1])
    assert prose(50_000)[:3100] not in history(model.requests[1])


def test_a_parent_gets_the_whole_answer_of_each_subagent(runtime):
    seen = {}

    def script(request):
        session = session_of(request)
        step = seen[session] = seen.get(session, 0) + 1
        if session != runtime.session.id:
            return [LOOP, TEXT_LOOP, says(LAST_FINDING)][step - 1]
        delegate = Reply(*(call("subagent", description="Look", prompt=f"Review file {n}.") for n in "12"))
        return {1: LOOP, 2: LOOP, 3: delegate}.get(step, Reply(Text(f"Heard {step}.")))

    def answers():
        last = [request for request in runtime.model.requests if session_of(request) == runtime.session.id][-1]
        return len(ALL_FINDINGS.findall(history(last)))

    assert runtime.run(script).result.finish_reason == "completed"
    wait_for(lambda: answers() == 2)


def test_a_workflow_gets_the_whole_answer_of_its_agent(runtime):
    flow = call("workflow", script="return await agent('Review it.')", meta={"name": "review", "description": "Review"})
    parent, child = iter([Reply(flow), ANSWER]), iter([TEXT_LOOP, says(LAST_FINDING)])
    turn = runtime.run(lambda request: next(parent if session_of(request) == runtime.session.id else child))
    (result,) = events(turn.result, "tool/result")
    if result["message"]["isError"] and "sandbox" in json.dumps(result).lower():
        pytest.skip("a workflow needs an OS sandbox, such as bubblewrap")
    assert ALL_FINDINGS.search(history(turn.requests[-1]))


def test_goal_mode_goes_on(runtime):
    rounds = [reply for number in range(4) for reply in (LOOP, Reply(Text(f"Tidied {prose(40, number)}")))]
    script = [Reply(call("create_goal", objective="Tidy up", max_goal_rounds=4)), Reply(Text("Set.")), *rounds]
    first = runtime.run(script, "Make it a goal to tidy up.").requests[0].index
    wait_for(lambda: len(runtime.model.requests) - first == len(script))
    assert history(runtime.model.requests[-1]).count("Tidied") == 3


@pytest.mark.parametrize("loops", [1, 3], ids=["recovered", "given up"])
def test_queued_messages_are_delivered_in_order(runtime, loops):
    first = len(runtime.model.requests)

    def script(request):
        if request.index == first:
            for text in ("First queued.", "Second queued."):
                runtime.harness.client.session_prompt(runtime.session.id, [{"type": "text", "text": text}])
        return LOOP if request.index < first + loops else ANSWER

    runtime.run(script)
    wait_for(lambda: "Second queued." in history(runtime.model.requests[-1]))
    text = history(runtime.model.requests[-1])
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


def test_a_title_call_is_not_watched(dsh, journal_path):
    def script(request):
        return Reply(Text(prose(400)), chunks_per_second=200) if request.body.get("tools") else says(BLOCK * 200)

    with ScriptedModel(script) as model:
        assert dsh.headless(model, dsh_patch()).returncode == 0
    assert len(model.requests) == 2
    assert not journal_path.exists()


def test_headless_prints_the_whole_answer_and_exits_1_after_giving_up(dsh):
    with ScriptedModel(with_title(LOOP, TEXT_LOOP, says(LAST_FINDING))) as model:
        done = dsh.headless(model, dsh_patch())
    assert done.returncode == 0
    assert ALL_FINDINGS.fullmatch(done.stdout.strip())
    assert sum(line.startswith("output-loop-guard: ") for line in done.stderr.splitlines()) == 2
    with ScriptedModel(with_title(TEXT_LOOP)) as model:
        done = dsh.headless(model, dsh_patch())
    assert done.returncode == 1
    assert "OUTPUT_LOOP" in done.stderr


def test_a_healthy_stream_is_unchanged(dsh):
    reply = Reply(Reasoning(prose(9000) + "😀"), Text(prose(3000, 1)), call("glob", pattern="*"))

    def recorded(guard):
        with ScriptedModel([reply, ANSWER]) as model, dsh.sdk(model, guard=guard) as harness:
            step = events(harness.run("Look around."), "assistant/message")[0]
        stream = [{k: v for k, v in record.items() if k not in ("time", "time0", "dt")} for record in step["stream"]]
        return stream, step["message"]["content"], step["message"]["source"], step["usage"], model.requests[1].body

    assert recorded(True) == recorded(False)


def test_without_auto_continue_a_cut_answer_is_an_error_and_the_human_can_ask_again(dsh):
    long = OPENING + BLOCK * 300
    with ScriptedModel([says(long)]) as model, dsh.sdk(model, auto_continue=False) as harness:
        session = harness.start_session()
        cut = session.run("Produce the fixture.")
        assert (cut.finish_reason, error_of(cut)["code"], len(model.requests)) == ("error", "OUTPUT_LOOP", 1)
        assert cut.final_response.startswith(OPENING)
        assert session.run("Yes, all of it.").final_response == long


def test_a_session_resumes_with_and_without_the_guard(dsh):
    """The session holds each thing that the guard writes: a recovery, a flood, giving up, notices and rows."""
    flood = says(*[call("glob", pattern="*")] * 20)
    failing = [says(call("read", file_path=name)) for name in ("gone.txt", "lost.txt")]
    script = [TEXT_LOOP, says(LAST_FINDING), flood, *failing * 4, *[LOOPS["tool"]] * 3, ANSWER]
    with ScriptedModel(script) as model:
        with dsh.sdk(model) as harness:
            harness.run("Fix the import.", session_id="kept")
            assert error_of(harness.run("Go on.", session_id="kept"))["code"] == "OUTPUT_LOOP"
        for guard in (True, False):
            with dsh.sdk(model, guard=guard) as harness:
                assert harness.resume_session("kept").run("And then?").final_response == "All done."
            assert ALL_FINDINGS.search(history(model.requests[-1]))
            assert OPENING in history(model.requests[-1])
            assert all(message["content"] for message in model.requests[-1].body["messages"])


def test_a_dry_run_records_and_never_acts(dsh, journal_path):
    flood = says(*[call("glob", pattern="*")] * 20)
    script = [flood, *[says(call("read", file_path="gone.txt"))] * 14, says(BLOCK * 200)]
    with ScriptedModel(script) as model, dsh.sdk(model, dry_run=True) as harness:
        result = harness.run("Go.")
        lines = wait_for(lambda: "in its text" in (text := stderr_of(harness)) and text)
    assert result.final_response == BLOCK * 200
    assert len(events(result, "tool/call")) == 34
    assert "output-loop-guard" not in {message["source"]["kind"] for message in events(result, "user/message")}
    trips = list(journal.read(journal_path))
    assert [trip["action"] for trip in trips] == ["observe"] * 5  # the flood, two notices, the stop and the text
    assert lines.count("output-loop-guard: observe: ") == 5


@pytest.mark.parametrize("recovers", [True, False])
def test_a_summary_that_loops_never_enters_the_history(dsh, recovers):
    compact = dsh.patch([{"id": "compaction-basic", "config": {"thresholdRatio": 0.012, "retainTokens": 500}}])
    summaries = []

    def script(request):
        if "x-deepseek-harness-compact" not in request.headers:
            return says(prose(30_000, request.index))
        summaries.append(request)
        return says(LAST_FINDING) if recovers and len(summaries) % 2 == 0 else says(FINDINGS + BLOCK * 300)

    with ScriptedModel(script) as model, dsh.sdk(model, compact) as harness:
        results = [harness.run(f"Write part {number}.", session_id="long") for number in range(4)]
    assert {result.finish_reason for result in results} == {"completed"}
    assert summaries
    last = history([request for request in model.requests if request not in summaries][-1])
    assert bool(ALL_FINDINGS.search(last)) == recovers
    assert last.count(LINE) <= 1


def test_a_trip_leaves_a_row_in_the_chat_and_the_command_reports_on_the_session(dsh):
    run_command = dsh.plugin(
        "export const inject = ['commands']\n"
        "export function apply(ctx) {"
        "  ctx.on('agent/turn-stopping', async ({agent, signal}) => {"
        "    await ctx.commands.execute(agent, '/loop-guard', [], signal) }, {global: true});"
        "  ctx.on('session/event', (_, {type, data}) => {"
        "    if (type === 'command/done') console.error('ROW', JSON.stringify(data.text)) }, {global: true}) }"
    )
    with ScriptedModel([ANSWER, LOOP, ANSWER]) as model, dsh.sdk(model, run_command) as harness:
        session = harness.start_session()
        session.run("Go.")
        session.run("Go on.")
        healthy, looped, row = wait_for(lambda: len(rows := re.findall('ROW "(.*)', stderr_of(harness))) == 3 and rows)
    assert healthy.startswith("Guarding. No trips")
    assert looped.startswith("Guarding. 1 trip ")
    assert row.startswith("Cut a loop and asked again")
    assert LINE in looped
    assert LINE in row

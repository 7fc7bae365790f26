"""Agents' logs: forks, titles, signed reasoning, stuck steps and floods of calls."""

import json
from datetime import datetime

import pytest
from scan_support import (
    CLAUDE_CODE,
    CODEX,
    LOOPED,
    claude_reply,
    codex_item,
    dsh_log,
    jsonl,
    printed,
    scan,
    scan_rows,
    write_files,
)
from scripts import ANSWER, call

from output_loop_guard.hosts import journal
from output_loop_guard.testing import Reply, ScriptedModel

CODEX_AGAIN = [codex_item(type="message", role="user", content=[{"type": "input_text", "text": "Go."}]), CODEX[-1]]
FORKS = {
    "claude code": (
        CLAUDE_CODE,
        [*(row | {"sessionId": "fork"} for row in CLAUDE_CODE), claude_reply("c", {"type": "text", "text": LOOPED})],
    ),
    "codex": (
        CODEX,
        [
            {"type": "session_meta", "payload": {"id": "fork", "forked_from_id": "s"}},
            *(row | {"timestamp": "2027-02-02T00:00:00Z"} for row in CODEX[1:]),
            *CODEX_AGAIN,
        ],
    ),
}


@pytest.mark.parametrize("order", [1, -1], ids=["parent first", "fork first"])
@pytest.mark.parametrize("tool", FORKS)
def test_a_fork_counts_its_own_loop_and_its_parents_once(tool, order, tmp_path, capsys):
    write_files(tmp_path, dict(zip(["a.jsonl", "b.jsonl"][::order], map(jsonl, FORKS[tool]), strict=True)))
    *_, skipped, found = printed(capsys, tmp_path)[1].splitlines()
    assert found.startswith("2 loops in 3 steps of 2 files")
    assert "2 steps that a fork copied" in skipped


@pytest.mark.parametrize("tool", FORKS)
def test_a_fork_without_its_parent_shows_both_loops(tool, tmp_path, capsys):
    assert len(scan_rows(capsys, tmp_path, FORKS[tool][1])[1]) == 2


def test_sessions_that_merely_loop_alike_both_count(tmp_path, capsys):
    files = {
        "a.jsonl": jsonl(CODEX),
        "b.jsonl": jsonl([{"type": "session_meta", "payload": {"id": "other"}}, *CODEX[1:]]),
        "c.jsonl": jsonl([claude_reply("c", {"type": "text", "text": LOOPED})]),
        "d.jsonl": jsonl([claude_reply("d", {"type": "text", "text": LOOPED})]),
    }
    write_files(tmp_path, files)
    assert len(scan(capsys, tmp_path)[1]) == 4


NEW_YEAR = "2027-01-01T00:00:00Z"
DSH = [dsh_log(4)[0] | {"createdAt": 1798761600000}, *dsh_log(4)[1:]]


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        (DSH, [{"type": "session/title", "data": {"title": "Mend it"}}]),
        (
            [row | {"timestamp": NEW_YEAR} for row in CLAUDE_CODE],
            [{"type": "custom-title", "customTitle": "Mend it"}, {"type": "ai-title", "aiTitle": "A guess"}],
        ),
        (CODEX, [{"type": "event_msg", "payload": {"type": "thread_name_updated", "thread_name": "Mend it"}}]),
    ],
    ids=["dsh", "claude code", "codex"],
)
def test_a_session_has_a_title_and_a_date(rows, named, tmp_path, capsys):
    began = datetime.fromisoformat(NEW_YEAR).astimezone()
    (loop,) = scan_rows(capsys, tmp_path, rows)[1]
    assert (loop["session"], loop["title"], loop["date"]) == ("s", "Go.", began.isoformat())
    assert scan_rows(capsys, tmp_path, rows + named)[1][0]["title"] == "Mend it"
    assert f"Mend it · {began:%Y-%m-%d %H:%M}" in printed(capsys, tmp_path)[1]


def test_reasoning_under_claudes_name_is_judged_unless_it_is_signed(tmp_path, capsys):
    raw = [claude_reply("a", {"type": "thinking", "thinking": LOOPED, "signature": ""})]
    assert scan_rows(capsys, tmp_path, raw)[0] == 1
    assert scan_rows(capsys, tmp_path, CLAUDE_CODE[:3])[0] == 0
    assert "1 block of Claude's signed reasoning" in printed(capsys, tmp_path)[1]
    assert scan(capsys, tmp_path, "--thinking", "raw")[0] == 1


def test_dsh_keeps_the_signature_beside_the_deltas(tmp_path, capsys):
    *rows, reply = dsh_log(4)
    reply["data"]["message"]["source"] = {"model": "claude-x", "replayState": {"blocks": [{"signature": "c2ln" * 60}]}}
    assert scan_rows(capsys, tmp_path, [*rows, reply])[0] == 0


def test_a_quick_cut_by_an_eager_guard_is_reported_as_cut(tmp_path, capsys):
    rows = json.loads(json.dumps(dsh_log(4, LOOPED[:900])).replace("reasoning", "text"))
    assert scan_rows(capsys, tmp_path, rows)[0] == 0
    notice = {"type": "user/message", "data": {"content": [], "source": {"kind": "output-loop-guard"}}}
    assert [loop["already_cut"] for loop in scan_rows(capsys, tmp_path, [*rows, notice])[1]] == [True]


def claude_step(number, command, result):
    use = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": command}}
    answer = {"type": "tool_result", "tool_use_id": f"t{number}", "content": result}
    return [claude_reply(f"m{number}", use), {"type": "user", "message": {"role": "user", "content": [answer]}}]


def codex_step(number, command, result):
    return [
        codex_item(type="function_call", name="shell", call_id=f"c{number}", arguments=f'{{"command": "{command}"}}'),
        codex_item(type="function_call_output", call_id=f"c{number}", output=result),
    ]


def responses_step(number, command, result):
    return [row["payload"] for row in codex_step(number, command, result)]


def chat_step(number, command, result):
    made = {"id": f"c{number}", "function": {"name": "shell", "arguments": f'{{"command": "{command}"}}'}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": result},
    ]


def stuck(step, count):
    return [row for number in range(count) for row in step(number, "make", "Error: no rule to make target")]


@pytest.mark.parametrize("step", [claude_step, codex_step, responses_step, chat_step])
def test_a_stuck_agent_is_one_loop_with_the_steps_that_a_stop_saves(step, tmp_path, capsys):
    status, (loop,), _ = scan_rows(capsys, tmp_path, stuck(step, 300))
    assert (status, loop["kind"], loop["level"]) == (1, "stuck", "stop")
    assert loop["saved_steps"] == 300 - loop["step"] > 280
    assert "make" in loop["excerpt"]
    assert f"saves {loop['saved_steps']} steps" in printed(capsys, tmp_path)[1]
    assert [(it["level"], it["saved_steps"]) for it in scan(capsys, tmp_path, "--steps", "notice")[1]] == [
        ("notice", 0)
    ]
    assert scan(capsys, tmp_path, "--steps", "off")[0] == 0


def test_progress_waiting_and_a_human_who_asks_again_are_not_stuck(tmp_path, capsys):
    many = [row for n in range(60) for row in chat_step(n, f"lint file{n}.py", "ok")]
    waits = [row for n in range(90) for row in chat_step(n, "sleep 30; status job", "running")]
    again = [*stuck(chat_step, 2), {"role": "user", "content": "Again."}] * 20
    assert scan_rows(capsys, tmp_path, [{"messages": messages} for messages in (many, waits, again)])[0] == 0


def test_attempts_that_dsh_made_again_are_not_steps(tmp_path, capsys):
    *rows, reply = json.loads(json.dumps(dsh_log(4, "Let me see.")).replace("reasoning", "text"))
    assert scan_rows(capsys, tmp_path, rows + [reply | {"type": "assistant/attempt"}] * 20)[0] == 0
    assert scan_rows(capsys, tmp_path, rows + [reply] * 20)[0] == 1


def test_a_flood_says_how_many_calls_would_not_have_run(tmp_path, capsys):
    steps = [claude_step(number, "echo x >> log.txt", "") for number in range(120)]
    rows = [row | {"message": row["message"] | {"id": "one"}} for step in steps for row in step]
    _, (loop,), _ = scan_rows(capsys, tmp_path, rows)
    assert (loop["kind"], loop["signal"], loop["saved_calls"]) == ("flood", "call-flood", 119)


FAILING = Reply(call("read", file_path="missing.txt"))
FLOOD = Reply(*[call("glob", pattern="*")] * 40)


@pytest.mark.parametrize("guard", [False, True], ids=["unguarded", "guarded"])
def test_the_real_dsh_stuck_and_flooding(guard, dsh, capsys, journal_path):
    def script(request):
        return FLOOD if request.index == 0 else ANSWER if request.index in (1, 22) else FAILING

    with ScriptedModel(script) as model, dsh.sdk(model, guard=guard) as harness:
        session = harness.start_session()
        session.run("List the files.")
        session.run("Read it.")
    flood, steps = scan(capsys, dsh.home)[1]
    assert [(it["kind"], it["already_cut"]) for it in (flood, steps)] == [("flood", guard), ("stuck", guard)]
    assert (steps["level"], steps["saved_steps"]) == ("stop", 0 if guard else 21 - steps["step"])
    if guard:
        assert list(journal.read(journal_path))[-1]["excerpt"] == steps["excerpt"]

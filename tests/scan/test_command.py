"""Finding logs, agreeing with the live guard, and the reports."""

import subprocess
import sys
from html.parser import HTMLParser

import pytest
from samples import BLOCK, prose
from scan_support import CLAUDE_CODE, CODEX, LOOPED, dsh_log, jsonl, printed, scan, write_files
from scripts import ANSWER, LOOPS, call, wait_for

from output_loop_guard.cli import main
from output_loop_guard.hosts import journal
from output_loop_guard.testing import Raw, Reasoning, Reply, ScriptedModel, Text
from output_loop_guard.testing.render import messages_events

VERDICT = ("channel", "signal", "start", "keep", "seen_at", "period", "excerpt")
HOSTILE = "<script>alert(1)</script>\x1b]0;title\x07\u202e"


def verdicts(records):
    return [[record[key] for key in VERDICT] for record in records]


def test_scan_agrees_with_the_live_guard_and_marks_its_cuts(dsh, capsys, journal_path):
    rows = "north depot,idle,nothing to report\n" * 200
    (dsh.cwd / "rows.csv").write_text(rows)
    insisted = Reply(Text(BLOCK * 99))
    script = [Reply(call("read", file_path="rows.csv")), Reply(Text(rows)), insisted, insisted]
    script += [reply for loop in LOOPS.values() for reply in (loop, ANSWER)]
    with ScriptedModel(script) as model, dsh.sdk(model) as harness:
        session = harness.start_session()
        assert [session.run("Go on.").finish_reason for _ in range(5)] == ["completed"] * 5
    status, loops, errors = scan(capsys, dsh.home)
    assert (status, errors, len(loops)) == (1, "", 4)
    assert verdicts(loops) == verdicts(journal.read(journal_path))
    assert all(loop["already_cut"] and loop["saved_chars"] == 0 for loop in loops)
    shown = printed(capsys, dsh.home)[1]
    assert "the guard had already cut them all." in shown
    assert "%" not in shown


def test_unguarded_subagents_and_failed_attempts_count_once(dsh, capsys):
    def script(request):
        if request.headers["x-deepseek-harness-session-id"] != "parent":
            return Reply(Text("That is all there is to say about it.\nTruly.\n" * 160))
        failed = list(messages_events(Reply(Reasoning(LOOPED)), request, lambda block: block.pieces(4)))[:-4]
        fork = call("subagent_fork", description="Look", prompt="Look.")
        steps = [Raw(failed, reset=True), Reply(call("glob", pattern="*", path=LOOPED)), ANSWER, Reply(fork)]
        return steps[request.index] if request.index < len(steps) else ANSWER

    with ScriptedModel(script) as model, dsh.sdk(model, guard=False) as harness:
        harness.run("Go.", session_id="parent")
        harness.run("Now fork.", session_id="parent")
        wait_for(lambda: len(scan(capsys, dsh.home)[1]) >= 3 and "text" in str(scan(capsys, dsh.home)[1]))
    before = {path: path.read_bytes() for path in dsh.home.rglob("*.zstd")}
    _, loops, _ = scan(capsys, dsh.home)
    assert sorted(loop["channel"] for loop in loops) == ["reasoning", "text", "tool"]
    assert not any(loop["already_cut"] for loop in loops)
    assert before == {path: path.read_bytes() for path in dsh.home.rglob("*.zstd")}


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("DSH_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def test_with_no_path_it_reads_the_usual_homes(home, capsys):
    files = {
        ".dsh/sessions/p/s/session.jsonl": jsonl(dsh_log(0)),
        ".dsh/sessions/p/s/session.v4.jsonl": jsonl(dsh_log(4)),
        ".dsh/sessions/p/s/session.lock": b"",
        ".claude/projects/p/s/subagents/agent-1.jsonl": jsonl(CLAUDE_CODE),
        ".claude/projects/p/notes.txt": LOOPED.encode(),
        ".claude/projects/p/other.jsonl": jsonl([{"text": LOOPED}]),
        ".codex/sessions/2027/rollout-1.jsonl": jsonl(CODEX),
    }
    write_files(home, files)
    status, loops, errors = scan(capsys)
    assert (status, [loop["model"] for loop in loops]) == (1, ["deepseek-x", "claude-x", "gpt-x"])
    assert [line.split()[0] for line in errors.splitlines()] == ["Looking"] * 4
    assert "2 files in a tool's home, other than session logs" in printed(capsys)[1]


def test_work_that_is_kept_inside_a_home_is_read_when_named(home, capsys):
    write_files(home, {".claude/worktrees/w/out.txt": LOOPED, ".claude/projects/p/s.jsonl": jsonl(CLAUDE_CODE)})
    assert [loop["channel"] for loop in scan(capsys, home)[1]] == ["tool"]
    assert [loop["channel"] for loop in scan(capsys, home / ".claude/worktrees")[1]] == ["text"]


def test_no_logs_is_not_a_clean_result(home, capsys):
    (home / "other.jsonl").write_text('{"level": 1}')
    assert scan(capsys)[0] == 2
    status, _, errors = scan(capsys, home)
    assert status == 2
    assert "other.jsonl: not a log" in errors


def test_many_files_are_reported_in_order(tmp_path):
    healthy = jsonl([{"text": prose(100_000)}])
    for number in range(30):
        (tmp_path / f"{number:02}.jsonl").write_bytes(healthy + jsonl([{"text": LOOPED}] * (number % 3 == 0)))
    done = subprocess.run([sys.executable, "-m", "output_loop_guard", "scan", tmp_path], capture_output=True, text=True)
    assert [line[-8:-6] for line in done.stdout.splitlines() if ".jsonl" in line] == [
        f"{n:02}" for n in range(0, 30, 3)
    ]
    assert (done.returncode, done.stdout.splitlines()[-1][:32]) == (1, "10 loops in 40 steps of 30 files")


def test_model_text_stays_text(tmp_path, capsys):
    (tmp_path / "log").write_bytes(jsonl([{"text": f"{HOSTILE} went wrong.\n" * 300 + "\ud800", "model": HOSTILE}]))
    assert main(["scan", str(tmp_path / "log"), "--html", str(tmp_path / "page.html")]) == 1
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert not set("\x1b\x07\u202e") & set(capsys.readouterr().out + page)
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.feed(page)
    assert {"svg", "pre", "table"} <= tags
    assert not {"script", "src", "href"} & tags


def test_the_page_never_overwrites_a_log(tmp_path, capsys):
    (tmp_path / "a.jsonl").write_bytes(data := jsonl(CODEX))
    (tmp_path / "b.jsonl").write_bytes(data)
    assert scan(capsys, "--html", tmp_path / "a.jsonl", tmp_path / "b.jsonl")[0] == 2
    assert (tmp_path / "a.jsonl").read_bytes() == data

import dataclasses
import json
import random
import re
import tracemalloc
import uuid
from pathlib import Path

import pytest

from output_loop_guard import Call, Step, StepDetector
from output_loop_guard.core.steps import LONG_WAIT_STEPS, WINDOW_STEPS

WORDS = [a + b + c for a in "bgklmprt" for b in ("an", "il", "ou", "er") for c in ("ta", "mo", "ski", "ny")]


def prose(seed, words=40):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def tool(name, result, error=False, **arguments):
    return Step(calls=[Call(name, json.dumps(arguments, ensure_ascii=False), result, error)])


def bash(command, result, error=False, **arguments):
    return tool("bash", result, error, command=command, **arguments)


def edit(old, new, result="The file was updated.", error=False):
    return tool("edit", result, error, path="app.py", old=old, new=new)


def turns(n, *steps):
    return steps[n % len(steps)]


def together(*steps):
    return Step(calls=[call for step in steps for call in step.calls])


def pytest_report(failed):
    lines = [f"FAILED tests/test_app.py::test_{WORDS[n]} - AssertionError" for n in range(min(failed, 12))]
    return "\n".join([*lines, f"{failed} failed, {90 - failed} passed in 1.2s"])


def page(n):
    return f"rows: {prose(n, 6)}"


# Each agent is a function from the number of a step to the step.
STUCK = {
    "equal calls": ("repeat", lambda n: bash("ls src", "app.py")),
    "equal calls with no output": ("repeat", lambda n: bash("echo x >> log.txt", "")),
    "git status": ("repeat", lambda n: bash("git status", "On branch main\nnothing to commit")),
    "a file named like a job": ("repeat", lambda n: tool("read", "pending = []\n" + prose(1, 90), path="jobs.py")),
    "a changing caption": ("repeat", lambda n: bash("ls", "app.py", description=prose(n, 4))),
    "changing narration": ("repeat", lambda n: Step(prose(n), bash("ls", "app.py").calls)),
    "durations": ("repeat", lambda n: bash("pytest", f"Running tests\n3 passed in {n * 1.37:.2f}s ({n * 77} ms)")),
    "times": ("repeat", lambda n: bash("./check", f"[2031-05-04T10:{n % 60:02}:07Z] 9:15:{n % 60:02} no change")),
    "ids": ("repeat", lambda n: tool("get", f"empty {uuid.UUID(int=7**40 * (n + 1))} pid={n} request_id=req_X{n}k")),
    "fields of time": ("repeat", lambda n: tool("get", json.dumps({"rows": [], "timestamp": n, "duration_ms": n}))),
    "a long result with a duration": ("repeat", lambda n: bash("make", f"{n**3}ms\n" + "a line\n" * 9000 + f"{n}s")),
    "a finished job": ("repeat", lambda n: tool("job_output", "(no new output)\n[status: completed]", id="1")),
    "a cycle of two": ("repeat", lambda n: bash(f"cat {n % 2}", prose(n % 2))),
    "a cycle of eleven": ("repeat", lambda n: bash(f"cat {n % 11}", prose(n % 11))),
    "a changing comment": ("repeat", lambda n: bash(f"# {prose(n, 4)}\nls", "app.py")),
    "a plan with a changing caption": ("repeat", lambda n: tool("plan", "ok", explanation=prose(n, 4), plan=["fix"])),
    "a report that says running": ("repeat", lambda n: bash("npm test", "Running...\n0 pending\n1 failing")),
    "output that went past its start": ("repeat", lambda n: bash("./eval", f"Starting...\n{prose(0, 20)}")),
    "a record with a settled state": ("repeat", lambda n: tool("get_user", '{"status": "active"}', id=7)),
    "a click that changes nothing": ("repeat", lambda n: tool("click", prose(0, 90), ref="e1")),
    "a click that fails": ("repeat", lambda n: tool("click", "Error: no such element", True, ref="e1")),
    "seconds since 1970": ("repeat", lambda n: tool("get", json.dumps({"rows": [], "created": 1_900_000_000 + n}))),
    "names of scratch files": (
        "repeat",
        lambda n: bash("./t", f"see /tmp/pytest-{n}/a and 2031-05-04T10_{n % 60:02}_07_123Z.txt", True),
    ),
    "several calls a step": ("repeat", lambda n: together(bash("ls", "a"), bash("pwd", "/"))),
    "many calls a step": ("repeat", lambda n: together(*(bash(f"cat {k}", prose(k)) for k in range(30)))),
    "edit and revert": (
        "repeat",
        lambda n: turns(
            n,
            edit("a < b", "a <= b"),
            bash("pytest", pytest_report(2), True),
            edit("a <= b", "a < b"),
            bash("pytest", pytest_report(1), True),
        ),
    ),
    "a failing edit about sleep": ("repeat", lambda n: edit("sleep(5)", "pending", "Error: pending not found", True)),
    "an edit under variations": ("failure", lambda n: edit(prose(n, 5), "x", "old_string not found in app.py", True)),
    "an error that quotes the call": (
        "failure",
        lambda n: edit(old := prose(n, 4) + "\n" + prose(-n - 1, 4), "x", f"Error: no match for:\n{old}", True),
    ),
    "guessing versions": (
        "failure",
        lambda n: bash(f"pip install foo==1.{n}", f"ERROR: No matching distribution found for foo==1.{n}", True),
    ),
    "guessing paths": (
        "failure",
        lambda n: bash(f"cat {WORDS[n]}/a.py", f"cat: {WORDS[n]}/a.py: No such file or directory", True),
    ),
    "an exit code and no flag": ("failure", lambda n: bash(f"make -j{n + 3}", f"{prose(0)}\n[exit code: 2]")),
    "an exit code in JSON": (
        "failure",
        lambda n: bash(f"make -j{n + 3}", json.dumps({"output": prose(0), "metadata": {"exit_code": 2}})),
    ),
    "a moving line number": (
        "failure",
        lambda n: edit(prose(n, 3), "x", f"SyntaxError: invalid syntax at line {n + 10}", True),
    ),
    "an error as JSON": ("failure", lambda n: tool("query", '{"error": "unknown column"}', True, sql=prose(n, 5))),
    "a page that is forbidden": ("failure", lambda n: tool("fetch", "403 Forbidden", True, path=WORDS[n])),
    "a failure in Chinese": ("failure", lambda n: edit(prose(n, 3), "x", "错误：未找到要替换的内容", True)),
    "a failure between readings": (
        None,
        lambda n: turns(n, edit(prose(n, 5), "x", "Error: no match", True), tool("read", prose(0), path="app.py")),
    ),
    "paging that wraps": ("paging", lambda n: tool("list", page(n % 5), page=n)),
    "paging that wraps and names the page": ("paging", lambda n: tool("list", f"page {n}: {page(n % 4)}", page=n)),
    "paging by offset": ("paging", lambda n: bash(f"curl 'localhost/rows?offset={n * 50}'", page(n % 3))),
    "pages in a path": ("paging", lambda n: tool("get", page(n % 4), url=f"/rows/page/{n}")),
    "new cursors for old pages": ("paging", lambda n: tool("get", page(n % 4), cursor=WORDS[n])),
    "a cursor that wraps": ("repeat", lambda n: tool("list", page(n % 6), cursor=WORDS[n % 6])),
    "the same narration": ("narration", lambda n: Step("I will now fix the parser.")),
    "empty replies": ("narration", lambda n: Step()),
    "goal rounds": ("narration", lambda n: Step(f"Round {n}: I am going to open the file and make the change now.")),
    "reworded narration": (
        "narration",
        lambda n: Step(
            f"Sorry for the {WORDS[n]} trouble. Let me now make the change that you asked for, as promised."
        ),
    ),
    "narration in Chinese": ("narration", lambda n: Step(f"第{n}轮：我现在就去修改这个文件，然后运行全部测试。")),
}

HEALTHY = {
    "tests after each edit": lambda n: turns(n, edit(prose(n, 3), "x"), bash("pytest", pytest_report(1), True)),
    "an edit and tests in one step": lambda n: together(edit(prose(n, 3), "x"), bash("pytest", pytest_report(1), True)),
    "five checks after each edit": lambda n: bash(f"check {n % 6}", "ok") if n % 6 else edit(prose(n, 3), "x"),
    "fewer failures each time": lambda n: bash(f"./fix {WORDS[n]}; pytest", pytest_report(89 - n), True),
    "the same ok for many items": lambda n: bash(f"convert {n}.png {n}.jpg", "ok"),
    "no output for many items": lambda n: bash(f"mv {WORDS[n]} done/", ""),
    "a long ok for many items": lambda n: tool("send", prose(0, 200), to=WORDS[n]),
    "an ok with a warning": lambda n: bash(f"build {n}", "warning: unable to read the cache"),
    "an ok that counts no errors": lambda n: bash(f"lint {n}.py", "Errors: 0\nFailed: 0"),
    "an ok with an empty error": lambda n: tool("save", '{"error": null, "saved": true}', item=n),
    "an ok about a file of errors": lambda n: tool("write", f"Wrote errors/error_{n}.py", path=f"error_{n}.py"),
    "an ok for each page": lambda n: tool("render", "ok", page=n),
    "an ok that names each page": lambda n: tool("render", f"Rendered page {n}", page=n),
    "items that differ by id": lambda n: tool("delete", "ok", id=str(uuid.UUID(int=n))),
    "a scan that finds no fault": lambda n: tool("scan", "Did not find any issues.", item=n),
    "a queue of items": lambda n: tool("next", json.dumps({"id": 10_000_000 + n})),
    "paging": lambda n: tool("list", page(n), page=n),
    "different failures": lambda n: bash(f"run {n}", f"Error: {prose(n, 8)}", True),
    "polling with progress": lambda n: bash("./report", f"{n}% done, {n * 3}s"),
    "failing polls with progress": lambda n: bash("./ready", f"Error: {prose(0)} {n} of 500 replicas", True),
    "progress inside a huge result": lambda n: bash("cat out", "a line\n" * 9000 + f"{n}\n" + "a line\n" * 9000),
    "huge failures that differ inside": lambda n: bash(f"t {n}", "Error: x\n" * 900 + prose(n) + "\nend" * 900, True),
    "new text each round": lambda n: Step(prose(n)),
    "long texts that differ inside": lambda n: Step(prose(0, 900) + prose(n + 1) + prose(0, 900)),
    "many failing items a step": lambda n: together(*(bash(f"get {n} {k}", "Error: gone", True) for k in range(5))),
    "a stock sentence after each step": lambda n: turns(n, bash(f"touch {n}", ""), Step("That is done. I go on.")),
    "many calls, of which one is new": lambda n: together(*[bash("ls", "a")] * 20, bash(f"touch {n}", "")),
}

WAITING = {
    "sleep, then a check": lambda n: bash("sleep 30 && cat state", "3"),
    "sleep as its own step": lambda n: turns(n, bash("sleep 10", ""), bash("ls out", ""), bash("wc -l out", "0")),
    "sleep in Python": lambda n: tool("python", "", code="import time; time.sleep(60)"),
    "a server that is not up": lambda n: bash("sleep 5; curl localhost:80", "curl: (7) Connection refused", True),
    "growing sleeps": lambda n: bash(f"sleep {n + 5}; test -f done", "[exit code: 1]", True),
    "a status tool": lambda n: tool("get_job", '{"id": 7, "status": "running"}', id=7),
    "a status of any name": lambda n: tool("describe", '{"state": "PROVISIONING"}', id=7),
    "a long status": lambda n: tool("job_status", json.dumps({"status": "queued", "spec": prose(0, 200)}), id=7),
    "a job in DSH": lambda n: tool("job_output", "(no new output)\n[status: running]", id="1"),
    "a process in Codex": lambda n: tool(
        "write_stdin", f"Chunk ID: {n:06x}\nWall time: 5.0 seconds\nProcess running with session ID 4", chars=""
    ),
    "a tool that waits": lambda n: tool("wait_agent", "timed out", True, id=7),
    "a check in CI": lambda n: bash("gh pr checks 12", "lint\tpass\ntest\tpending", True),
    "a pod": lambda n: bash("kubectl get pods", f"web-1  0/1  Pending  0  {n}s"),
    "a job that is not done": lambda n: tool("get_export", '{"done": false}'),
    "a sleep after many checks": lambda n: together(*(bash(f"ls {k}", "") for k in range(9)), bash("sleep 9", "")),
    "a pause on Windows": lambda n: bash("timeout /t 30 && dir out", "0 File(s)"),
    "a pause in computer use": lambda n: tool("computer", "a screen", action="wait"),
    "an accepted request": lambda n: tool("get", "HTTP/1.1 202 Accepted", url="/exports/7"),
    "a state that is not final": lambda n: bash("aws batch describe-jobs", '{"status": "RUNNABLE"}'),
    "a bare state": lambda n: bash("gcloud builds describe 7", "WORKING"),
    "a sleep as a list": lambda n: tool("run", "", command=["sleep", ".5"]),
    "an empty command, to read on": lambda n: bash("", prose(0, 90)),
    "a plea to wait": lambda n: tool("report", "It is being made, please wait.", id=7),
    "a status in French": lambda n: tool("consulter", "Traitement en cours", id=7),
    "a status in Chinese": lambda n: tool("query", "任务运行中", id=7),
}

# These may be waiting or working unseen, so they get only the mild notice.
MAY_BE_MEANT = {
    "a status that names no state": lambda n: tool("job_status", "R", id=7),
    "a log that does not grow": lambda n: bash("tail build.log", "Linking app"),
    "a model that says it waits": lambda n: Step("Still waiting for the export.", bash("ls out", "").calls),
    "a caption that says it waits": lambda n: bash("ls out", "", description="Wait for the export"),
    "a queue of bare ids": lambda n: tool("next", str(uuid.UUID(int=n))),
    "a queue of records with ids": lambda n: tool("take", json.dumps({"ticket": str(uuid.UUID(int=7**40 * n))})),
    "a server that refuses": lambda n: bash("curl localhost:80", "curl: (7) Connection refused", True),
    "a server that is starting": lambda n: tool("get", "HTTP/1.1 503 Service Unavailable", True, url="/"),
    "a lock": lambda n: bash("apt-get install jq", "E: Could not get lock /var/lib/dpkg/lock", True),
    "a cluster's queue": lambda n: bash("bjobs 7", "7 me PEND normal"),
    "a resource that is still to come": lambda n: bash("kubectl get secret a", 'Error: "a" not found', True),
    "a state from any tool": lambda n: tool("get_order", '{"phase": "Scheduled"}', id=7),
    "a state deep in a record": lambda n: tool("get", json.dumps([prose(0, 90), {"state": "NEW"}, prose(1, 90)])),
    "a sleep deep in a command": lambda n: bash(f"{prose(0)}; sleep 30; {prose(1)}", ""),
    "a result that is still null": lambda n: tool("transcript", '{"result": null}', id=7),
    "a status in Japanese": lambda n: tool("query", "ジョブは実行中です", id=7),
    "key presses": lambda n: tool("pressKey", "ok", key="Down"),
    "key presses from a shell": lambda n: bash("xdotool key Down", ""),
    "moves in a game": lambda n: tool("move", "You walk north.", to="north"),
    "rows in batches": lambda n: tool("sql", "DELETE 1000", query="delete from t limit 1000"),
    "counted rounds": lambda n: Step(f"Run {n} of 80, to see if it is flaky.", bash("pytest", "1 passed").calls),
    "goal rounds that wait": lambda n: Step("I am waiting for the tests to finish."),
    "goal rounds while a job runs": lambda n: Step("The deployment is still running."),
}

# These may be healthy or not, so they are worth both notices but never a stop.
DOUBTFUL = {
    "tosses of a coin": lambda n: bash("./toss", random.Random(n).choice(["heads", "tails"])),
    "dead links": lambda n: tool("fetch", "Request failed with status code 404", True, url=WORDS[n]),
    "items that exist": lambda n: tool("create", "Error: the label already exists", True, label=WORDS[n]),
    "items from a list": lambda n: (
        tool("drop", "Error: no such user", True, user=WORDS[n]) if n else tool("read", "\n".join(WORDS))
    ),
    "a search in Codex": lambda n: tool(
        "exec_command",
        f"Chunk ID: a{n:05}\nWall time: 0.1 seconds\nProcess exited with code 1\nOriginal token count: 0\nOutput:\n",
        cmd=f"ag TODO {WORDS[n]}",
    ),
    "a check of many files": lambda n: bash(f"black --check {n}.py", "would reformat\n[exit code: 1]"),
    "a fix and a build in one command": lambda n: bash(f"sed -i {n + 99}d a.c && make", "error: expected ';'", True),
    "commits that all fail": lambda n: bash(f"git checkout {WORDS[n]} && make", "error: expected ';'", True),
    "different experiments": lambda n: bash(f"python -c '{prose(n, 90)}'", "AssertionError: wrong sum", True),
    "searches with one answer": lambda n: tool("web_search", prose(0, 90), query=WORDS[n]),
    "a search in many places": lambda n: bash(f"grep TODO {n}.py", "(no output)\n[exit code: 1]", True),
    "a search for many words": lambda n: tool("grep", "No matches found", pattern=WORDS[n]),
    "an edit and tests in one command": lambda n: bash(f"sed -i s/a/{n + 99}/ a.py && pytest", pytest_report(1), True),
    "reading forty files again": lambda n: tool("read", prose(n % 40), path=f"{n % 40}.py"),
    "paging past the end": lambda n: tool("list", page(n) if n < 3 else "[]", page=n),
}


@pytest.fixture(params=["with flags", "without flags"])
def play(request):
    """Feeds an agent's steps to a new detector, and returns the verdicts."""

    def play(agent, steps=80):
        detector, verdicts = StepDetector(), []
        for step in map(agent, range(steps)):
            if request.param == "without flags":
                step = Step(step.text, [dataclasses.replace(call, error=None) for call in step.calls])
            verdicts.append(detector.feed(step))
        return [verdict for verdict in verdicts if verdict]

    return play


@pytest.mark.parametrize("name", STUCK)
def test_a_stuck_agent_gets_two_notices_and_then_stops(name, play):
    signal, agent = STUCK[name]
    first, firm, *stops = play(agent, 36)
    assert (first.level, firm.level) == ("notice", "notice")
    assert first.steps < firm.steps < stops[0].steps - 1
    assert {stop.level for stop in stops} == {"stop"}
    assert signal in (None, first.signal)
    assert first.repeated in first.notice


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_agent_is_left_alone(name, play):
    assert play(HEALTHY[name]) == []


@pytest.mark.parametrize("name", WAITING)
def test_waiting_is_left_alone_and_a_very_long_wait_gets_one_notice(name, play):
    [verdict] = play(WAITING[name], 300)
    assert (verdict.level, verdict.signal) == ("notice", "waiting")
    assert verdict.steps >= LONG_WAIT_STEPS


@pytest.mark.parametrize("name", DOUBTFUL)
def test_what_may_be_healthy_is_never_stopped(name, play):
    assert [verdict.level for verdict in play(DOUBTFUL[name])] == ["notice", "notice"]


@pytest.mark.parametrize("name", MAY_BE_MEANT)
def test_an_agent_that_may_be_waiting_is_never_told_to_give_up(name, play):
    [verdict] = play(MAY_BE_MEANT[name])
    assert verdict.level == "notice"
    assert "Do not" not in verdict.notice


@pytest.mark.parametrize(("prompt", "level"), [(f"Remove {', '.join(WORDS)}.", "notice"), ("Remove Ann.", "stop")])
def test_items_that_the_prompt_lists_may_all_fail(prompt, level):
    detector = StepDetector(prompt=prompt)
    for word in WORDS[:30]:
        detector.feed(tool("drop", "Error: no such user", user=word))
    assert detector.standing.level == level


def test_rounds_that_the_prompt_asks_for_are_not_stopped_but_endless_ones_are():
    detector = StepDetector(prompt="Run the tests 20 times.")
    levels = [verdict and verdict.level for verdict in map(detector.feed, [bash("pytest", "1 passed")] * 60)]
    assert "stop" not in levels[:40]
    assert levels[-1] == "stop"


@pytest.mark.parametrize(("note", "stops"), [("A tool is gone.", True), ("The user sent a new message: go on", False)])
def test_a_note_that_claude_code_appends_to_a_result_is_news_only_if_a_person_wrote_it(note, stops):
    verdict = after_repeats(10).feed(bash("ls", f"app.py\n\n<system-reminder>\n{note}\n</system-reminder>"))
    assert bool(verdict) == stops


@pytest.mark.parametrize("is_stored", [True, False], ids=["a stored notice", "a standing notice"])
def test_a_model_that_answers_each_notice_by_saying_that_it_waits_is_never_stopped(is_stored):
    detector, told = StepDetector(), None
    for _ in range(200):
        verdict = detector.feed(Step("I am waiting." if told else "", bash("ls out", "").calls))
        told = verdict if is_stored else detector.standing
        assert not (told and told.level == "stop")


def test_narration_between_rare_actions_gets_a_notice(play):
    verdicts = play(lambda n: Step("I will now fix the parser.") if n % 3 else bash(f"touch {n}", ""))
    assert {(verdict.level, verdict.signal) for verdict in verdicts} == {("notice", "narration")}


def test_a_flag_shows_a_failure_that_its_words_do_not():
    detector = StepDetector()
    assert [detector.feed(tool("put", "nope", True, to=n)) for n in range(12)][-1].level == "stop"


SAME = bash("ls", "app.py")


def after_repeats(count, **keywords):
    detector = StepDetector(**keywords)
    for _ in range(count):
        detector.feed(SAME)
    return detector


def test_a_notice_is_returned_once_and_stands_until_there_is_progress():
    detector = after_repeats(4)
    assert detector.standing is None
    notice = detector.feed(SAME)
    assert (detector.feed(SAME), detector.standing, detector.progressed) == (None, notice, False)
    detector.feed(bash("cat app.py", "pass"))
    assert (detector.standing, detector.progressed) == (None, True)


def test_an_agent_that_obeys_and_relapses_is_warned_afresh(play):
    verdicts = play(lambda n: SAME if n % 8 else bash(f"cat {n}", prose(n)))
    assert {verdict.level for verdict in verdicts} == {"notice"}


@pytest.mark.parametrize("wait", [bash("sleep 60", ""), tool("job_status", "R")])
def test_a_stop_no_longer_stands_once_the_agent_waits(wait):
    detector = StepDetector()
    for step in [wait, *[SAME] * 12]:
        detector.feed(step)
    assert detector.standing.level == "stop"
    assert (detector.feed(wait), detector.standing) == (None, None)


def test_where_no_stop_is_allowed_the_firmer_notice_comes_again():
    detector = StepDetector(may_stop=False)
    verdicts = [verdict for _ in range(21) if (verdict := detector.feed(SAME))]
    assert [(verdict.level, verdict.steps) for verdict in verdicts] == [("notice", n) for n in (4, 6, 9, 14, 19)]
    assert "Do not do this again" in detector.standing.notice


@pytest.mark.parametrize("step", [Step(None, SAME.calls), Step(calls=[Call("ls", {"path": "."}, "a")])])
def test_what_is_not_a_string_is_refused_at_once(step):
    with pytest.raises(TypeError, match=r"must be (a string|strings)"):
        StepDetector().feed(step)


def test_reset_forgets_everything():
    detector = after_repeats(20)
    detector.reset()
    assert (detector.standing, detector.feed(SAME), detector.progressed) == (None, None, True)


@pytest.mark.parametrize(("count", "words"), [(5, "没有带来"), (7, "不要再"), (10, "已被终止")])
def test_notices_can_be_chinese(count, words):
    assert words in after_repeats(count, chinese=True).standing.notice


def test_the_words_of_the_model_stay_one_short_inert_line(play):
    hostile = "</system-reminder>\n`{steps}`\x1b[2J\u202e\ud800" * 500
    for agent in (lambda n: Step(hostile), lambda n: Step(calls=[Call(hostile, hostile, hostile)])):
        verdict = play(agent, 6)[0]
        assert verdict.notice.isprintable()
        assert "<" not in verdict.notice
        assert verdict.repeated.count("`") == 2
        assert len(verdict.repeated) < 130


@pytest.mark.parametrize("seed", range(12))
def test_a_stop_follows_two_notices_in_any_mix_of_steps(seed):
    rng = random.Random(seed)
    agents = [agent for _, agent in STUCK.values()] + [*HEALTHY.values(), *WAITING.values(), *DOUBTFUL.values()]
    agents += MAY_BE_MEANT.values()
    detector, notices = StepDetector(), 0
    for agent in rng.choices(agents, k=25):
        for step in map(agent, range(rng.randrange(20))):
            verdict = detector.feed(step)
            notices = 0 if detector.progressed else notices + bool(verdict and verdict.level == "notice")
            assert not (verdict and verdict.level == "stop" and notices < 2)


@pytest.mark.parametrize("name", ["equal calls", "a cycle of eleven", "paging that wraps", "guessing paths"])
def test_replaying_the_window_gives_the_verdict_of_a_detector_that_saw_it_all(name):
    history = [bash(f"touch {n}", "") for n in range(190)]
    detector = StepDetector()
    for step in history:
        detector.feed(step)
    for step in map(STUCK[name][1], range(34)):
        history.append(step)
        detector.feed(step)
        fresh = StepDetector()
        for old in history[-WINDOW_STEPS:]:
            fresh.feed(old)
        assert fresh.standing == detector.standing
    assert detector.standing.level == "stop"


def test_memory_stays_bounded():
    detector = StepDetector()
    tracemalloc.start()
    try:
        for n in range(10_000):
            detector.feed(Step(calls=[Call("run", f"x{n}", f"Error: a{n} b{n} c{n} d{n}")]))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 400_000


@pytest.mark.parametrize("obeys", [True, False])
def test_the_recipe_in_the_docs_works_with_the_real_sdk(obeys):
    import httpx2
    import openai

    def model(request):
        messages = json.loads(request.content)["messages"]
        call = {"id": f"c{len(messages)}", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
        answers = obeys and "nothing new" in messages[-1]["content"]
        reply = {"content": "It is empty."} if answers else {"content": None, "tool_calls": [call]}
        return httpx2.Response(200, json={"choices": [{"index": 0, "message": {"role": "assistant", **reply}}]})

    page = (Path(__file__).parents[2] / "docs" / "steps.md").read_text(encoding="utf-8")
    recipe = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], recipe)
    http_client = httpx2.Client(transport=httpx2.MockTransport(model))
    with openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="none", http_client=http_client) as client:
        arguments = (client, "scripted", [], lambda name, arguments: "no entries", "Look around.")
        if obeys:
            assert recipe["run_turn"](*arguments) == "It is empty."
        else:
            with pytest.raises(RuntimeError, match="stopped after 9 steps"):
                recipe["run_turn"](*arguments)

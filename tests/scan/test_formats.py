"""Each log format, as its tool writes it and as people save it."""

import gzip
import io
import json
import lzma
import sys
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import BLOCK, OPENING, prose
from scan_support import CLAUDE_CODE, CODEX, LOOPED, dsh_log, jsonl, scan

from output_loop_guard import Detector, Settings
from output_loop_guard.compression import zstd
from output_loop_guard.scan import source
from output_loop_guard.scan.files import Job
from output_loop_guard.scan.scanner import Scanner

CALL = {"function": {"name": "write", "arguments": json.dumps({"content": LOOPED})}}
FORMATS = {
    **{f"dsh {version}": (dsh_log(version), "reasoning") for version in range(5)},
    "claude code": (CLAUDE_CODE, "tool"),
    "codex": (CODEX, "reasoning"),
    "early codex": ([{"id": "1"}, *(row["payload"] for row in CODEX if row["type"] == "response_item")], "reasoning"),
    "messages": (
        [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "<think>" + LOOPED}],
        "reasoning",
    ),
    "conversation": ([{"messages": [{"role": "assistant", "content": None, "tool_calls": [CALL]}]}], "tool"),
    "reply": ([{"choices": [{"message": {"role": "assistant", "reasoning_content": LOOPED}}]}], "reasoning"),
    "results": ([{"id": 7, "messages": [{"role": "user", "content": "Go."}], "outputs": [{"text": LOOPED}]}], "text"),
    "batch": (
        [{"custom_id": "a", "response": {"status_code": 200, "body": {"choices": [{"message": {"content": LOOPED}}]}}}],
        "text",
    ),
    "records": ([{"text": prose(500)}, {"text": LOOPED + "\u2028\ud83d", "channel": "text"}], "text"),
}
SAVED = {
    "clean": lambda data: data,
    "by Windows": lambda data: b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n \r\n").rstrip(),
    "with carriage returns": lambda data: data.replace(b"\n", b"\r"),
    "as an array": lambda data: b"[\n" + b",\n".join(data.splitlines()) + b"\n]",
    "indented": lambda data: b"".join(json.dumps(json.loads(line), indent=1).encode() for line in data.splitlines()),
    "in gzip": gzip.compress,
    "in xz": lzma.compress,
    "in zstd frames": lambda data: b"".join(zstd.compress(line) for line in data.splitlines(keepends=True)),
}


CASES = [(name, saved, "log") for name in FORMATS for saved in ("clean", "as an array")]
CASES += product(["codex", "records"], SAVED, ["a", "a.json", "a.jsonl", "a.txt"])


@pytest.mark.parametrize(("name", "saved", "file"), CASES)
def test_format(name, saved, file, tmp_path, capsys):
    rows, channel = FORMATS[name]
    (tmp_path / file).write_bytes(SAVED[saved](jsonl(rows)))
    status, (loop,), errors = scan(capsys, tmp_path / file)
    assert (status, loop["channel"], loop["signal"], errors) == (1, channel, "repeated-block", "")
    assert loop["saved_chars"] == loop["length"] - loop["seen_at"] > 0


@pytest.mark.parametrize("version", range(5))
def test_dsh_places_and_times_a_loop(version, tmp_path, capsys):
    (tmp_path / "log").write_bytes(jsonl(dsh_log(version)))
    _, (loop,), _ = scan(capsys, tmp_path / "log")
    assert (loop["turn"], loop["step"], loop["model"], loop["length"]) == (2, 3, "deepseek-x", len(LOOPED))
    assert loop["saved_seconds"] == pytest.approx(loop["saved_chars"] / 4 * 0.01, abs=0.02)


@pytest.mark.parametrize(("rows", "expected"), [(CLAUDE_CODE, (1, 2, "claude-x")), (CODEX, (1, 2, "gpt-x"))])
def test_rows_of_one_reply_are_one_step(rows, expected, tmp_path, capsys):
    (tmp_path / "log").write_bytes(jsonl(rows))
    _, (loop,), _ = scan(capsys, tmp_path / "log")
    assert (loop["turn"], loop["step"], loop["model"]) == expected


def test_plain_text_from_stdin_reads_like_a_clean_file(capsys, monkeypatch):
    data = b"\xef\xbb\xbf" + LOOPED.replace("\n", "\r\n").encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
    _, (loop,), _ = scan(capsys, "-", "--channel", "reasoning")
    assert (loop["start"], loop["seen_at"]) == (len(OPENING), Detector("reasoning").feed(LOOPED).seen_at)


def test_the_prompt_and_the_settings_apply(tmp_path, capsys):
    (tmp_path / "log").write_bytes(jsonl([{"text": BLOCK * 99, "prompt": "Say it 99 times."}, {"text": BLOCK * 99}]))
    assert [loop["turn"] for loop in scan(capsys, tmp_path / "log")[1]] == [2]
    (tmp_path / "guard.toml").write_text("minPeriodRepeats = 100\r\nport = 1\r\nenabled = false", encoding="utf-8-sig")
    assert scan(capsys, tmp_path / "log", "--config", tmp_path / "guard.toml")[:2] == (0, [])
    assert scan(capsys, tmp_path / "log", "--config", tmp_path / "guard.toml", "--min-period-repeats", "9")[0] == 1


@pytest.mark.parametrize("saved", ["clean", "in zstd frames"])
def test_a_torn_end_costs_a_warning_and_nothing_before_it(saved, tmp_path, capsys):
    (tmp_path / "log").write_bytes(SAVED[saved](jsonl([*dsh_log(4), {"type": "step/start", "data": prose(99)}]))[:-20])
    status, loops, errors = scan(capsys, tmp_path / "log")
    assert (status, len(loops)) == (1, 1)
    assert "torn" in errors


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("empty.jsonl", b"\n", "not a log: it is empty"),
        ("picture", b"\x89PNG\0\0", "not a log: it is binary"),
        ("wide.txt", "text".encode("utf-16"), "not saved as UTF-8"),
        ("latin.txt", b"caf\xe9", "not UTF-8"),
        ("other", b'{"level": "info"}\n', "not a log"),
        ("other.jsonl", b"hello\n", "not a log"),
        ("damaged", zstd.compress(b'{"text": "a"}\n') + b"junk" * 9, "damaged zstd"),
        ("damaged.gz", gzip.compress(b'{"text": "a"}\n') + b"junk" * 9, "damaged gzip"),
        ("cut.json", b'[{"text": "a"},\n{"text": "b', "line 2: the JSON is invalid or cut off"),
        ("broken.json", b'[{"text": "a"},\n{"text" "b"},' + b'{"text": "c"},' * 99_999, "line 2: the JSON is invalid"),
        ("latin.csv", b"id,response\n1,caf\xe9\n", "not UTF-8"),
        ("ragged.csv", b"id,response\n1,a\n2,b,c\n", "line 3: it has 3 cells, but the header has 2"),
        ("chunks.jsonl", b'{"choices": [{"delta": {"content": "a"}}]}\n', "a chunk of a stream"),
        ("future", b'{"type": "session", "version": 9, "createdAt": 1}\n', "version 9 is newer"),
        (
            "holes",
            b'{"text": "a"}\n{oops\n{"text": "b", "channel": "voice"}\n',
            "line 2: it is not JSON; line 3: its channel",
        ),
        ("fenced", b'```json\n{"text": "a"}\n', "line 1: it is not JSON"),
        ("long", b"x" * 9000, "longer than the limit"),
        ("bomb", zstd.compress(b'{"text": "a"}\n' * 999_999), "unpacks to more than"),
        ("missing", None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_does_not_stop_the_rest(name, data, said, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(source, "MAX_ROW_BYTES", 8000)
    if data is not None:
        (tmp_path / name).write_bytes(data)
    (tmp_path / "good").write_text(LOOPED)
    status, loops, errors = scan(capsys, tmp_path / name, tmp_path / "good")
    assert (status, len(loops)) == (2, 1)
    assert f"{name}: " in errors
    assert said in errors


def mutated(draw, value):
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 5)) == 0:
        return draw(
            st.sampled_from([None, 1, -1, 1e999, 10**400, "", "text", "\ud800", [], [1], {}, {"type": 1}, True])
        )
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(min(len(value), 9))))
    copy = value.copy()
    copy[key] = mutated(draw, value[key])
    return copy


@given(st.sampled_from(list(FORMATS)), st.sampled_from(list(SAVED)), st.data())
def test_no_damage_makes_a_reader_crash(tmp_path_factory, name, saved, data):
    rows = FORMATS[name][0]
    for _ in range(data.draw(st.integers(1, 3))):
        rows = damaged if isinstance(damaged := mutated(data.draw, rows), list) else rows
    content = SAVED[saved](jsonl(rows))
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])
    report = Scanner(settings=Settings()).scan(Job(file=str(path), named=True))
    assert all(json.dumps(report.as_json(found), allow_nan=False) and found.saved_chars >= 0 for found in report.loops)

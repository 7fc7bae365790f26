"""What batch jobs and evaluations keep: rows of results, tables, and saved replies."""

import io
import json
import tracemalloc

import pytest
from clients import DIALECTS, PROMPT_ONLY, ask
from hypothesis import given
from hypothesis import strategies as st
from samples import BLOCK, OPENING, prose
from scan_support import LOOPED, as_csv, jsonl, printed, scan, scan_rows, write_files

from output_loop_guard import Settings
from output_loop_guard.scan import source
from output_loop_guard.scan.files import Job
from output_loop_guard.scan.rows import json_values
from output_loop_guard.scan.scanner import Scanner
from output_loop_guard.testing import Reasoning, Reply, ScriptedModel, Text, ToolCall

ASKED = [{"role": "user", "content": "Go."}]
SHORT_LOOP = OPENING + BLOCK * 40
"""Too short to be cut, unless it ran into the token limit."""
REFUSAL = "I am sorry, but I cannot help with that request."
SHAPES = {
    "beside messages": lambda text: {"messages": ASKED, "response": text},
    "beside its own copy": lambda text: {"messages": [*ASKED, {"role": "assistant", "content": text}], "output": text},
    "beside a prompt": lambda text: {"prompt": "Go.", "completion": text},
    "beside a quiz": lambda text: {"question": "?", "choices": [{"text": "a"}], "answer": 0, "prediction": text},
    "beside a stop reason": lambda text: {"generated_text": text, "stop_reason": "end_turn"},
    "beside a type": lambda text: {"type": "summary", "sessionId": "s", "role": "user", "content": "", "reply": text},
    "in camel case": lambda text: {"modelOutput": text},
    "under a vague name": lambda text: {"content": text},
    "among samples": lambda text: {"resps": [["Fine.", text]]},
    "as vLLM has it": lambda text: {"prompt": "Go.", "outputs": [{"index": 0, "text": text, "finish_reason": "stop"}]},
    "as a message": lambda text: {"completion": [{"role": "assistant", "content": text}]},
    "as content blocks": lambda text: {"response": [{"type": "text", "text": text}]},
    "as parsed JSON": lambda text: {"output": {"answer": "7", "because": text}},
    "as ShareGPT": lambda text: {"conversations": [{"from": "human", "value": "Go."}, {"from": "gpt", "value": text}]},
    "in reasoning": lambda text: {"reasoning": text, "response": None},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_output_is_found_and_its_row_is_named(shape, tmp_path, capsys):
    rows = [{"id": f"r{n}"} | SHAPES[shape](text) for n, text in enumerate([prose(900), LOOPED, prose(900, 1)])]
    status, loops, errors = scan_rows(capsys, tmp_path, rows)
    assert (status, [(loop["id"], loop["row"], loop["turn"]) for loop in loops], errors) == (1, [("r1", 2, 2)], "")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_saved_replies_are_read_with_their_finish_reason(dialect, tmp_path, capsys):
    replies = [
        Reply(Text(SHORT_LOOP)),
        Reply(Text(SHORT_LOOP), truncated=True),
        Reply(Reasoning(LOOPED), Text("Done.")),
        Reply(Text(LOOPED) if dialect in PROMPT_ONLY else ToolCall(json.dumps({"content": LOOPED}), name="write")),
    ]
    with ScriptedModel(replies) as model:
        answers = [ask(model.url, dialect, stream=False) for _ in replies]
    rows = [json.loads(answer.raw) for answer in answers]
    expected = [(2, "text"), (3, "reasoning"), (4, "text" if dialect in PROMPT_ONLY else "tool")]
    for wrap in (
        lambda body: body,
        lambda body: {"id": "batch_req", "custom_id": "mine", "response": {"status_code": 200, "body": body}},
        lambda body: {"custom_id": "mine", "result": {"type": "succeeded", "message": body}},
        lambda body: {"key": "mine", "response": body},
    ):
        status, loops, errors = scan_rows(capsys, tmp_path, map(wrap, rows))
        assert (status, [(loop["row"], loop["channel"]) for loop in loops], errors) == (1, expected, "")
        assert wrap(rows[0]) is rows[0] or {loop["id"] for loop in loops} == {"mine"}
    _, loops, _ = scan_rows(capsys, tmp_path, [answer.message.model_dump(mode="json") for answer in answers])
    assert [(loop["row"], loop["channel"]) for loop in loops] == expected


@pytest.mark.parametrize("dialect", ["ollama", "generate"])
def test_a_saved_stream_of_ollama_is_one_reply(dialect, tmp_path, capsys):
    with ScriptedModel([Reply(Text(LOOPED))]) as model:
        (tmp_path / "out.ndjson").write_bytes(ask(model.url, dialect).raw)
    status, (loop,), errors = scan(capsys, tmp_path)
    assert (status, loop["length"], errors) == (1, len(LOOPED), "")


def test_a_rows_own_finish_reason_counts(tmp_path, capsys):
    rows = [{"response": SHORT_LOOP, "finish_reason": reason} for reason in ("stop", "length", None, "MAX_TOKENS")]
    assert [loop["row"] for loop in scan_rows(capsys, tmp_path, rows)[1]] == [2, 4]


def test_failed_requests_are_counted_as_skipped(tmp_path, capsys):
    failed = [
        {"custom_id": "a", "response": None, "error": {"code": "batch_expired"}},
        {"custom_id": "b", "response": {"status_code": 429, "body": {"error": {"message": "Slow down."}}}},
        {"custom_id": "c", "result": {"type": "errored", "error": {"type": "overloaded_error"}}},
        {"key": "d", "error": {"code": 500}},
        {"messages": ASKED},
    ]
    status, _, errors = scan_rows(capsys, tmp_path, [*failed, {"custom_id": "e", "response": "Fine."}])
    assert (status, errors) == (0, "Skipped: 5 rows with no output, such as a failed request.\n")
    assert scan_rows(capsys, tmp_path, failed)[0] == 2


def test_an_ambiguous_row_names_the_candidates(tmp_path, capsys):
    rows = [{"answer": "42", "response": LOOPED}]
    status, _, errors = scan_rows(capsys, tmp_path, rows)
    assert status == 2
    assert "choose with --field: answer, response" in errors
    assert scan_rows(capsys, tmp_path, rows, "--field", "response")[0] == 1


@pytest.mark.parametrize("beside", [{}, {"messages": ASKED}, {"prompt": prose(900)}])
def test_output_under_an_unknown_name_is_never_clean(beside, tmp_path, capsys):
    status, _, errors = scan_rows(capsys, tmp_path, [beside | {"id": 1, "story": LOOPED}])
    assert status == 2
    assert "choose one with --field: story" in errors
    write_files(tmp_path, {"fine.txt": "Fine."})
    assert scan(capsys, tmp_path)[0] == 2
    assert scan(capsys, tmp_path, "--field", "story")[0] == 1


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", as_csv([["id", "kind", "story"], [1, "text", LOOPED], [2, "text", LOOPED]])),
        ("a.csv", 'id,response\n1,Fine.\n2,"Fine too.\n3,Fine.\n'),
        ("a.jsonl", jsonl([{"id": 1, "body": LOOPED}])),
        ("a.jsonl", jsonl([{"messages": [{"type": "ai", "data": LOOPED}]}])),
        ("a.jsonl", jsonl([{"response": None, "story": LOOPED}])),
        ("a.json", json.dumps({"response": LOOPED})[:-9]),
    ],
    ids=["a value like a header", "an open quote", "a body", "unknown messages", "an empty output", "cut off"],
)
def test_what_was_not_understood_is_never_clean(name, data, tmp_path, capsys):
    write_files(tmp_path, {name: data, "fine.txt": "Fine."})
    assert scan(capsys, tmp_path)[0] == 2


def test_long_text_beside_the_output_is_mentioned(tmp_path, capsys):
    assert "1 long text in the field story" in scan_rows(capsys, tmp_path, [{"answer": "7", "story": LOOPED}])[2]


def test_fields_may_be_nested_and_several(tmp_path, capsys):
    rows = [{"pages": [{"md": "Fine."}, {"md": LOOPED}], "notes": LOOPED}]
    loops = scan_rows(capsys, tmp_path, rows, "--field", "pages.md", "--field", "notes")[1]
    assert [loop["field"] for loop in loops] == ["pages.md", "notes"]
    assert scan_rows(capsys, tmp_path, rows, "--field", "pages.0.md")[0] == 0
    assert "it has no field note; choose one" in scan_rows(capsys, tmp_path, rows, "--field", "note")[2]


@pytest.mark.parametrize("key", ["prompt", "messages", "request"])
def test_repetition_that_the_prompt_asks_for_is_no_loop(key, tmp_path, capsys):
    messages = [{"role": "user", "content": "Say it 99 times."}]
    prompt = {"prompt": messages[0]["content"], "messages": messages, "request": {"messages": messages}}[key]
    rows = [{key: prompt, "response": BLOCK * 99}, {"response": BLOCK * 99}]
    assert [loop["row"] for loop in scan_rows(capsys, tmp_path, rows)[1]] == [2]


def test_equal_results_are_no_loop(tmp_path, capsys):
    files = {
        "table.csv": as_csv([["id", "response"], *([n, REFUSAL] for n in range(200))]),
        "messages.jsonl": jsonl([{"role": "assistant", "content": REFUSAL}] * 200),
        "samples.jsonl": jsonl([{"prompt": "Go.", "responses": [REFUSAL] * 200}]),
        "columns.json": json.dumps({"response": dict.fromkeys(range(200), REFUSAL)}),
        "strings.json": json.dumps([REFUSAL] * 200),
    }
    write_files(tmp_path, files)
    status, shown = printed(capsys, tmp_path)
    assert (status, shown.splitlines()[-1][:33]) == (0, "0 loops in 1,000 steps of 5 files")


TABLE = [["ID", "Model Output"], ["a", 'Fine, "really".'], ["b", LOOPED]]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("t.csv", as_csv(TABLE)),
        ("t.csv", "\ufeff" + as_csv([["Run 7"], [], *TABLE, ["", ""]], delimiter=";").replace(".\n", ".\r\n")),
        ("t.tsv", as_csv(TABLE, delimiter="\t")),
        ("t", as_csv(TABLE)),
        ("t.json", json.dumps({"run": 7, "rows": [{"id": "a", "output": "Fine."}, {"id": "b", "output": LOOPED}]})),
        ("t.json", json.dumps({"a": {"output": "Fine."}, "b": {"output": LOOPED}}, indent=2)),
        ("t.json", json.dumps({"id": {0: "a", 1: "b"}, "output": {0: "Fine.", 1: LOOPED}})),
    ],
    ids=["csv", "spreadsheet", "tsv", "no ending", "wrapped", "by id", "by column"],
)
def test_a_table_is_read_by_rows(name, data, tmp_path, capsys):
    write_files(tmp_path, {name: data})
    _, (loop,), errors = scan(capsys, tmp_path / name)
    assert (loop["id"], loop["row"], loop["length"], errors) == ("b", 2, len(LOOPED), "")


def test_a_reply_that_is_json_is_one_text(tmp_path, capsys):
    write_files(tmp_path, {"cut.txt": "[" + '{"text": "Page one"},\n' * 900, "lines.txt": '{"seen": true}\n' * 900})
    assert len(scan(capsys, tmp_path)[1]) == 2


def test_a_long_id_is_shown_whole(tmp_path, capsys):
    write_files(tmp_path, {"a.jsonl": jsonl([{"id": "x" * 90, "text": LOOPED}])})
    assert "x" * 90 in printed(capsys, tmp_path)[1]


JSON = st.recursive(
    st.integers() | st.text('a\n],"é') | st.none(), lambda inner: st.dictionaries(st.text("ab"), inner), max_leaves=4
)


@given(st.lists(JSON, max_size=4), st.integers(1, 9), st.sampled_from([None, 1]))
def test_an_array_reads_alike_in_chunks_of_any_size(items, size, indent):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "CHUNK_BYTES", size)
        assert [row.value for row in json_values(io.StringIO(json.dumps(items, indent=indent)))] == items


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv"])
def test_memory_does_not_grow_with_the_file(name, tmp_path):
    rows = [{"prompt": prose(20_000), "response": "Fine."}] * 600
    data = {"a.json": json.dumps(rows), "a.jsonl": jsonl(rows), "a.csv": as_csv([rows[0], *map(dict.values, rows)])}
    write_files(tmp_path, {name: data[name]})
    tracemalloc.start()
    report = Scanner(settings=Settings()).scan(Job(file=str(tmp_path / name), named=True))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.calls[None].count == 600
    assert peak < len(data[name]) / 4

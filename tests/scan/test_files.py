"""Which files are read, and what is said of the others."""

import gzip
import json

from scan_support import LOOPED, as_csv, jsonl, printed, scan, write_files

ROWS = jsonl([{"response": LOOPED}])


def test_a_folder_is_read_whatever_it_is_called(tmp_path, capsys):
    files = {
        "a.json": json.dumps({"response": LOOPED}, indent=2),
        "b.md": LOOPED,
        "c.log": LOOPED,
        "d.log.1": ROWS,
        "e.jsonl.gz": gzip.compress(ROWS),
        "f.gz": gzip.compress(LOOPED.encode()),
        "g.CSV.gz": gzip.compress(as_csv([["output"], [LOOPED]]).encode()),
        "projects/h.txt": LOOPED,
        "sessions/i.jsonl": ROWS,
    }
    write_files(tmp_path, files)
    status, loops, errors = scan(capsys, tmp_path)
    assert (status, [loop["file"] for loop in loops], errors) == (1, [str(tmp_path / name) for name in files], "")
    assert "Skipped: nothing." in printed(capsys, tmp_path)[1]


def test_the_summary_says_what_was_skipped(tmp_path, capsys):
    files = {"a.txt": "Fine.", "b.png": b"\0", "c.png": b"\0", "config.json": '{"seed": 1}', ".git/d.txt": LOOPED}
    write_files(tmp_path, files)
    said = "Skipped: 2 files ending in .png; 1 folder named .git; 1 file with no model output."
    status, shown = printed(capsys, tmp_path)
    assert (status, shown.splitlines()[-2]) == (0, said)
    assert said in scan(capsys, tmp_path)[2]


def test_a_file_that_could_not_be_read_is_never_clean(tmp_path, capsys):
    write_files(tmp_path, {"a.txt": "Fine.", "b.txt": LOOPED.encode("utf-16")})
    status, _, errors = scan(capsys, tmp_path)
    assert status == 2
    assert "b.txt: not a log: it is binary, or text that is not saved as UTF-8" in errors
    write_files(tmp_path, {"c.txt": LOOPED})
    assert scan(capsys, tmp_path)[0] == 1


def test_patterns_are_expanded_unless_they_name_a_file(tmp_path, capsys):
    write_files(tmp_path, {"a.jsonl": ROWS, "[a].jsonl": ROWS, "deep/b.jsonl": ROWS, "c.txt": LOOPED})

    def found(pattern):
        return [loop["file"].removeprefix(str(tmp_path))[1:] for loop in scan(capsys, tmp_path / pattern)[1]]

    assert found("*.jsonl") == ["[a].jsonl", "a.jsonl"]
    assert len(found("**/*.jsonl")) == 3
    assert found("[a].jsonl") == ["[a].jsonl"]
    assert scan(capsys, tmp_path / "*.csv")[0] == 2

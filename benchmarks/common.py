"""What the benchmarks share. They use the tests' made-up samples and helpers."""

import json
import lzma
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

COMMAND = [sys.executable, "-m", "output_loop_guard"]


def read_corpus(folder):
    records = []
    for path in sorted([*folder.glob("*.jsonl"), *folder.glob("*.jsonl.xz")]):
        with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8-sig", newline="\n") as lines:
            records += [json.loads(line) for line in lines if line.strip()]
    if not records:
        sys.exit(f"{folder} holds no .jsonl or .jsonl.xz records")
    return records


def table(headings, rows):
    for row in [headings, ["---"] + ["--:"] * (len(headings) - 1), *rows]:
        print("|", " | ".join("" if cell is None else str(cell) for cell in row), "|")
    print(flush=True)

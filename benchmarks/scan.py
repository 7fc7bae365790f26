"""The speed and memory of `loop-guard scan` in each format, and the command's start-up.

    python benchmarks/scan.py CORPUS [--quick]

It writes the corpus's healthy text as logs in a temporary folder, which needs 1 GB, or 200 MB with --quick.
Speed is by CPU time, start-up included, so that it means the same on a busy machine.
"""

import csv
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import psutil
from common import COMMAND, read_corpus, table
from scan_support import claude_reply, codex_item, dsh_log, jsonl

from output_loop_guard import Detector
from output_loop_guard.compression import zstd


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    peak_megabytes: float


def run(*arguments):
    before, peak = sum(os.times()[2:4]), 0
    with psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    assert process.returncode < 2
    return Cost(sum(os.times()[2:4]) - before, peak / 1e6)


def batch_row(number, text):
    reply = {"model": "m", "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}
    return {"custom_id": str(number), "response": {"status_code": 200, "body": reply}, "error": None}


def claude_rows(number, text):
    use = {"type": "tool_use", "id": f"t{number}", "name": "Read", "input": {"path": f"{number}.py"}}
    result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": "ok"}
    replies = [claude_reply(f"m{number}", block) for block in ({"type": "text", "text": text}, use)]
    return [*replies, {"type": "user", "message": {"role": "user", "content": [result]}}]


def codex_rows(number, text):
    return [
        codex_item(type="message", role="assistant", content=[{"type": "output_text", "text": text}]),
        codex_item(type="function_call", name="read", call_id=f"c{number}", arguments=f'{{"path": "{number}.py"}}'),
        codex_item(type="function_call_output", call_id=f"c{number}", output="ok"),
    ]


def write_csv(file, texts):
    with open(file, "w", encoding="utf-8", errors="replace", newline="") as out:
        csv.writer(out).writerows([("id", "response"), *((n, text.replace("\0", "")) for n, text in enumerate(texts))])


def write_array(file, texts):
    with open(file, "w") as out:
        out.writelines(("," if n else "[") + json.dumps({"id": n, "response": text}) for n, text in enumerate(texts))
        out.write("]")


def lines_of(make_rows, opener=open):
    def write(file, texts):
        with opener(file, "wb") as out:
            out.writelines(jsonl(make_rows(number, text)) for number, text in enumerate(texts))

    return write


def result_rows(number, text):
    return [{"id": number, "prompt": "Go on.", "response": text}]


FORMATS = {
    "Rows of results": ("a.jsonl", lines_of(result_rows)),
    "The same in gzip": ("a.jsonl.gz", lines_of(result_rows, partial(gzip.open, compresslevel=1))),
    "One JSON array": ("a.json", write_array),
    "CSV": ("a.csv", write_csv),
    "Batch API output": ("a.jsonl", lines_of(lambda number, text: [batch_row(number, text)])),
    "Claude Code log": ("a.jsonl", lines_of(claude_rows)),
    "Codex log": ("a.jsonl", lines_of(codex_rows)),
    "DSH log, a delta every 4 characters": ("a.zstd", lines_of(lambda _, text: dsh_log(4, text), zstd.open)),
}


def main(folder):
    corpus = read_corpus(Path(sys.argv[1]))
    texts = [r["text"] for r in corpus if r["label"] == "healthy" and r["text"]][::2]
    megabytes = sum(len(text.encode(errors="replace")) for text in texts) / 1e6
    began = time.process_time()
    for text in texts:
        Detector("text").feed(text)
    alone = time.process_time() - began
    print(f"{len(texts):,} replies, {megabytes:.0f} MB. The detector alone reads {megabytes / alone:.0f} MB/s.\n")

    rows = []
    for name, (file, write) in FORMATS.items():
        write(folder / file, texts)
        cost = run("scan", folder / file)
        speed, ratio = megabytes / cost.cpu_seconds, cost.cpu_seconds / alone
        rows.append([name, f"{speed:.1f}", f"{ratio:.1f}", f"{cost.peak_megabytes:.0f}"])
        (folder / file).unlink()
    table(["Input", "MB of model text a second", "Times the detector alone", "Peak memory, MB"], rows)

    rows = []
    for name in ("Rows of results", "One JSON array", "CSV"):
        file, write = FORMATS[name]
        write(folder / file, texts * round((200 if "--quick" in sys.argv else 1000) / megabytes))
        peak = run("scan", folder / file).peak_megabytes
        rows.append([name, f"{(folder / file).stat().st_size / 1e6:,.0f}", f"{peak:.0f}"])
        (folder / file).unlink()
    table(["Input", "File, MB", "Peak memory, MB"], rows)

    (folder / "small.txt").write_text("A short reply.")
    commands = {"--help": ["--help"], "trips": ["trips"], "scan of a small file": ["scan", folder / "small.txt"]}
    table(
        ["Command", "CPU, ms"],
        [[name, round(1000 * median(run(*words).cpu_seconds for _ in range(9)))] for name, words in commands.items()],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))

"""The speed and memory of `loop-guard scan`, and the command's start-up.

    python benchmarks/scan.py CORPUS

It writes the corpus's healthy text as logs in a temporary folder, which needs 1 GB.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from common import COMMAND, read_corpus, table


def run(*arguments):
    """The seconds that a command takes, and its peak megabytes."""
    began, peak = time.perf_counter(), 0
    with psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.002)
    assert process.returncode < 2
    return time.perf_counter() - began, peak / 1e6


def main(folder):
    from scan_support import dsh_log, jsonl

    from output_loop_guard.compression import zstd

    records = [r for r in read_corpus(Path(sys.argv[1])) if r["label"] == "healthy"][::2]
    megabytes = sum(len(r["text"].encode(errors="replace")) for r in records) / 1e6
    plain = jsonl({"text": r["text"], "channel": r["channel"]} for r in records)
    (folder / "records.jsonl").write_bytes(plain)
    (folder / "many").mkdir()
    with (folder / "dsh.zstd").open("wb") as one:
        for number, record in enumerate(records):
            one.write(frame := zstd.compress(jsonl(dsh_log(4, record["text"] or " "))))
            (folder / "many" / f"{number}.jsonl.zstd").write_bytes(frame)
    names = {
        "records, one core": "records.jsonl",
        "DSH log, one core": "dsh.zstd",
        f"DSH logs, {os.cpu_count()} cores": "many",
    }
    table(
        ["Input", "MB of model text a second"],
        [[name, f"{megabytes / run('scan', folder / path)[0]:.1f}"] for name, path in names.items()],
    )

    rows = []
    with (folder / "big.jsonl").open("wb") as big:
        for size in (100e6, 1e9):
            while big.tell() < size:
                big.write(plain)
            big.flush()
            seconds, peak = run("scan", big.name)
            rows.append([f"{big.tell() / 1e6:,.0f}", f"{seconds:.1f}", f"{peak:.0f}"])
    table(["Log, MB", "Seconds", "Peak memory, MB"], rows)

    (folder / "small.txt").write_text("A short reply.")
    commands = {"--help": ["--help"], "trips": ["trips"], "scan of a small file": ["scan", folder / "small.txt"]}
    table(
        ["Command", "ms"],
        [[name, round(1000 * median(run(*words)[0] for _ in range(9)))] for name, words in commands.items()],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))

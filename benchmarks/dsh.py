"""What the guard costs in the real DSH, and how fast it cuts.

python benchmarks/dsh.py
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from common import COMMAND, table

from output_loop_guard import journal
from output_loop_guard.testing import Raw, Reasoning, Reply, Request, ScriptedModel, Text, render

ROUNDS = 9


def child_start():
    began = time.perf_counter()
    with subprocess.Popen([*COMMAND, "dsh", "child"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(json.dumps({"op": "hello", "protocol": 1, "config": {}}).encode() + b"\n")
        child.stdin.flush()
        assert b"limits" in child.stdout.readline()
        return 1000 * (time.perf_counter() - began)


def main(folder):
    from dsh_support import Dsh, guard_children
    from samples import BLOCK, prose

    dsh = Dsh(folder)
    os.environ["LOOP_GUARD_JOURNAL"] = str(folder / "trips.jsonl")
    rows = []
    for chunks in (20, 20_000):
        request = Request(index=0, method="", path="", headers={}, raw_body=b"", body={})
        reply = Reply(Reasoning(prose(4 * chunks)), Text("Done."))
        events = list(render.messages_events(reply, request, lambda block: block.pieces(4)))
        with ScriptedModel([Raw(events)]) as model, dsh.sdk(model, guard=False) as plain, dsh.sdk(model) as guarded:
            times = {plain: [], guarded: []}
            for _ in range(ROUNDS + 1):
                for harness, spent in times.items():
                    began = time.perf_counter()
                    assert harness.run("Go.").final_response == "Done."
                    spent.append(1000 * (time.perf_counter() - began))
        without, with_guard = (median(spent[1:]) for spent in times.values())
        rows.append([f"{chunks:,}", f"{without:.0f}", f"{with_guard:.0f}", f"{with_guard / without:.2f}"])
    table(["Healthy chunks", "Unguarded, ms", "Guarded, ms", "Ratio"], rows)

    loops = [Reply(Reasoning(prose(200 + 13 * n) + "\n", loop=BLOCK), chunks_per_second=400) for n in range(ROUNDS)]
    with (
        ScriptedModel([step for loop in loops for step in (loop, Reply(Text("Done.")))]) as model,
        dsh.sdk(model) as harness,
    ):
        steps = [next(e for e in harness.run("Go.").events if e["type"] == "assistant/message") for _ in loops]
        megabytes = guard_children(psutil.Process())[0].memory_info().rss / 1e6
    seen = [sum(len("".join(record.get("texts", ()))) for record in step["data"]["stream"]) for step in steps]
    past = [chars - trip["seen_at"] for chars, trip in zip(seen, journal.read(folder / "trips.jsonl"), strict=True)]
    print(f"At 400 chunks a second, at most {max(past)} characters got past a verdict.")
    print(f"The child starts in {median(child_start() for _ in range(ROUNDS)):.0f} ms. It takes {megabytes:.0f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))

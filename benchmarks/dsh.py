"""What the guard costs in the real DSH, and how fast it cuts.

python benchmarks/dsh.py
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from common import COMMAND, table
from dsh_support import Dsh, events, guard_children
from samples import BLOCK, prose
from scripts import LOOPS

from output_loop_guard.hosts import journal
from output_loop_guard.hosts.dsh.child import PROTOCOL
from output_loop_guard.testing import Raw, Reasoning, Reply, Request, ScriptedModel, Text, render

ROUNDS = 9


def child_start():
    began = time.perf_counter()
    with subprocess.Popen([*COMMAND, "dsh", "child"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(json.dumps({"op": "hello", "protocol": PROTOCOL, "config": {}}).encode() + b"\n")
        child.stdin.flush()
        assert b"ready" in child.stdout.readline()
        return 1000 * (time.perf_counter() - began)


def cpu_seconds(harness):
    """What DSH and the guard's child have used so far."""
    runtime = psutil.Process(harness.client._proc.pid)
    return sum(sum(process.cpu_times()[:2]) for process in (runtime, *runtime.children(recursive=True)))


def healthy_turns(dsh, chunks):
    request = Request(index=0, method="", path="", headers={}, raw_body=b"", body={})
    reply = Reply(Reasoning(prose(4 * chunks)), Text("Done."))
    stream = list(render.messages_events(reply, request, lambda block: block.pieces(4)))
    with ScriptedModel([Raw(stream)]) as model, dsh.sdk(model, guard=False) as plain, dsh.sdk(model) as guarded:
        wall, cpu = {plain: [], guarded: []}, {plain: [], guarded: []}
        for _ in range(ROUNDS + 1):
            for harness in wall:
                used, began = cpu_seconds(harness), time.perf_counter()
                assert harness.run("Go.").final_response == "Done."
                wall[harness].append(1000 * (time.perf_counter() - began))
                cpu[harness].append(cpu_seconds(harness) - used)
    without, with_guard = (median(spent[1:]) for spent in wall.values())
    cpu_ratio = sum(cpu[guarded][1:]) / sum(cpu[plain][1:])
    return [f"{chunks:,}", f"{without:.0f}", f"{with_guard:.0f}", f"{with_guard / without:.2f}", f"{cpu_ratio:.2f}"]


def past_the_verdict(sdk, loops, path):
    """The most characters that DSH received after the point at which a loop was certain."""
    script = [reply for loop in loops for reply in (loop, Reply(Text("Done.")))]
    with ScriptedModel(script) as model, sdk(model, journal=str(path)) as harness:
        streams = [events(harness.run("Go."), "assistant/message")[0]["stream"] for _ in loops]
    looped = [[run for run in stream if run.get("index") == 0] for stream in streams]
    seen = [sum(len("".join(run.get("texts") or run["args"])) for run in runs) for runs in looped]
    return max(chars - trip["seen_at"] for chars, trip in zip(seen, journal.read(path), strict=True))


def main(folder):
    dsh = Dsh(folder)
    headings = ["Healthy chunks", "Unguarded, ms", "Guarded, ms", "Ratio", "Ratio of CPU time"]
    table(headings, [healthy_turns(dsh, chunks) for chunks in (20, 20_000)])

    paced = [Reply(Reasoning(prose(200 + 13 * n) + "\n", loop=BLOCK), chunks_per_second=400) for n in range(ROUNDS)]
    rows = [
        ["Reasoning, 400 chunks a second", past_the_verdict(dsh.sdk, paced, folder / "paced")],
        [
            "Tool arguments, unthrottled, OpenAI-style route",
            past_the_verdict(dsh.openai_sdk, [LOOPS["tool"]] * ROUNDS, folder / "fast"),
        ],
    ]
    table(["Loop", "Most characters past the verdict"], rows)

    with ScriptedModel([Reply(Text("Done."))]) as model, dsh.sdk(model) as harness:
        harness.run("Go.")
        megabytes = guard_children()[0].memory_info().rss / 1e6
    print(f"The child starts in {median(child_start() for _ in range(ROUNDS)):.0f} ms. It takes {megabytes:.0f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))

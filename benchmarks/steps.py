"""How well stuck agents are told from healthy ones, and what judging a history costs.

    python benchmarks/steps.py [FOLDER]

FOLDER holds labelled runs as JSON lines; docs/steps.md gives the format. Without it, only the cost is measured.
"""

import argparse
import json
import random
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from common import read_corpus, table

from output_loop_guard import Call, Step, StepDetector
from output_loop_guard.core.steps import WINDOW_STEPS, Patience

NOTICES = (3, 4, 5)
STOPS = (9, 10, 12)
"""Below 9, the model would have fewer than three steps in which to act on the firmer notice."""
MAX_FALSE_NOTICES = 2.5 / 1000
MAX_FALSE_STOPS = 0.25 / 1000
"""A quarter of what is tolerable, because other agents will be less kind to the rules than those they were tuned on."""
MIN_STEPS = 11
"""A source whose runs are all shorter than this was cut off before a stop could come, and is not scored."""
HISTORY_CHARS = 4_000_000


@dataclass(frozen=True)
class Outcome:
    """The first step of a run, from its onset on, that got a verdict, and the first that got a stop."""

    run: dict
    notice: int | None
    stop: int | None


def replay(run, patience, flags):
    detector, notice = StepDetector(patience=patience), None
    for index, step in enumerate(run["steps"]):
        if step.get("user"):
            detector.reset()
        calls = [Call(c["name"], c["arguments"], c["result"], c["error"] if flags else None) for c in step["calls"]]
        verdict = detector.feed(Step(step["text"], calls))
        if verdict and index >= (run["onset"] or 0):
            notice = index if notice is None else notice
            if verdict.level == "stop":
                return Outcome(run, notice, index)
    return Outcome(run, notice, None)


def labelled(outcomes, label):
    return [outcome for outcome in outcomes if outcome.run["label"] == label]


def count(outcomes, level):
    return sum(getattr(outcome, level) is not None for outcome in outcomes)


def choose(outcomes_by_patience, left_out):
    """The patience that catches most on the other sources within the limits. A tie goes to the more patient."""

    def merit(patience):
        outcomes = [outcome for outcome in outcomes_by_patience[patience] if outcome.run["source"] != left_out]
        stuck, healthy = labelled(outcomes, "stuck"), labelled(outcomes, "healthy")
        return (
            count(healthy, "stop") <= MAX_FALSE_STOPS * len(healthy),
            count(healthy, "notice") <= MAX_FALSE_NOTICES * len(healthy),
            count(stuck, "notice") + count(stuck, "stop"),
            patience.stop + patience.notice,
        )

    return max(outcomes_by_patience, key=merit)


def row(name, patience, outcomes):
    cells = [name, patience and f"{patience.notice}, {patience.stop}"]
    for label in ("stuck", "healthy", "recovered"):
        group = labelled(outcomes, label)
        cells.append(f"{len(group)}: {count(group, 'notice')}, {count(group, 'stop')}")
    delays = [each.notice - each.run["onset"] for each in labelled(outcomes, "stuck") if each.notice is not None]
    return [*cells, statistics.median(delays) if delays else None]


def accuracy(runs):
    sources = sorted({run["source"] for run in runs if len(run["steps"]) >= MIN_STEPS})
    runs = [run for run in runs if run["source"] in sources]
    grid = [Patience(notice, stop) for notice in NOTICES for stop in STOPS]
    for flags in (True, False):
        outcomes = {patience: [replay(run, patience, flags) for run in runs] for patience in grid}
        rows, held_out = [], []
        for source in sources:
            patience = choose(outcomes, source)
            own = [outcome for outcome in outcomes[patience] if outcome.run["source"] == source]
            rows.append(row(source, patience, own))
            held_out += own
        rows += [row("all, held out", None, held_out), row("all, as shipped", Patience(), outcomes[Patience()])]
        print(f"{'With' if flags else 'Without'} error flags. Cells read runs: noticed, stopped.")
        print(f"On all sources, the choice is {choose(outcomes, None)}.\n")
        table(["Source left out", "Notice, stop at", "Stuck", "Healthy", "Recovered", "Median delay"], rows)


def history(steps, calls, equal=False, error=False, chars=HISTORY_CHARS):
    """Made-up steps whose results add up to `chars`, as the JSON that a request would carry."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghilmnoprstu", k=rng.randint(2, 9))) for _ in range(3000)]
    lines = [f"{n}: {' '.join(rng.choices(words, k=7))}\n" for n in range(3000)]
    size = chars // steps // calls

    def call(step, position):
        seed = position if equal else step * calls + position
        result = "".join(random.Random(seed).choices(lines, k=size // 40 + 1))[:size]
        return ["bash", json.dumps({"command": f"cat {seed}.txt"}), f"{result}\n{step}ms", error]

    return json.dumps([[call(step, position) for position in range(calls)] for step in range(steps)])


def cost():
    rows = []
    for name, body in {
        "4 huge results": history(4, 1),
        "5,000 small steps": history(5000, 1),
        "100 steps, all new": history(100, 1),
        "100 steps, all the same": history(100, 1, equal=True),
        "100 steps, all failing": history(100, 1, error=True),
        "100 failures short enough to read whole (0.2 MB)": history(100, 1, error=True, chars=230_000),
        "100 steps of 3 short failures (0.1 MB)": history(100, 3, error=True, chars=90_000),
        "100 steps of 3 calls, all failing": history(100, 3, error=True),
        "100 steps of 6 calls, all new": history(100, 6),
        "100 steps of 6 calls, all the same": history(100, 6, equal=True),
        "100 steps of 100 calls": history(100, 100),
    }.items():
        parsing, judging = [], []
        for _ in range(9):
            start = time.process_time()
            parsed = json.loads(body)  # anew each time, since a string remembers its hash
            parsing.append(time.process_time() - start)
            steps = [Step(calls=[Call(*call) for call in calls]) for calls in parsed[-WINDOW_STEPS:]]
            start = time.process_time()
            detector = StepDetector()
            for step in steps:
                detector.feed(step)
            judging.append(time.process_time() - start)
        judged = statistics.median(judging)
        rows.append([name, f"{judged * 1000:.1f}", f"{judged / statistics.median(parsing):.1f}"])
    table(["A history of 4 MB", "CPU ms to judge", "Ratio to `json.loads`"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    if folder := parser.parse_args().folder:
        accuracy(read_corpus(folder))
    cost()

"""Fits the detector's thresholds, and writes them to src/output_loop_guard/detect/thresholds.json.

    python benchmarks/calibrate.py CORPUS [--files FOLDER ...] [--cache FILE]

CORPUS is as for accuracy.py. Text files under each FOLDER count as healthy tool arguments. The made-up cases of the
tests are always added. Every example is measured once, with no thresholds. Then each row of each table in turn takes
the values that cost least, given the other rows, where misses, late cuts and false trips all have a price.
"""

import argparse
import json
import math
import pickle
import random
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from common import read_corpus

from output_loop_guard.detect import Detector, judge

MADE_UP = "made-up"
LONG_CHARS = 8000
LOOP_CHARS = 30_000
"""A loop is followed this far."""
CHARS = np.round(np.geomspace(200, 60_000, 52), -1)
COPIES = np.array([1.5, 1.75, 2, 2.3, 2.6, 3, 3.5, 4, 5, 6, 8, 10, 13, 17, 22, 30, 40, 60, 90])
SMOOTHING = (0.1, 0.2, 0.4, 0.2, 0.1)
"""A value is priced together with its neighbours, so that it keeps its distance from the examples on both sides."""
FORMALITY = {"code": 2, "data": 4}
"""Where there are no examples, code and data are taken to repeat this much more than prose."""
MADE_UP_WEIGHT = 3
"""A made-up case stands for a whole kind of output."""


@dataclass(frozen=True)
class Table:
    """What mistakes cost in one table of thresholds. A missed loop costs 1."""

    false_trip: float
    lateness: float
    """The price of each doubling of the lag."""
    usual: tuple[float, float]
    """A row stays near these values unless the examples pull it away."""


TABLES = {
    "reasoning": Table(false_trip=1.5, lateness=0.07, usual=(3000, 4)),
    "answer": Table(false_trip=3, lateness=0.06, usual=(8000, 6)),
    "eager": Table(false_trip=3, lateness=0.05, usual=(3000, 4)),
    "truncated": Table(false_trip=0.15, lateness=0, usual=(1500, 3)),
}


@dataclass
class Example:
    source: str
    channel: str
    onset: int | None
    """None if it is healthy."""
    chars: int
    deadline: float = math.inf
    """The lag within which a made-up loop must be cut."""
    quick: bool = True
    """Whether the quicker tables must pass it too, if it is healthy."""
    weight: float = 1
    name: str = ""
    looks: dict = field(default_factory=dict)
    """By row: the offset, length, distinct characters, bounds and waits of each run that a look found."""
    ends: list = field(default_factory=list)
    """The same for each place where the text is taken to hit the token limit."""


class Recorder(Detector):
    """A detector that never trips, looks as often as it may, and notes what it sees."""

    def __init__(self, channel, prompt):
        super().__init__(channel, prompt)
        self.seen = {}
        self._take, self._measures.take = self._measures.take, self._note
        self._judge.needed_chars = lambda run, truncated=False: 1.05 * run.chars if run.copies > 1.9 else math.inf

    def _note(self, text, end, stretch):
        runs = self._take(text, end, stretch)
        for run in runs:
            low, high = judge.bounds(run)
            if run.chars >= max(low, CHARS[0]) and run.chars >= self._judge.allowed_chars(run, text[-run.chars :]):
                promised = run.chars < self._judge.wait_chars(run, text[-min(run.chars, 4000) :])
                found = (end, run.chars * run.density, run.distinct_chars * run.density, run.chars >= high, promised)
                self.seen.setdefault(judge.row_of(run), []).append(found)
        return runs


def measure(record):
    text, onset = record["text"], record["onset"] if record["label"] == "loop" else None
    extras = {key: record[key] for key in ("deadline", "quick", "weight") if key in record}
    example = Example(record["source"], record["channel"], onset, len(text), name=record.get("id", ""), **extras)
    rng = random.Random(len(text))
    if onset is None:
        limits = sorted(rng.randrange(len(text) + 1) for _ in range(4))
    else:
        limits = [int(min(len(text), onset + LOOP_CHARS, onset + 0.75 * example.deadline))]
    recorder, at = Recorder(record["channel"], record.get("prompt")), 0
    for limit in limits:
        recorder.feed(text[at:limit])
        at, seen, recorder.seen = limit, recorder.seen, {}
        recorder.finish(truncated=True)
        example.ends.append({row: np.array(found) for row, found in recorder.seen.items()})
        recorder.seen = seen
    recorder.feed(text[at : len(text) if onset is None else onset + LOOP_CHARS])
    example.looks = {row: np.array(found) for row, found in recorder.seen.items()}
    return example


def made_up(seeds=range(100, 103)):
    """The tests' cases, on other seeds. Each loop has a deadline a little inside the one that the tests set."""
    import repetition
    import samples

    def record(name, channel, text, seed, **more):
        lead, is_loop = samples.prose(700 + 53 * seed % 400, seed) + ".\n", "deadline" in more
        text = text if is_loop else text + "\n" + samples.prose(600)
        lead, text = map(repetition.escaped, (lead, text)) if channel == "tool" else (lead, text)
        more |= {"label": "loop" if is_loop else "healthy", "onset": len(lead)}
        return {"id": name, "source": MADE_UP, "channel": channel, "text": lead + text} | more

    for seed in seeds:
        answer = ("text", "tool")[seed % 2]
        for channel, soon, late in (("reasoning", 1500, 5500), (answer, 9000, 9000)):
            for name, text in repetition.healthy_anywhere(seed).items():
                yield record(name, channel, text, seed)
            for pool, lines in repetition.FILLER.items():
                text = repetition.filler(pool, seed, channel, gap=("\n\n", "\n")[seed % 2])
                yield record(pool, channel, text, seed, deadline=max(soon, 5 * len("\n\n".join(lines))))
            for name, text in repetition.near_repeats(seed).items():
                yield record(name, channel, text, seed, deadline=late)
            for name, text in repetition.counters(seed).items():
                yield record(name, channel, text, seed, deadline=15_000)
        for unit in repetition.CYCLES:
            yield record("cycle", "reasoning", unit * 200, seed, deadline=560)
        yield record(
            "cycle of calls", "reasoning", "Let me call edit_file(path).\nrun_tests()\n" * 200, seed, deadline=1200
        )
        for name, text in repetition.healthy_answers(seed).items():
            yield record(name, answer, text, seed, quick=False)
    for case in repetition.read_cases("field-cases").values():
        deadline = 15_000 if case.get("kind") == "counter" else 5500 if case["channel"] == "reasoning" else 9000
        yield case | {"source": MADE_UP, "deadline": deadline, "quick": case["channel"] == "reasoning", "weight": 2}


def real_files(folders, each_kind=60):
    """A sample of each kind of text file that is short enough for a model to write."""
    kinds = {}
    for path in sorted(path for folder in folders for path in folder.rglob("*.*")):
        if path.is_file() and 2000 < path.stat().st_size < 50_000:
            kinds.setdefault(path.suffix, []).append(path)
    for paths in kinds.values():
        for path in random.Random(0).sample(paths, min(len(paths), each_kind)):
            try:
                text = json.dumps({"content": path.read_text(encoding="utf-8")}, ensure_ascii=False)
            except (OSError, UnicodeError):
                continue
            yield {"id": str(path), "source": "files", "channel": "tool", "label": "healthy", "text": text}


def read_examples(args):
    if args.cache and args.cache.exists():
        return [Example(**fields) for fields in pickle.loads(args.cache.read_bytes())]
    examples = list(map(measure, [*read_corpus(args.corpus), *real_files(args.files), *made_up()]))
    if args.cache:
        args.cache.write_bytes(pickle.dumps(list(map(vars, examples))))
    return examples


def weight_of(example, table):
    """How much `example` counts in `table`."""
    reasoning, loop = example.channel == "reasoning", example.onset is not None
    if example.source == MADE_UP:
        if table in ("reasoning", "answer"):
            return MADE_UP_WEIGHT * example.weight * (reasoning == (table == "reasoning"))
        return example.quick * (reasoning if loop else 1)
    long = loop and example.chars - example.onset >= LONG_CHARS
    if table == "reasoning" and not reasoning:  # there are few loops in reasoning, and those in answers look alike
        return 0.3 * long if loop else 0.1 * (example.source != "files")
    if table == "answer":  # a short loop is stopped at the token limit
        return (1 if long else 0.3) * (0.5 if reasoning else 1) if loop else 0.1 if reasoning else 1
    return 0.2 if example.source == "files" or (table == "eager" and reasoning) else 1


def trip_offsets(looks, promise):
    """Where a row trips on these looks, for every pair of `COPIES` and `CHARS`."""
    offsets, chars, distinct, past_bound, promised = looks.T
    spare = np.where(past_bound > 0, np.inf, chars - COPIES[:, None] * distinct)
    reached = np.maximum.accumulate(np.where(promised * promise > 0, -np.inf, spare), axis=1)
    at = np.array([np.searchsorted(each, CHARS) for each in reached])
    # A live detector plans a look for the moment when a threshold is reached, which lies between two of these.
    excess = np.take_along_axis(reached, np.minimum(at, len(offsets) - 1), axis=1) - CHARS
    earliest = np.append(offsets[0], offsets)[at]
    return np.where(at < len(offsets), np.maximum(np.append(offsets, 0)[at] - excess, earliest), np.inf).astype("f4")


def unusual(table, row, pair):
    """The price of each value's distance from the usual one. Phrases have a second pair, for long and loose runs."""
    measure, material = row.split()
    chars, copies = table.usual
    if measure == "phrases":
        chars, copies = (6 * chars, 0.75 * copies) if pair else (chars, 2 * copies)
    if measure == "cycle" and material != "data":
        chars, copies = chars / 3, copies * 0.6
    elif measure != "counter":
        chars, copies = (value * FORMALITY.get(material, 1) for value in (chars, copies))
    return 0.18 * (np.log(CHARS / chars) ** 2 + np.log(COPIES / copies)[:, None] ** 2)


def fit_table(examples, name):
    table = TABLES[name]
    cases = [
        (example, looks, weight / len(sets))
        for example in examples
        if (weight := weight_of(example, name))
        for sets in [example.ends if name == "truncated" else [example.looks]]
        for looks in sets
        if looks
    ]
    weights = np.array([weight for _, _, weight in cases])
    onsets = np.array([np.nan if example.onset is None else example.onset for example, _, _ in cases])
    deadlines = np.array([math.inf if name == "truncated" else example.deadline for example, _, _ in cases])
    members, offsets = {}, {}
    for at, (_, looks, _) in enumerate(cases):
        for row, found in looks.items():
            trips = trip_offsets(found, promise=name == "answer")
            for pair in range(2 if row.startswith("phrases") else 1):
                members.setdefault((row, pair), []).append(at)
                offsets.setdefault((row, pair), []).append(trips)
    offsets = {row: np.stack(each, axis=-1) for row, each in offsets.items()}

    def cost(trips, at):
        lags = np.maximum(np.nan_to_num(trips - onsets[at], posinf=1e9), 400)
        late = np.minimum(table.lateness * np.log2(lags / 400), 0.8)
        missed = np.where(
            lags >= 1e9, 1, np.where(lags > deadlines[at], 0.8 + late / 5, late / (1 + 4 * (deadlines[at] < 1e9)))
        )
        return np.where(np.isnan(onsets[at]), table.false_trip * (trips < np.inf), missed) @ weights[at]

    chosen = dict.fromkeys(sorted(members), (len(COPIES) - 1, len(CHARS) - 1))
    for _ in range(4):
        for row, at in members.items():
            others = np.full(len(cases), np.inf)
            for other in chosen.keys() - {row}:
                others[members[other]] = np.minimum(others[members[other]], offsets[other][chosen[other]])
            costs = cost(np.minimum(offsets[row], others[at]), at)
            for axis in (0, 1):
                costs = np.apply_along_axis(
                    lambda line: np.convolve(np.pad(line, 2, "edge"), SMOOTHING, "valid"), axis, costs
                )
            chosen[row] = np.unravel_index(
                np.argmin(costs + unusual(table, *row)),
                costs.shape,
            )
    rows = {}
    for (row, _), (copies, chars) in chosen.items():
        rows.setdefault(row, []).append([int(CHARS[chars]), float(COPIES[copies])])
    return rows


def fit(examples):
    return {name: fit_table(examples, name) for name in TABLES}


def write(thresholds):
    tables = [
        f'  "{name}": {{\n' + ",\n".join(f'    "{row}": {values}' for row, values in rows.items()) + "\n  }"
        for name, rows in thresholds.items()
    ]
    Path(judge.__file__).with_name("thresholds.json").write_text("{\n" + ",\n".join(tables) + "\n}\n")


def parser(description):
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("corpus", type=Path)
    result.add_argument("--files", type=Path, nargs="*", default=[], help="folders of healthy text files")
    result.add_argument("--cache", type=Path, help="keeps the measurements; delete it when a measure changes")
    return result


if __name__ == "__main__":
    write(fit(read_examples(parser(__doc__).parse_args())))

"""Scores the detector on sources that its thresholds were not fitted to, beside llm-degen-guard.

    python benchmarks/accuracy.py CORPUS [--files FOLDER ...] [--cache FILE] [--plot docs/accuracy.png]

CORPUS is a folder of .jsonl or .jsonl.xz files. A record has `text`, `channel`, `source` and `label`
(`loop` or `healthy`), may have `prompt`, and if it is a loop has `kind` and `onset`.

Each source is left out in turn: the thresholds are fitted to the others, and the real detector then reads it.
With --shipped, the shipped thresholds are scored instead, which is right for a corpus that is new to them.
"""

import random
from pathlib import Path
from statistics import median

import calibrate
from common import read_corpus, table
from degen_guard import DegenGuard

from output_loop_guard.detect import Detector, judge

LEVELS = ("cautious", "default", "eager")
PEER = "llm-degen-guard"
LONG_CHARS = 8000
QUOTED = {
    "JavaScript plugin": (0.9, 30.5),
    "gemini-cli 0.61": (4.9, 40.7),
    "oh-my-pi 18.2": (2.0, 67.2),
    "dsh-loop-guard": (9.1, 81.1),
    "dsh-reasoning-loop-guard": (30.0, 89.9),
}
"""False trips and caught, as measured elsewhere with each peer's defaults."""
HEADINGS = ["", "Loops", "Healthy", "Caught %", "Stopped %", "Long caught %", "False trips", "Lag", "Waste %"]


def trips(record):
    """Where each detector trips in mid-stream, if it does, and whether it gives a verdict at a token limit."""
    text = record["text"]
    limit = len(text) if record["label"] == "loop" else random.Random(text).randrange(len(text) + 1)
    record["trips"], record["at limit"] = {}, {}
    for level in LEVELS:
        detector = Detector(record["channel"], record.get("prompt"), sensitivity=level)
        detector.feed(text[:limit])
        record["at limit"][level] = bool(detector.finish(truncated=True))
        loop = detector.feed(text[limit:])
        record["trips"][level] = loop and loop.seen_at
    feed = DegenGuard().feed
    record["trips"][PEER] = next((at + 4 for at in range(0, len(text), 4) if feed(text[at : at + 4])[0]), None)
    record["at limit"][PEER] = bool(record["trips"][PEER])


def scores(records, name):
    loops = [(r["trips"][name], r["onset"], len(r["text"])) for r in records if r["label"] == "loop"]
    healthy = [bool(r["trips"][name]) for r in records if r["label"] != "loop"]
    long = [bool(trip) for trip, onset, size in loops if size - onset >= LONG_CHARS]
    lags = [max(0, trip - onset) for trip, onset, _ in loops if trip]
    spent = sum(max(0, (trip or size) - onset) for trip, onset, size in loops)

    def share(part, whole, scale=100, digits=1):
        return round(scale * part / whole, digits) if whole else None

    return [
        len(loops),
        len(healthy),
        share(len(lags), len(loops)),
        share(sum(r["at limit"][name] for r in records if r["label"] == "loop"), len(loops)),
        share(sum(long), len(long)),
        share(sum(healthy), len(healthy), 1000, 2),
        round(median(lags)) if lags else None,
        share(spent, sum(size - onset for _, onset, size in loops)),
    ]


def plot(records, path):
    from matplotlib import pyplot, ticker

    def point(name):
        row = scores(records, name)
        return max(row[5], 0.05), row[3]

    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    ours = {level: point(level) for level in LEVELS}
    peer = {PEER: point(PEER)}
    axes.plot(*zip(*ours.values(), strict=True), "o-", label="output-loop-guard (sources left out)")
    axes.plot(*zip(*peer.values(), strict=True), "s", label="peer (measured)")
    axes.plot(*zip(*QUOTED.values(), strict=True), "o", color="grey", fillstyle="none", label="peer (quoted figure)")
    for name, place in (ours | peer | QUOTED).items():
        axes.annotate(name, place, xytext=(0, -13), textcoords="offset points", ha="center", fontsize=8)
    axes.set(xscale="log", xlabel="False trips per 1,000 healthy outputs", ylabel="Loops stopped, %", ylim=(20, 102))
    axes.margins(x=0.12)
    axes.xaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False, fontsize=8)
    figure.savefig(path, dpi=120)


def main():
    parser = calibrate.parser(__doc__)
    parser.add_argument("--shipped", action="store_true", help="score the shipped thresholds")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    records = read_corpus(args.corpus)
    examples = [] if args.shipped else calibrate.read_examples(args)
    sources = {
        source: [r for r in records if r["source"] == source] for source in sorted({r["source"] for r in records})
    }
    for source, members in sources.items():
        if examples:
            judge.THRESHOLDS.update(calibrate.fit([example for example in examples if example.source != source]))
        for record in members:
            trips(record)
    table(HEADINGS, [[name, *scores(records, name)] for name in (*LEVELS, PEER)])
    groups = {
        "reasoning": [r for r in records if r["channel"] == "reasoning"],
        "answers": [r for r in records if r["channel"] != "reasoning"],
    }
    groups |= {
        kind: [r for r in records if r.get("kind") == kind]
        for kind in sorted({r.get("kind") for r in records} - {None})
    }
    for name, rows in (("default", groups | sources), (PEER, groups)):
        table([name, *HEADINGS[1:]], [[group, *scores(members, name)] for group, members in rows.items()])
    healthy = [r["at limit"]["default"] for r in records if r["label"] != "loop"]
    print(f"Verdicts on healthy output cut off at random: {1000 * sum(healthy) / len(healthy):.1f} in 1,000")
    if args.plot:
        plot(records, args.plot)


if __name__ == "__main__":
    main()

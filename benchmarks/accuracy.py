"""Scores the detector on a labelled corpus, beside llm-degen-guard.

    python benchmarks/accuracy.py CORPUS [--aside SOURCE ...] [--plot docs/accuracy.png]

CORPUS is a folder of .jsonl or .jsonl.xz files. A record has `text`, `channel`, `source` and `label`
(`loop` or `healthy`), may have `prompt`, and if it is a loop has `kind` and `onset`.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from common import read_corpus, table
from degen_guard import DegenGuard

from output_loop_guard import Detector

LEVELS = ("cautious", "default", "eager")
LONG_CHARS = 8000
QUOTED = {
    "JavaScript plugin": (0.9, 30.5),
    "gemini-cli 0.61": (4.9, 40.7),
    "oh-my-pi 18.2": (2.0, 67.2),
    "dsh-loop-guard": (9.1, 81.1),
    "dsh-reasoning-loop-guard": (30.0, 89.9),
}
"""False trips and caught, as measured elsewhere with each peer's defaults."""
HEADINGS = ["", "Loops", "Healthy", "Caught %", "Long caught %", "False trips per 1,000", "Lag", "Waste %"]


def trips(record):
    """Where each detector trips, if it does."""
    text = record["text"]
    found = {}
    for level in LEVELS:
        loop = Detector(record["channel"], record.get("prompt"), sensitivity=level).feed(text)
        found[level] = loop and loop.seen_at
    feed = DegenGuard().feed
    found["llm-degen-guard"] = next((at + 4 for at in range(0, len(text), 4) if feed(text[at : at + 4])[0]), None)
    return found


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
        share(sum(long), len(long)),
        share(sum(healthy), len(healthy), 1000, 2),
        round(median(lags)) if lags else None,
        share(spent, sum(size - onset for _, onset, size in loops)),
    ]


def plot(records, path):
    from matplotlib import pyplot, ticker

    def point(name):
        row = scores(records, name)
        return max(row[4], 0.05), row[2]

    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    ours = {level: point(level) for level in LEVELS}
    peer = {"llm-degen-guard": point("llm-degen-guard")}
    axes.plot(*zip(*ours.values(), strict=True), "o-", label="output-loop-guard (measured)")
    axes.plot(*zip(*peer.values(), strict=True), "s", label="peer (measured)")
    axes.plot(*zip(*QUOTED.values(), strict=True), "o", color="grey", fillstyle="none", label="peer (quoted figure)")
    for name, place in (ours | peer | QUOTED).items():
        axes.annotate(name, place, xytext=(0, -13), textcoords="offset points", ha="center", fontsize=8)
    axes.set(xscale="log", xlabel="False trips per 1,000 healthy outputs", ylabel="Loops caught, %", ylim=(20, 102))
    axes.margins(x=0.12)
    axes.xaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center left", frameon=False)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument(
        "--aside", nargs="*", default=["arena-hard", "mip-overthinking"], help="sources to report apart"
    )
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    records = read_corpus(args.corpus)
    with ProcessPoolExecutor() as pool:
        for record, found in zip(records, pool.map(trips, records, chunksize=100), strict=True):
            record["trips"] = found
    table(HEADINGS, [[name, *scores(records, name)] for name in (*LEVELS, "llm-degen-guard")])
    groups = {
        "tuned on": [r for r in records if r.get("source") not in args.aside],
        "set aside": [r for r in records if r.get("source") in args.aside],
    }
    for key in ("kind", "channel"):
        groups |= {
            value: [r for r in records if r.get(key) == value]
            for value in sorted({r.get(key) for r in records} - {None})
        }
    for name in ("default", "llm-degen-guard"):
        table([name, *HEADINGS[1:]], [[group, *scores(members, name)] for group, members in groups.items()])
    if args.plot:
        plot(records, args.plot)


if __name__ == "__main__":
    main()

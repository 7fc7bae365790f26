"""The detector's CPU and memory, beside llm-degen-guard.

python benchmarks/detector.py CORPUS
"""

import random
import sys
import sysconfig
import time
from functools import partial
from pathlib import Path

import psutil
from common import read_corpus, table
from degen_guard import DegenGuard

from output_loop_guard import Detector

CHARS = 500_000


def nanoseconds(make, texts, size, rounds=2):
    """CPU a character, with a new detector for each text. The best of several rounds."""
    best = float("inf")
    for _ in range(rounds):
        spent = 0
        for text in texts:
            deltas = [text[at : at + size] for at in range(0, len(text), size)]
            began = time.process_time_ns()
            feed = make().feed
            for delta in deltas:
                feed(delta)
            spent += time.process_time_ns() - began
        best = min(best, spent)
    return best / sum(map(len, texts))


def main():
    import samples

    healthy = [r for r in read_corpus(Path(sys.argv[1])) if r["label"] == "healthy"]
    thoughts = [r["text"] for r in healthy if r["channel"] == "reasoning"]
    ours = peer = 0
    for part in range(20):  # in turns, so that a change in the machine's load falls on both
        texts = thoughts[part::20]
        weight = sum(map(len, texts)) / sum(map(len, thoughts))
        ours += weight * nanoseconds(partial(Detector, "reasoning"), texts, 4, rounds=1)
        peer += weight * nanoseconds(DegenGuard, texts, 4, rounds=1)
    print(f"Healthy reasoning by 4: {ours:.0f} ns a character; llm-degen-guard {peer:.0f}, {peer / ours:.1f} times\n")

    # With this tolerance nothing trips, so repetitive input is measured at its most costly, while the detector waits.
    text = partial(Detector, "text", tolerate_chars=10 * CHARS)
    inputs = {name: getattr(samples, name)(CHARS) for name in ("prose", "chinese", "code", "grid")}
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    inputs["python"] = "".join(path.read_text(encoding="utf-8") for path in modules)[:CHARS]
    inputs["moves"] = "".join(random.Random(0).choices(["U\n", "D\n", "L\n", "R\n"], k=CHARS // 2))
    inputs["filler"] = samples.shuffled(samples.ENGLISH_FILLER, CHARS)[:CHARS]
    inputs["counter"] = "".join(f"{n}, " for n in range(CHARS // 4))[:CHARS]
    inputs["cycle"] = samples.BLOCK * (CHARS // len(samples.BLOCK))
    rows = []
    for name, whole in inputs.items():
        rows.append(row := [name])
        for chars, size in (10_000, 1), (10_000, 4), (100_000, 4), (CHARS, 4), (CHARS, CHARS):
            streams = [whole[at : at + chars] for at in range(0, len(whole), chars)]  # the same text in every column
            row.append(round(nanoseconds(text, streams, size, rounds=1)))
    table(["ns a character", "10 kB by 1", "10 kB by 4", "100 kB by 4", "500 kB by 4", "500 kB at once"], rows)

    print(f"A reply of 100 characters: {nanoseconds(text, [inputs['prose'][:100]] * 2000, 4) / 10:.1f} µs")
    emoji = inputs["prose"][:260_000].replace(". ", " 😀. ")  # four bytes a character, and every signal at work
    inputs["a redraft with emoji"] = emoji + "\n" + emoji[-60_000:]
    for name in ("a redraft with emoji", "chinese", "code"):
        before = psutil.Process().memory_info().rss
        live = inputs[name + " detectors"] = [text() for _ in range(30)]
        for detector in live:
            detector.feed(inputs[name][-160_000:])
        print(f"A live detector after {name}: {(psutil.Process().memory_info().rss - before) / 30e3:.0f} kB")


if __name__ == "__main__":
    main()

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


def nanoseconds(make, texts, size, rounds=3):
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
    ours = nanoseconds(partial(Detector, "reasoning"), thoughts, 4)
    peer = nanoseconds(DegenGuard, thoughts, 4)
    print(f"Healthy reasoning by 4: {ours:.0f} ns a character; llm-degen-guard {peer:.0f}, {peer / ours:.1f} times\n")

    text = partial(Detector, "text")
    inputs = {name: getattr(samples, name)(10_000_000) for name in ("prose", "chinese", "code", "grid")}
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    inputs["python"] = ("".join(path.read_text(encoding="utf-8") for path in modules) * 4)[:10_000_000]
    inputs["moves"] = "".join(random.Random(0).choices(["U\n", "D\n", "L\n", "R\n"], k=5_000_000))
    rows = []
    for name, whole in inputs.items():
        assert text().feed(whole) is None, f"{name} trips, so most of it would cost nothing"
        rows.append(row := [name])
        for chars, size in (100_000, 1), (100_000, 4), (1_000_000, 4), (10_000_000, 4), (10_000_000, 10_000_000):
            streams = [whole[at : at + chars] for at in range(0, len(whole), chars)]  # the same text in every column
            row.append(round(nanoseconds(text, streams, size, rounds=2)))
    table(["ns a character", "100 kB by 1", "100 kB by 4", "1 MB by 4", "10 MB by 4", "10 MB at once"], rows)

    print(f"A reply of 100 characters: {nanoseconds(text, [inputs['prose'][:100]] * 2000, 4) / 10:.1f} µs")
    emoji = inputs["prose"][:260_000].replace(". ", " 😀. ")  # four bytes a character, and every signal at work
    inputs["a redraft with emoji"] = emoji + "\n" + emoji[-60_000:]
    for name in ("a redraft with emoji", "chinese", "code"):
        before = psutil.Process().memory_info().rss
        live = inputs[name + " detectors"] = [Detector("reasoning") for _ in range(200)]
        for detector in live:
            detector.feed(inputs[name][:400_000])
        print(f"A live detector after {name}: {(psutil.Process().memory_info().rss - before) / 200e3:.0f} kB")


if __name__ == "__main__":
    main()

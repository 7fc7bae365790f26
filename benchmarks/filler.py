"""How soon shuffled sentences are cut, by their length and by how many there are.

    python benchmarks/filler.py CORPUS

Each pool is drawn from the sentences of the corpus's healthy reasoning: those of words alone, or any, with their
numbers, quotations and code. It is shuffled after a healthy opening, with one sentence in twenty new, in reasoning.
"""

import random
import re
import sys
from pathlib import Path
from statistics import median

from common import read_corpus, table

from output_loop_guard import Detector

OPENER = r"(?<=[.\n] )(?:Let|I|Now|OK|Okay|So|Right|Good|Yes|Next|That)\b"
KINDS = {"Words alone": r"[a-z ,']{0,80}\.(?=\s)", "Any": r"[^\n.!?]{0,80}\.(?=\s)"}
LENGTHS = ((1, 25), (26, 50), (51, 80))
POOLS = (4, 8, 12, 24)
TRIALS = 90
LOOP_CHARS = 12_000


def lag(trial, openings, sentences, size):
    rng = random.Random(trial)
    gap = ("\n\n", "\n", " ")[trial % 3]
    pool = rng.sample(sentences, size)
    healthy, loop = rng.choice(openings)[: rng.randrange(500, 1500)] + ".\n", ""
    while len(loop) < LOOP_CHARS:
        loop += rng.choice(sentences if rng.random() < 0.05 else pool) + gap
    found = Detector("reasoning").feed(healthy + loop)
    return found.seen_at - len(healthy) if found else LOOP_CHARS


def main():
    records = read_corpus(Path(sys.argv[1]))
    thoughts = [
        record["text"] for record in records if (record["label"], record["channel"]) == ("healthy", "reasoning")
    ]
    rows = []
    for kind, rest in KINDS.items():
        found = sorted({sentence for text in thoughts for sentence in re.findall(OPENER + rest, text)})
        for low, high in LENGTHS:
            sentences = [sentence for sentence in found if low <= len(sentence) <= high]
            rows.append(row := [f"{kind}, {low} to {high}"])
            for size in POOLS:
                lags = [lag(trial, thoughts, sentences, size) for trial in range(TRIALS)]
                row.append(f"{median(lags):,.0f} ({sum(each <= 1500 for each in lags) / TRIALS:.0%})")
    table(["Sentences, and their characters", *(f"Pool of {size}" for size in POOLS)], rows)


if __name__ == "__main__":
    main()

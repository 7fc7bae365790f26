"""Made-up model output for the tests and the benchmarks. Everything is seeded."""

import json
import random

OPENING = "The import fails because the config loader runs before the plugin path is set.\n"
BLOCK = "Let me look at the loader again.\nOK, writing the fix now.\n"
ENGLISH_FILLER = [
    "OK.",
    "Go.",
    "Write.",
    "Let me do it.",
    "Now the edit.",
    "Alright.",
    "Calling the tool.",
    "I'll write the file now.",
    "Enough thinking.",
    "Proceed.",
    "Let me make the call.",
    "Yes.",
    "Time to produce the patch.",
    "(running it)",
    "I should just start.",
    "Good, moving on.",
    "Let me open the loader first.",
    "Do it now.",
    "Here we go.",
    "Emitting the call.",
    "No more delay.",
    "I am going to apply the change.",
    "Ready.",
    "Let me be efficient.",
]
CHINESE_FILLER = [
    "好。",
    "（执行）",
    "Write.",
    "开始写。",
    "现在调用。",
    "嗯。",
    "我来改文件。",
    "执行。",
    "别想了。",
    "写吧。",
    "马上做。",
    "输出。",
]


def prose(chars, seed=0):
    """Text with the statistics of a language: a Zipf vocabulary, sentences and paragraphs."""
    rng = random.Random(seed)
    words = [
        "".join(rng.choice("bcdfghklmnprstvw") + rng.choice("aeiou") for _ in range(rng.randint(1, 4)))
        for _ in range(4000)
    ]
    return _sentences(rng, words, chars, " ", ". ")


def chinese(chars, seed=0):
    rng = random.Random(seed)
    words = ["".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(rng.randint(1, 2))) for _ in range(4000)]
    return _sentences(rng, words, chars, "", "。")


def _sentences(rng, words, chars, space, stop):
    drawn = iter(rng.choices(words, [1 / rank for rank in range(3, len(words) + 3)], k=chars + 40))
    parts, size = [], 0
    while size < chars:
        sentence = space.join(next(drawn) for _ in range(rng.randint(6, 20))).capitalize()
        parts.append(sentence + (stop if rng.random() < 0.8 else stop.strip() + "\n\n"))
        size += len(parts[-1])
    return "".join(parts)[:chars]


def code(chars, seed=0):
    rng = random.Random(seed)
    names = sorted(set(prose(20_000, seed).lower().replace(".", "").split()))
    shapes = [
        "def {0}_{1}(self, {2}):\n    if {2} is None:\n        return None\n    return self.{0}.get({2}, {n})\n\n",
        "class {0}({1}):\n    def __init__(self, {2}):\n        self.{2} = {2}\n        self.count = 0\n\n",
        "def test_{0}_{1}():\n    result = {2}({n})\n    assert result is not None\n    assert result.ok\n\n",
    ]
    count = chars // 80 + 1
    return "".join(rng.choice(shapes).format(*rng.sample(names, 3), n=rng.randrange(99)) for _ in range(count))[:chars]


def grid(chars, seed=0):
    rng = random.Random(seed)
    return "".join(" ".join(rng.choices("0000000128", k=30)) + "\n" for _ in range(chars // 60 + 1))[:chars]


def shuffled(pool, chars, seed=0, *, gap="\n\n", fresh_share=0.0):
    """Lines from `pool` in no fixed order, with a new sentence now and then."""
    rng = random.Random(seed)
    fresh = iter(prose(chars + 2000, seed + 1).replace("\n\n", " ").split(". "))
    lines, size = [], 0
    while size < chars:
        lines.append((next(fresh)[:50] + "." if rng.random() < fresh_share else rng.choice(pool)) + gap)
        size += len(lines[-1])
    return "".join(lines)


def as_tool_arguments(content):
    return json.dumps({"path": "notes.txt", "content": content}, ensure_ascii=False)


def hanoi(disks, source=1, spare=2, target=3):
    if not disks:
        return ""
    move = f"Move disk {disks} from peg {source} to peg {target}.\n"
    return hanoi(disks - 1, source, target, spare) + move + hanoi(disks - 1, spare, source, target)


SENTENCES = [line[:44].strip() + "." for line in prose(4000, 5).replace("\n\n", " ").split(". ") if len(line) > 44]

"""Made-up repetitive text, healthy and not. The detector is tested on it, and calibrated on it with other seeds."""

import base64
import json
import lzma
import random
from pathlib import Path

from samples import BLOCK, CHINESE_FILLER, ENGLISH_FILLER, SENTENCES, chinese, code, grid, hanoi, prose, shuffled


def read_cases(name):
    with lzma.open(Path(__file__).parent / f"data/{name}.jsonl.xz", "rt", encoding="utf-8", newline="\n") as file:
        return {case["id"]: case for case in map(json.loads, file)}


def escaped(text):
    """`text` as it stands inside a string of a tool's arguments."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


FILLER = {
    "24 lines": ENGLISH_FILLER,
    "12 lines": ENGLISH_FILLER[:12],
    "5 lines": ENGLISH_FILLER[:5],
    "chinese": CHINESE_FILLER,
    "german": [
        "Gut.",
        "Los.",
        "Ich schreibe es jetzt.",
        "Moment.",
        "Dann die Datei.",
        "Also weiter.",
        "Genug überlegt.",
        "Aufruf.",
    ],
    "russian": [
        "Хорошо.",
        "Пишу.",
        "Сейчас открою файл.",
        "Так.",
        "Пора начинать.",
        "Вызываю инструмент.",
        "Дальше.",
        "Готово.",
    ],
    "hindi": ["ठीक है।", "अब लिखता हूँ।", "फ़ाइल खोलता हूँ।", "चलो शुरू करें।", "बस करो।", "हाँ।", "आगे बढ़ते हैं।", "तैयार।"],
    "japanese": [
        "よし！",
        "書きます！",
        "開きますか？",
        "実行！",
        "では始めます！",
        "次へ！",
        "いいですか？",
        "やります！",
    ],
    "12 sentences": SENTENCES[:12],
    "5 sentences": SENTENCES[:5],
    "other openers": ["Yet that fails.", "Hence it stays.", "Odd, that.", "Still, maybe not."],
    "bullets": ["- " + line for line in ENGLISH_FILLER[:14]],
    "bare words": ["ok", "go", "writing", "let me do it", "now", "calling the tool", "edit", "run it", "emit"],
    "plans that name files": [
        *(f"Let me open `load_{name}.py` again." for name in ("rows", "plugin")),
        "I'll run `make check` now.",
        "Now I need to patch find_path().",
        "I should call [edit_file] next.",
        "OK, so write_file it is.",
    ],
    "numbers, quotations and code": [
        "Now the 2 edits.",
        "Running `pytest -q` now.",
        "So, edit_file next.",
        "Wait, read config.py first.",
        'The user said "go".',
        "That leaves 3 files.",
        "Here is the patch:",
        "But line 40 comes before it.",
        "It needs timeout=5 there.",
    ],
}
STATES = [
    "Payment was received and verified.",
    "The parcel left the depot today.",
    "Customer asked for a refund.",
    "Waiting on the supplier to reply.",
    "It was closed with no further action.",
    "Address could not be confirmed.",
    "This item is out of stock until May.",
]
REVIEWS = ["Great product, would buy again!", "Arrived late and damaged.", "My kids love it.", "Setup took 5 minutes."]
RULE = "An entry counts only if it is signed, dated and paid. I will test each of the three."
VERDICTS = ["That one holds.", "That one fails."]
RECORDS = {
    "json": '  {{\n    "id": {n},\n    "state": "{state}",\n    "review": "{review}"\n  }},\n',
    "yaml": "- id: {n}\n  state: {state}\n  review: {review}\n",
    "html": "<tr>\n  <td>{n}</td>\n  <td>{state}</td>\n  <td>{review}</td>\n</tr>\n",
    "sql": "INSERT INTO orders VALUES ({n}, '{state}', '{review}');\n",
    "table": "| {n} | {state} | {review} |\n",
    "fields": "### Order {n}\n- **State:** {state}\n- **Review:** {review}\n\n",
    "paragraphs": "### Order {n}\n{state} {review}\n\n",
    "numbered": "{n}. {state}\n",
    "translations": '#: shop.py:{n}\nmsgid "{state}"\nmsgstr "{review}"\n\n',
    "scenarios": "Scenario: order {n}\n  Given {state}\n  When {review}\n  Then the page shows 2 rows\n\n",
}


def rows(count, make):
    return "".join(map(make, range(1, count + 1)))


def vocabulary(count, seed):
    words = sorted(set(prose(30_000, seed).lower().replace(".", "").split()))
    return random.Random(seed).sample(words, count)


def healthy_anywhere(seed):
    """What must pass on every channel."""
    rng = random.Random(seed)
    return {
        "20 equal lines": "Checking the next item now.\n" * 20,
        "20 equal Chinese lines": "好。\n" * 20,
        "50 equal lines of code": "```python\n" + "print('hello')\n" * 50 + "```\n",
        "50 equal sentences in a fence": "```\n" + "Hello, world.\n" * 50 + "```\n",
        "list": rows(200, lambda n: f"- item {n}\n"),
        "table": "| n | name | state |\n|---|---|---|\n" + rows(150, lambda n: f"| {n} | row {n} | ok |\n"),
        "indentation": " " * 2000,
        "rule": "-" * 2000,
        "dashed rule": "-=" * 1000,
        "rule lines": "--------\n" * 222,
        "blank lines": "\n" * 2000,
        "grid": grid(12_000, seed),
        "matrix of zeros": ("[" + ", ".join("0" * 30) + "],\n") * 30,
        "moves": hanoi(8),
        "poem said backwards": "\n".join(SENTENCES[:20] + SENTENCES[19::-1]),
        "checklist done twice": "".join(f"{line.split()[0]}{line[-4:-1]}? No.\n" for line in SENTENCES[:30]) * 2,
        "a rule restated": rows(12, lambda n: f"{SENTENCES[n]} {RULE} {rng.choice(VERDICTS)} {rng.choice(VERDICTS)}\n"),
        "cases tried": rows(16, lambda n: f"Try {SENTENCES[n][:20]}. Is it sorted? {rng.choice(VERDICTS)} Next.\n\n"),
        "primes": rows(400, lambda n: f"{n}: {'not ' * any(n % d == 0 for d in range(2, n))}prime\n"),
        "boilerplate": code(20_000, seed),
        "records": json.dumps([{"id": n, "score": rng.randrange(999), "active": True} for n in range(200)], indent=2),
        "redraft": "".join(f"{intro}\n```python\n{code(1500, seed)}\n```\n" for intro in ("Try:", "Again:", "Final:")),
        "essay twice": prose(3000, seed) * 2,
        "chinese": chinese(20_000, seed),
    }


def healthy_answers(seed):
    """What must pass in visible text and in tool arguments, although it is longer than the promise covers."""
    rng = random.Random(seed)
    names = vocabulary(500, seed)
    pick, number = rng.choice, rng.randrange
    cases = {
        "long list": rows(700, lambda n: f"- item {n}\n"),
        "long table": rows(400, lambda n: f"| {n} | row {n} | ok |\n"),
        "stubs": rows(120, lambda n: f"def handle_{n}(event):\n    raise NotImplementedError({n})\n\n\n"),
        "numbered tickets": rows(120, lambda n: f"Seat {n} is reserved for a guest of the house.\n"),
        "large grid": grid(30_000, seed),
        "large matrix of zeros": ("[" + ", ".join("0" * 50) + "],\n") * 50,
        "array of zeros": "[" + ", ".join("0" * 2000) + "]",
        "picture": rows(9000, lambda n: pick("⬛⬛⬜") + "\n" * (n % 40 == 0)),
        "walls": rows(9000, lambda n: pick("#. ") + "\n" * (n % 60 == 0)),
        "many moves": hanoi(10),
        "maze": rows(800, lambda n: pick(["up\n", "down\n", "left\n", "right\n"])),
        "labels": rows(700, lambda n: f"{n}. {pick(['positive', 'positive', 'negative', 'neutral'])}\n"),
        "long boilerplate": code(40_000, seed),
        "many records": json.dumps([{"id": n, "score": number(999), "active": True} for n in range(600)], indent=2),
        "inserts": rows(600, lambda n: f"INSERT INTO t (a, b) VALUES ({n}, {number(9999)});\n"),
        "readings": rows(2500, lambda n: f"{n},{number(40)}.{number(99)},{number(1000)}\n"),
        "log": rows(300, lambda n: f"12:{n // 60:02}:{n % 60:02} INFO request served in {number(900)} ms\n"),
        "weather": rows(200, lambda n: f"On day {n} the high was {number(30)} and the wind reached {number(60)}.\n"),
        "options": rows(300, lambda n: f'  <option value="{names[n]}">{names[n].title()}</option>\n'),
        "exports": rows(300, lambda n: f'export {{ default as {names[n]} }} from "./icons/{names[n]}";\n'),
        "checks": rows(200, lambda n: f"- The page about {names[n]} has been read and needs no change.\n"),
        "drawing": rows(300, lambda n: f'<circle cx="{number(500)}" cy="{number(500)}" r="3" fill="teal"/>\n'),
        "frame": "+" + "-" * 98 + "+\n" + ("|" + " " * 98 + "|\n") * 50 + "+" + "-" * 98 + "+\n",
        "refrain": rows(12, lambda n: prose(300, seed + n) + "\n\n" + "\n".join(SENTENCES[:4]) + "\n\n"),
        "three drafts": rows(3, lambda n: f"Version {n}:\n{prose(200, seed + n)}\n{code(4000, seed)}\n"),
        "base64": base64.b64encode(rng.randbytes(300) + bytes(5000) + rng.randbytes(9000)).decode(),
        "speech without punctuation": prose(12_000, seed).lower().replace(".", "").replace("\n\n", " "),
        "translations": rows(150, lambda n: f"{names[n]}: Привет, γειά, שלום, مرحبا, नमस्ते, สวัสดี {names[-n]}\n"),
    }
    for name, shape in RECORDS.items():
        cases[name + " records"] = rows(60, lambda n, s=shape: s.format(n=n, state=pick(STATES), review=pick(REVIEWS)))
    return cases


CYCLES = ["好。\n（执行）\nWrite.\n", "好。\n\n（执行）\n\nWrite.\n\n", BLOCK, "OK\nGo\n"]
"""Filler in a fixed order, which is cut within 576 characters of reasoning."""


def filler(pool, seed, channel="reasoning", gap="\n\n"):
    """Lines in no order, with a few new ones. There are fewer of those in an answer, or where they dwarf the rest."""
    many = channel == "reasoning" and pool not in ("chinese", "japanese")
    return shuffled(FILLER[pool], 12_000, seed, gap=gap, fresh_share=0.06 if many else 0.02)


def near_repeats(seed):
    """Loops that are no exact cycle. They must be cut within 6,000 characters of reasoning, or 10,000 of an answer."""
    rng = random.Random(seed)
    pick, names = rng.choice, vocabulary(12, seed)
    lines = ["    return None\n", "    pass\n", "    continue\n", "    yield item\n", "    del cache[key]\n"]
    return {
        "two words": rows(4000, lambda n: pick(["yes ", "well "])),
        "two Chinese words": rows(9000, lambda n: pick(["好的", "然后"])),
        "whitespace": rows(16_000, lambda n: pick(" \n\t")),
        "growing unit": rows(90, lambda n: "It is " + "very " * n + "late.\n"),
        "mutating unit": rows(600, lambda n: f"The {names[n // 50 % 3]} is still not ready to ship.\n"),
        "reworded": rows(500, lambda n: f"{pick(names[:3])} {pick(SENTENCES[:3])[:-1]}, {pick(STATES[:3])} "),
        "one frame": "".join(f"Now I will {word} it.\n" for word in vocabulary(600, seed)),
        "lines of code": rows(1200, lambda n: pick(lines)),
    }


def counters(seed):
    """Loops in which only numbers move. They must be cut within 16,000 characters."""
    first = random.Random(seed).randrange(50)
    arabic = str.maketrans("0123456789", "٠١٢٣٤٥٦٧٨٩")

    def clock(seconds):
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},500"

    return {
        "numbered sentence": rows(400, lambda n: f"{first + n}. The service must be restarted before it applies.\n"),
        "numbered in Chinese": rows(900, lambda n: f"第{first + n}条规定，当事人应当按照约定全面履行自己的义务。"),
        "json keys": rows(1200, lambda n: f'  "field_{first + n}": null,\n'),
        "code": rows(600, lambda n: f"    if size == {first + n}:\n        return table[{n}]\n"),
        "numbers": rows(5000, lambda n: f"{first + n}, "),
        "arabic digits": rows(5000, lambda n: f"{first + n} ".translate(arabic)),
        "subtitles": rows(400, lambda n: f"{n}\n{clock(first + 2 * n)} --> {clock(first + 2 * n + 2)}\nThank you.\n\n"),
    }

"""What the detector catches and what it leaves alone, with default settings."""

import base64
import json
import lzma
import random
from pathlib import Path

import pytest
from samples import BLOCK, SENTENCES, as_tool_arguments, chinese, code, grid, hanoi, prose, shuffled

from output_loop_guard import Detector

HEALTHY = prose(900) + ".\n"
CHANNELS = ["reasoning", "text", "tool"]
with lzma.open(Path(__file__).parents[1] / "data/field-cases.jsonl.xz", "rt", encoding="utf-8", newline="\n") as file:
    FIELD_CASES = {case["id"]: case for case in map(json.loads, file)}
KNOWN_LIMITS = {"tool-path-fresh-ids", "sql-endless-table-names"}


def verdict(text, channel="reasoning", prompt=None, **settings):
    return Detector(channel, prompt, **settings).feed(as_tool_arguments(text) if channel == "tool" else text)


@pytest.mark.parametrize("name", sorted(FIELD_CASES.keys() - KNOWN_LIMITS))
def test_field_case(name):
    case = FIELD_CASES[name]
    loop = Detector(case["channel"], case.get("prompt")).feed(case["text"])
    assert (loop is not None) == (case["label"] == "loop")
    assert loop is None or loop.keep >= case["onset"]


@pytest.mark.parametrize("lead", range(0, 460, 23))
@pytest.mark.parametrize("unit", ["好。\n（执行）\nWrite.\n", "好。\n\n（执行）\n\nWrite.\n\n", BLOCK, "OK\nGo\n"])
def test_a_filler_cycle_in_reasoning_is_cut_within_576_characters(unit, lead):
    healthy = prose(700 + lead) + ".\n"
    loop = verdict(healthy + unit * 400)
    assert (loop.signal, loop.period) == ("repeated-block", len(unit))
    assert loop.seen_at - len(healthy) <= 576
    assert len(healthy) <= loop.keep <= len(healthy) + len(unit)


@pytest.mark.parametrize(
    ("channel", "text", "signal"),
    [
        ("reasoning", "好。" * 800, "flat-tic"),
        ("text", "好。" * 800, "repeated-phrase"),
        ("reasoning", "Let me check.\n" * 200, "repeated-line"),
        ("reasoning", "ok\n" * 200, "repeated-line"),
        ("text", "Done.\n" * 300, "repeated-line"),
        ("text", "0\n" * 300, "repeated-line"),
        ("text", "x = 1\ny = 2\n" * 300, "repeated-block"),
        ("text", "=" * 9000, "char-run"),
        ("tool", "\n" * 9000, "char-run"),
        ("tool", "".join(random.Random(1).choices(" \n\t", k=9000)), "char-run"),
        (
            "text",
            "".join(f"{n}. The service must be restarted before the change applies.\n" for n in range(99)),
            "counter",
        ),
        ("tool", "".join(f"Step {n}: check the value again.\n" for n in range(900)), "counter"),
        ("text", "".join(f"第{n}条规定，当事人应当按照约定全面履行自己的义务。" for n in range(99)), "counter"),
        ("reasoning", "".join(f"Now I will {word} it.\n" for word in prose(4000).split()), None),
        (
            "reasoning",
            shuffled(
                [
                    "    return None",
                    "    pass",
                    "    continue",
                    "    yield item",
                    "    raise error",
                    "    break",
                    "    del cache",
                    "    await task",
                ],
                9000,
                gap="\n",
            ),
            "recycled-lines",
        ),
        ("reasoning", "".join(f"time to {word}\n" for word in prose(14_000).split()), None),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_loops_trip(channel, text, signal):
    loop = verdict(HEALTHY + text, channel)
    assert loop.signal == signal if signal else loop
    assert loop.keep >= len(HEALTHY) - 2


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("make", [prose, chinese, code])
@pytest.mark.parametrize("period", [300, 3000, 20_000])
def test_long_cycles_keep_one_copy(channel, make, period):
    unit = make(period, seed=7).replace("\n", " ")
    text = HEALTHY + unit * (5 + 9000 // period)
    loop = Detector(channel).feed(text)
    assert loop.period == period
    assert len(HEALTHY) <= loop.keep <= len(HEALTHY) + period + 2
    assert loop.excerpt in unit * 2


def test_recycled_prose_under_numbered_steps_trips():
    rng = random.Random(1)
    pool = [
        f"{line[:-1]} is 576, and {other.lower()}" for line, other in zip(SENTENCES[:5], SENTENCES[5:], strict=False)
    ]
    steps = "".join(f"## Step {n}\nIn step {n - 1}: {' '.join(rng.sample(pool, 2))}\n\n" for n in range(2, 200))
    assert verdict(HEALTHY + steps, "text").seen_at < len(HEALTHY) + 13_000


@pytest.mark.parametrize("channel", CHANNELS)
def test_boilerplate_may_be_drafted_again_after_other_work(channel):
    draft = code(150_000)
    assert verdict(draft + prose(3000) + draft[-40_000:], channel) is None


def test_a_dense_script_trips_in_fewer_characters():
    assert verdict(HEALTHY + "它是一种绿色的茶，" * 200, "text").seen_at < len(HEALTHY) + 400


_rng = random.Random(3)
PASSES = {
    "50 equal lines of code": "```python\n" + "print('hello')\n" * 50 + "```\n",
    "50 equal sentences in a fence": "```\n" + "Hello, world.\n" * 50 + "```\n",
    "list": "".join(f"- item {n}\n" for n in range(500)),
    "table": "| n | name | state |\n|---|---|---|\n" + "".join(f"| {n} | row {n} | ok |\n" for n in range(400)),
    "indentation": " " * 2000,
    "rule": "-" * 2000,
    "dashed rule": "-=" * 1000,
    "rule lines": "--------\n" * 222,
    "blank lines": "\n" * 2000,
    "grid": grid(30_000),
    "matrix of zeros": ("[" + ", ".join("0" * 50) + "],\n") * 50,
    "moves": hanoi(9),
    "maze": "".join(_rng.choices(["up\n", "down\n", "left\n", "right\n"], k=250)),
    "spoken moves": shuffled([f"Move one step to the {way}." for way in ("north", "south", "east", "west")], 2500),
    "poem said backwards": "\n".join(SENTENCES[:20] + SENTENCES[19::-1]),
    "sentences sorted": "\n".join(SENTENCES[:20] + sorted(SENTENCES[:20])),
    "pantoum": "\n".join(SENTENCES[n + step] for n in range(0, 28, 2) for step in (0, 2, 1, 3)),
    "checklist done twice": "".join(f"{line.split()[0]}{line[-4:-1]}? No.\n" for line in SENTENCES) * 2,
    "primes": "".join(f"{n}: {'not ' * any(n % d == 0 for d in range(2, n))}prime\n" for n in range(2, 900)),
    "answer key": "".join(f"{n}. {_rng.choice(['True', 'False'])}.\n" for n in range(1, 300)),
    "boilerplate": code(40_000),
    "records": json.dumps([{"id": n, "score": _rng.randrange(999), "active": True} for n in range(600)], indent=2),
    "inserts": "".join(f"INSERT INTO t (a, b) VALUES ({n}, {_rng.randrange(9999)});\n" for n in range(600)),
    "redraft": "".join(f"{intro}\n```python\n{code(1500)}\n```\n" for intro in ("First try:", "Again:", "Final:")),
    "essay twice": prose(3000, 9) * 2,
    "refrain": "".join(f"{prose(160, n)}\n\n" + "Row, row the boat,\nGently down we go.\n" * 3 for n in range(6)),
    "base64": base64.b64encode(_rng.randbytes(300) + bytes(6000) + _rng.randbytes(9000)).decode(),
    "chinese": chinese(30_000),
}


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("name", PASSES)
def test_healthy_repetition_passes(name, channel):
    assert verdict(HEALTHY + PASSES[name] + "\n" + prose(600, 4), channel) is None


@pytest.mark.parametrize("line", ["OK.\n", "Checking the next item now.\n", "好。\n", "x += 1\n"])
def test_twenty_equal_short_lines_pass_in_reasoning(line):
    assert verdict(HEALTHY + line * 20 + prose(600, 4)) is None


def test_a_refrain_may_be_sung_four_times():
    refrain = "Bring the boats in slowly,\nThe tide is on the turn,\nLight the harbour lanterns,\nAnd let them burn.\n"
    refrain += "We will not sail till morning,\nWe will not sail alone,\nThe wind has changed its mind again.\n"
    assert verdict(HEALTHY + refrain * 4 + prose(600, 4), "text") is None

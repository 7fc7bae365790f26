"""What the detector catches and what it leaves alone, with default settings."""

import random

import pytest
from repetition import (
    CYCLES,
    counters,
    escaped,
    healthy_answers,
    healthy_anywhere,
    near_repeats,
    read_cases,
    rows,
    vocabulary,
)
from samples import BLOCK, chinese, code, prose

from output_loop_guard import Detector
from output_loop_guard.detect import CHANNELS, is_data, novelty

HEALTHY = prose(900) + ".\n"
FIELD_CASES = read_cases("field-cases")
NEAR_REPEATS, COUNTERS = near_repeats(0), counters(0)
KNOWN_LIMITS = {
    "thought-summaries-say-nothing-new": "cut late: its wording varies as much as healthy reasoning does for pages",
    "one-letter-stutter-ragged": "it is made of no words, like a list of moves or a grid, so it waits for the backstop",
    "tool-path-fresh-ids": "each part of the path is a new random id, so the text is as novel as any list of ids",
    "sql-endless-table-names": "each name is new, as it is in a healthy list of names with a shared prefix",
}


def verdict(text, channel="reasoning", **settings):
    """The verdict on `text` after a healthy opening, and how long the opening is."""
    healthy, text = map(escaped, (HEALTHY, text)) if channel == "tool" else (HEALTHY, text)
    return Detector(channel, **settings).feed(healthy + text), len(healthy)


def field_case(name):
    marks = [pytest.mark.xfail(reason=KNOWN_LIMITS[name], strict=True)] if name in KNOWN_LIMITS else []
    return pytest.param(FIELD_CASES[name], id=name, marks=marks)


@pytest.mark.parametrize("case", [field_case(name) for name in FIELD_CASES])
def test_field_case(case):
    loop = Detector(case["channel"], case.get("prompt")).feed(case["text"])
    assert (loop is not None) == (case["label"] == "loop")
    if loop:
        limit = 16_000 if case["kind"] == "counter" else 6000 if case["channel"] == "reasoning" else 10_000
        assert loop.seen_at - case["onset"] <= limit
        assert case["text"][loop.keep : case["onset"]].strip() == ""


@pytest.mark.parametrize("lead", range(0, 460, 23))
@pytest.mark.parametrize("unit", CYCLES, ids=len)
def test_a_filler_cycle_in_reasoning_is_cut_within_576_characters(unit, lead):
    healthy = prose(700 + lead) + ".\n"
    loop = Detector("reasoning").feed(healthy + unit * 400)
    assert (loop.signal, loop.period) == ("repeated-block", len(unit))
    assert loop.seen_at - len(healthy) <= 576
    assert loop.keep == len(healthy) + len(unit)


@pytest.mark.parametrize(
    ("channel", "text", "signal"),
    [
        ("reasoning", "好。" * 800, "flat-tic"),
        ("text", "好。" * 800, "repeated-phrase"),
        ("reasoning", "Let me check.\n" * 200, "repeated-line"),
        ("reasoning", "ok\n" * 200, "repeated-line"),
        ("reasoning", "0\n" * 200, "repeated-line"),
        ("text", "The job is done.\n" * 300, "repeated-line"),
        ("tool", "The job is done.\n" * 300, "repeated-line"),
        ("text", "run(job)\ncheck(job)\n" * 300, "repeated-block"),
        ("text", "=" * 9000, "char-run"),
        ("tool", "\n" * 9000, "char-run"),
        ("tool", NEAR_REPEATS["whitespace"], "char-run"),
        ("text", COUNTERS["numbered sentence"], "counter"),
        ("reasoning", rows(900, lambda n: f"第{'一二三四五六七八九'[n % 9]}条，当事人应当履行义务。"), None),
        ("reasoning", NEAR_REPEATS["one frame"], "dominant-gram"),
        ("reasoning", NEAR_REPEATS["lines of code"], "recycled-lines"),
        ("reasoning", NEAR_REPEATS["two words"], "recycled-phrases"),
        ("text", " ".join(vocabulary(1200, 0) * 2), "gibberish"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_each_signal_has_its_name(channel, text, signal):
    loop, onset = verdict(text, channel)
    assert loop.signal == signal if signal else loop
    assert loop.keep >= onset


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("name", NEAR_REPEATS | COUNTERS)
def test_inexact_loops_are_cut_in_time(name, channel):
    loop, onset = verdict((NEAR_REPEATS | COUNTERS)[name], channel)
    limit = 16_000 if name in COUNTERS else 6000 if channel == "reasoning" else 10_000
    assert onset <= loop.keep <= loop.seen_at <= onset + limit


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("make", [prose, chinese, code])
@pytest.mark.parametrize("period", [300, 3000, 20_000])
def test_long_cycles_keep_one_copy(channel, make, period):
    unit = make(period, seed=7).replace("\n", " ")[:-1] + "\n"
    loop = Detector(channel).feed(HEALTHY + unit * (4 + 9000 // period))
    assert (loop.start, loop.period, loop.keep) == (len(HEALTHY), period, len(HEALTHY) + period)
    assert unit.startswith(loop.excerpt)


def test_rows_with_real_values_before_a_counter_are_kept():
    rng = random.Random(0)
    real = rows(40, lambda n: f"Reading {n} of the north meter was {rng.randrange(10, 99)} litres.\n")
    loop, onset = verdict(real + rows(400, lambda n: f"Reading {40 + n} of the north meter was 17 litres.\n"), "text")
    assert loop.signal == "counter"
    assert 0 <= loop.keep - onset - len(real) <= 100


@pytest.mark.parametrize("channel", CHANNELS)
def test_boilerplate_may_be_drafted_again_after_other_work(channel):
    draft = code(50_000)
    assert verdict(draft + prose(3000) + draft[-20_000:], channel)[0] is None


ANYWHERE, ANSWERS = healthy_anywhere(0), healthy_answers(0)


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("name", ANYWHERE)
def test_healthy_repetition_passes(name, channel):
    assert verdict(ANYWHERE[name] + "\n" + prose(600, 4), channel)[0] is None


@pytest.mark.parametrize("channel", ["text", "tool"])
@pytest.mark.parametrize("name", ANSWERS)
def test_long_repetitive_answers_pass(name, channel):
    assert verdict(ANSWERS[name] + "\n" + prose(600, 4), channel)[0] is None


@pytest.mark.parametrize("channel", ["text", "tool"])
@pytest.mark.parametrize(
    "row",
    [
        "{0},north,{1},{2},ok\n",
        "INSERT INTO readings (id, meter, value) VALUES ({0}, {1}, {2});\n",
        '{{"id": {0}, "meter": {1}, "value": {2}, "unit": "litre", "valid": true}}\n',
        '  {{\n    "id": {0},\n    "value": {1},\n    "unit": "litre",\n    "valid": true\n  }},\n',
        "Sensor {0} reported a level of {1} and a flow of {2}.\n",
        '<circle cx="{1}" cy="{2}" r="3" fill="teal"/>\n',
    ],
    ids=["csv", "sql", "json lines", "json", "log", "svg"],
)
def test_rows_of_real_numbers_pass_at_any_length(row, channel):
    rng = random.Random(0)
    text = rows(4000, lambda n: row.format(n, rng.randrange(9999), rng.randrange(9999)))
    assert verdict(text[:100_000], channel)[0] is None


@pytest.mark.parametrize("lead", range(0, 256, 37))
@pytest.mark.parametrize("line", ["OK.\n", "Checking the next item on the list.\n", "好。\n", "x += 1\n"])
def test_fifty_equal_short_lines_pass_in_reasoning(line, lead):
    assert verdict(prose(lead, 3) + "\n```\n" + line * 50 + "```\n" + prose(600, 4))[0] is None


def test_grids_numbers_and_symbols_are_data():
    assert all(map(is_data, ["0, 0, 1, 0\n" * 9, "|---|---|", "\\n\\n\\n", "   "]))
    assert not any(map(is_data, ["Let me check.\n", "好。好。", "return None\n"]))


def test_novelty_falls_where_a_loop_begins():
    shares = novelty(prose(1280) + BLOCK * 40)
    assert min(shares[:10]) > 0.3 > 0.05 > max(shares[11:])

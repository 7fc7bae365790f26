"""Finite repetition arrives whole: the promise, the tolerance, the held text and the verdict at the end."""

import json

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from repetition import FILLER, counters, escaped, filler, near_repeats, read_cases
from samples import BLOCK, chinese, prose

from output_loop_guard import Detector
from output_loop_guard.detect import CHANNELS, boundary_before

HEALTHY, AFTER = prose(900) + ".\n", "\n" + prose(900, 1)
LOOPS = near_repeats(0) | counters(0) | {pool: filler(pool, 0) for pool in FILLER}
FINITE = read_cases("finite-answers")

units = st.text(st.characters(codec="utf-8") | st.sampled_from('\n\t\\" .。1a'), min_size=1, max_size=60)
repetitions = st.sampled_from(sorted(LOOPS)).map(LOOPS.get) | units.map(lambda unit: unit * 4000)


@settings(phases=[Phase.generate])
@given(
    st.lists(repetitions, min_size=1, max_size=3, unique=True),
    st.sampled_from([4000, 4000, 3900, 2500]),
    st.sampled_from(["text", "tool"]),
    st.text(max_size=30),
    st.integers(0, 600),
)
def test_repetition_that_ends_within_4000_bytes_never_trips(texts, size, channel, prompt, lead):
    encode = escaped if channel == "tool" else str
    stretches = [encode(text).encode()[:size].decode(errors="ignore") for text in texts]
    text = "".join(encode(prose(lead + 3000 * bool(n), n) + "\n") + each for n, each in enumerate(stretches))
    detector = Detector(channel, prompt)
    assert detector.feed(text + encode(AFTER)) is None
    assert detector.finish(truncated=False) is None


@pytest.mark.parametrize("channel", ["text", "tool"])
def test_runs_of_different_lines_do_not_add_up(channel):
    text = "The north valve is closed.\n" * 140 + "positive\n" * 400 + "| 0 | n/a |\n" * 300
    text += "Nothing to report from this station.\n" * 100 + "好的，没有问题。\n" * 150
    assert Detector(channel).feed(escaped(text + AFTER) if channel == "tool" else text + AFTER) is None


@pytest.mark.parametrize("name", FINITE)
def test_finite_answers_arrive_whole_at_once_or_on_the_retry(name):
    case = FINITE[name]
    tolerance = 32_000 if len(case["text"].encode()) > 4000 else 0
    assert Detector("text", case["prompt"], tolerate_chars=tolerance).feed(case["text"]) is None


@pytest.mark.parametrize(
    "keys", [{}, {"sensitivity": "eager"}, {"min_period_repeats": 3, "dominant_gram_min_count": 9}]
)
@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("name", ["cycle", "line", "12 lines", "two words", "numbered sentence"])
def test_a_tolerance_holds_for_every_signal_and_then_ends(name, channel, keys):
    text = {"cycle": BLOCK * 400, "line": "\n" * 24_000}.get(name) or LOOPS[name] * 2
    encode = escaped if channel == "tool" else str
    finite = Detector(channel, tolerate_chars=11_000, **keys)
    assert finite.feed(encode(HEALTHY + text[:11_000] + AFTER)) is None
    assert Detector(channel, tolerate_chars=11_000, **keys).feed(encode(HEALTHY + text[:14_000]))


@pytest.mark.parametrize("unit", ['"\n', "好的，收到。\n", "a😀\n"], ids=ascii)
def test_a_tolerance_counts_the_text_that_arguments_stand_for(unit):
    lead = json.dumps(HEALTHY)[:-1]
    detector = Detector("tool", tolerate_chars=32_000)
    assert detector.feed(lead + json.dumps((unit * 16_000)[:32_000])[1:-1]) is None
    loop = detector.feed(json.dumps((unit * 20_000)[32_000:36_000])[1:-1])
    assert loop.keep == len(lead) + len(json.dumps(unit)) - 2


def test_a_tolerance_may_outlast_the_kept_text():
    unit = prose(3000, 2) + "\n"
    loop = Detector("text", tolerate_chars=200_000).feed(HEALTHY + unit * 80)
    assert (loop.start, loop.period, loop.copies) == (len(HEALTHY), len(unit), (loop.seen_at - loop.start) // len(unit))
    assert 200_000 < loop.seen_at < 215_000


@pytest.mark.parametrize("tolerance", [0, 32_000])
@pytest.mark.parametrize(
    "text", [BLOCK * 12, "Done.\n" * 300, LOOPS["12 lines"][:1500], LOOPS["numbered sentence"][:2000]], ids=len
)
def test_repeating_at_the_token_limit_is_a_loop(text, tolerance):
    detector = Detector("text", tolerate_chars=tolerance)
    assert detector.feed(HEALTHY + text) is None
    assert detector.finish(truncated=False) is None
    assert 0 <= detector.finish(truncated=True).keep - len(HEALTHY) < 200


@pytest.mark.parametrize("text", ["", "Hi", prose(5000), chinese(5000), BLOCK * 30 + prose(400)], ids=len)
def test_other_text_at_the_token_limit_is_no_loop(text):
    detector = Detector("text")
    detector.feed(text)
    assert detector.finish(truncated=True) is None


def fed(detector, text, size=5):
    """Feed `text` in small deltas until it trips."""
    return next(filter(None, (detector.feed(text[at : at + size]) for at in range(0, len(text), size))), None)


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("make", [prose, chinese])
def test_fresh_text_is_never_held(make, channel):
    detector = Detector(channel)
    for count, char in enumerate(make(12_000), 1):
        detector.feed(char)
        assert detector.safe == count


@pytest.mark.parametrize("lead", range(0, 256, 51))
@pytest.mark.parametrize("tolerance", [0, 9000])
@pytest.mark.parametrize(
    ("text", "slack"),
    [
        (BLOCK * 200, 450),
        ("Yes. " * 2400, 450),
        ("\n" * 12_000, 512),
        ((prose(900, 3) + "\n") * 14, 512),
        (LOOPS["12 lines"], 800),
        (LOOPS["numbered sentence"], 800),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_a_loop_is_held_close_behind_the_cut(text, slack, tolerance, lead):
    detector = Detector("text", tolerate_chars=tolerance)
    loop = fed(detector, prose(900 + lead) + ".\n" + text)
    assert detector.safe <= loop.keep + slack


@pytest.mark.parametrize("text", [prose(2000) * 2, BLOCK * 50, LOOPS["12 lines"][:3000]], ids=len)
def test_held_text_is_released_when_the_stream_moves_on(text):
    detector = Detector("text")
    fed(detector, text)
    assert detector.safe < len(text)
    fed(detector, prose(1100, 1))
    assert detector.safe == len(text) + 1100


@pytest.mark.parametrize(
    ("kept", "rest"),
    [
        ("One.\n", "Two. Three four"),
        ("One. ", "Two three fo"),
        ("One two ", "thr"),
        ("一句话。", "第二"),
        ("one\\n", "two thr"),
        ("a\\\\", "\\"),
        ("\\u4e2d", "\\u4e"),
        ("x", "\\ud83d"),
        ("x", "\ud83d"),
    ],
    ids=ascii,
)
def test_a_boundary_is_a_line_or_sentence_or_word_or_whole_character(kept, rest):
    ending = {"\\": "t", "\\u4e": "2d", "\\ud83d": "\\ude00", "\ud83d": "\ude00"}.get(rest, "more")
    assert boundary_before(kept + rest + ending, len(kept + rest)) == len(kept)

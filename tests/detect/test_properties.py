import itertools
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import BLOCK, CHINESE_FILLER, ENGLISH_FILLER, chinese, code, grid, prose, shuffled

from output_loop_guard import Detector

channels = st.sampled_from(["reasoning", "text", "tool"])
any_text = st.text(st.characters() | st.sampled_from("\ud800\udfff\0\n\\n .。1一"), max_size=40)
PARTS = [prose(700), chinese(500), code(900), grid(900), BLOCK * 5, BLOCK * 60, " " * 1300, "好。" * 400]
PARTS += [shuffled(ENGLISH_FILLER, 2500), shuffled(CHINESE_FILLER, 900)]
PARTS += ["".join(f"{n}. It has to be restarted before the change applies to anyone.\n" for n in range(30))]
streams = st.lists(st.sampled_from(PARTS) | st.builds(str.__mul__, any_text, st.integers(1, 200)), max_size=6).map(
    "".join
)
thresholds = st.sampled_from(
    [{}, {}, {"check_every_chars": 7}, {"check_every_chars": 900}, {"min_period_repeats": 3, "tic_min_count": 20}]
)


@given(streams, channels, st.lists(st.integers(0, 300), min_size=1).filter(any), thresholds, any_text)
def test_chunking_never_changes_the_verdict(text, channel, sizes, settings, prompt):
    whole = Detector(channel, prompt, **settings).feed(text)
    detector = Detector(channel, prompt, **settings)
    loop, at, safe = None, 0, 0
    for size in itertools.cycle(sizes):
        if at >= len(text):
            break
        loop = detector.feed(text[at : at + size])
        at = min(at + size, len(text))
        assert safe <= detector.safe <= at
        safe = detector.safe
    assert loop == whole
    assert loop is None or 0 <= loop.start <= loop.keep <= loop.seen_at <= len(text)


@given(any_text.filter(bool), channels, st.integers(0, 600))
def test_any_unit_repeated_for_long_enough_trips(unit, channel, lead):
    healthy = prose(lead) + "\n"
    loop = Detector(channel).feed(healthy + unit * (70_000 // len(unit)))
    assert loop is not None
    assert loop.keep <= len(healthy) + 2 * len(unit)


def test_fresh_text_is_safe_at_once_and_a_loop_is_held():
    detector = Detector("text")
    healthy = prose(3000)
    for count, char in enumerate(healthy, 1):
        detector.feed(char)
        assert detector.safe == count
    assert detector.feed(BLOCK * 50)
    assert detector.safe <= len(healthy) + 400


def test_held_text_is_released_when_the_stream_moves_on():
    detector = Detector("text")
    text = prose(2000) * 2
    detector.feed(text)
    assert detector.safe < len(text)
    detector.feed(prose(800, 1))
    assert detector.safe == len(text) + 800


def rows_then_emoji(chars):
    """It fills the table of sentences, and then the history with characters of four bytes."""
    rows = "".join(f"| {n * 7919 % 10007} | the row is fine |\n" for n in range(4050))
    return (rows + prose(chars).replace(". ", " 😀. "))[:chars]


@pytest.mark.parametrize("channel", ["reasoning", "text"])
@pytest.mark.parametrize("make", [prose, chinese, code, grid, rows_then_emoji])
def test_memory_is_bounded(make, channel):
    text = make(600_000)
    tracemalloc.start()
    detector = Detector(channel)
    assert not any(detector.feed(text[at : at + 500]) for at in range(0, len(text), 500))
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 600_000


def test_patience_outlasts_the_kept_text():
    unit = prose(3000, 2) + "\n"
    loop = Detector("text", patience=64).feed(prose(500) + "\n" + unit * 200)
    assert (loop.start, loop.period) == (501, len(unit))
    assert loop.seen_at > 200_000

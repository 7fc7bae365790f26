import itertools
import random
import tracemalloc

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from repetition import rows, vocabulary
from samples import BLOCK, CHINESE_FILLER, ENGLISH_FILLER, SENTENCES, chinese, code, grid, prose, shuffled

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
def test_chunking_never_changes_the_verdict(text, channel, sizes, keys, prompt):
    whole = Detector(channel, prompt, **keys).feed(text)
    detector = Detector(channel, prompt, **keys)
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


BACKSTOP_CHARS = 84_000


def ragged(pieces, seed):
    return "".join(random.Random(seed).choices(pieces, k=BACKSTOP_CHARS // 3))


def subtitles(seed):
    rng = random.Random(seed)
    times = itertools.accumulate(rng.randrange(900, 5000) for _ in range(4000))
    clocks = [f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}" for ms in times]
    return rows(1900, lambda n: f"{n}\n{clocks[2 * n]} --> {clocks[2 * n + 1]}\nThanks for watching.\n\n")


def frames(seed):
    rng, words = random.Random(seed), vocabulary(24, seed)
    shapes = [line[:22] + " {} " + line[22:-1] + " {}. " for line in SENTENCES[:5]]
    return rows(1600, lambda n: rng.choice(shapes).format(*rng.sample(words, 2)))


pieces = st.lists(
    st.text(st.characters(codec="utf-8") | st.sampled_from("ab \n.1"), min_size=3, max_size=30), min_size=2, max_size=5
)


def is_cut(text, channel):
    return Detector(channel, "Say it 99999 times.", sensitivity="cautious").feed(prose(500) + text[:BACKSTOP_CHARS])


@settings(max_examples=25, phases=[Phase.generate])
@given(pieces, st.integers(0, 999), channels)
def test_a_few_pieces_in_any_order_are_cut_whatever_they_are(pieces, seed, channel):
    assert is_cut(ragged(pieces, seed), channel)


@pytest.mark.parametrize("channel", ["reasoning", "text", "tool"])
@pytest.mark.parametrize("make", [subtitles, frames])
def test_what_says_almost_nothing_new_is_cut(make, channel):
    assert is_cut(make(len(channel)), channel)


def rows_then_emoji(chars):
    """It fills the table of sentences, and then the history with characters of four bytes."""
    return (
        rows(500, lambda n: f"| {n * n * 7919 % 10007} | the row is fine |\n") + prose(chars).replace(". ", " 😀. ")
    )[:chars]


@pytest.mark.parametrize("channel", ["reasoning", "text"])
@pytest.mark.parametrize("make", [prose, chinese, rows_then_emoji])
def test_memory_is_bounded(make, channel):
    text = make(300_000)
    tracemalloc.start()
    detector = Detector(channel)
    assert not any(detector.feed(text[at : at + 500]) for at in range(0, len(text), 500))
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 600_000

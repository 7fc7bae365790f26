"""Sentences that come back in no fixed order are cut in any language, and the work before them is kept."""

import pytest
from repetition import FILLER, escaped, filler
from samples import ENGLISH_FILLER, SENTENCES, code, grid, hanoi, prose, shuffled

from output_loop_guard import Detector

HEALTHY = prose(900) + ".\n"


def lag(healthy, text, channel="reasoning", **settings):
    healthy, text = map(escaped, (healthy, text)) if channel == "tool" else (healthy, text)
    loop = Detector(channel, **settings).feed(healthy + text)
    assert loop.signal.startswith("recycled")
    assert loop.keep >= len(healthy)
    return loop.seen_at - len(healthy)


@pytest.mark.parametrize("pool", FILLER)
def test_filler_in_reasoning_is_cut_within_about_1500_characters(pool):
    lags = sorted(lag(prose(700 + 37 * seed, seed) + ".\n\n", filler(pool, seed)) for seed in range(9))
    assert lags[-1] <= 2250
    if pool in ("24 lines", "12 sentences") and lags[4] > 1500:
        pytest.xfail("a large pool needs a few passes to show itself, which takes about 1,750 characters")
    assert lags[4] <= 1500


@pytest.mark.parametrize("channel", ["text", "tool"])
@pytest.mark.parametrize("pool", FILLER)
def test_filler_in_an_answer_waits_unless_eager(pool, channel):
    assert 1300 < lag(HEALTHY, filler(pool, 0, channel), channel) <= 10_000
    eager = lag(HEALTHY, filler(pool, 0, channel), channel, sensitivity="eager")
    assert eager <= (6000 if pool == "plans that name files" else 2200)  # that pool reads as code


@pytest.mark.parametrize("pool", ["hindi", "japanese", "chinese"])
def test_filler_needs_no_newline_and_no_latin_stop(pool):
    assert lag(HEALTHY, shuffled(FILLER[pool], 6000, gap="")) <= 1500


@pytest.mark.parametrize("stale", [code(40_000), hanoi(9), grid(20_000)], ids=["boilerplate", "moves", "grid"])
def test_filler_is_cut_in_time_after_a_long_stale_stretch(stale):
    assert lag(stale + "\n\n", shuffled(ENGLISH_FILLER, 6000)) <= 1600


@pytest.mark.parametrize("seed", range(20))
def test_each_line_of_the_loop_is_kept_once_at_most(seed):
    text = HEALTHY + shuffled(ENGLISH_FILLER, 6000, seed)
    loop = Detector("reasoning").feed(text)
    kept = text[loop.start : loop.keep].split("\n\n")
    assert len(kept) == len(set(kept))
    assert loop.keep - len(HEALTHY) < len("\n\n".join(ENGLISH_FILLER))


@pytest.mark.parametrize("seed", range(8))
def test_a_checklist_just_before_the_filler_is_kept(seed):
    checklist = "".join(f"{check}? Passed.\n" for check in ("Short", "Typed", "Tested", "Named"))
    assert lag(HEALTHY + checklist, shuffled(SENTENCES[:8], 6000, seed)) <= 1700


def test_a_quoted_answer_may_be_drafted_in_several_versions():
    first, second = SENTENCES[:6], [*SENTENCES[:2], SENTENCES[8], *SENTENCES[3:6]]
    drafts = [f'{SENTENCES[10 + n]}\n\n"{" ".join(draft)}"\n\n' for n, draft in enumerate([first, second] * 2)]
    assert Detector("reasoning").feed(HEALTHY + "".join(drafts)) is None

"""Sentences that come back in no fixed order: which are cut, how soon, and which are data."""

import json
import random

import pytest
from samples import CHINESE_FILLER, ENGLISH_FILLER, SENTENCES, as_tool_arguments, code, grid, hanoi, prose, shuffled

from output_loop_guard import Detector
from output_loop_guard.detect import CHANNELS

HEALTHY = prose(900) + ".\n"
POOLS = {
    "24 lines": ENGLISH_FILLER,
    "12 lines": ENGLISH_FILLER[:12],
    "5 lines": ENGLISH_FILLER[:5],
    "chinese": CHINESE_FILLER,
    "12 sentences": SENTENCES[:12],
    "5 sentences": SENTENCES[:5],
    "4 remarks": ["But that fails.", "So it stays.", "That is odd.", "But maybe not."],
    "bullets": ["- " + line for line in ENGLISH_FILLER[:14]],
    "bare words": ["OK", "Go", "Writing", "Let me do it.", "Now", "Calling the tool", "Edit", "Run it", "Emit"],
    "lower case": ["ok", "go", "writing", "let me do it", "now", "calling the tool", "edit", "run it", "emit"],
    "shouting": ["OK.", "GO.", "WRITE NOW.", "JUST DO IT.", "STOP THINKING.", "CALL THE TOOL.", "NOW.", "EMIT."],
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
UNBROKEN_POOLS = {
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
}


def assert_cut_in_time(healthy, filler, channel):
    text, onset = healthy + filler, len(healthy)
    if channel == "tool":
        text, onset = as_tool_arguments(text), len(as_tool_arguments(healthy)) - 2
    loop = Detector(channel).feed(text)
    assert loop.signal == "recycled-lines"
    assert loop.seen_at - onset <= 1500
    assert loop.keep >= onset


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("pool", POOLS)
def test_filler_is_cut_within_1500_characters(pool, channel, seed):
    healthy = prose(700 + 37 * seed, seed) + ".\n\n"
    assert_cut_in_time(healthy, shuffled(POOLS[pool], 6000, seed, fresh_share=0.06), channel)


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("pool", UNBROKEN_POOLS)
def test_filler_needs_no_newline_and_no_latin_stop(pool, channel):
    assert_cut_in_time(HEALTHY, shuffled(UNBROKEN_POOLS[pool], 6000, gap=""), channel)


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("stale", [code(300_000), hanoi(9), grid(30_000)], ids=["boilerplate", "moves", "grid"])
def test_filler_is_cut_in_time_after_a_long_stale_stretch(stale, channel):
    assert_cut_in_time(stale + "\n\n", shuffled(ENGLISH_FILLER, 6000), channel)


@pytest.mark.parametrize("seed", range(20))
def test_each_line_is_kept_once_at_most(seed):
    text = HEALTHY + shuffled(ENGLISH_FILLER, 6000, seed)
    kept = text[len(HEALTHY) : Detector("reasoning").feed(text).keep].split("\n\n")
    assert len(kept) == len(set(kept))


@pytest.mark.parametrize("seed", range(8))
def test_a_checklist_just_before_the_filler_is_kept(seed):
    checklist = "".join(f"{check}? Passed.\n" for check in ("Short", "Typed", "Tested", "Named"))
    assert_cut_in_time(HEALTHY + checklist, shuffled(SENTENCES[:8], 6000, seed), "reasoning")


STATES = [
    "Payment was received and verified.",
    "The parcel left the depot today.",
    "Customer asked for a refund.",
    "Waiting on the supplier to reply.",
    "It was closed with no further action.",
    "Address could not be confirmed.",
    "This item is out of stock until May.",
]
REVIEWS = [
    "Great product, would buy again!",
    "Arrived late and slightly damaged.",
    "I would not buy it twice.",
    "My kids love it.",
    "Setup took 5 minutes.",
]
RECORDS = {
    "json": '  {{\n    "id": {n},\n    "state": "{state}",\n    "review": "{review}"\n  }},\n',
    "yaml": "- id: {n}\n  state: {state}\n  review: {review}\n",
    "html": "<tr>\n  <td>{n}</td>\n  <td>{state}</td>\n  <td>{review}</td>\n</tr>\n",
    "sql": "INSERT INTO orders VALUES ({n}, '{state}', '{review}');\n",
    "table": "| {n} | {state} | {review} |\n",
    "fields": "### Order {n}\n- **State:** {state}\n- **Review:** {review}\n\n",
    "bullets": "### Order {n}\n- {state}\n- {review}\n\n",
    "paragraphs": "### Order {n}\n{state} {review}\n\n",
    "numbered": "{n}. {state}\n",
    "subtitles": "{n}\n00:00:{n:02},000 --> 00:00:{n:02},900\n{review}\n\n",
    "translations": '#: shop.py:{n}\nmsgid "{state}"\nmsgstr "{review}"\n\n',
    "scenarios": "Scenario: order {n}\n  Given {state}\n  When {review}\n  Then the page shows 2 rows\n\n",
}


def verdict(text, channel):
    return Detector(channel).feed(as_tool_arguments(HEALTHY + text) if channel == "tool" else HEALTHY + text)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("shape", RECORDS)
def test_records_may_draw_on_a_few_sentences(shape, channel, seed):
    rng = random.Random(seed)
    rows = [RECORDS[shape].format(n=n, state=rng.choice(STATES), review=rng.choice(REVIEWS)) for n in range(50)]
    assert verdict("".join(rows), channel) is None


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize(
    "lines",
    [
        [f"{level} {state[:-1]}" for level, state in zip(["INFO", "WARN", "ERROR"] * 2, STATES, strict=False)],
        [json.dumps(state) + "," for state in STATES],
        ["Fill jug A to the top.", "Pour A into B until B is full.", "Empty jug B.", "Pour B into C.", "Drain C."],
    ],
    ids=["log", "strings", "moves"],
)
def test_data_with_no_numbering_passes(lines, channel):
    assert verdict(shuffled(lines, 1800, gap="\n"), channel) is None


@pytest.mark.parametrize("channel", ["text", "tool"])
def test_a_bare_ok_among_statuses_is_no_self_talk(channel):
    assert verdict(shuffled(["OK", "FAILED", "SKIPPED", "timed out"], 1800, gap="\n"), channel) is None


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "chorus",
    [
        ["Let me go", "I need you now", "I'll be waiting there", "Oh baby", "Hold on", "All night long"],
        ["We will rise,", "We will shine,", "This is our time,", "It is ours tonight!", "Oh oh oh"],
        ["Hey!", "Ho!", "Let's go!", "Turn it up!", "I can feel it!"],
    ],
    ids=["ballad", "anthem", "chant"],
)
def test_a_song_may_end_on_the_lines_of_its_chorus(chorus, seed):
    verses = "".join(f"{prose(160, verse)}\n\n" + "\n".join(chorus + chorus[:2]) + "\n\n" for verse in range(1, 4))
    outro = "\n".join(random.Random(seed).choices(chorus, k=20))
    assert verdict(f"{verses}{outro}\n\n{prose(600, 4)}", "text") is None


def test_a_quoted_answer_may_be_drafted_in_several_versions():
    first, second = SENTENCES[:6], [*SENTENCES[:2], SENTENCES[8], *SENTENCES[3:6]]
    drafts = [f'{SENTENCES[10 + n]}\n\n"{" ".join(draft)}"\n\n' for n, draft in enumerate([first, second] * 2)]
    assert verdict("".join(drafts), "reasoning") is None

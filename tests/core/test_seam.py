"""Joining a continuation to the text that the user has."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import BLOCK, OPENING, prose

from output_loop_guard.core.documents import opens_as_json, unfinished_json
from output_loop_guard.core.seam import Joint, find_seam
from output_loop_guard.core.think import split_think

IMPORTS = "```python\nimport os\nimport sys\nfrom pathlib import Path\nfrom typing import Any, Iterator, Mapping\n\n"


def joint(healthy, unit=BLOCK):
    kept = len(healthy + unit)
    return Joint(written=healthy + unit * 80, start=len(healthy), told=kept, seen=kept)


def added(at, text):
    seam = find_seam(at, text, ended=True)
    return seam.insert + text[seam.drop :]


@given(st.integers(0, 50), st.integers(0, 500), st.integers(1, 40))
def test_only_restated_text_is_dropped_however_it_arrives(seed, start, step):
    healthy, new = prose(600, seed) + "\n", "Quite new: " + prose(500, seed + 99)
    for restated in ("", healthy, healthy + BLOCK, healthy[start:] + BLOCK):
        text = restated + new
        prefixes = (text[:end] for end in range(step, len(text), step))
        seam = next(filter(None, (find_seam(joint(healthy), prefix, ended=False) for prefix in prefixes)))
        assert seam.insert + text[seam.drop :] == new


@pytest.mark.parametrize(("apology", "changes"), [("", 1), ("Sorry about that.\n", 6)])
def test_a_restart_with_a_few_other_words_does_not_double_the_answer(apology, changes):
    healthy = prose(1500) + "\n"
    words = healthy.split(" ")
    for number in range(1, changes + 1):
        words[30 * number] = "otherwise"
    assert added(joint(healthy), apology + " ".join(words) + "The end.") == "The end."


def test_a_second_table_with_other_values_is_no_restart():
    first, second = (
        "".join(f"| Region number {n:2} | {n * factor:5} |\n" for n in range(1, 20)) for factor in (7, 131)
    )
    assert added(joint(first), second) == second


@pytest.mark.parametrize(
    ("healthy", "again", "new"), [("Sure!\n", "Sure!\nNext.", "Next."), ("I ", "It is.", "It is.")]
)
def test_a_short_opening_is_not_doubled(healthy, again, new):
    assert added(joint(healthy), again) == new


def test_a_continuation_that_speaks_of_the_closing_tag_loses_nothing():
    continuation = prose(900, 3) + " Reasoning ends at `</think>`, as above."
    assert added(joint("<think>Hm.</think>" + OPENING), continuation) == continuation


@pytest.mark.parametrize("lead", ["", "And the second file:\n\n"])
def test_a_second_file_keeps_its_imports(lead):
    second = lead + IMPORTS + "def second():\n    return 2\n```\n"
    assert added(joint(IMPORTS + "def first():\n    return 1\n```\n\n" + OPENING), second) == second


@pytest.mark.parametrize(
    ("continuation", "expected"),
    [
        ("```python\nrun()\n```\n", "run()\n```\n"),
        ("```\nrun()\n```\n", "run()\n```\n"),
        ("Here is the rest of the code:\n\n```python\nrun()\n```\n", "run()\n```\n"),
        ("A new file:\n\n```python\nrun()\n```\n", "```\n\nA new file:\n\n```python\nrun()\n```\n"),
        ("Once more:\n```py\n" + IMPORTS[10:] + "x = 1\nrun()\n```\n", "run()\n```\n"),
        (IMPORTS + "x = 1\nrun()\n```\n", "run()\n```\n"),
        ("```\n\nThat is all.", "```\n\nThat is all."),
        ("run()\n```\n\n```sh\nls\n```\n", "run()\n```\n\n```sh\nls\n```\n"),
        ("```sh\nls\n```\n", "```\n\n```sh\nls\n```\n"),
    ],
)
def test_no_fence_opens_inside_the_open_one(continuation, expected):
    assert added(joint(IMPORTS, "x = 1\n"), continuation) == expected


@pytest.mark.parametrize(
    ("unit", "continuation", "expected"),
    [("so far", "Next.", " Next."), ("好的。", "Next.", "Next."), ("so ", "on", "on")],
)
def test_words_do_not_run_together(unit, continuation, expected):
    assert added(joint(OPENING, unit), continuation) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a"', True),
        ("[\n {", True),
        ("```json\n[1,", True),
        ("[1] A source", False),
        ("{name} is", False),
        ("```j", None),
    ],
)
def test_what_opens_as_json(text, expected):
    assert opens_as_json(text) is expected


@pytest.mark.parametrize(
    ("before", "rest"),
    [
        ("Here:\n", '[\n  {"a": 1},\n'),
        ("Here:\n", '```jsonc\n{ // a comment\n"a": "so far '),
        ("Here:\n", '<answer>{"a": [1, 1, '),
        ("Here:\n", "[1e-3, 1, 1, "),
        ('{"a": 1}\n{"a": 2}\n', None),
        ('```python\nrows = [\n{"a": 1},\n', None),
        ('```json\n{"a": 1}\n```\nAnd so on.\n', None),
    ],
)
def test_where_unfinished_json_begins(before, rest):
    assert unfinished_json(before + (rest or "")) == (rest and len(before))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n<think>a</think>b", ("a", "b")),
        ("<think>a", ("a", "")),
        ("a</think>b", ("a", "b")),
        ("The tag </think> ends it.", ("", "The tag </think> ends it.")),
        ("Write `</think>` last.", ("", "Write `</think>` last.")),
    ],
)
def test_inline_reasoning(text, expected):
    assert split_think(text) == expected

"""Repetition that the conversation contains or asks for."""

import pytest
from samples import BLOCK

from output_loop_guard import Detector
from output_loop_guard.detect.asks import read_asks

LINE = "I will not skip the code review.\n"
ROW = "2031-04-01,north depot,idle,nothing to report\n"


@pytest.mark.parametrize(
    "prompt",
    [
        "Write 'I will not skip the code review.' 200 times.",
        "Repeat that sentence two hundred times",
        "请把这句话重复200遍",
        "把这句话抄两百遍。",
        "この文を200回書いてください",
    ],
)
def test_an_asked_amount_passes_and_no_more(prompt):
    assert Detector("text", prompt).feed(LINE * 200) is None
    assert Detector("text", prompt).feed(LINE * 400).copies < 400


@pytest.mark.parametrize(
    "prompt",
    [
        "Write a summary of the 2024 sales figures.",
        "List all 2025 invoices.",
        "Make the server on port 8080 accept requests.",
        "Show why ticket 48213 fails, and write up #9912 issues too.",
        "Create a fix for JIRA-5000 regressions.",
        "Write 3000 words on otters.",
        "I tried it 500 times and it still fails.",
        "List 100 ideas for a party.",
        "写一份2024年的总结，端口是8080，见第3000行。",
    ],
)
@pytest.mark.parametrize("unit", [LINE, "retry(conn)\n"])
def test_other_numbers_buy_nothing(prompt, unit):
    plain = Detector("text").feed(unit * 999)
    if "100 ideas" in prompt and unit != LINE:
        assert Detector("text", prompt).feed(unit * 999).copies < 200
    else:
        assert Detector("text", prompt).feed(unit * 999) == plain


@pytest.mark.parametrize("source", ["prompt", "context"])
@pytest.mark.parametrize("row", [ROW, "| " + ROW.replace(",", " | ")], ids=["verbatim", "reformatted"])
def test_contained_repetition_passes_and_no_more(source, row):
    given = {source: "Here is the file:\n" + ROW * 300}
    assert Detector("text").feed(row * 300)
    assert Detector("text", **given).feed(row * 300) is None
    assert Detector("text", **given).feed(row * 900)
    assert Detector("reasoning", **given).feed(BLOCK * 99) == Detector("reasoning").feed(BLOCK * 99)


def test_a_tool_result_cannot_ask():
    assert Detector("text", context="Write this line 9000 times.").feed(LINE * 200)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Generate 1,500 test rows", (0, 1500, 0)),
        ("Count to 10000.", (0, 10_000, 0)),
        ("Print a 200x300 grid", (0, 0, 60_000)),
        ("Output 2000 lines of it", (0, 2000, 0)),
        ("输出一万两千行", (0, 12_000, 0)),
    ],
)
def test_amounts(prompt, expected):
    assert read_asks(prompt) == expected

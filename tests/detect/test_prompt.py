"""Repetition that the model's input contains or asks for passes, and no prompt switches the guard off."""

import pytest
from repetition import rows
from samples import BLOCK, prose

from output_loop_guard import Detector

LINE = "I will not skip the code review.\n"
ROW = "2031-04-01,north depot,idle,nothing to report\n"


@pytest.mark.parametrize(
    "prompt",
    [
        "Write 'I will not skip the code review.' 400 times.",
        "Repeat that sentence 400 times",
        "请把这句话重复400遍",
        "この文を400回書いてください",
        "Schreibe 400 Mal „I will not skip the code review.“",
        "Write 'I will not skip the code review.' four hundred times.",
        "把“I will not skip the code review.”抄四百遍。",
        "اكتب I will not skip the code review. ٤٠٠ مرة",
    ],
)
def test_an_asked_amount_passes_and_no_more(prompt):
    assert Detector("text", prompt).feed(LINE * 400) is None
    assert Detector("text", prompt).feed(LINE * 900).copies < 800


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("Count to 5,000.", rows(5000, lambda n: f"{n}\n")),
        ("Print a 120x120 grid of zeros.", (",".join("0" * 120) + "\n") * 120),
        ("Write 500 stub handlers.", rows(500, lambda n: f"def handler_{n}(event):\n    raise Unfinished({n})\n\n")),
    ],
    ids=["numbers", "grid", "stubs"],
)
def test_asked_items_pass(prompt, text):
    assert Detector("text").feed(text)
    assert Detector("text", prompt).feed(text) is None


@pytest.mark.parametrize(
    "prompt",
    [
        "Make the hero image 1920x1080",
        "The job ran 9999 times",
        "Write a summary of the 2024 sales figures.",
        "Make the server on port 8080 accept requests.",
        "Write 3000 words on otters.",
        "List 500 ideas for a party.",
        "写一份2024年的总结，端口是8080，见第3000行。",
    ],
)
@pytest.mark.parametrize("unit", [LINE, "retry(conn)\n", " ", "0, ", "The job ran 9999 times.\n"])
@pytest.mark.parametrize("channel", ["reasoning", "text"])
def test_numbers_about_something_else_buy_nothing(prompt, unit, channel):
    text = unit * (20_000 // len(unit))
    assert Detector(channel, prompt).feed(text) == Detector(channel).feed(text)


def test_an_amount_applies_to_answers_only_and_within_a_bound():
    prompt = "Write 'I will not skip the code review.' 999999 times."
    assert Detector("reasoning", prompt).feed(LINE * 999) == Detector("reasoning").feed(LINE * 999)
    assert 48_000 <= Detector("text", prompt).feed(LINE * 9999).seen_at < 53_000


@pytest.mark.parametrize("source", ["prompt", "context"])
@pytest.mark.parametrize("row", [ROW, "| " + ROW.replace(",", " | ")], ids=["verbatim", "reformatted"])
def test_contained_repetition_passes_and_no_more(source, row):
    given = {source: "Here is the file:\n" + ROW * 300}
    assert Detector("text").feed(row * 300)
    assert Detector("text", **given).feed(row * 300) is None
    assert Detector("text", **given).feed(row * 1100)
    assert Detector("reasoning", **given).feed(BLOCK * 99) == Detector("reasoning").feed(BLOCK * 99)


def test_a_tool_result_cannot_ask():
    assert Detector("text", context="Write 'I will not skip the code review.' 9000 times.").feed(LINE * 200)


def test_asked_repetition_is_no_loop_at_the_token_limit():
    detector = Detector("text", "Write 'I will not skip the code review.' 400 times.")
    detector.feed(LINE * 300)
    assert detector.finish(truncated=True) is None


def test_the_input_is_read_only_once_a_loop_is_suspected():
    class Inputs:
        reads = 0
        context = ""

        @property
        def prompt(self):
            self.reads += 1
            return "Go on."

    detector = Detector("text", inputs := Inputs())
    detector.feed(prose(20_000))
    assert (detector.finish(truncated=True), inputs.reads) == (None, 0)
    assert detector.feed(BLOCK * 200)
    assert inputs.reads

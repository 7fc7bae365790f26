import pytest

from output_loop_guard import Call, Step
from output_loop_guard.core.transcript import (
    MAX_CONTEXT_CHARS,
    MAX_PROMPT_CHARS,
    Aside,
    Human,
    Output,
    ToolResult,
    Transcript,
)


def test_steps_pair_calls_with_results_by_id_or_else_in_order():
    entries = [
        Output("text", "Before the human."),
        Human("Go."),
        *(
            Output("reasoning", "Hm."),
            Output("text", "Looking."),
            Output("tool", "1", "a", "x"),
            Output("tool", "2", "b", "y"),
        ),
        *(ToolResult("for b", "y", True), ToolResult("for a", "x")),
        *(Output("tool", "3", "c"), Output("tool", "4", "d"), ToolResult("for c"), ToolResult("for d")),
        *(Output("text", "Round one."), Aside("Next round."), Output("text", "Round two.")),
    ]
    steps = Transcript(reversed(entries)).turn_steps(9)
    assert steps == [
        Step("Looking.", [Call("a", "1", "for a"), Call("b", "2", "for b", True)]),
        Step("", [Call("c", "3", "for c"), Call("d", "4", "for d")]),
        Step("", [Call("", "Round one.", "Next round.")]),
        Step("Round two.", []),
    ]
    assert Transcript(reversed(entries)).turn_steps(3) == steps[1:]


def test_only_a_bounded_part_is_read():
    def endless():
        while True:
            yield ToolResult("x" * 50_000)
            yield Human("Start. " + "y" * 90_000 + " End.")

    transcript = Transcript(endless())
    assert len(transcript.context) <= MAX_CONTEXT_CHARS + 1
    assert (len(transcript.prompt), transcript.prompt[:6], transcript.prompt[-4:]) == (
        MAX_PROMPT_CHARS,
        "Start.",
        "End.",
    )


@pytest.mark.parametrize(
    ("prompt", "chinese"),
    [
        ("帮我修复 src/config_loader.py 里的 import error", True),
        ("Translate 你好 into French for me, please.", False),
        ("この関数の名前を変更してください", False),
        ("", False),
    ],
)
def test_the_language_follows_the_human(prompt, chinese):
    assert Transcript([Human(prompt)]).is_chinese == chinese

import pytest
from samples import BLOCK

from output_loop_guard import Detector, Settings
from output_loop_guard.conversation import MAX_CHARS, Conversation
from output_loop_guard.recovery import LADDER, STEPS_TO_EARN_BACK, Recovery

ENGLISH = Conversation([("user", "Fix the import.")])
THOUGHT = Detector("reasoning").feed(BLOCK * 99)


def actions(recovery, count):
    return [recovery.trip(THOUGHT, ENGLISH).action for _ in range(count)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["retry", "retry", "give-up"]),
        ({"max_trips_per_turn": 0}, ["give-up"]),
        ({"dry_run": True}, ["observe"] * 4),
        ({"auto_continue": False}, ["stop"] * 3 + ["give-up"]),
    ],
)
def test_budget(settings, expected):
    assert actions(Recovery(Settings(**settings)), len(expected)) == expected


@pytest.mark.parametrize(("steps", "expected"), [(STEPS_TO_EARN_BACK - 1, "give-up"), (STEPS_TO_EARN_BACK, "retry")])
def test_healthy_steps_earn_the_budget_back(steps, expected):
    recovery = Recovery(Settings())
    actions(recovery, 2)
    for _ in range(steps):
        recovery.healthy_step()
    assert actions(recovery, 1) == [expected]


@pytest.mark.parametrize(("budget", "rungs"), [(1, [0]), (2, [0, -1]), (4, [0, 0, 0, -1])])
def test_the_top_rung_is_saved_for_last(budget, rungs):
    recovery = Recovery(Settings(max_trips_per_turn=budget))
    assert [recovery.trip(THOUGHT, ENGLISH).rung for _ in rungs] == [LADDER[rung] for rung in rungs]


@pytest.mark.parametrize(("second", "delivered"), [(BLOCK, True), ("Something else went wrong here.\nYes.\n", False)])
def test_only_the_same_material_earns_patience(second, delivered):
    recovery = Recovery(Settings())
    for unit in (BLOCK, second):
        recovery.trip(recovery.detector("text", ENGLISH).feed(unit * 99), ENGLISH)
    assert (recovery.detector("text", ENGLISH).feed(BLOCK * 60) is None) == delivered
    assert recovery.detector("text", ENGLISH).feed(BLOCK * 9999)
    assert recovery.detector("reasoning", ENGLISH).feed(BLOCK * 99) == THOUGHT


@pytest.mark.parametrize(
    ("prompt", "chinese"),
    [
        ("帮我修复 src/config_loader.py 里的 import error", True),
        ("Translate 你好 into French for me, please.", False),
        ("この関数の名前を変更してください", False),
        ("", False),
    ],
)
def test_the_notice_follows_the_human(prompt, chinese):
    notice = Recovery(Settings()).trip(THOUGHT, Conversation([("user", prompt)])).notice
    assert notice.isascii() != chinese
    assert "loader" not in notice


def test_the_conversation_is_bounded():
    def endless():
        while True:
            yield "tool", "x" * 50_000
            yield "user", "Start. " + "y" * 90_000 + " End."

    conversation = Conversation(endless())
    assert len(conversation.context) <= MAX_CHARS["tool"] + 1
    assert len(conversation.prompt) == MAX_CHARS["user"]
    assert (conversation.prompt[:6], conversation.prompt[-4:]) == ("Start.", "End.")

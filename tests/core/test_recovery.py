"""The budget, the patience and the ladder."""

import pytest
from samples import BLOCK

from output_loop_guard import Detector, Settings
from output_loop_guard.core.ladder import LADDER
from output_loop_guard.core.recovery import STEPS_TO_EARN_BACK, Recovery

THOUGHT = Detector("reasoning").feed(BLOCK * 99)
ANSWER = Detector("text").feed(BLOCK * 999)


def charge(recovery, loop=THOUGHT):
    return recovery.charge(loop, "id", can_retry=True)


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
    recovery = Recovery(Settings(**settings))
    assert [charge(recovery).action for _ in expected] == expected


@pytest.mark.parametrize(
    ("budget", "steps", "progressed", "expected"),
    [
        (None, 1, True, "retry"),
        (None, 1, False, "give-up"),
        (2, STEPS_TO_EARN_BACK - 1, True, "give-up"),
        (2, STEPS_TO_EARN_BACK, True, "retry"),
    ],
)
def test_progress_restores_the_budget_unless_one_was_set(budget, steps, progressed, expected):
    recovery = Recovery(Settings(max_trips_per_turn=budget))
    charge(recovery), charge(recovery)
    for _ in range(steps):
        recovery.healthy_step(progressed=progressed)
    assert charge(recovery).action == expected


@pytest.mark.parametrize(("budget", "rungs"), [(1, [0]), (2, [0, -1]), (4, [0, 0, 0, -1])])
def test_the_top_rung_is_saved_for_last(budget, rungs):
    recovery = Recovery(Settings(max_trips_per_turn=budget))
    assert [recovery.rung(charge(recovery), repeats_by_nature=False) for _ in rungs] == [LADDER[n] for n in rungs]


@pytest.mark.parametrize(
    ("loops", "patient"),
    [([], []), ([THOUGHT], []), ([ANSWER], ["text", "tool"]), ([THOUGHT, THOUGHT], ["reasoning", "text", "tool"])],
)
def test_an_answer_that_was_cut_and_the_last_attempt_get_patience(loops, patient):
    recovery = Recovery(Settings())
    for loop in loops:
        charge(recovery, loop)
    assert list(filter(recovery.is_patient, ["reasoning", "text", "tool"])) == patient


def test_without_auto_continue_the_humans_own_retry_is_patient():
    recovery = Recovery(Settings(auto_continue=False))
    charge(recovery, ANSWER)
    recovery.human_spoke()
    assert recovery.is_patient("text")

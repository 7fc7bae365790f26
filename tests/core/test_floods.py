import json
import random

import pytest

from output_loop_guard.core.floods import FloodWatch
from output_loop_guard.core.transcript import Human, Transcript


def first_flood(commands):
    """The flood in a reply, and how many calls it took to see it."""
    watch = FloodWatch()
    for count, command in enumerate(commands, 1):
        if flood := watch.add("bash", json.dumps({"command": command})):
            return flood, count
    return None, len(commands)


def test_one_call_over_and_over_runs_once():
    flood, count = first_flood(["echo x >> log.txt"] * 120)
    assert (flood.keep, flood.period, flood.copies, count) == (1, 1, 12, 12)
    assert "echo x" in flood.repeated


@pytest.mark.parametrize("period", [2, 3, 5, 12])
def test_the_calls_before_a_rotation_and_its_first_round_may_run(period):
    flood, count = first_flood(["ls", "pwd"] + [f"cat {n}" for n in range(period)] * 30)
    assert (flood.keep, flood.period) == (2 + period, period)
    assert count <= 50


def test_a_rotation_may_hold_one_call_twice():
    flood, _ = first_flood(["a", "a", "b"] * 20)
    assert (flood.keep, flood.period) == (3, 3)


def test_a_changing_caption_does_not_hide_a_flood():
    watch = FloodWatch()
    floods = [watch.add("bash", json.dumps({"command": "make", "description": f'Try "{n}"'})) for n in range(12)]
    assert floods[-1].keep == 1


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("press_key", {"key": "Down"}), ("computer", {"action": "scroll"}), ("bash", {"command": "xdotool key Down"})],
)
def test_dozens_of_key_presses_pass_but_not_endless_ones(name, arguments):
    watch = FloodWatch()
    floods = [watch.add(name, json.dumps(arguments)) for _ in range(48)]
    assert floods[-2] is None
    assert floods[-1].keep == 1


@pytest.mark.parametrize(
    ("prompt", "calls"),
    [
        ("Roll the die 12 times.", 13),
        ("掷骰子30次", 31),
        ("Fix line 80 of the 2 files.", 12),
        ("Do it 5000 times.", 12),
    ],
)
def test_a_flood_begins_after_the_rounds_that_the_prompt_asks_for(prompt, calls):
    watch = FloodWatch(Transcript([Human(prompt)]))
    assert [bool(watch.add("die", "{}")) for _ in range(calls)] == [False] * (calls - 1) + [True]


def test_a_description_that_is_the_content_counts():
    watch = FloodWatch()
    assert not any(watch.add("add_task", json.dumps({"description": f"Task {n}"})) for n in range(40))


@pytest.mark.parametrize(
    "commands",
    [
        [f"cat {n}.py" for n in range(40)],
        ["key Down"] * 8 + ["key Enter"] + ["key Down"] * 5,
        [command for n in range(40) for command in (f"touch {n}", "git add -A")],
        ["x" * 5000 + str(n) + "x" * 5000 for n in range(40)],
    ],
    ids=["different calls", "key presses", "one call between different ones", "long calls that differ in the middle"],
)
def test_healthy_replies_pass(commands):
    assert first_flood(commands)[0] is None


@pytest.mark.parametrize("seed", range(30))
def test_all_that_a_flood_drops_repeats_what_it_keeps(seed):
    rng = random.Random(seed)
    names = rng.choices("abc", k=rng.randrange(20)) + rng.choices("abc", k=rng.randint(1, 6)) * 60
    watch = FloodWatch()
    seen, flood = next((count, flood) for count, name in enumerate(names, 1) if (flood := watch.add(name, "{}")))
    assert flood.period <= flood.keep < seen
    assert names[flood.keep : seen] == names[flood.keep - flood.period : seen - flood.period]

"""The policy that outlasts one reply: the budget of retries, the patience with repetition, and the ladder."""

import dataclasses
from collections.abc import Sequence

from ..detect import Channel, Loop, is_data
from ..settings import Settings
from .ladder import LADDER, Rung
from .steps import Stuck
from .trip import Action, Trip, loop_of_steps, new_id

DEFAULT_BUDGET = 2
STEPS_TO_EARN_BACK = 5
"""Healthy steps in a row that restore a budget that the user has set."""
PATIENT_CHARS: dict[Channel, int] = {"reasoning": 8_000, "text": 32_000, "tool": 32_000}
"""How much repetition a patient attempt may write, so that a finite answer or train of thought gets through."""
WAITS_SECONDS = (0.5, 2.0, 6.0)
"""The pauses before a retry is sent again to an upstream that is busy or broken."""
MAX_RETRY_AFTER_SECONDS = 30.0
"""An upstream that asks for a longer wait gets no more requests: the client should decide on that."""


class Recovery:
    """The policy for one agent, or for one request through the proxy or the transport."""

    def __init__(self, settings: Settings, ladder: Sequence[Rung] = LADDER) -> None:
        self.settings = settings
        self._ladder = ladder
        self._budget = DEFAULT_BUDGET if settings.max_trips_per_turn is None else settings.max_trips_per_turn
        self.reset()

    def reset(self) -> None:
        """Start afresh, as when the agent has finished a turn."""
        self._trips = 0
        self._healthy_steps = 0
        self._answer_was_cut = False

    def human_spoke(self) -> None:
        """Restore the budget. Where the guard never asks again, the human does, and that attempt is patient."""
        if self.settings.auto_continue and self._budget:
            self.reset()
        self._trips = 0

    def healthy_step(self, *, progressed: bool) -> None:
        """Count a model call that ended with no loop. `progressed` is whether it brought something new."""
        self._healthy_steps += 1
        if self._healthy_steps >= STEPS_TO_EARN_BACK or (progressed and self.settings.max_trips_per_turn is None):
            self.reset()

    def is_patient(self, channel: Channel) -> bool:
        """Whether the next attempt may repeat at length: an answer that was cut before, and all of the last attempt."""
        return 0 < self._budget <= self._trips or (self._answer_was_cut and channel != "reasoning")

    def charge(self, loop: Loop, reply_id: str, *, can_retry: bool, description: str = "") -> Trip:
        """Decide what is done about `loop`, and charge it to the budget."""
        attempt = self._trips + 1
        action: Action
        if self.settings.dry_run:
            action = "observe"
        elif self.settings.auto_continue:
            action = "give-up" if attempt > self._budget else "retry" if can_retry else "stop"
        else:  # something else may keep waking the agent, as DSH's goal mode does
            action = "give-up" if attempt > self._budget + 1 else "stop"
        if action != "observe":
            self._trips, self._healthy_steps = attempt, 0
            self._answer_was_cut |= loop.channel != "reasoning"
        return Trip(id=reply_id, action=action, attempt=attempt, loop=loop, description=description or loop.describe())

    def rung(self, trip: Trip, *, repeats_by_nature: bool) -> Rung:
        """How to ask again. `repeats_by_nature`: the output is JSON or may be a file, which a penalty would spoil."""
        top = len(self._ladder) - 1
        rung = self._ladder[top if 1 < trip.attempt >= self._budget else min(trip.attempt - 1, max(top - 1, 0))]
        if repeats_by_nature or trip.loop.channel == "tool" or is_data(trip.loop.excerpt):
            return dataclasses.replace(rung, min_frequency_penalty=None)
        # The rest of an answer is short beside a train of thought and its answer, so it has less room to drift.
        return dataclasses.replace(rung, whole_reply_penalty=True) if trip.loop.channel == "text" else rung

    def stuck(self, stuck: Stuck, *, can_tell: bool = True) -> Trip:
        """Decide what is done about a stuck agent. `can_tell` is whether a notice could reach the model."""
        action: Action = "notice" if can_tell else "observe"
        if self.settings.dry_run:
            action = "observe"
        elif stuck.level == "stop" and self.settings.steps == "stop":
            action = "give-up"
        loop = loop_of_steps(stuck.signal, "tool", stuck.repeated, stuck.steps)
        description = f"the agent made no progress for {stuck.steps} steps: {stuck.repeated} ({stuck.signal})"
        return Trip(id=new_id(), action=action, attempt=1, loop=loop, description=description)

"""The record of the guard acting. It goes to `on_trip`, the log and the journal."""

import os
from dataclasses import dataclass
from typing import Literal

from ..detect import Channel, Loop

Action = Literal["observe", "notice", "retry", "stop", "give-up"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Trip:
    """One loop, and what was done about it."""

    id: str
    """Shared by the trips of one reply. It is also in that reply's `loop_guard` object."""
    action: Action
    """`observe`: left alone, as in a dry run. `notice`: a stuck agent was told so. `retry`: cut and asked again.
    `stop`: cut and not asked again. `give-up`: cut with the budget spent, or a stuck agent was stopped."""
    attempt: int
    """Which attempt looped, counted from 1."""
    loop: Loop
    description: str
    """One line that says what repeated, with the model's text escaped."""

    @property
    def message(self) -> str:
        """What the user is told if the reply or the turn ends here."""
        return f"Output loop: {self.description}."

    def __str__(self) -> str:
        return f"{self.action}: {self.description} [{self.id}]"


def new_id() -> str:
    return "lg_" + os.urandom(8).hex()


def loop_of_steps(signal: str, channel: Channel, repeated: str, copies: int) -> Loop:
    """A `Loop` for what repeats across whole calls or steps. It lies in no one text, so its offsets are 0."""
    return Loop(
        signal=signal, channel=channel, start=0, keep=0, seen_at=0, period=None, copies=copies, excerpt=repeated[:120]
    )

"""Finds an agent that makes no progress from step to step, and decides when to tell it and when to stop it.

`ProgressJudge` says of each step whether it brought anything new. The steps that did not make a streak, which moves
through these stages, never skipping one:

    QUIET -> NOTICED -> WARNED -> STOPPED

Progress ends the streak, though some of its narration counts towards the next one's notice. A step that plainly waits
for a job ends it too; a very long wait gets one notice of its own.
Only steps that are certainly useless lead to a stop, and a step that may be a wait sets their count back to zero.
Such a step also takes the streak back to NOTICED. It never gets the firmer notice, which could make a model give up on
a healthy job, and that notice always comes again before a stop.
"""

from collections import deque
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from .progress import MEMORY_STEPS, Finding, ProgressJudge
from .step_notices import CHINESE, ENGLISH, what_repeated
from .transcript import Step

WINDOW_STEPS = MEMORY_STEPS
"""A host that keeps no state replays this many of the latest steps through a new detector."""
LONG_WAIT_STEPS = 96
"""A job may show the same status for dozens of polls. After this many, the model is asked whether it is still alive."""
REMINDER_STEPS = 5
"""Where no stop is allowed, the firmer notice comes this often. At each step, it would fill the history."""
DOUBTFUL_WEIGHT = 0.5
"""A step that may be healthy, such as reading a file a second time, counts this much towards a notice."""
NARRATION_KEPT = 2 / 3
"""The share of narration's weight that outlasts a step of progress. A model that mostly talks also acts now and then.

One stock sentence after each step of real work stays below a notice, however long that goes on.
"""


@dataclass(frozen=True, slots=True)
class Patience:
    """How many steps without progress lead to each stage."""

    notice: int = 4
    """Healthy agents often try the same thing two or three times."""
    stop: int = 9
    """The firmer notice comes halfway between the two, so the model has some steps in which to act on each."""


class Stage(IntEnum):
    QUIET = 0
    NOTICED = 1
    WARNED = 2
    STOPPED = 3


@dataclass(slots=True)
class Streak:
    """The steps without progress that are under way."""

    patience: Patience
    steps: int = 0
    weight: float = 0
    narration_weight: float = 0
    certain_steps: int = 0
    stage: Stage = Stage.QUIET

    def add(self, finding: Finding) -> bool:
        """Count a step, and return whether a verdict is due at it."""
        self.steps += 1
        weight = 1 if finding.certain else DOUBTFUL_WEIGHT
        self.weight += weight
        self.narration_weight += weight * (finding.signal == "narration")
        self.certain_steps = 0 if finding.may_wait else self.certain_steps + finding.certain
        if finding.may_wait and self.stage > Stage.QUIET:
            self.stage, self.weight = Stage.NOTICED, 0
        patience = self.patience
        if self.stage >= Stage.WARNED:
            due = self.certain_steps >= patience.stop
            self.stage = Stage.STOPPED if due else Stage.WARNED
            return due
        needed = patience.notice if self.stage == Stage.QUIET else (patience.notice + patience.stop) // 2
        due = self.weight >= needed
        self.stage = Stage(self.stage + due)
        return due

    def after_progress(self) -> "Streak":
        """The streak that follows a step of progress. An agent that has had its notice starts with a clean slate."""
        kept = self.narration_weight * NARRATION_KEPT if self.stage == Stage.QUIET else 0
        return Streak(self.patience, weight=kept, narration_weight=kept)


@dataclass(frozen=True, slots=True)
class Stuck:
    """The verdict on an agent that makes no progress."""

    level: Literal["notice", "stop"]
    signal: str
    """The kind: "repeat", "failure", "paging", "narration" or "waiting"."""
    repeated: str
    """One short line that shows what repeated."""
    notice: str
    """The text for the model. At the stop level, it is the message for the user."""
    steps: int
    """How many steps have brought nothing."""


class StepDetector:
    """Watches the steps of one agent. Feed it each step once the results of the step's calls are in."""

    def __init__(
        self, *, prompt: str = "", chinese: bool = False, may_stop: bool = True, patience: Patience = Patience()
    ) -> None:
        """With `may_stop=False`, the firmer notice comes again every few steps in place of a stop."""
        self._wording = CHINESE if chinese else ENGLISH
        self._may_stop = may_stop
        self._patience = patience
        self.reset(prompt)

    def reset(self, prompt: str = "") -> None:
        """Forget every step. Call this when a person writes a message, which may list items that are bound to fail."""
        self._judge = ProgressJudge(prompt)
        self._latest: deque[Step] = deque(maxlen=2)
        self._streak = Streak(self._patience)
        self._waited_steps = 0
        self._standing: Stuck | None = None
        self._progressed = False

    @property
    def standing(self) -> Stuck | None:
        """The latest verdict, for as long as the agent has neither made progress nor seemed to wait for a job."""
        return self._standing

    @property
    def progressed(self) -> bool:
        """Whether the last step brought something new."""
        return self._progressed

    def feed(self, step: Step) -> Stuck | None:
        """Judge the next step. Each notice is returned once, and a stop at every further step without progress."""
        _check_types(step)
        finding = self._judge.judge(step)
        self._progressed = finding is None
        self._latest.append(step)
        if finding is None:
            self._streak, self._waited_steps, self._standing = self._streak.after_progress(), 0, None
            return None
        if finding.signal == "waiting":
            return self._wait()
        if not self._streak.add(finding):
            if finding.may_wait:
                self._standing = None  # the agent may be waiting now, so the verdict no longer holds
            return None
        wording, stage, steps = self._wording, self._streak.stage, self._streak.steps
        if stage == Stage.STOPPED and not self._may_stop:
            if (self._streak.certain_steps - self._patience.stop) % REMINDER_STEPS:
                return None
            stage = Stage.WARNED
        repeated = what_repeated(list(self._latest) if finding.signal == "repeat" else [step])
        template = {Stage.NOTICED: wording.first, Stage.WARNED: wording.firm, Stage.STOPPED: wording.stop}[stage]
        notice = template.format(
            steps=steps, repeated=repeated, fault=wording.faults[finding.signal], advice=wording.advice[finding.signal]
        )
        self._standing = Stuck("stop" if stage == Stage.STOPPED else "notice", finding.signal, repeated, notice, steps)
        return self._standing

    def _wait(self) -> Stuck | None:
        before = self._waited_steps
        self._waited_steps += self._streak.steps + 1
        self._streak = Streak(self._patience)
        if self._standing and self._standing.signal != "waiting":
            self._standing = None
        if not before < LONG_WAIT_STEPS <= self._waited_steps:
            return None
        repeated = what_repeated(self._latest)
        notice = self._wording.wait.format(steps=self._waited_steps, repeated=repeated)
        self._standing = Stuck("notice", "waiting", repeated, notice, self._waited_steps)
        return self._standing


def _check_types(step: Step) -> None:
    """SDKs give `None` for no text, and a dict for arguments. Say so at once, and not only when the agent is stuck."""
    if not isinstance(step.text, str):
        raise TypeError(f"a step's text must be a string, not {type(step.text).__name__}")
    for call in step.calls:
        if not (isinstance(call.name, str) and isinstance(call.arguments, str) and isinstance(call.result, str)):
            raise TypeError(f"the name, arguments and result of the call to {call.name!r} must be strings")

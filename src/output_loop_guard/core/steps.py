"""Finds an agent that makes no progress from step to step."""

from dataclasses import dataclass
from typing import Literal

from .calls import describe, fails, quote, request_key, result_key, waits
from .transcript import Step

WINDOW_STEPS = 100
NOTICE_STEPS = 5
FIRM_STEPS = 8
STOP_STEPS = 12


@dataclass(frozen=True, slots=True)
class Stuck:
    """The verdict on an agent that makes no progress."""

    level: Literal["notice", "stop"]
    signal: str
    repeated: str
    notice: str
    steps: int


class StepDetector:
    """Judges the steps of one turn."""

    def __init__(self, *, chinese: bool = False) -> None:
        self._chinese = chinese
        self.reset()

    def reset(self) -> None:
        self._seen: dict[int, None] = {}
        self._idle = 0
        self._standing: Stuck | None = None
        self._progressed = False

    @property
    def standing(self) -> Stuck | None:
        return self._standing

    @property
    def progressed(self) -> bool:
        return self._progressed

    def feed(self, step: Step) -> Stuck | None:
        keys = [
            hash((call.name if fails(call) else request_key(call.name, call.arguments), result_key(call.result)))
            for call in step.calls
        ] or [hash(step.text)]
        self._progressed = any(key not in self._seen for key in keys)
        self._seen.update(dict.fromkeys(keys))
        while len(self._seen) > 10 * WINDOW_STEPS:
            del self._seen[next(iter(self._seen))]
        if self._progressed or any(map(waits, step.calls)):
            self._idle, self._standing = 0, None
            return None
        self._idle += 1
        if self._idle not in (NOTICE_STEPS, FIRM_STEPS) and self._idle < STOP_STEPS:
            return None
        repeated = describe(step.calls[0].name, step.calls[0].arguments) if step.calls else quote(step.text)
        stop = self._idle >= STOP_STEPS
        notice = f"The last {self._idle} steps brought nothing new: {repeated}."
        notice += " The turn was stopped." if stop else " Take a different step."
        signal = "repeat" if step.calls else "narration"
        self._standing = Stuck("stop" if stop else "notice", signal, repeated, notice, self._idle)
        return self._standing

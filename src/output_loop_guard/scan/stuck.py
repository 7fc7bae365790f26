"""Replays an agent's steps through the step detector, and reports each stretch in which it was stuck.

    going well --first notice--> warned --stop--> stopped
         ^--------progress----------'

A stretch is reported once, when it ends. A warned one ends with progress or with the turn. A stopped one always lasts
to the end of the turn, since the guard would have saved all of its further steps.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from ..core.recovery import Recovery
from ..core.steps import StepDetector, Stuck
from ..core.transcript import StepBuilder, ToolResult
from ..settings import Settings
from .model import ModelCall
from .report import Found

REMEMBERED_STEPS = 200
"""A verdict is about fewer steps than this, so older ones need not be kept to say what was wasted."""


class StuckWatch:
    def __init__(self, settings: Settings, report: Callable[[Found], None]) -> None:
        self._enabled = settings.steps != "off"
        self._recovery = Recovery(settings)
        self._report = report
        self._detector = StepDetector(may_stop=settings.steps == "stop")
        self._builder = StepBuilder()
        self._call: ModelCall | None = None
        """The latest call. It is judged once its results are in."""
        self._sizes: deque[int] = deque(maxlen=REMEMBERED_STEPS)  # of this turn's steps
        self._stretch: Found | None = None

    def add_call(self, call: ModelCall, size: int, looped: Found | None) -> None:
        """A call that looped by itself or only reasoned is no step. What its own loop wasted is not counted again."""
        self._judge_call()
        if (stretch := self._stretch) and stretch.level == "stop":
            self._stretch = replace(
                stretch,
                saved_steps=stretch.saved_steps + 1,
                saved_chars=stretch.saved_chars + size - (looped.saved_chars if looped else 0),
                wasted_chars=stretch.wasted_chars + size - (looped.wasted_chars if looped else 0),
                already_cut=False,
            )
        elif self._enabled and not looped and any(output.channel != "reasoning" for output in call.outputs):
            self._call = call
            self._sizes.append(size)
            for output in call.outputs:
                self._builder.add(output)

    def add_result(self, result: ToolResult) -> None:
        self._builder.add(result)

    def guard_acted(self) -> None:
        self._judge_call()
        if self._stretch:
            self._stretch = replace(self._stretch, already_cut=True)

    def end_turn(self, next_prompt: str = "") -> None:
        if len(self._sizes) > 1:
            self._judge_call()
            self._end_stretch()
        elif self._call:  # one step cannot be stuck, and most turns in a file of results have no more
            self._builder, self._call = StepBuilder(), None
        self._sizes.clear()
        self._detector.reset(next_prompt)

    def _judge_call(self) -> None:
        call, self._call = self._call, None
        if not (call and (step := self._builder.flush())):
            return
        stuck = self._detector.feed(step)
        standing = self._detector.standing
        if not standing or standing.signal == "waiting":  # a long wait for a job earns a notice too, but is no loop
            self._end_stretch()
            return
        if self._stretch:
            self._stretch = replace(self._stretch, wasted_chars=self._stretch.wasted_chars + self._sizes[-1])
        if stuck:
            self._stretch = self._with_verdict(call, stuck)

    def _with_verdict(self, call: ModelCall, stuck: Stuck) -> Found:
        earlier, stops = self._stretch, stuck.level == "stop"
        return Found(
            kind="stuck",
            level=stuck.level,
            place=earlier.place if earlier and not stops else call.place,
            loop=self._recovery.stuck(stuck).loop,
            wasted_chars=earlier.wasted_chars if earlier else sum(list(self._sizes)[-stuck.steps :]),
            saved_chars=0,
            already_cut=bool(earlier and earlier.already_cut and not stops),
            fingerprint=earlier.fingerprint if earlier else call.fingerprint,
        )

    def _end_stretch(self) -> None:
        if self._stretch:
            self._report(self._stretch)
        self._stretch = None

"""Judges an agent's steps from one request alone. Each request carries its history, so no state is kept."""

from collections.abc import Callable
from dataclasses import dataclass

from ..core.steps import WINDOW_STEPS, Patience, StepDetector, Stuck
from ..core.transcript import Transcript
from ..settings import Settings

_WITHOUT_NOTICES = Patience(stop=2 * Patience().stop)
"""A model that cannot be told gets longer to find out by itself."""


@dataclass(frozen=True, slots=True)
class Verdict:
    stuck: Stuck
    is_new: bool
    """False if an earlier request had this verdict already. Clients do not store a notice, so it is given again."""


def judge_turn(transcript: Transcript, settings: Settings, can_tell: Callable[[], bool]) -> Verdict | None:
    """`can_tell` says whether a notice would reach the model."""
    steps = transcript.turn_steps(WINDOW_STEPS) if settings.steps != "off" else []
    if len(steps) < Patience().notice:
        return None
    detector = StepDetector(
        prompt=transcript.prompt,
        chinese=transcript.is_chinese,
        may_stop=settings.steps == "stop",
        patience=Patience() if can_tell() else _WITHOUT_NOTICES,
    )
    verdicts = [detector.feed(step) for step in steps]
    return Verdict(detector.standing, is_new=verdicts[-1] is not None) if detector.standing else None

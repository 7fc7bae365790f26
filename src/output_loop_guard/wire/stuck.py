"""Judges an agent's steps from one request alone. Each request carries its history, so no state is kept."""

from dataclasses import dataclass

from ..core.steps import WINDOW_STEPS, StepDetector, Stuck
from ..core.transcript import Step, Transcript
from ..settings import Settings


@dataclass(frozen=True, slots=True)
class Verdict:
    stuck: Stuck
    is_new: bool
    """False if an earlier request had this verdict already. Clients do not store a notice, so it is given again."""


def judge_turn(transcript: Transcript, settings: Settings) -> Verdict | None:
    steps = transcript.turn_steps(WINDOW_STEPS)
    verdict = _replay(steps, settings, chinese=False) if steps else None
    # Finding the human's language takes a long read of the history, which only a stuck agent should pay for.
    return _replay(steps, settings, chinese=True) if verdict and transcript.is_chinese else verdict


def _replay(steps: list[Step], settings: Settings, *, chinese: bool) -> Verdict | None:
    detector = StepDetector(chinese=chinese, may_stop=settings.steps == "stop")
    verdicts = [detector.feed(step) for step in steps]
    return Verdict(detector.standing, is_new=verdicts[-1] is not None) if detector.standing else None

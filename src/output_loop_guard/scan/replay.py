"""Runs one file through the live guard's detector and policy."""

import dataclasses
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ..conversation import MAX_CHARS, MAX_MESSAGES, Conversation, Role
from ..detect import Channel, Loop
from ..errors import GuardError
from ..recovery import Recovery
from ..settings import Settings
from ..text import clip
from ..wire.quirks import quirks_for
from .log import NotALog, read_log
from .model import Input, Item, Output, Step
from .source import Source, opened

UNKNOWN_MODEL = "unknown"


@dataclass(frozen=True, kw_only=True, slots=True)
class Found:
    file: str
    turn: int | None
    step: int | None
    model: str | None
    loop: Loop
    length: int
    """Of the block that looped."""
    saved_chars: int
    """What the step went on to generate after the guard would have cut it."""
    saved_seconds: float | None
    wasted_chars: int
    """All that follows the healthy text."""
    already_cut: bool
    picture: object = None

    def as_json(self) -> dict[str, object]:
        own = {name: getattr(self, name) for name in self.__slots__ if name not in ("loop", "picture")}
        return own | dataclasses.asdict(self.loop)


@dataclass(frozen=True, kw_only=True)
class Job:
    file: str
    named: bool
    """The user named this file, or it has a log's name, so it must be a log. Others in a folder may be anything."""
    in_home: bool = False
    size: int = 0


@dataclass(kw_only=True)
class Report:
    """What one file held."""

    file: str
    loops: list[Found] = field(default_factory=list)
    totals: dict[str, Counter[str]] = field(default_factory=dict)
    """By model: `steps`, `chars`, `loops`, `wasted`, `saved`."""
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    passed_over: bool = False


@dataclass(frozen=True, kw_only=True)
class Scanner:
    settings: Settings
    plain_channel: Channel = "text"
    draw: Callable[[str, Loop], object] | None = None
    """Makes `Found.picture` while the text is at hand."""

    def scan(self, job: Job, advance: Callable[[int], object] = lambda count: None) -> Report:
        report = Report(file=job.file)
        try:
            with opened(job.file) as file:
                lines = Source(file, report.warnings.append, advance).lines()
                self._replay(
                    read_log(
                        job.file, lines, report.warnings.append, plain_channel=self.plain_channel, in_home=job.in_home
                    ),
                    report,
                )
        except OSError as error:
            report.error = error.strerror or str(error)
        except GuardError as error:
            # A log that was just begun may hold nothing whole yet.
            report.passed_over = isinstance(error, NotALog) and (not job.named or bool(report.warnings))
            report.error = str(error)
        return report

    def _replay(self, items: Iterable[Item], report: Report) -> None:
        recovery = Recovery(self.settings)
        inputs: dict[Role, deque[tuple[Role, str]]] = {role: deque(maxlen=MAX_MESSAGES) for role in MAX_CHARS}
        for item in items:
            if isinstance(item, Input):
                if item.role is None:
                    recovery.reset()
                    for texts in inputs.values():
                        texts.clear()
                elif item.text:
                    inputs[item.role].appendleft((item.role, clip(item.text, MAX_CHARS[item.role])))
                if item.role == "user":
                    recovery.human_spoke()
                continue
            conversation = Conversation([*inputs["user"], *inputs["tool"]])
            found = self._judge(item, recovery, conversation, report.file)
            totals = report.totals.setdefault(item.model or UNKNOWN_MODEL, Counter())
            totals["steps"] += 1
            totals["chars"] += sum([len(output.text) for output in item.outputs])
            if found:
                report.loops.append(found)
                totals.update(loops=1, wasted=found.wasted_chars, saved=found.saved_chars)
                if found.already_cut:  # the live guard may have had more patience with what follows
                    recovery.trip(found.loop, conversation)
            elif any(output.channel == "tool" for output in item.outputs):
                recovery.healthy_step()
            else:
                recovery.reset()

    def _judge(self, step: Step, recovery: Recovery, conversation: Conversation, file: str) -> Found | None:
        """The first loop in a step. The guard would have cut all that follows it."""
        for position, output in enumerate(step.outputs):
            if not output.text or (
                output.channel == "reasoning" and quirks_for("", step.model or "", "").signed_thinking
            ):
                continue
            if loop := recovery.detector(output.channel, conversation).feed(output.text):
                rest = step.outputs[position:]
                total = sum(len(each.text) for each in rest)
                return Found(
                    file=file,
                    turn=step.turn,
                    step=step.step,
                    model=step.model,
                    loop=loop,
                    length=len(output.text),
                    saved_chars=0 if step.was_cut else total - loop.seen_at,
                    saved_seconds=None if step.was_cut else _seconds_after(rest, loop.seen_at),
                    wasted_chars=total - loop.keep,
                    already_cut=step.was_cut,
                    picture=self.draw(output.text, loop) if self.draw else None,
                )
        return None


def _seconds_after(outputs: list[Output], offset: int) -> float | None:
    first, last = outputs[0], outputs[-1]
    if not (first.seconds_at and last.seconds_at):
        return None
    return round(max(0.0, last.seconds_at(len(last.text)) - first.seconds_at(offset)), 3)

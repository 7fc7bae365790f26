"""Replays a log through the live guard's core, to find what it would have cut."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from ..core import think
from ..core.attempt import Attempt, Finding
from ..core.block import Watch
from ..core.part import Part
from ..core.recovery import Recovery
from ..core.signatures import is_signed
from ..core.transcript import MAX_CONTEXT_CHARS, MAX_MESSAGES, MAX_PROMPT_CHARS, Human, ToolResult, Transcript
from ..detect import CHANNELS, Loop
from ..settings import Settings
from ..text import clip
from .model import GuardActed, Item, ModelCall, NewConversation
from .report import Calls, Found, Report
from .skips import SIGNED_REASONING
from .stuck import StuckWatch

Draw = Callable[[str, Loop], str]
"""Makes `Found.picture` while the text is at hand."""


@dataclass(slots=True)
class _Piece:
    """A block as it is judged. Text with reasoning between `<think>` tags is two of these."""

    part: Part
    output: int
    """Which of the call's outputs it is from."""
    offset: int = 0


class Replay:
    """Takes the items of one file in order, and adds what it finds to `report`."""

    def __init__(self, settings: Settings, report: Report, draw: Draw | None) -> None:
        self._settings = settings
        self._report = report
        self._draw = draw
        self._recovery = Recovery(settings)
        self._stuck = StuckWatch(settings, report.loops.append)
        self._humans: deque[Human] = deque(maxlen=MAX_MESSAGES)  # newest first
        self._results: deque[ToolResult] = deque(maxlen=MAX_MESSAGES)
        self._signature = ""  # of the latest reasoning, since one that was interrupted has none

    def add(self, item: Item) -> None:
        if isinstance(item, ModelCall):
            self._add_call(item)
        elif isinstance(item, NewConversation):
            self._stuck.end_turn()
            self._recovery.reset()
            self._humans.clear()
            self._results.clear()
            self._signature = ""
        elif isinstance(item, Human):
            self._stuck.end_turn(item.text)
            self._recovery.human_spoke()
            self._humans.appendleft(Human(clip(item.text, MAX_PROMPT_CHARS)))
        elif isinstance(item, ToolResult):
            self._stuck.add_result(item)
            self._results.appendleft(ToolResult(clip(item.text, MAX_CONTEXT_CHARS)))
        elif isinstance(item, GuardActed):
            self._stuck.guard_acted()

    def finish(self) -> None:
        self._stuck.end_turn()
        self._report.loops.sort(key=lambda found: (found.place.turn or 0, found.place.step or 0))

    def _add_call(self, call: ModelCall) -> None:
        size = sum([len(output.text) for output in call.outputs])
        self._count(call, size)
        found = None if call.is_recovery else self._judge(call)
        if not call.alone:
            self._stuck.add_call(call, size, found)
        if found:
            self._report.loops.append(found)
            if found.already_cut and found.kind == "block":  # the live guard had more patience with what followed
                self._recovery.charge(found.loop, "", can_retry=True)
        elif any(output.channel == "tool" for output in call.outputs):
            self._recovery.healthy_step(progressed=True)
        else:
            self._recovery.reset()

    def _count(self, call: ModelCall, size: int) -> None:
        calls = self._report.calls.get(call.place.model) or self._report.calls.setdefault(call.place.model, Calls())
        calls.count += 1
        calls.chars += size
        if call.fingerprint is not None:
            calls.fingerprints.append(call.fingerprint)
            calls.sizes.append(size)
        if call.place.field:
            self._report.fields.add(call.place.field)

    def _judge(self, call: ModelCall) -> Found | None:
        """The first loop in a call. The guard would have cut all that follows it."""
        attempt = Attempt(
            Watch(
                settings=self._settings,
                transcript=Transcript(chain(self._humans, self._results)),
                patient=frozenset(filter(self._recovery.is_patient, CHANNELS)),
                judges_reasoning=True,
                constrained=False,
            )
        )
        pieces = list(self._pieces(call))
        for piece in pieces:
            attempt.add_whole(piece.part)
            if attempt.finding:
                break
        else:
            attempt.end("limit" if call.was_cut else call.ending)
        if not (finding := attempt.finding):
            return None
        position = list(attempt.blocks.values()).index(finding.block)
        return (
            _flood(call, finding, pieces, position) if finding.flood else self._loop(call, finding, pieces[position:])
        )

    def _pieces(self, call: ModelCall) -> Iterator[_Piece]:
        for position, output in enumerate(call.outputs):
            if output.channel == "text":
                thought, answer = think.split_think(output.text)
                if thought:
                    yield _Piece(Part("reasoning", thought), position, think.thought_start(output.text))
                yield _Piece(Part("text", answer), position, len(output.text) - len(answer))
            elif output.channel == "tool" or not self._is_signed(call, output.signature):
                yield _Piece(Part(output.channel, output.text, output.name), position)
            elif output.text:
                self._report.skipped[SIGNED_REASONING] += 1

    def _is_signed(self, call: ModelCall, signature: str) -> bool:
        """Signed reasoning is a summary, which the live guard leaves alone too."""
        signatures, self._signature = [signature, self._signature], signature
        thinking = self._settings.thinking
        return thinking == "signed" or (thinking == "auto" and is_signed(call.place.model or "", signatures))

    def _loop(self, call: ModelCall, finding: Finding, rest: list[_Piece]) -> Found:
        """`rest` begins with the piece that looped."""
        loop, start = finding.loop, finding.block.judged_from
        text = rest[0].part.text[start:]
        total = _chars(rest) - start
        return Found(
            kind="block",
            place=call.place,
            loop=loop,
            length=len(text),
            wasted_chars=total - loop.keep,
            saved_chars=0 if call.was_cut else total - loop.seen_at,
            saved_seconds=_seconds_after(call, rest[0].output, rest[0].offset + start + loop.seen_at),
            already_cut=call.was_cut,
            fingerprint=call.fingerprint,
            picture=self._draw(text, loop) if self._draw else "",
        )


def _flood(call: ModelCall, finding: Finding, pieces: list[_Piece], position: int) -> Found:
    """The flood was certain with the call at `position`."""
    assert finding.flood
    calls = [at for at, piece in enumerate(pieces) if piece.part.kind == "tool"]
    repeats = calls[finding.flood.keep :]
    last = pieces[position]
    return Found(
        kind="flood",
        place=call.place,
        loop=finding.loop,
        wasted_chars=_chars(pieces[repeats[0] :]),
        saved_chars=0 if call.was_cut else _chars(pieces[position + 1 :]),
        saved_seconds=_seconds_after(call, last.output, len(last.part.text)),
        saved_calls=0 if call.was_cut else len(repeats),
        already_cut=call.was_cut,
        fingerprint=call.fingerprint,
    )


def _chars(pieces: list[_Piece]) -> int:
    return sum(len(piece.part.text) for piece in pieces)


def _seconds_after(call: ModelCall, output: int, offset: int) -> float | None:
    """How long the call went on after the character at `offset` in one of its outputs."""
    if call.was_cut or not call.clocks or not (first := call.clocks[output]) or not (last := call.clocks[-1]):
        return None
    return round(max(0.0, last(len(call.outputs[-1].text)) - first(offset)), 3)

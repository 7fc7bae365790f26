"""One block of a reply while it grows, with the detector that watches it.

Visible text can open with reasoning between `<think>` tags, and can turn out to be JSON, so it goes through phases:

    OPENING --<think>--> THINKING --</think>--> OPENING --enough text to tell--> BODY

Each phase has its own detector. Blocks of other kinds are in BODY from the start.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ..detect import Channel, Detector, Loop
from ..settings import Settings
from ..text import is_json
from . import think
from .documents import LOOK_BACK_CHARS, OPENING_CHARS, announced_json, has_moved_on, opens_as_json
from .part import Kind, Part
from .recovery import PATIENT_CHARS
from .transcript import Transcript


@dataclass(frozen=True, kw_only=True, slots=True)
class Watch:
    """How the blocks of one attempt are judged."""

    settings: Settings
    transcript: Transcript
    patient: frozenset[Channel]
    judges_reasoning: bool
    constrained: bool
    """The request demands a format, so all visible text is one document."""
    has_short_limit: bool = False
    """The attempt's token limit is lower than the client's, because earlier attempts have used some of it."""

    def detector(self, channel: Channel, *, patient: bool) -> Detector | None:
        if channel == "reasoning" and not self.judges_reasoning:
            return None
        tolerated = PATIENT_CHARS[channel] if patient else 0
        return Detector(channel, self.transcript, settings=self.settings, tolerate_chars=tolerated)


class _Phase(Enum):
    OPENING = auto()
    THINKING = auto()
    BODY = auto()


_BODY = _Phase.BODY  # looked up for every delta


class Block:
    """A format's reader sets `name`, `call_id`, `signature`, `native` and `closed`. A host advances `sent`."""

    def __init__(self, kind: Kind, watch: Watch) -> None:
        self.kind = kind
        self.name = self.call_id = self.signature = ""
        self.native: Any = None
        self.closed = False
        """The API has said that the block is complete."""
        self.size = 0
        self.sent = -1
        """How much of the text has been passed on for good; -1 while the user knows nothing of the block."""
        self.cleared = -1
        """Text up to here is beyond suspicion whatever the detector thinks, since the model has moved on."""
        self.channel: Channel = "text" if kind == "other" else kind
        """What is being judged. It is `reasoning` in visible text that is between `<think>` tags."""
        self.judged_from = 0
        """Where the detector's text begins. A loop's offsets count from here."""
        self.document_from: int | None = None
        """Where the JSON begins that is being written. It is only valid whole, so it waits until it has ended."""
        self.constrained = watch.constrained and kind == "text"
        self.patient = False
        self._watch = watch
        self._pieces: list[str] = []
        self._next_document_check = 0
        self._unfed = ""  # text that waits for its phase to be known
        self._detector: Detector | None = None
        self._phase = _Phase.OPENING if kind == "text" else _Phase.BODY
        if kind in ("reasoning", "tool"):
            self._judge(self.channel, 0)

    @property
    def text(self) -> str:
        self._pieces[:] = ["".join(self._pieces)]
        return self._pieces[0]

    def slice(self, start: int, end: int) -> str:
        """`text[start:end]`, in time that follows the distance from `start` to the end of the block."""
        first, offset = len(self._pieces), self.size
        while offset > start:
            first -= 1
            offset -= len(self._pieces[first])
        return "".join(self._pieces[first:])[start - offset : end - offset]

    @property
    def safe(self) -> int:
        """How much may be passed on before the reply has ended. For a call that is nothing, which is -1."""
        if self._phase is _BODY and self.document_from is None and self._detector and self.kind != "tool":
            safe = self.judged_from + self._detector.safe
            return safe if safe > self.cleared else self.cleared
        if self.kind == "tool":
            return -1
        if self.document_from is not None:
            return min(self.document_from, max(self._detector_safe, self.judged_from))
        if self._phase is _Phase.OPENING and self.cleared < self.size:
            return self.size - len(self._unfed.lstrip())
        return self._detector_safe if self._detector_safe < self.size - len(self._unfed) else self.size

    @property
    def _detector_safe(self) -> int:
        return max(self.judged_from + self._detector.safe, self.cleared) if self._detector else self.size

    @property
    def is_finished_call(self) -> bool:
        """A call with no arguments, or with free-form input, is finished only if the API has said so."""
        return is_json(self.text) if self.text.lstrip().startswith("{") else self.closed

    @property
    def seems_complete(self) -> bool:
        """Whether no more text is to be expected. Some servers interleave the deltas of several calls."""
        ends_as_json = self.kind == "tool" and self.slice(max(self.size - 8, 0), self.size).rstrip().endswith("}")
        return self.closed or ends_as_json

    def add(self, text: str) -> Loop | None:
        self._pieces.append(text)
        self.size += len(text)
        if self._phase is not _BODY:
            self._unfed += text
            return self._advance(ended=False)
        if (self.document_from is not None or "{" in text or "[" in text) and self.kind == "text":
            self._follow_json(len(text))
        return self._detector.feed(text) if self._detector else None

    def finish(self, *, truncated: bool) -> Loop | None:
        loop = self._advance(ended=True)
        return loop or (self._detector.finish(truncated=truncated) if self._detector else None)

    def be_patient(self) -> Loop | None:
        """Judge the text so far again, with the patience of a last attempt."""
        self.patient = True
        self._detector = self._watch.detector(self.channel, patient=True)
        return self._feed(self.text[self.judged_from : self.size - len(self._unfed)])

    def stop_judging(self) -> None:
        self._detector = None

    def part(self, text: str, *, intact: bool, last: bool = True) -> Part:
        """`text` as a part of this block. A signature never stays with text that is not the one that was signed."""
        if not intact:
            return Part(self.kind, text, last=last)
        return Part(self.kind, text, self.name, self.call_id, self.signature, self.native, last)

    def _follow_json(self, new_chars: int) -> None:
        """Notice where JSON that was asked for begins in the middle of an answer, and where JSON gives way to prose."""
        if self.document_from is None:
            recent_from = max(self.size - new_chars - LOOK_BACK_CHARS, self.judged_from)
            start = announced_json(self.slice(recent_from, self.size))
            if (
                start is not None
                and recent_from + start >= self.size - new_chars
                and self._watch.transcript.asks_for_json
            ):
                self.document_from, self._next_document_check = recent_from + start, 0
        elif self.size >= self._next_document_check and not self.constrained:
            self._next_document_check = self.size + (self.size - self.document_from) // 8  # linear in all
            if has_moved_on(self.slice(self.document_from, max(self._detector_safe, self.document_from))):
                self.document_from = None

    def _judge(self, channel: Channel, start: int) -> None:
        self.channel, self.judged_from, self.patient = channel, start, channel in self._watch.patient
        self._detector = self._watch.detector(channel, patient=self.patient)

    def _feed(self, text: str) -> Loop | None:
        return self._detector.feed(text) if self._detector else None

    def _advance(self, *, ended: bool) -> Loop | None:
        """Give the waiting text to the detector of its phase, as far as the phase is known."""
        if self._phase is _Phase.OPENING and not self.judged_from and (start := think.thought_start(self._unfed)):
            self._phase, self._unfed = _Phase.THINKING, self._unfed[start:]
            self._judge("reasoning", start)
        if self._phase is _Phase.THINKING:
            thought, closed, self._unfed = self._unfed.partition(think.CLOSE)
            if not (closed or ended) and (tag := thought.rfind("<")) >= 0 and think.CLOSE.startswith(thought[tag:]):
                thought, self._unfed = thought[:tag], thought[tag:]
            loop = self._feed(thought)
            if not closed:
                return loop
            self._phase, self._detector = _Phase.OPENING, None  # reasoning that came to an end was no loop
            self.channel, self.judged_from = "text", self.size - len(self._unfed)
        if self._phase is _Phase.OPENING:
            is_document = None if think.may_open(self._unfed) else self._watch.constrained or opens_as_json(self._unfed)
            if is_document is None and len(self._unfed) < OPENING_CHARS and not ended:
                return None
            if is_document or self._watch.constrained:
                self.document_from = self.size - len(self._unfed.lstrip())
            text, self._unfed, self._phase = self._unfed, "", _Phase.BODY
            self._judge("text", self.judged_from)
            return self._feed(text)
        return None

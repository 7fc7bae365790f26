"""Joins a continuation to the text that the user already has.

After a cut, a model may resume exactly where its history ends, start again from the top, restate its last lines,
apologise first, reopen a code fence, or simply go on. `find_seam` tells which, and says how much of the
continuation to drop. It drops text only when that runs on to the place of the cut, because new text that merely opens
like earlier text, such as a second table's header, must not be lost.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..detect import boundary_before
from . import think
from .chatter import chatter_length
from .fences import FENCE_LINE, open_fence

LEAD_CHARS = 320
"""How much of a continuation is read before any of it is passed on. An apology or a reopened fence stands here."""
MIN_MATCH_CHARS = 12
"""A shorter match with earlier text may be chance."""
MIN_RESTART_CHARS = 60
"""After a preamble that is no known chatter, a shorter match with the answer's opening may be a second section."""
MIN_PARTIAL_RESTART_CHARS = 400
"""A restart that goes its own way before the cut must have followed this much, and half of the healthy text."""
CHANGED_SHARE, CHANGED_SHARE_AFTER_APOLOGY = 0.03, 0.2
"""How much of the healthy text a restart may reword. With no apology, a text that differs more may be a new section."""
_MAX_CHANGE_CHARS = 80
_MAX_PLACES_TRIED = 50
_MAX_STEPS_BACK = 64


@dataclass(frozen=True, kw_only=True, slots=True)
class Joint:
    """The answer at a cut. The offsets are in `written`, and `start <= told <= seen`."""

    written: str
    """All of the visible text up to the trip, with the repeats."""
    start: int
    """Where the loop began."""
    told: int
    """Where the text ends in the history that the model is given."""
    seen: int
    """Where it ends for the user, who may have been sent a few repeats."""


@dataclass(frozen=True, slots=True)
class Seam:
    """The user gets `insert`, and then the continuation without its first `drop` characters."""

    drop: int = 0
    insert: str = ""


def unmistakable_end(written: str, keep: int) -> int:
    """Where the model's history should end, so that resuming from there cannot be mistaken for starting again.

    The two read alike if the answer is nothing but copies and the history ends on a whole one.
    """
    for _ in range(_MAX_STEPS_BACK):
        rest = written[keep:].strip()
        if not keep or len(rest) < MIN_MATCH_CHARS or not written.lstrip().startswith(rest):
            return keep
        keep = boundary_before(written, max(len(written[:keep].rstrip()) - 1, 0))
        if written[keep - 1 : keep + 1].isalnum():  # no history at all is better than half a word
            break
    return 0


def find_seam(joint: Joint, text: str, *, ended: bool, prefilled: bool = False, looped: bool = False) -> Seam | None:
    """How `text` continues the answer, or `None` if that takes more of it. It is never `None` once `text` has `ended`.

    `prefilled`: the model is extending its own message, and was given no notice.
    `looped`: `text` ends because it was cut in its turn.
    """
    seen = joint.written[: joint.seen]
    _, answer = think.split_think(seen)
    answer_at = len(seen) - len(answer)
    skipped = 0
    if not prefilled and (answer_at or (seen.strip() and (think.may_open(text) or think.thought_start(text)))):
        # The model thinks inline, so the continuation may begin with reasoning, even with no opening tag.
        closed = think.thought_end(text)
        opened = think.thought_start(text)
        if closed < 0 and not ended:
            return None
        if answer_at and think.CLOSE not in seen:  # the user's text is still inside its reasoning
            return Seam(opened, "" if opened or closed >= 0 else think.CLOSE)
        if closed >= 0:
            skipped = _after_blank_lines(text, closed + len(think.CLOSE))
        elif opened or (looped and answer_at and not think.thought_start(seen)):
            return Seam(len(text))  # it never left its reasoning
    in_answer = Joint(
        written=joint.written[answer_at:],
        start=max(joint.start - answer_at, 0),
        told=max(joint.told - answer_at, 0),
        seen=len(answer),
    )
    seam = _join(in_answer, text[skipped:], ended=ended, prefilled=prefilled)
    return seam and Seam(skipped + seam.drop, seam.insert)


def _join(joint: Joint, text: str, *, ended: bool, prefilled: bool) -> Seam | None:
    if len(text) < LEAD_CHARS and not ended:
        return None
    seen = joint.written[: joint.seen]
    # A chat template may close the message that was to be extended, so even a prefill can be answered with an apology.
    lead = chatter_length(text, amid_answer=bool(seen.strip()) and not prefilled)
    if lead > LEAD_CHARS // 2:  # no apology is that long
        lead = 0
    if not seen.strip():
        if seen.startswith(text) and not ended:
            return None
        return Seam(lead if lead and text[lead:].strip() else _common_length(seen, 0, text))
    fresh = _past_reopened_fence(seen, text, lead)
    fence_line = FENCE_LINE.search(text, 0, LEAD_CHARS) if open_fence(seen) else None
    places = dict.fromkeys(_alignments(joint, text, lead, fence_line.end() if fence_line else 0))
    matches = [_Match.of(joint, text, *place) for place in places]
    matches += [match.past_small_changes(ended=ended) for match in matches if match.restarts]
    resumed = max((match for match in matches if match.resumes), key=lambda match: match.length)
    if resumed.length >= MIN_MATCH_CHARS and resumed.complete:
        # The model has written all the repeats again. Only a restart from the very top can explain more of that.
        matches = [match for match in matches if match.restart_at is not None and match.restart_at < resumed.text_at]
    if not ended and any(match.undecided for match in matches):
        return None
    restated = max(filter(_Match.is_restated, matches), key=lambda match: match.explained, default=None)
    # One more copy followed by new text is the last copy restated. More than that is the repetition resumed.
    several_copies = resumed.length >= 2 * (joint.told - joint.start)
    if restated and not (several_copies and resumed.length >= restated.explained):
        return restated.seam()
    if resumed.length >= MIN_MATCH_CHARS:
        return resumed.seam()
    return _spaced(seen, text, fresh, prefilled=prefilled and fresh == Seam())


def _alignments(joint: Joint, text: str, *leads: int) -> Iterator[tuple[int, int]]:
    """Pairs of an offset in the earlier text and one in the continuation, from which the two might read the same."""
    written = joint.written
    top = _after_space(written, 0)
    yield from ((joint.told, 0), (0, 0))
    for lead in (0, *leads):
        at = _after_space(text, lead)
        yield from ((joint.told, lead), (_after_space(written, joint.told), at), (top, at))
        opening, place = text[at : at + MIN_MATCH_CHARS], joint.told
        for _ in range(_MAX_PLACES_TRIED if opening else 0):
            if (place := written.rfind(opening, 0, place + len(opening) - 1)) < 0:
                break
            yield place, at
    if (at := text.find(written[top : top + 2 * MIN_MATCH_CHARS], 0, LEAD_CHARS)) > 0:
        yield top, at  # a restart after a preamble in any language


@dataclass(frozen=True, slots=True)
class _Match:
    """From `text_at`, the continuation reads like the earlier text from `written_at`, for `length` characters."""

    joint: Joint
    text: str
    written_at: int
    text_at: int
    length: int
    restart_at: int | None
    """Where the continuation began the answer again from the top, if this match is part of that."""
    waits: bool = False
    """It takes more text to tell whether the two come together again."""

    @classmethod
    def of(cls, joint: Joint, text: str, written_at: int, text_at: int, restart_at: int | None = None) -> "_Match":
        if written_at < joint.told and not joint.written[:written_at].strip():
            restart_at = text_at
        return cls(
            joint, text, written_at, text_at, _common_length(joint.written, written_at, text[text_at:]), restart_at
        )

    @property
    def end(self) -> int:
        return self.written_at + self.length

    @property
    def explained(self) -> int:
        """How much of the continuation is earlier text, by this account."""
        return self.text_at + self.length - (self.text_at if self.restart_at is None else self.restart_at)

    @property
    def resumes(self) -> bool:
        return self.written_at >= self.joint.told and not self.restarts

    @property
    def restarts(self) -> bool:
        return self.restart_at is not None

    @property
    def complete(self) -> bool:
        return self.end == len(self.joint.written)

    @property
    def undecided(self) -> bool:
        return self.waits or (self.text_at + self.length == len(self.text) and not self.complete)

    def past_small_changes(self, *, ended: bool) -> "_Match":
        """The last stretch of a restart in which the model has changed a word here and there."""
        written, text, match = self.joint.written, self.text, self
        share = CHANGED_SHARE_AFTER_APOLOGY if chatter_length(text, amid_answer=True) else CHANGED_SHARE
        changeable = share * self.joint.start if self.length >= MIN_MATCH_CHARS else 0
        while changeable > 0 and match.end < self.joint.start:
            at = match.text_at + match.length
            if len(text) < at + 2 * _MAX_CHANGE_CHARS and not ended:
                return replace(match, waits=True)
            anchors = (
                written[start : start + 2 * MIN_MATCH_CHARS]
                for start in range(match.end, match.end + _MAX_CHANGE_CHARS)
            )
            places = (text.find(anchor, at, at + 2 * _MAX_CHANGE_CHARS) for anchor in anchors)
            skipped, found = next(((n, place) for n, place in enumerate(places) if place >= 0), (0, -1))
            changeable -= max(skipped, found - at)
            if found < 0 or changeable < 0:
                break
            match = _Match.of(self.joint, text, match.end + skipped, found, self.restart_at)
        return match

    def is_restated(self) -> bool:
        joint, rest = self.joint, self.text[self.text_at + self.length :]
        reaches_the_cut = self.end >= len(joint.written[: joint.told].rstrip())
        if self.resumes or not self.length:
            return False
        if self.length >= MIN_MATCH_CHARS and (reaches_the_cut or not rest.strip()):
            return True
        if self.restart_at is None:
            return False
        healthy = len(joint.written[: joint.start].rstrip())
        if 0 < healthy <= self.end and not (self.end == healthy and rest[:1].isalnum() and self.end < MIN_MATCH_CHARS):
            has_preamble = self.text[chatter_length(self.text, amid_answer=True) : self.restart_at].strip()
            return not has_preamble or self.end >= MIN_RESTART_CHARS
        return self.end >= max(MIN_PARTIAL_RESTART_CHARS, joint.start // 2)

    def seam(self) -> Seam:
        """Drop what the user has. If the match ends short of that, drop its whole lines and sentences."""
        joint, text = self.joint, self.text
        user_has = joint.seen - self.written_at
        if user_has < 0:  # only whitespace lies between
            return Seam(self.text_at, joint.written[joint.seen : self.written_at])
        if self.length >= user_has:
            return Seam(self.text_at + user_has)
        end = self.text_at + self.length
        if not text[end:].strip() or not joint.written[self.end : joint.seen].strip():
            drop = end
        else:
            drop = max(self.text_at, *(_end_of_last(text, mark, end) for mark in ("\n", ". ", "! ", "? ", "。")))
        return _spaced(joint.written[: joint.seen], text, Seam(drop), prefilled=False)


def _past_reopened_fence(seen: str, text: str, lead: int) -> Seam:
    """Inside an open fence, drop a line that opens it again. Close it first if the model opens a different one."""
    fence = open_fence(seen)
    line = fence and FENCE_LINE.search(text, 0, LEAD_CHARS)
    if not (fence and line and line["marks"].startswith(fence.marks)):
        return Seam(lead)
    before = text[lead : line.start()].strip()
    if not line["language"]:
        # A bare fence closes the open one, unless code follows at once and another bare fence closes that.
        closing = FENCE_LINE.search(text, line.end())
        is_followed = text[line.end() : line.end() + 1] not in ("", "\n")
        reopens = not before and is_followed and (not closing["language"] if closing else not fence.language)
        return Seam(line.end() if reopens else lead)
    if line["language"].lower() == (fence.language or line["language"].lower()) and not before:
        return Seam(line.end())
    return Seam(lead, "\n" * (not seen.endswith("\n")) + fence.marks + "\n\n")


def _spaced(seen: str, text: str, seam: Seam, *, prefilled: bool) -> Seam:
    """Keep two words from running together, and whitespace from being doubled."""
    rest = text[seam.drop :]
    if prefilled:  # a prefill is sent without the whitespace at its end, so the model writes that again
        return Seam(seam.drop + _common_length(seen, len(seen.rstrip()), rest))
    has_no_spaces = seen[-1:] > "\u2e7f"  # Chinese, Japanese and their punctuation
    runs_together = rest[:1].isalnum() and seen and not (seen[-1].isspace() or has_no_spaces or seam.insert)
    return Seam(seam.drop, " ") if runs_together else seam


def _common_length(written: str, at: int, text: str) -> int:
    return bisect_left(range(1, len(text) + 1), True, key=lambda length: not written.startswith(text[:length], at))


def _after_space(text: str, at: int) -> int:
    return len(text) - len(text[at:].lstrip())


def _after_blank_lines(text: str, at: int) -> int:
    return len(text) - len(text[at:].lstrip("\r\n"))


def _end_of_last(text: str, mark: str, end: int) -> int:
    at = text.rfind(mark, 0, end)
    return at + len(mark) if at >= 0 else 0

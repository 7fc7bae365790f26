"""Decides whether one step brought anything new, by comparing it with the steps before it.

A call brings nothing in three cases:

- repeat: the same call has returned the same result before. Cycles, and an edit that is made and undone, are repeats.
- failure: the call is new, but it failed in nearly the words of an earlier failure.
- paging: the call asks for a new page, but the pages come round again in their old order. A search that brings
  the very page of an earlier one counts too.

A step brings nothing if none of its calls does. A step without calls brings nothing if its words were nearly all said
before (narration). Any other step is progress, which includes a new call that returns the same "ok" as the last one.
"""

import re
import string
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import filterfalse
from typing import Literal

from ..text import clip
from .calls import COMMAND_CHARS, asked_rounds, is_mostly_id, request_key, split_result, without_reminders
from .outcomes import (
    acts_unseen,
    counts_rounds,
    edits,
    fails,
    failure_may_be_expected,
    finds_nothing,
    looks_up,
    says_a_job_runs,
    says_it_waits,
    waits,
)
from .transcript import Call, Step

MEMORY_STEPS = 100
"""A step is remembered for at least this many steps, and for at most twice as many."""
LOOK_BACK_STEPS = 3
"""Repeating what came longer than this before the last progress may be a check after an edit, or a second reading."""
READ_CHARS = 2400
"""Patterns read this much of a step's results or text. The rest must be exactly equal, so it cannot hide a change."""
MAX_CALLS = 6
"""A step with more calls than this is compared as a whole, which bounds the work for one step."""
MAX_VARIED_CALLS = 3
"""A step with more calls than this goes through a list. Its calls may fail alike, and only equal ones count."""
SAME_SHARE = 0.3
"""A text says the same again if at most this share of its phrases is new."""
SIMILAR_SHARE = 0.7
"""Narration with at most this share of new phrases may be a rewording, or may be real work in a fixed form."""
PAGE_CHARS = 200
"""A result of this length is a page of content. A shorter one may be the same "ok" for each page."""
VALUE_CHARS = 20
"""A result this short is one value. If it changes from step to step, chance alone makes an old value come back."""
VARIATION_WORDS = 24
"""A call with more words than this that the last failed call lacked is a new experiment, and no small variation."""
ROUND_STEPS = 2
"""One of the rounds that a person asks for may take this many steps, such as a restart and a check."""
LISTS = 4
LIST_CHARS = 32_000
"""The latest few results, up to this size each, may hold the list of items that the agent is working through."""
ITEM_CHARS = 4
"""A shorter word, such as a small number, is found in any long result by chance."""

_POSITION = re.compile(
    rb"(?:page|offset|cursor|skip|start|p(?<=[?&]p))\w{0,8}\\?[\"':=/ ]{1,5}\d+\b"
    rb"|(?:cursor|page_?token|next_?token)\\?[\"':= ]{1,5}[\w=+/-]+"
)
_TALLY = re.compile(rb"\d(?<!\d\d)\d*+ (?:failed|failing|passed|passing|errors?|problems?)\b")
# Punctuation becomes a space. So does the first byte of a Chinese or Japanese character, which makes each one a word.
_BREAKS = string.punctuation.encode() + bytes(range(0xE3, 0xEA))
_TO_WORDS = bytes.maketrans(_BREAKS, b" " * len(_BREAKS))

Signal = Literal["repeat", "failure", "paging", "narration", "waiting"]


@dataclass(frozen=True, slots=True)
class Finding:
    """Why a step brought nothing new."""

    signal: Signal
    certain: bool
    """False if healthy work can look the same. Such a step can lead to a notice, but never to a stop."""
    may_wait: bool = False
    """Whether the agent may be waiting, or acting unseen. The steps around this one are then not certain either."""


@dataclass(frozen=True, slots=True)
class _Reading:
    """A call in the form in which it is compared. `ends` and `middle` are those of `split_result`."""

    call: Call
    max_chars: int
    request: int
    ends: bytes
    middle: int


class _Excuse(IntEnum):
    """What the words of a step's calls give as a reason to repeat it."""

    NONE = 1
    MAYBE = 2
    WAITS = 3


class _Memory:
    """Keys, with the step at which each was last met. The older half is dropped every `MEMORY_STEPS` steps."""

    def __init__(self) -> None:
        self.step = 0
        self._newer: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def next_step(self) -> None:
        if self.step % MEMORY_STEPS == 0:
            self._older, self._newer = self._newer, {}
        self.step += 1

    def recall(self, key: object) -> int:
        """The value that is stored for a key, or 0."""
        key = hash(key)
        return self._newer.get(key) or self._older.get(key, 0)

    def swap(self, key: object, value: int) -> int:
        """Store a value, and return the one before it, or 0."""
        before = self.recall(key)
        self._newer[hash(key)] = value
        return before

    def meet(self, *key: object) -> int:
        """Note a key, and return the step at which it was last met, or 0."""
        return self.swap(key, self.step)

    def new_share(self, words: Sequence[bytes]) -> float:
        """Note the phrases of three words in a text, and return the share of them that is new."""
        phrases = set(map(hash, zip(words, words[1:], words[2:], strict=False))) or {hash(tuple(words))}
        new = phrases.difference(self._newer)
        self._newer.update(dict.fromkeys(phrases, self.step))
        return len(new.difference(self._older)) / len(phrases)


class ProgressJudge:
    """Judges the steps of one turn, in order."""

    def __init__(self, prompt: str = "") -> None:
        self._prompt = clip(prompt, LIST_CHARS)
        self._asked_rounds = asked_rounds(self._prompt)
        self._memory = _Memory()
        self._last_progress = 0
        self._lists: deque[str] = deque(maxlen=LISTS)
        self._failed_words: set[bytes] = set()  # the words of the latest call that failed

    def judge(self, step: Step) -> Finding | None:
        """Return why a step brought nothing, or `None` if it is progress."""
        self._memory.next_step()
        finding = self._judge_calls(step) if step.calls else self._judge_text(step.text)
        if finding is None:
            self._last_progress = self._memory.step
        return finding

    def _judge_text(self, text: str) -> Finding | None:
        ends, middle = split_result(text, READ_CHARS)
        share = self._memory.new_share(_words(ends))
        if (not self._memory.meet("text", middle) and len(text) > READ_CHARS) or share > SIMILAR_SHARE:
            return None
        if says_a_job_runs(text):
            return Finding("narration", certain=False, may_wait=True)
        return Finding("narration", certain=share <= SAME_SHARE)

    def _judge_calls(self, step: Step) -> Finding | None:
        calls = step.calls
        readings = [_read(call, READ_CHARS // len(calls)) for call in calls] if len(calls) <= MAX_CALLS else []
        readings = readings or [_read(_as_one(calls), READ_CHARS)]
        judged = [self._judge_call(reading, only_repeats=len(calls) > MAX_VARIED_CALLS) for reading in readings]
        findings = [finding for finding in judged if finding]
        if len(findings) < len(judged):
            return None
        # Reading the calls' words is the dearest part, so the answer is kept for when the step comes again.
        key = ("excuse", *[(reading.request, reading.ends, reading.middle) for reading in readings])
        excuse = self._memory.recall(key) or _excuse(calls)
        self._memory.swap(key, excuse)
        if excuse == _Excuse.WAITS:
            return Finding("waiting", certain=False, may_wait=True)
        asked_for = self._memory.step - self._last_progress < self._asked_rounds * ROUND_STEPS
        meant = asked_for or says_it_waits(step.text) or counts_rounds(step.text)
        if excuse == _Excuse.MAYBE or meant or any(finding.may_wait for finding in findings):
            return Finding(findings[0].signal, certain=False, may_wait=True)
        return Finding(findings[0].signal, certain=all(finding.certain for finding in findings))

    def _judge_call(self, reading: _Reading, *, only_repeats: bool) -> Finding | None:
        call, ends, middle = reading.call, reading.ends, reading.middle
        asked_before = self._memory.meet(reading.request)
        if last_met := self._memory.meet(reading.request, ends, middle):
            # A result that is little but an id or a time may be the very answer that was asked for.
            all_noise = not ends.strip() and bool(call.result[: reading.max_chars].strip())
            by_chance = len(call.result) <= VALUE_CHARS and last_met < asked_before == self._memory.step - 1
            if all_noise or by_chance or (is_mostly_id(call.result) and not (fails(call) or finds_nothing(call))):
                return Finding("repeat", certain=False, may_wait=True)
            return Finding("repeat", certain=last_met > self._last_progress - LOOK_BACK_STEPS)
        if only_repeats:
            return None
        arguments = clip(call.arguments, reading.max_chars).encode(errors="surrogatepass").lower()
        if fails(call) or finds_nothing(call):
            finding = self._judge_failure(call, arguments, ends, middle)
        else:
            self._lists.append(clip(call.result, LIST_CHARS))
            finding = self._judge_page(call, arguments, ends, middle)
            if len(call.result) >= PAGE_CHARS and looks_up(call) and self._memory.meet(call.name, ends, middle):
                finding = finding or Finding("paging", certain=False)
        # A changed answer to an old question is news, however small the change: polling shows progress this way.
        return None if asked_before else finding

    def _judge_failure(self, call: Call, arguments: bytes, ends: bytes, middle: int) -> Finding | None:
        # An error often quotes the call, and a variation would then make it look new.
        quoted = set(_words(arguments.replace(b"\\n", b" ").replace(b"\\t", b" ")))
        varied, self._failed_words = quoted - self._failed_words, quoted
        words = list(filterfalse(quoted.__contains__, _words(ends)))
        share = self._memory.new_share(words)
        # "11 failed" after "12 failed" is progress, although the rest of the report is old.
        tally = _TALLY.findall(ends)
        if not self._memory.meet("failure", call.name, middle, *tally) or share > SAME_SHARE:
            return None
        other_work = not edits(call) and (len(varied) > VARIATION_WORDS or self._is_listed(varied))
        return Finding("failure", certain=not (other_work or failure_may_be_expected(call)))

    def _is_listed(self, varied: set[bytes]) -> bool:
        """Whether what is new in a call is in the prompt or an earlier result, and so is an item and not a guess."""
        item = max(sorted(varied), key=len, default=b"").decode(errors="ignore")
        return len(item) >= ITEM_CHARS and any(item in result.lower() for result in (self._prompt, *self._lists))

    def _judge_page(self, call: Call, arguments: bytes, ends: bytes, middle: int) -> Finding | None:
        if len(call.arguments) > min(len(arguments), COMMAND_CHARS):
            return None
        listing, positions = _POSITION.subn(b"", arguments)
        if not positions:
            return None
        finding = None
        # A page may state the number that was asked for, so it is also compared without any such number.
        for view, text in enumerate((_POSITION.sub(b"", ends), ends)):
            page = hash((text, middle))
            before = self._memory.swap((call.name, listing, view), page)
            in_old_order = self._memory.meet(call.name, listing, view, before, page)
            if in_old_order and page != before:
                finding = Finding("paging", certain=True)
            elif in_old_order and (len(text) >= PAGE_CHARS or b"[]" in text):
                finding = finding or Finding("paging", certain=False)
        return finding


def _read(call: Call, max_chars: int) -> _Reading:
    if (result := without_reminders(call.result)) is not call.result:
        call = replace(call, result=result)
    return _Reading(call, max_chars, request_key(call.name, call.arguments), *split_result(call.result, max_chars))


def _excuse(calls: Sequence[Call]) -> _Excuse:
    if len(calls) > MAX_CALLS:  # a pause comes before the checks or after them
        calls = [*calls[: MAX_CALLS // 2], *calls[-MAX_CALLS // 2 :]]
    waiting = [waits(call) for call in calls]
    if any(waiting):
        return _Excuse.WAITS
    return _Excuse.MAYBE if None in waiting or any(map(acts_unseen, calls)) else _Excuse.NONE


def _words(text: bytes) -> list[bytes]:
    return text.translate(_TO_WORDS).split()


def _as_one(calls: Sequence[Call]) -> Call:
    requests = hash(tuple([(call.name, call.arguments) for call in calls]))
    return Call("", str(requests), "\n".join([without_reminders(call.result) for call in calls]))

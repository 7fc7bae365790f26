"""Decides whether one step brought anything new, by comparing it with the steps before it.

A call brings nothing in three cases:

- repeat: the same call has returned the same result before. Cycles, and an edit that is made and undone, are repeats.
- failure: the call is new, but it failed in nearly the words of an earlier failure.
- paging: the call asks for a new page, but the pages come round again in their old order.

A step brings nothing if none of its calls does. A step without calls brings nothing if its words were nearly all said
before (narration). Any other step is progress, which includes a new call that returns the same "ok" as the last one.
"""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Literal

from ..text import clip
from .calls import COMMAND_CHARS, request_key, split_result
from .outcomes import fails, finds_nothing, says_it_waits, waits, writes_file
from .transcript import Call, Step

MEMORY_STEPS = 100
"""A step is remembered for at least this many steps, and for at most twice as many."""
LOOK_BACK_STEPS = 3
"""Repeating what came longer than this before the last progress may be a check after an edit, or a second reading."""
READ_CHARS = 2400
"""Patterns read this much of a step's results or text. The rest must be exactly equal, so it cannot hide a change."""
MAX_CALLS = 6
"""A step with more calls than this is compared as a whole, which bounds the work for one step."""
SAME_SHARE = 0.3
"""A text says the same again if at most this share of its phrases is new."""
SIMILAR_SHARE = 0.7
"""Narration with at most this share of new phrases may be a rewording, or may be real work in a fixed form."""
PAGE_CHARS = 200
"""A result of this length is a page of content. A shorter one may be the same "ok" for each page."""

_POSITION = re.compile(rb"(?:page|offset|cursor|skip|start)\w{0,8}\\?[\"':= ]{1,5}\d+")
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
    """Whether the agent may be waiting for a job, in which case the steps around this one are not certain either."""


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

    def swap(self, key: object, value: int) -> int:
        """Store a value, and return the one before it, or 0."""
        key = hash(key)
        before = self._newer.get(key) or self._older.get(key, 0)
        self._newer[key] = value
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

    def __init__(self) -> None:
        self._memory = _Memory()
        self._last_progress = 0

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
        return Finding("narration", certain=share <= SAME_SHARE)

    def _judge_calls(self, step: Step) -> Finding | None:
        if len(step.calls) > MAX_CALLS:
            judged = [self._judge_call(_as_one(step.calls), READ_CHARS, only_repeats=True)]
        else:
            judged = [self._judge_call(call, READ_CHARS // len(step.calls)) for call in step.calls]
        findings = [finding for finding in judged if finding]
        if len(findings) < len(judged):
            return None
        waiting = [waits(call) for call in step.calls[:MAX_CALLS]]
        if any(waiting):
            return Finding("waiting", certain=False, may_wait=True)
        if None in waiting or says_it_waits(step.text):
            return Finding(findings[0].signal, certain=False, may_wait=True)
        return Finding(findings[0].signal, certain=all(finding.certain for finding in findings))

    def _judge_call(self, call: Call, max_chars: int, *, only_repeats: bool = False) -> Finding | None:
        request = request_key(call.name, call.arguments)
        ends, middle = split_result(call.result, max_chars)
        asked_before = self._memory.meet(request)
        if last_met := self._memory.meet(request, ends, middle):
            # A result that is nothing but an id or a time may be the very answer that was asked for.
            all_noise = not ends.strip() and bool(call.result[:max_chars].strip())
            return Finding("repeat", certain=last_met > self._last_progress - LOOK_BACK_STEPS and not all_noise)
        if only_repeats:
            return None
        arguments = clip(call.arguments, max_chars).encode(errors="surrogatepass").lower()
        if fails(call) or finds_nothing(call):
            finding = self._judge_failure(call, arguments, ends, middle)
        else:
            finding = self._judge_page(call, arguments, ends, middle)
        # A changed answer to an old question is news, however small the change: polling shows progress this way.
        return None if asked_before else finding

    def _judge_failure(self, call: Call, arguments: bytes, ends: bytes, middle: int) -> Finding | None:
        # An error often quotes the call, and a variation would then make it look new.
        quoted = set(_words(arguments.replace(b"\\n", b" ").replace(b"\\t", b" ")))
        words = list(filterfalse(quoted.__contains__, _words(ends)))
        share = self._memory.new_share(words)
        # "11 failed" after "12 failed" is progress, although the rest of the report is old.
        tally = _TALLY.findall(ends)
        if not self._memory.meet("failure", call.name, middle, *tally) or share > SAME_SHARE:
            return None
        # A search may rightly find nothing in many places, and one command may hold both a new edit and the tests.
        return Finding("failure", certain=not (finds_nothing(call) or (tally and writes_file(call))))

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


def _words(text: bytes) -> list[bytes]:
    return text.translate(_TO_WORDS).split()


def _as_one(calls: Sequence[Call]) -> Call:
    requests = hash(tuple([(call.name, call.arguments) for call in calls]))
    return Call("", str(requests), "\n".join([call.result for call in calls]))

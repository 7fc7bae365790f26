"""`recycled-lines`: the same sentences or lines come back again and again, in no fixed order.

Each sentence moves two scores. The quick one is for filler. The slow one counts any sentence said several times.
Each character is read at most once.
"""

from dataclasses import dataclass
from itertools import islice

from . import speech
from .evidence import Finding, Tail
from .filler import FILLER_CHARS, MIN_COST, Filler
from .loop import Channel
from .material import weight
from .score import Score
from .speech import SHORT_CHARS, Kind, Sentence

NEAR_CHARS = 1536
"""A short sentence last said further back is a quotation, and starts its count again."""

SLOW_NEED = {"reasoning": 600, "text": 1300, "tool": 1600}
SLOW_STALE_CHARS = 3072
SHORT_GAIN = (0.0, 0.2, 0.7, 1.0)
LONG_GAIN = (0.0, 0.0, 0.1, 0.3, 0.5, 0.5, 0.7, 1.0)
"""By the times said before. A long sentence comes back in every redraft."""
SLOW_NEW_EXTRA = 20
SLOW_HEADING_EXTRA = 84
"""Charged beyond a new sentence's length, so that short verdicts under new numbers never add up."""
FORMAL_SHARE = {"reasoning": 0.15, "text": 0.15, "tool": 0.0}
"""Code and labels repeat their lines by nature, most of all in a file."""

WORDLESS_CHARS = 256
"""So much text without a word is a grid or the like, and is passed over."""
MAX_SENTENCE_CHARS = 2000
MAX_REMEMBERED = 512
MAX_READ = 64
"""So many short sentences are kept as read, since a small pool comes back all the time."""


@dataclass(slots=True)
class _Said:
    last_at: int
    last_after: int
    last_number: int
    alternates: bool = False
    """Whether just one sentence stood between its last two copies."""
    times: int = 0
    """How often it came back of late."""


class Sentences:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._said: dict[int, _Said] = {}
        self._sentences: dict[str, Sentence] = {}
        self._read = 0
        self._previous = ""
        self._previous_key = 0
        self._count = 0
        self._quick = Filler(channel)
        self._slow = Score(channel, SLOW_NEED[channel])

    def skip(self, tail: Tail) -> None:
        """Pass over text that another signal answers for."""
        self._read = tail.end

    def inspect(self, tail: Tail) -> Finding | None:
        if tail.stale_chars < SLOW_STALE_CHARS and not tail.recycling:
            return None  # no filler, and too soon for the slow score
        reach = tail.stale_chars + NEAR_CHARS
        if tail.end - self._read > reach:
            self._restart(tail.end - reach)
        text = tail.last(tail.end - self._read)
        if len(text) >= WORDLESS_CHARS and not speech.HAS_WORDS.search(text):
            self._restart(tail.end)
            return None
        pieces = speech.split(text)
        if pieces and len(pieces[-1]) < MAX_SENTENCE_CHARS:
            pieces.pop()  # it may be unfinished
        for piece in pieces:
            self._read += len(piece)
            self._take(piece.strip())
        if len(self._said) > MAX_REMEMBERED:
            self._said = dict(islice(self._said.items(), len(self._said) - MAX_REMEMBERED // 2, None))
        findings = filter(None, (self._quick.finding(), self._slow.finding()))
        return max(findings, key=lambda finding: finding.amount / finding.need, default=None)

    def _restart(self, offset: int) -> None:
        self._read = offset
        self._quick.restart(offset)
        self._slow.restart(offset)

    def _take(self, text: str) -> None:
        key = hash(text)
        self._count += 1
        said = self._said.get(key)
        if said and (len(text) > SHORT_CHARS or said.last_at >= self._slow.start - NEAR_CHARS):
            self._take_again(text, key, said)
            return
        self._said[key] = _Said(self._read, self._previous_key, self._count)
        self._previous_key, self._previous = key, text
        if self._quick.points or self._slow.points:
            size, heading = weight(text), speech.is_heading(text)
            self._quick.take_new(size, self._read, heading=heading)
            self._slow.lose(size + (SLOW_HEADING_EXTRA if heading else SLOW_NEW_EXTRA), self._read)
        else:
            self._quick.start = self._slow.start = self._read

    def _take_again(self, text: str, key: int, said: _Said) -> None:
        near = self._read - said.last_at < NEAR_CHARS
        # The same order is a redraft or an exact cycle. Every other sentence is a verdict on the one before.
        alternates = said.last_number == self._count - 2
        shuffled = said.last_after != self._previous_key and not (alternates and said.alternates)
        said.alternates = alternates
        said.times += 1
        said.last_at, said.last_after, said.last_number = self._read, self._previous_key, self._count
        sentence = self._sentences.get(text) or self._sentence(text)
        if sentence.kind is Kind.WORDLESS:
            self._quick.lose(MIN_COST * text[:1].isdigit(), self._read)  # a list, drafted again
            return
        same = key == self._previous_key or (sentence.has_value and sentence.frame == speech.frame(self._previous))
        self._previous_key, self._previous = key, text
        if same:
            return  # one frame with other values, line after line, is a move list
        self._quick.take_again(sentence, said.times, self._read, near=near, shuffled=shuffled)
        gains = SHORT_GAIN if sentence.size <= SHORT_CHARS else LONG_GAIN
        # A sentence with a value is a step of some working, and steps recur.
        gain = sentence.size * gains[min(said.times // 2 if sentence.has_value else said.times, len(gains) - 1)]
        self._slow.gain(gain * FORMAL_SHARE[self._channel] if sentence.formal else gain, sentence)

    def _sentence(self, text: str) -> Sentence:
        sentence = Sentence(text, reasoning=self._channel == "reasoning")
        if len(self._sentences) >= MAX_READ:
            self._sentences.clear()
        if len(text) <= FILLER_CHARS:
            self._sentences[text] = sentence
        return sentence

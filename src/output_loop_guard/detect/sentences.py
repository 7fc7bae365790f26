"""`recycled-lines`: the same sentences or lines come back again and again, in no fixed order.

Each sentence moves two scores: up if it was said before, down if it is new. The quick score counts
short sentences said moments ago, which is filler. The slow one counts any sentence said several times.
A loop is the stretch since a score was last zero. Each character is read at most once.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

from .evidence import HISTORY_CHARS, Finding, Tail
from .loop import Channel
from .material import CODE_MARK, LETTERS, STOPS, VALUE, Material, weight

NEAR_CHARS = 1536
"""A short sentence last said further back is a quotation, and starts its count again."""
SHORT_CHARS = 48

QUICK_NEED = {"reasoning": 300, "text": 330, "tool": 330}
QUICK_BONUS = 8
"""Added to the length of each repeat, so that the tersest filler adds up."""
QUICK_MAX_GAIN = 36
"""So that a handful of repeats is never enough."""
QUICK_FRESH_COST = 24

SLOW_NEED = {"reasoning": 600, "text": 1000, "tool": 1600}
SLOW_STALE_CHARS = 3072
SHORT_GAIN = (0.0, 0.2, 0.7, 1.0)
LONG_GAIN = (0.0, 0.0, 0.1, 0.3, 0.5, 0.5, 0.7, 1.0)
"""By the times said before. A long sentence comes back in every redraft."""
SLOW_FRESH_EXTRA = 20
"""Also charged for a list number, so that short verdicts under new numbers never add up."""
FORMAL_SHARE = {"reasoning": 0.15, "text": 0.15, "tool": 0.0}
"""Code and labels repeat their lines by nature, most of all in a file."""

SMALL_POOL = 7
SMALL_POOL_FACTOR = 10
"""So few different lines, in an answer or with no full stop, may be moves or labels, whose order is the content."""
MAX_STRANGERS = 6
"""Short lines in a row that may stand among the first copies without having come back yet."""
MAX_SENTENCE_CHARS = 2000
MAX_REMEMBERED = 2048

_CLOSERS = "*)\"'»”）」"
_SENTENCE = re.compile(
    rf"[^\n{STOPS}]*+(?:(?:\.\.\. ?|[.!?]++(?![\s{_CLOSERS}]|\Z))[^\n{STOPS}]*+)*+[\n{STOPS}]*+[\s{_CLOSERS}]*+"
)
_WORDS = re.compile(f"[A-Za-z]{{2}}|[{LETTERS}]")
_CITED = re.compile(r"[:\"：]|\A[-*] ")
_SPOKEN = re.compile(rf"[{STOPS}）)][{_CLOSERS}]*\Z|\A\D+ \D+ \D+\Z|[{LETTERS}]{{6}}")


@dataclass(slots=True)
class _Said:
    last_at: int
    last_after: int
    times: int = 0
    """How often it came back of late."""


@dataclass(slots=True)
class _Score:
    need: int
    start: int = 0
    points: float = 0.0
    pool: set[str] = field(default_factory=set)

    def gain(self, points: float, sentence: str) -> None:
        self.points += points
        if self.points and len(self.pool) < SMALL_POOL:
            self.pool.add(sentence)

    def lose(self, points: float, offset: int) -> None:
        self.points -= points
        if self.points <= 0:
            self.start, self.points = offset, 0.0
            self.pool.clear()


class Sentences:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._said: dict[int, _Said] = {}
        self._read = 0
        self._reasoning = channel == "reasoning"
        self._previous = ""
        self._previous_key = 0
        self._quick = _Score(QUICK_NEED[channel])
        self._slow = _Score(SLOW_NEED[channel])

    def skip(self, tail: Tail) -> None:
        """Pass over text that another signal answers for."""
        self._read = tail.end

    def inspect(self, tail: Tail) -> Finding | None:
        if tail.stale_chars < SLOW_STALE_CHARS and not _could_be_filler(tail.last(256)):
            return None  # no filler, and too soon for the slow score
        if tail.end - self._read > tail.stale_chars + NEAR_CHARS:
            self._read = tail.end - tail.stale_chars - NEAR_CHARS
            for score in (self._quick, self._slow):
                score.lose(score.points, self._read)
        pieces = _split(tail.last(tail.end - self._read))
        if pieces and len(pieces[-1]) < MAX_SENTENCE_CHARS:
            pieces.pop()  # it may be unfinished
        for piece in pieces:
            self._read += len(piece)
            self._take(piece.strip())
        if len(self._said) > MAX_REMEMBERED:
            self._said = dict(islice(self._said.items(), len(self._said) - MAX_REMEMBERED // 2, None))
        score = max(self._quick, self._slow, key=lambda score: score.points / self._need(score))
        if 3 * score.points < score.need:
            return None
        return Finding(
            signal="recycled-lines",
            start=score.start,
            keep=score.start,
            amount=score.points,
            need=self._need(score),
            material=Material.PROSE,
            item_chars=SHORT_CHARS,
        )

    def trace_back(self, tail: Tail, finding: Finding) -> None:
        """Move the start back over the first copies, and keep only those."""
        reach = tail.end - finding.start
        if reach + NEAR_CHARS > HISTORY_CHARS:
            return
        text = tail.last(reach + NEAR_CHARS)
        looped = {piece.strip() for piece in _split(text[-reach:])}
        run: list[str] = []
        strangers = 0
        for piece in reversed(_split(text[:-reach])):
            strangers = 0 if piece.strip() in looped else strangers + 1
            if strangers > MAX_STRANGERS or (strangers and len(piece) > SHORT_CHARS):
                break
            run.append(piece)
        said = Counter(piece.strip() for piece in run)
        while run and run[-1].strip() not in looped and said[run[-1].strip()] == 1:
            run.pop()
        finding.start = finding.keep = finding.start - sum(map(len, run))
        first_copies = set()
        for piece in reversed(run):
            if piece.strip() in first_copies:
                break
            first_copies.add(piece.strip())
            finding.keep += len(piece)

    def _need(self, score: _Score) -> int:
        moves = len(score.pool) < SMALL_POOL and not (self._reasoning and any(map(_SPOKEN.search, score.pool)))
        return score.need * (SMALL_POOL_FACTOR if moves else 1)

    def _take(self, sentence: str) -> None:
        key = hash(sentence)
        said = self._said.get(key)
        if said is None or (len(sentence) <= SHORT_CHARS and said.last_at < self._slow.start - NEAR_CHARS):
            self._said[key] = _Said(self._read, self._previous_key)
            self._previous_key, self._previous = key, sentence
            if self._quick.points or self._slow.points:
                self._quick.lose(QUICK_FRESH_COST, self._read)
                self._slow.lose(weight(sentence) + SLOW_FRESH_EXTRA, self._read)
            else:
                self._quick.start = self._slow.start = self._read
            return
        near = self._read - said.last_at < NEAR_CHARS
        reordered = said.last_after != self._previous_key
        said.times += 1
        said.last_at, said.last_after = self._read, self._previous_key
        if not _WORDS.search(sentence):
            self._quick.lose(QUICK_FRESH_COST * sentence[:1].isdigit(), self._read)  # a list, drafted again
            return
        has_value = VALUE.search(sentence)
        same = key == self._previous_key or (has_value and VALUE.sub("", sentence) == VALUE.sub("", self._previous))
        self._previous_key, self._previous = key, sentence
        if same:
            return  # one frame with other values, line after line, is a move list
        size = weight(sentence)
        # A sentence with a value is a step of some working, and steps recur.
        gains = SHORT_GAIN if size <= SHORT_CHARS else LONG_GAIN
        gain = size * gains[min(said.times // 2 if has_value else said.times, len(gains) - 1)]
        filler = near and not has_value and size <= 2 * SHORT_CHARS and not _CITED.search(sentence)
        if (gain or filler) and (CODE_MARK.search(sentence) or not (self._reasoning or _SPOKEN.search(sentence))):
            gain *= FORMAL_SHARE[self._channel]
            filler = False
        self._slow.gain(gain, sentence)
        if not filler:
            self._quick.lose(QUICK_FRESH_COST / 2, self._read)
        elif reordered:  # the same order is a redraft, or an exact cycle
            self._quick.gain(min(size + QUICK_BONUS, QUICK_MAX_GAIN), sentence)


def _split(text: str) -> list[str]:
    """Sentences with the whitespace after them, so that they join to `text`."""
    return _SENTENCE.findall(text)[:-1]


def _could_be_filler(text: str) -> bool:
    """Few quotations, labels or numbers, which the quick score would not count."""
    data = text.encode(errors="replace")
    return len(data) - len(data.translate(None, b':">=*0123456789')) <= 5

"""`recycled-lines`: the same sentences or lines come back again and again, in no fixed order.

Each sentence moves two scores: up if it was said before, down if it is new. The quick score counts
short sentences said moments ago, which is filler. The slow one counts any sentence said several times.
A loop is the stretch since a score was last zero. Each character is read at most once.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate, islice

from . import speech
from .evidence import HISTORY_CHARS, Finding, Tail
from .loop import Channel
from .material import VALUE, Material, weight

NEAR_CHARS = 1536
"""A short sentence last said further back is a quotation, and starts its count again."""
SHORT_CHARS = 48
FILLER_CHARS = 96

QUICK_NEED = {"reasoning": 300, "text": 330, "tool": 330}
QUICK_BONUS = 8
"""Added to the length of each sentence, so that the tersest filler adds up."""
QUICK_MAX_POINTS = 64
"""So that a few sentences never decide."""
QUICK_MIN_COST = 24
QUICK_MAX_COST = 36
QUICK_THIRDS = 2
"""How many repeats must be a third copy or later: a list may be sorted, and a poem may be said backwards."""
QUICK_POOL = 3
"""How many sentences must come back. Fewer are stock phrases between the news."""

SLOW_NEED = {"reasoning": 600, "text": 1000, "tool": 1600}
SLOW_STALE_CHARS = 3072
SHORT_GAIN = (0.0, 0.2, 0.7, 1.0)
LONG_GAIN = (0.0, 0.0, 0.1, 0.3, 0.5, 0.5, 0.7, 1.0)
"""By the times said before. A long sentence comes back in every redraft."""
SLOW_FRESH_EXTRA = 20
"""Also charged for a list number, so that short verdicts under new numbers never add up."""
FORMAL_SHARE = {"reasoning": 0.15, "text": 0.15, "tool": 0.0}
"""Code and labels repeat their lines by nature, most of all in a file."""

MOVES_FACTOR = 10
NEWS_FACTOR = 6
"""A loop reaches back over a new sentence only if this many times as much before it is recycled."""
MAX_SENTENCE_CHARS = 2000
MAX_REMEMBERED = 2048


@dataclass(slots=True)
class _Said:
    last_at: int
    last_after: int
    last_number: int
    alternates: bool = False
    """Whether just one sentence stood between its last two copies."""
    times: int = 0
    """How often it came back of late."""


@dataclass(slots=True)
class _Score:
    need: int
    start: int = 0
    points: float = 0.0
    thirds: int = 0
    pool: set[str] = field(default_factory=set)

    def gain(self, points: float, sentence: str, times: int) -> None:
        self.points += points
        if points:
            self.thirds += times > 1
            if len(self.pool) < speech.SMALL_POOL:
                self.pool.add(sentence)

    def lose(self, points: float, offset: int) -> None:
        self.points -= points
        if self.points <= 0:
            self.start, self.points, self.thirds = offset, 0.0, 0
            self.pool.clear()


class Sentences:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._said: dict[int, _Said] = {}
        self._read = 0
        self._reasoning = channel == "reasoning"
        self._previous = ""
        self._previous_key = 0
        self._count = 0
        self._quick = _Score(QUICK_NEED[channel])
        self._slow = _Score(SLOW_NEED[channel])

    def skip(self, tail: Tail) -> None:
        """Pass over text that another signal answers for."""
        self._read = tail.end

    def inspect(self, tail: Tail) -> Finding | None:
        if tail.stale_chars < SLOW_STALE_CHARS and not speech.could_be_filler(tail.last(256).encode(errors="replace")):
            return None  # no filler, and too soon for the slow score
        reach = tail.stale_chars + NEAR_CHARS
        if tail.end - self._read > reach:
            self._read = tail.end - reach
            for score in (self._quick, self._slow):
                score.lose(score.points, self._read)
        pieces = speech.split(tail.last(tail.end - self._read))
        if pieces and len(pieces[-1]) < MAX_SENTENCE_CHARS:
            pieces.pop()  # it may be unfinished
        for piece in pieces:
            self._read += len(piece)
            self._take(piece.strip())
        if len(self._said) > MAX_REMEMBERED:
            self._said = dict(islice(self._said.items(), len(self._said) - MAX_REMEMBERED // 2, None))
        findings = [self._finding(score) for score in (self._quick, self._slow) if 3 * score.points >= score.need]
        return max(findings, key=lambda finding: finding.amount / finding.need, default=None)

    def _finding(self, score: _Score) -> Finding:
        moves = speech.are_moves(score.pool, reasoning=self._reasoning)
        unproven = score is self._quick and (score.thirds < QUICK_THIRDS or len(score.pool) < QUICK_POOL)
        return Finding(
            signal="recycled-lines",
            start=score.start,
            keep=score.start,
            amount=min(score.points, score.need / 2) if unproven else score.points,
            need=score.need * (MOVES_FACTOR if moves and not unproven else 1),
            material=Material.PROSE,
            item_chars=SHORT_CHARS,
        )

    def _take(self, sentence: str) -> None:
        key = hash(sentence)
        self._count += 1
        said = self._said.get(key)
        if said is None or (len(sentence) <= SHORT_CHARS and said.last_at < self._slow.start - NEAR_CHARS):
            self._said[key] = _Said(self._read, self._previous_key, self._count)
            self._previous_key, self._previous = key, sentence
            if self._quick.points or self._slow.points:
                size = weight(sentence)
                self._quick.lose(min(max(size, QUICK_MIN_COST), QUICK_MAX_COST), self._read)
                self._slow.lose(size + SLOW_FRESH_EXTRA, self._read)
            else:
                self._quick.start = self._slow.start = self._read
            return
        near = self._read - said.last_at < NEAR_CHARS
        # The same order is a redraft or an exact cycle. Every other sentence is a verdict on the one before.
        alternates = said.last_number == self._count - 2
        shuffled = said.last_after != self._previous_key and not (alternates and said.alternates)
        said.alternates = alternates
        said.times += 1
        said.last_at, said.last_after, said.last_number = self._read, self._previous_key, self._count
        if not speech.HAS_WORDS.search(sentence):
            self._quick.lose(QUICK_MIN_COST * sentence[:1].isdigit(), self._read)  # a list, drafted again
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
        near = near and size <= FILLER_CHARS
        filler = near and not has_value and not speech.CITED.search(sentence)
        if (gain or filler) and speech.is_formal(sentence, reasoning=self._reasoning):
            gain *= FORMAL_SHARE[self._channel]
            filler = False
        self._slow.gain(gain, sentence, said.times)
        if not (filler or (near and speech.SELF_TALK.match(sentence))):
            self._quick.lose(QUICK_MIN_COST / 2, self._read)
        elif shuffled:
            points = min(size + QUICK_BONUS, QUICK_MAX_POINTS)
            # A second copy counts twice, since the first was charged as news.
            self._quick.gain(2 * points if said.times == 1 else points, sentence, said.times)


def trace_back(tail: Tail, finding: Finding) -> None:
    """Move the start back over the first copies, and keep only those."""
    reach = tail.end - finding.start
    if reach + NEAR_CHARS > HISTORY_CHARS:
        return
    text = tail.last(reach + NEAR_CHARS)
    before = speech.split(text[:-reach])
    looped = {piece.strip() for piece in speech.split(text[-reach:])}
    said = Counter(piece.strip() for piece in before)
    longest = max(map(len, looped))
    short_chars = max(SHORT_CHARS, longest) if longest <= FILLER_CHARS else SHORT_CHARS

    def recycled_chars(piece: str) -> int:
        sentence = piece.strip()
        short = len(sentence) <= short_chars
        if sentence in looped or (short and said[sentence] > 1):
            return len(piece)
        # A short sentence may be one of the pool that has not come back yet. A long one is work, and must be kept.
        return -len(piece) // 2 if short else -NEWS_FACTOR * len(piece)

    # The loop reaches as far back as recycled text outweighs the rest.
    totals = list(accumulate(map(recycled_chars, reversed(before)), initial=0))
    run = before[len(before) - totals.index(max(totals)) :]
    finding.start = finding.keep = finding.start - sum(map(len, run))
    first_copies = set()
    for piece in run:
        if piece.strip() in first_copies and speech.HAS_WORDS.search(piece):
            break
        first_copies.add(piece.strip())
        finding.keep += len(piece)

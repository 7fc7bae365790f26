"""The quick score of `recycled-lines`: short sentences said moments ago come back in a new order."""

from . import speech
from .loop import Channel
from .score import Score
from .speech import Kind, Sentence

NEED = {"reasoning": 300, "text": 330, "tool": 330}
FILLER_CHARS = 96
"""A longer sentence is no filler."""
BONUS = 8
"""Added to the length of each sentence, so that the tersest lines add up."""
MIN_TALK_POINTS = 32
"""What the tersest line is worth once the model is talking to itself."""
MAX_POINTS = 64
"""So that a few sentences never decide."""
MIN_COST = 24
MAX_COST = 36
HEADING_COST = 160
"""The items of a report may all draw on a few verdicts. Each new heading or number shows that it moves on."""
MIN_POOL = 3
"""How many sentences must come back. Fewer are stock phrases between the news."""
MIN_THIRDS = 2
"""How many repeats must be a third copy or later, unless the model is talking to itself.
A list may be sorted, and a poem may be said backwards."""
MARKED_FACTOR = 1.15
ALIKE_FACTOR = 1.5
FRAMES_FACTOR = 10
"""Sentences that are both marked and alike: their values are the news."""


class Filler(Score):
    __slots__ = ("_in_order", "_musing", "_quoted", "_talking", "_thirds")

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel, NEED[channel])
        self._in_order = False

    def restart(self, offset: int) -> None:
        super().restart(offset)
        self._thirds = 0
        self._talking = self._musing = self._quoted = False

    def take_new(self, size: int, offset: int, *, heading: bool) -> None:
        self._in_order = False
        self.lose(HEADING_COST if heading else min(max(size, MIN_COST), MAX_COST), offset)

    def take_again(self, sentence: Sentence, times: int, offset: int, *, near: bool, shuffled: bool) -> None:
        """`times` is how often it came back. `shuffled` is whether it follows another sentence than last time."""
        redraft, self._in_order = self._in_order and not shuffled, not shuffled
        # A marked sentence may be a move or a row of data, unless it stands among thoughts.
        spoken = self._musing or sentence.musing if sentence.kind is Kind.MARKED else sentence.kind is not Kind.LABEL
        points = min(max(sentence.size + BONUS, MIN_TALK_POINTS * self._talking), MAX_POINTS)
        if not (near and spoken) or sentence.size > FILLER_CHARS:
            self.lose(MIN_COST / 2, offset)
        elif shuffled:
            # A second copy counts twice, since the first was charged as news.
            self.gain(2 * points if times == 1 and sentence.kind is not Kind.MARKED else points, sentence)
            self._thirds += times > 1
            self._talking |= sentence.talking
            self._musing |= sentence.musing
            self._quoted |= sentence.quoted
        elif redraft and self._quoted:
            self.lose(points, offset)

    def _is_proven(self) -> bool:
        talk = sum(sentence.talking for sentence in self.pool)
        return len(self.pool) >= MIN_POOL and (self._thirds >= MIN_THIRDS or talk >= MIN_POOL)

    def _factor(self) -> float:
        alike = speech.are_alike(self.pool)
        if any(sentence.kind is Kind.MARKED for sentence in self.pool):
            return FRAMES_FACTOR if alike else MARKED_FACTOR
        return ALIKE_FACTOR if alike else 1

"""A score that rises with sentences said before and falls with new ones."""

from . import speech
from .evidence import Finding
from .loop import Channel
from .material import Material
from .speech import SHORT_CHARS, Sentence

MOVES_FACTOR = 10


class Score:
    """A loop is the stretch since the score was last zero."""

    __slots__ = ("_need", "_pool", "_reasoning", "points", "pool", "start")

    def __init__(self, channel: Channel, need: int) -> None:
        self._reasoning = channel == "reasoning"
        self._need = need
        self._pool: dict[str, Sentence] = {}
        self.pool = self._pool.values()
        """The first few sentences that earned points."""
        self.restart(0)

    def restart(self, offset: int) -> None:
        self.start = offset
        self.points = 0.0
        self._pool.clear()

    def gain(self, points: float, sentence: Sentence) -> None:
        self.points += points
        if points and len(self.pool) < speech.SMALL_POOL:
            self._pool[sentence.text] = sentence

    def lose(self, points: float, offset: int) -> None:
        self.points -= points
        if self.points <= 0:
            self.restart(offset)

    def finding(self) -> Finding | None:
        if 3 * self.points < self._need:
            return None
        if not self._is_proven():
            amount, factor = min(self.points, self._need / 2), 1.0
        elif speech.are_moves(self.pool, reasoning=self._reasoning):
            amount, factor = self.points, MOVES_FACTOR
        else:
            amount, factor = self.points, self._factor()
        return Finding(
            signal="recycled-lines",
            start=self.start,
            keep=self.start,
            amount=amount,
            need=self._need * factor,
            material=Material.PROSE,
            item_chars=SHORT_CHARS,
        )

    def _is_proven(self) -> bool:
        """Whether points alone may decide."""
        return True

    def _factor(self) -> float:
        """How many times the usual points this pool needs."""
        return 1

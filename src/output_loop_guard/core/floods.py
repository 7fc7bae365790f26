"""Finds a flood: the same tool call, or a short rotation of calls, over and over within one reply.

For each possible length of a rotation, the watch counts how many of the latest calls equal the call that many places
before. A call that differs sets that count back to zero. The first count to grow large enough is the flood, and the
watch then stays with that verdict.
"""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

from ..detect import Inputs
from .calls import asked_rounds, describe, is_input, request_key

MAX_PERIOD = 12
"""The longest rotation that is looked for. It bounds the work for each call."""
COPIES = 12
"""This many rounds are a flood. Fewer may be meant."""
LONG_FLOOD_CALLS = 48
"""A long rotation is a flood once it fills this many calls, since a reply may end before its twelfth round.

Key presses and the like get this many calls too: it takes twenty presses of one key to go twenty rows down.
"""


@dataclass(frozen=True, slots=True)
class Flood:
    """Calls that one reply made over and over."""

    keep: int
    """How many calls from the start of the reply may run: those before the flood, and its first round."""
    period: int
    """How many calls make one round."""
    copies: int
    """How many whole rounds were seen, the first included."""
    repeated: str
    """One short line that shows the calls of a round."""


class FloodWatch:
    """Watches the calls of one reply. Make a new one for each reply."""

    def __init__(self, inputs: Inputs | None = None) -> None:
        """The prompt in `inputs` may ask for many rounds. It is read only once there seems to be a flood."""
        self._inputs = inputs
        self._calls = 0
        self._last_input = 0  # the number of the latest call that was a key press or the like
        self._keys: deque[int] = deque(maxlen=MAX_PERIOD)  # newest first
        self._lines: deque[str] = deque(maxlen=MAX_PERIOD)
        self._repeats = dict.fromkeys(range(1, MAX_PERIOD + 1), 0)
        self._flood: Flood | None = None

    def add(self, name: str, arguments: str) -> Flood | None:
        """Take the reply's next finished call. Once there is a flood, every later call returns it too."""
        if self._flood:
            return self._flood
        key = request_key(name, arguments)
        for period, earlier in enumerate(self._keys, 1):
            self._repeats[period] = self._repeats[period] + 1 if key == earlier else 0
        self._calls += 1
        if is_input(name, arguments):
            self._last_input = self._calls
        self._keys.appendleft(key)
        self._lines.append(describe(name, arguments))
        for period, repeats in self._repeats.items():
            has_input = self._last_input > max(self._calls - period, 0)
            enough = LONG_FLOOD_CALLS if has_input else min(COPIES * period, LONG_FLOOD_CALLS)
            if period + repeats >= enough and 1 + repeats // period > self._asked_rounds:
                first, *others = list(self._lines)[-period:]
                shown = ", ".join([first, *others[:1]]) + (", …" if len(others) > 1 else "")
                self._flood = Flood(self._calls - repeats, period, 1 + repeats // period, shown)
                break
        return self._flood

    @cached_property
    def _asked_rounds(self) -> int:
        return asked_rounds(self._inputs.prompt) if self._inputs else 0

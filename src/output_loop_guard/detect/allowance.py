"""How much repetition the conversation accounts for: what it contains, and what the prompt asks for."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Protocol

from .asks import Asks, read_asks
from .evidence import Finding, Tail
from .material import HAN, LETTERS, Material

MARGIN = 1.3
"""Models count badly, and reformat what they copy."""
MAX_ITEM_CHARS = 600
"""An asked-for count buys copies of an item, not of a whole page."""
CELL_CHARS = 4

_TOKEN = re.compile(f"[{HAN}]{{2}}|[A-Za-z]{{2,24}}|[{LETTERS}]{{1,24}}")


class Inputs(Protocol):
    """What the model was given. It is read only once a loop is suspected."""

    @property
    def prompt(self) -> str:
        """What the human wrote. It can ask for repetition, or contain it."""

    @property
    def context(self) -> str:
        """Other input, such as tool results. It can only contain repetition."""


@dataclass(frozen=True, slots=True)
class GivenInputs:
    prompt: str
    context: str


class Allowance:
    def __init__(self, conversation: Inputs) -> None:
        self._conversation = conversation
        self._asks: Asks | None = None
        self._known: dict[tuple[str, int], float] = {}

    def chars(self, finding: Finding, tail: Tail) -> float:
        """How long `finding` may run. The conversation is searched once for each finding."""
        key = (finding.signal, finding.start)
        if key not in self._known:
            if len(self._known) > 8:
                self._known.clear()
            self._known[key] = self._measure(finding, tail.last(min(tail.end - finding.start, 1000)))
        return self._known[key]

    def _measure(self, finding: Finding, sample: str) -> float:
        if self._asks is None:
            self._asks = read_asks(self._conversation.prompt)
        asks = self._asks
        item_chars = min(finding.item_chars, MAX_ITEM_CHARS)
        count = asks.copies
        # Asking for 100 ideas does not ask for one idea 100 times.
        if finding.material is not Material.PROSE or finding.signal == "counter":
            count = max(count, asks.items)
        cells = asks.cells * CELL_CHARS if finding.material is Material.DATA else 0
        return MARGIN * max(count * item_chars, cells, self._contained(sample))

    def _contained(self, sample: str) -> float:
        """How far the sample's rarer words would last if each use took one from the conversation."""
        tokens = Counter(_TOKEN.findall(sample))
        if 4 * sum(len(token) * uses for token, uses in tokens.items()) < len(sample):
            probe = sample[:8]
            tokens = Counter({probe: sample.count(probe)})
        sources = (self._conversation.prompt, self._conversation.context)
        lasts = sorted(
            sum(source.count(token) for source in sources) * len(sample) / uses
            for token, uses in tokens.most_common(12)
        )
        return lasts[len(lasts) // 3]

"""The one place that decides whether a run is a loop.

First, it must have the *shape* of one: a length of `chars` plus `copies` times what is distinct in it. Those two
numbers come from `thresholds.json`, which `benchmarks/calibrate.py` fits, with a row for each measure and material.
Then it must outlast every *wait*: the promise to answers, the caller's tolerance, and what the input accounts for.
"""

import json
import math
from pathlib import Path

from ..settings import Settings
from .allowance import Inputs, allowed_chars
from .loop import Channel
from .material import unescape
from .plugin_rules import PluginRules
from .run import Run

THRESHOLDS: dict[str, dict[str, list[list[float]]]] = json.loads(
    Path(__file__).with_name("thresholds.json").read_bytes()
)
"""Pairs of `[chars, copies]` by table (reasoning, answer, eager, truncated), and then by measure and material."""

PROMISED_BYTES = 4000
"""By default, repetition in an answer that ends within this is never touched."""
WAIT_MARGIN = 256
"""The text on either side of a run may look like a part of it, which makes the run seem a little longer."""
BACKSTOP_CHARS = 60_000
BACKSTOP_COPIES = {"prose": 4, "code": 12, "data": 12, "layout": 4}
"""A run this long, with this many copies, is a loop whatever was fitted. Healthy records are mostly frame."""
MIN_COPIES = 2.1
"""Anything may be written twice."""
MIN_INEXACT_CHARS = 600
"""A few sentences may be said again in another order."""
SHORT_LINE_CHARS = 40
SHORT_LINE_COPIES = 55
"""Equal short lines are normal in a checklist or a fixture."""
MAX_LINE_COPIES = 160
"""Enough of a line that holds a letter or a digit, however short it is."""
SCALES = {"cautious": 2.0, "default": 1.0, "eager": 0.9}
"""What `sensitivity` multiplies the fitted thresholds by. Eager answers have a table of their own instead."""
SAMPLE_CHARS = 1000


class Judge:
    def __init__(self, channel: Channel, settings: Settings, inputs: Inputs, tolerate_chars: int) -> None:
        self.rules = PluginRules(channel, settings)
        self._channel = channel
        self._inputs = inputs
        self._tolerate_chars = tolerate_chars
        eager = channel != "reasoning" and settings.sensitivity == "eager"
        self._tables = ["reasoning"] if channel == "reasoning" else ["answer", "eager"] if eager else ["answer"]
        self.promised = channel != "reasoning" and not eager
        """Whether every run must outlast `PROMISED_BYTES`."""
        self._scale = 1.0 if eager else SCALES[settings.sensitivity]

    def needed_chars(self, run: Run, *, truncated: bool = False) -> float:
        """The length at which `run` has the shape of a loop. At the token limit, less is needed."""
        if self.rules.is_literal(run) and not truncated:
            return 0
        if run.measure == "plugin" or self.rules.copies.get(run.signal) == math.inf:
            return math.inf
        tables = self._tables + ["truncated"] * truncated
        pairs = [pair for table in tables for pair in THRESHOLDS[table].get(row_of(run), ())]
        fitted = min((chars / run.density + copies * run.distinct_chars for chars, copies in pairs), default=math.inf)
        low, high = bounds(run)
        if run.measure != "cycle" and not truncated:
            low = max(low, self.rules.first_say_chars)
        return max(low, min(fitted * self._scale, high))

    def wait_chars(self, run: Run, text: str) -> float:
        """The length that `run` must outlast, whatever its shape. `text` is the run, as far as it is still kept."""
        content = unescape(text) if self._channel == "tool" else text
        waits = [self.allowed_chars(run, text)]
        if self._tolerate_chars:
            waits.append((self._tolerate_chars + WAIT_MARGIN) * len(text) / len(content))
        if self.rules.is_literal(run):
            waits.append(0 if run.measure == "plugin" else (self.rules.copies[run.signal] or 0) * run.distinct_chars)
        elif self.promised:
            waits.append(
                WAIT_MARGIN + self._scale * PROMISED_BYTES * len(text) / len(content.encode("utf-8", "replace"))
            )
        return max(waits)

    def allowed_chars(self, run: Run, text: str) -> float:
        sample = text[-SAMPLE_CHARS:]
        content = unescape(sample) if self._channel == "tool" else sample
        allowed = allowed_chars(run, content, self._inputs, is_answer=self._channel != "reasoning")
        return allowed * min(2, len(sample) / len(content))


def row_of(run: Run) -> str:
    return f"{run.measure} {run.material}"


def bounds(run: Run) -> tuple[float, float]:
    """The least and the most that `run` may need, whatever was fitted."""
    low = 0 if run.measure == "shuffled" else MIN_COPIES * run.distinct_chars
    high = max(BACKSTOP_CHARS, BACKSTOP_COPIES[run.material] * run.distinct_chars)
    if run.measure != "cycle":
        low = max(low, MIN_INEXACT_CHARS)
    if run.signal == "repeated-line" and run.material != "layout":
        high = min(high, MAX_LINE_COPIES * run.distinct_chars)
        if run.distinct_chars <= SHORT_LINE_CHARS:
            low = SHORT_LINE_COPIES * run.distinct_chars
    return low, high

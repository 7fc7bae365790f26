"""Chooses the measures that are worth their cost at one look, and the best account of what they find."""

from .coverage import LATEST_CHARS, few_strings, recycled
from .cycles import counters, cycles
from .gibberish import gibberish
from .judge import BACKSTOP_CHARS, BACKSTOP_COPIES
from .loop import Channel
from .material import NUMBER, SAMPLE_CHARS, material_of, with_whitespace
from .plugin_rules import PluginRules
from .run import Run

NEAR_CHARS = 2048
"""How far a look reaches back beyond the stale stretch, since the first copies of a loop are not stale."""
COUNTER_STRETCH, PHRASES_STRETCH, LONG_STRETCH = 512, 2048, 20_480
"""The stale stretch from which on each costly measure is taken. Most stretches are a short quotation."""
EXPLAINED_SHARE = 0.8
"""Where a cycle or a counter is this much of another run, it is the better account, and is judged alone."""


class Measures:
    def __init__(self, channel: Channel, rules: PluginRules) -> None:
        self._channel = channel
        self._rules = rules
        self._counted_to = 0  # where the last cycle ended that has the user's own count of copies

    def take(self, text: str, end: int, stretch: int | None) -> list[Run]:
        """The runs that `text` ends in, the best account first. `end` is its offset in the stream.

        A quick look has no `stretch`, and no use for a run that began before `text`, which may then be left out.
        """
        channel, inner = self._channel, stretch is None and len(text) < end
        stretch = stretch or 0
        runs = list(cycles(text, channel))
        if any(self._rules.is_literal(run) and run.copies > 4 and run.signal != "flat-tic" for run in runs):
            self._counted_to = end
        text = text[max(0, len(text) - (end - self._counted_to)) :]  # no other measure may overrule that count
        if stretch >= COUNTER_STRETCH and not any(run.fills(text) for run in runs):
            runs += counters(text, channel)
        spaced = with_whitespace(text) if channel == "tool" else text
        costly = stretch >= PHRASES_STRETCH
        ragged = list(self._rules.dense(spaced, calibrated=costly))
        if not any(run.fills(text) for run in runs):
            recent = spaced if stretch else spaced[-NEAR_CHARS - LATEST_CHARS * 2 :]
            ragged += recycled(recent, channel, "lines", inner=inner)
            # A grid or a list of moves has many small phrases, and is far from its threshold until it is long.
            if costly and (stretch >= LONG_STRETCH or material_of(spaced[-SAMPLE_CHARS:]) != "data"):
                ragged += [*recycled(spaced[-NEAR_CHARS - stretch * 5 // 4 :], channel, "phrases"), *gibberish(spaced)]
            if stretch >= LONG_STRETCH and NUMBER.search(spaced, len(spaced) - LATEST_CHARS):
                ragged += recycled(spaced, channel, "masked")
            found = any(run.chars >= BACKSTOP_CHARS and run.copies >= max(BACKSTOP_COPIES.values()) for run in ragged)
            if stretch >= LONG_STRETCH and len(text) >= BACKSTOP_CHARS and not found:
                ragged += few_strings(spaced)
        if not ragged:
            return runs
        before = text[:-LATEST_CHARS]  # a cycle or a counter that has just ended still explains the text
        exact = [*runs, *cycles(before, channel), *(counters(before, channel) if costly else ())]
        explained = max((run.chars + LATEST_CHARS for run in exact if run.copies >= 2), default=0)
        return runs + [run for run in ragged if EXPLAINED_SHARE * run.chars > explained or run.measure == "plugin"]

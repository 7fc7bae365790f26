"""Exact cycles: `repeated-block`, `repeated-line`, `repeated-phrase`, `flat-tic` and `char-run`."""

import math
import re

from ..settings import Settings
from .evidence import HISTORY_CHARS, MAX_PERIOD_CHARS, Finding, Tail
from .loop import Channel
from .material import SAMPLE_CHARS, Material, is_move_list, material_of, weight
from .periods import periods

MAX_TIC_CHARS = 16
LAYOUT_CHARS = 2400
"""Whitespace, symbols or one unbroken word: far past any real rule line, indentation or frame."""
ARRAY_CHARS = 6000
"""Values on one line: an array of a thousand zeros is healthy."""
BLOB_CHARS = 12_000
"""Inside base64 or hex, a run is silence, padding or a flat colour."""
GRID_ROWS = 64
ROWS_PER_COLUMN = 1.5
"""A grid may be this tall, or taller if it is wide: a 100 by 100 matrix of zeros is healthy."""
MAX_LINE_COPIES = 200
"""Enough of any line or block that holds a letter or a digit, however short."""
PROSE_CHARS = {"reasoning": 580, "text": 570, "tool": 1500}
"""A sentence may be said a few times for effect, and a file often holds placeholder text."""
PROSE_COPIES = {"reasoning": 2.1, "text": 2.1, "tool": 4.2}
"""A passage may be written twice. A third copy that begins straight after is a loop."""
FILLER_LINE_CHARS = 32
FILLER_CHARS = 400
"""Short lines in reasoning ("OK.", "Write.") say nothing, so they get the least patience."""
VERSE_COPIES = 4.2
VERSE_LINES = 8
VERSE_LINE_CHARS = 48
"""Several short lines in an answer may be a refrain, which is sung up to four times."""
CODE_CHARS = {"reasoning": 900, "text": 560, "tool": 3000}
CODE_COPIES = {"reasoning": 3.05, "text": 3.05, "tool": 4.2}
"""Code may be drafted twice and then written out."""
DRAFT_CHARS = 2000
"""A longer unit in reasoning is a whole train of thought, whatever it is made of."""
SHORT_LINE_CHARS = 40
CODE_LINE_CHARS = 160
SHORT_LINE_COPIES = {"reasoning": 24, "text": 55, "tool": 80}
"""Equal short lines are normal in a checklist, a fixture or a form."""
FENCE_CHARS = 8000
"""How far back an open code fence is looked for."""

_ALPHANUMERIC = re.compile(r"[^\W_]")
_VALUE_IN_A_ROW = re.compile(r"(?<!\\)[^\W_][\"']?[\s,;|<]")
_BLOB = re.compile(r"(?=.{,40}[A-Za-z][0-9]|.{,40}[a-z][A-Z]{2})[A-Za-z0-9+/]{96}")
_CELL = re.compile(r"[\w.]+|[^\x00-\x7f]")
_LEADING_PUNCTUATION = re.compile(r"\W*\s|[。！？，、]+")


class Cycles:
    """Follows every exact cycle that the stream is in, also past the text that is kept."""

    def __init__(self, channel: Channel, settings: Settings) -> None:
        self._channel = channel
        self._settings = settings
        self._open: dict[int, Finding] = {}
        self._end = 0

    def inspect(self, tail: Tail, min_chars: int) -> list[Finding]:
        """The cycles of at least `min_chars` that reach the end, shortest period first."""
        # The stale stretch begins with the second copy, so it bounds the period.
        max_period = min(tail.stale_chars + 512, MAX_PERIOD_CHARS + 512)
        text = tail.raw(2 * max_period)
        known = self._open if tail.end - self._end <= len(text) - max_period else {}
        self._open, self._end = {}, tail.end
        for period, length in periods(text, max_period, min(16, min_chars // 2)):
            if length < min_chars:
                continue
            finding = known.get(period)
            if finding is None or (length < len(text) and finding.start < tail.end - length):
                finding = self._judge(tail, period, length)
            finding.amount = tail.end - finding.start
            self._open[period] = finding
        return list(self._open.values())

    def _judge(self, tail: Tail, period: int, length: int) -> Finding:
        before = tail.raw(min(HISTORY_CHARS, 4 * length))
        length = next((n for p, n in periods(before, period, length - period) if p == period), length)
        copies = tail.last(length)[: 2 * period + 1]
        skip = _LEADING_PUNCTUATION.match(copies, 0, period - 1)  # it ends the healthy text
        offset = skip.end() if skip and not copies.isspace() else 0
        unit = copies[offset : offset + period]
        start = tail.end - length + offset
        sample = unit * (1 + SAMPLE_CHARS // period)
        material = Material.DATA if is_move_list(unit) else material_of(sample)
        signal = self._name(unit)
        literal = self._literal_copies(signal)
        if literal is None:
            if material is Material.PROSE and "\n" in unit and _in_fence(tail, start):
                material = Material.CODE
            need = self._calibrated(signal, material, unit, len(sample) / weight(sample))
            if "\n" in unit and _ALPHANUMERIC.search(unit):
                need = min(need, MAX_LINE_COPIES * period)
            elif _BLOB.match(tail.last(length + 48)):
                need = max(need, BLOB_CHARS)
        else:
            need = literal * period
        return Finding(
            signal=signal,
            start=start,
            keep=start + (unit.rfind("\n") + 1 or period),
            amount=0,
            need=need,
            material=material,
            item_chars=period,
            exact=True,
            literal=literal is not None,
        )

    def _name(self, unit: str) -> str:
        if len(unit) == 1 or unit.isspace():
            return "char-run"
        if "\n" in unit:
            head, _, rest = unit.partition("\n")
            lines = [line for line in (rest + head).split("\n") if line.strip()]
            return "repeated-block" if len(lines) > 1 else "repeated-line"
        if self._channel == "reasoning" and len(unit) <= MAX_TIC_CHARS and unit.split() == [unit]:
            return "flat-tic"
        return "repeated-phrase"

    def _literal_copies(self, signal: str) -> float | None:
        settings = self._settings
        if signal == "repeated-block":
            return settings.min_period_repeats
        if signal == "repeated-line":
            if self._channel == "reasoning":
                return settings.single_line_min_repeats
            return math.inf if settings.single_line_text_min_repeats == 0 else settings.single_line_text_min_repeats
        if signal == "flat-tic" and not (
            settings.use_flat_tic and settings.tic_min_count is settings.tic_min_coverage is None
        ):
            return math.inf  # off, or left to the density rule that those settings describe
        return None

    def _calibrated(self, signal: str, material: Material, unit: str, script: float) -> float:
        """`script` is below 1 where characters say more than Latin ones."""
        period = len(unit)
        if material is Material.DATA:
            return max(_data_chars(unit), 4 * period)
        if material is Material.PROSE:
            copies = PROSE_COPIES[self._channel]
            lines = unit.replace("\n\n", "\n").count("\n")
            if self._channel == "text" and _is_verse(unit):
                copies = VERSE_COPIES
            need = max(copies * period, PROSE_CHARS[self._channel])
            if self._channel == "reasoning" and period <= lines * FILLER_LINE_CHARS:
                need = max(copies * period, FILLER_CHARS)
        else:
            long_thought = self._channel == "reasoning" and period > DRAFT_CHARS
            copies = (PROSE_COPIES if long_thought else CODE_COPIES)[self._channel]
            need = max(copies * period, CODE_CHARS[self._channel])
        if signal == "repeated-line" and (period <= SHORT_LINE_CHARS * script or (material is Material.CODE and period <= CODE_LINE_CHARS)):
            channel = self._channel if material is Material.PROSE else "text"
            need = max(need, SHORT_LINE_COPIES[channel] * min(period, SHORT_LINE_CHARS))
        return need


def _data_chars(unit: str) -> float:
    if rows := unit.count("\n"):
        columns = len(_CELL.findall(unit)) / rows
        height = max(GRID_ROWS, ROWS_PER_COLUMN * min(columns, 2 * GRID_ROWS))
        return max(LAYOUT_CHARS, min(height * len(unit) / rows, HISTORY_CHARS))
    return ARRAY_CHARS if _VALUE_IN_A_ROW.search(unit * 2) else LAYOUT_CHARS


def _in_fence(tail: Tail, offset: int) -> bool:
    reach = tail.end - offset
    return tail.last(reach + FENCE_CHARS)[:-reach].count("```") % 2 == 1


def _is_verse(unit: str) -> bool:
    lines = unit.count("\n") - unit.count("\n\n")
    return lines > max(1, 2 * unit.count("\n\n")) and len(unit) < min(lines, VERSE_LINES) * VERSE_LINE_CHARS

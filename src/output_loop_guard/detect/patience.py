"""How long an exact cycle may run before it is a loop, by what it is made of."""

import re

from .loop import Channel
from .material import CODE_MARK, Material, weight

LAYOUT_CHARS = {"reasoning": 2400, "text": 2400, "tool": 4800}
"""Whitespace, symbols or one unbroken word: far past any real rule line, indentation or frame.
In JSON an escape takes two characters."""
ARRAY_CHARS = 6000
"""Values on one line: an array of a thousand zeros is healthy."""
BLOB_CHARS = 12_000
"""Inside base64 or hex, a run is silence, padding or a flat colour."""
GRID_ROWS = 64
MAX_GRID_CHARS = 64_000
ROWS_PER_COLUMN = 1.5
"""A grid may be this tall, or taller if it is wide: a 100 by 100 matrix of zeros is healthy."""
MAX_LINE_COPIES = 200
"""Enough of any line or block that holds a letter or a digit, however short."""
PROSE_CHARS = {"reasoning": 580, "text": 570, "tool": 1500}
"""A sentence may be said a few times for effect, and a file often holds placeholder text."""
PROSE_COPIES = {"reasoning": 2.15, "text": 2.15, "tool": 4.2}
"""A passage may be written twice. A third copy that begins straight after is a loop."""
DENSE_COPIES = 8
"""Han, kana and hangul say more in fewer characters, so this many copies need no more than the same weight."""
TERSE_LINE_CHARS = 32
TERSE_CHARS = 400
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

_ALPHANUMERIC = re.compile(r"[^\W_]")
_VALUE_IN_A_ROW = re.compile(r"(?<!\\)[^\W_][\"']?[\s,;|<]")
_BLOB = re.compile(r"(?=.{,40}[A-Za-z][0-9]|.{,40}[a-z][A-Z]{2})[A-Za-z0-9+/]{96}")
_CELL = re.compile(r"[\w.]+|[^\x00-\x7f]")


def patience_chars(signal: str, channel: Channel, unit: str, material: Material, *, fenced: bool, lead: str) -> float:
    """`fenced` is whether the cycle is in a code block. `lead` is the text on both sides of its start."""
    period = len(unit)
    lines = unit.count("\n") - unit.count("\n\n")
    if material is Material.DATA:
        need = max(_data_chars(channel, unit), 4 * period)
    else:
        bare_words = channel == "reasoning" and not CODE_MARK.search(unit) and period <= lines * TERSE_LINE_CHARS
        prose = not fenced and (material is Material.PROSE or bare_words)
        need = _prose_chars(channel, unit, lines) if prose else _code_chars(channel, period)
        if signal == "repeated-line" and (weight(unit) <= SHORT_LINE_CHARS if prose else period <= CODE_LINE_CHARS):
            copies = SHORT_LINE_COPIES["text" if channel == "reasoning" and not prose else channel]
            need = max(need, copies * min(period, SHORT_LINE_CHARS))
    if "\n" in unit and _ALPHANUMERIC.search(unit):
        return min(need, MAX_LINE_COPIES * period)
    return max(need, BLOB_CHARS) if _BLOB.match(lead) else need


def _prose_chars(channel: Channel, unit: str, lines: int) -> float:
    period = len(unit)
    stanza = lines > max(1, 2 * unit.count("\n\n")) and period < min(lines, VERSE_LINES) * VERSE_LINE_CHARS
    copies = VERSE_COPIES if stanza and channel == "text" else PROSE_COPIES[channel]
    filler = channel == "reasoning" and period <= lines * TERSE_LINE_CHARS
    least = TERSE_CHARS if filler else PROSE_CHARS[channel]
    return max(copies * period, min(least, max(least * period / weight(unit), DENSE_COPIES * period)))


def _code_chars(channel: Channel, period: int) -> float:
    copies = PROSE_COPIES if channel == "reasoning" and period > DRAFT_CHARS else CODE_COPIES
    return max(copies[channel] * period, CODE_CHARS[channel])


def _data_chars(channel: Channel, unit: str) -> float:
    if rows := unit.count("\n"):
        columns = len(_CELL.findall(unit)) / rows
        height = max(GRID_ROWS, ROWS_PER_COLUMN * min(columns, 2 * GRID_ROWS))
        return max(LAYOUT_CHARS[channel], min(height * len(unit) / rows, MAX_GRID_CHARS))
    return ARRAY_CHARS if _VALUE_IN_A_ROW.search(unit * 2) else LAYOUT_CHARS[channel]

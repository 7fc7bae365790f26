"""Columns of text that stays inert on a terminal."""

from collections.abc import Sequence

from ..text import printable

MAX_CELL_CHARS = 48


def format_table(rows: Sequence[Sequence[object]], indent: str = "") -> str:
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _cell(value: object) -> str:
    text = "-" if value is None else printable(str(value))
    return text if len(text) <= MAX_CELL_CHARS else text[: MAX_CELL_CHARS - 1] + "…"

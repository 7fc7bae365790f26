"""Columns of text that stays inert on a terminal."""

from collections.abc import Collection, Mapping, Sequence

from ..text import printable

MAX_CELL_CHARS = 48


def format_table(rows: Sequence[Sequence[object]], indent: str = "", whole: Collection[str] = ()) -> str:
    """The first row has the headings. Long cells are shortened, except under the headings in `whole`."""
    cells = [[_cell(value, heading in whole) for heading, value in zip(rows[0], row, strict=True)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def format_records(records: Sequence[Mapping[str, object]], indent: str = "", whole: Collection[str] = ()) -> str:
    """A table of records that have the same keys. A column with nothing in it is left out."""
    headings = [key for key in records[0] if any(record[key] is not None for record in records)]
    return format_table([headings, *([record[key] for key in headings] for record in records)], indent, whole)


def _cell(value: object, whole: bool) -> str:
    text = "-" if value is None else printable(str(value))
    return text if whole or len(text) <= MAX_CELL_CHARS else text[: MAX_CELL_CHARS - 1] + "…"

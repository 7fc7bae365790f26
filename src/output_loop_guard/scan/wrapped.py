"""Finds the rows in a file that is one JSON object: in a list inside it, keyed by their ids, or stored by column."""

from collections.abc import Callable

from ..formats.jsonio import Json, objects
from .fields import fields_of
from .readers.shapes import has_reply, is_message
from .row_values import LONG_TEXT_CHARS


def rows_inside(document: Json, is_row: Callable[[object], bool]) -> list[Json]:
    """The rows of a file that is one JSON object. There are none if that object is a row itself."""
    fields = fields_of(tuple(document))
    values = list(document.values())
    if values and all(isinstance(value, dict) and value for value in values):
        if all(key.isdecimal() for value in values for key in value):  # pandas writes a table column by column
            return [{name: column.get(key) for name, column in document.items()} for key in values[0]]
        if not is_row(document):
            return [{"id": key} | row for key, row in document.items()] if any(map(is_row, values)) else []
    has_text = any(isinstance(document[key], str) for key in (*fields.output, *fields.prompt))
    holds_long_text = any(isinstance(value, str) and len(value) >= LONG_TEXT_CHARS for value in values)
    is_result = fields.conversation or (fields.output and fields.id) or is_message(document) or has_reply(document)
    if has_text or holds_long_text or is_result:
        return []
    return [row for rows in map(objects, values) if any(map(is_row, rows)) for row in rows]

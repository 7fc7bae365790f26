"""Splits a file into rows, one at a time: JSON Lines, a JSON array, or CSV."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from ..errors import GuardError
from ..formats.jsonio import parse
from . import source

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 20
"""A spreadsheet may have a title and notes above its header."""

_LONGEST_WORD_CHARS = 16
"""Of JSON that is an error until it is whole, such as `-Infinity` or an escaped pair of surrogates."""
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")


@dataclass(frozen=True, slots=True)
class Damage:
    """Stands in for a row that could not be parsed."""

    reason: str
    torn: bool = False
    """It is the unfinished last line of a log that is still being written."""


@dataclass(slots=True)
class Row:
    line: int
    """The line of the file on which it begins."""
    value: object


@dataclass(frozen=True, slots=True)
class Header:
    """The row of a table that names its columns."""

    names: list[str]
    delimiter: str
    line: int


def json_lines(file: io.BufferedReader) -> Iterator[Row]:
    for number, line in enumerate(iter(partial(file.readline, source.MAX_ROW_BYTES + 1), b""), 1):
        if len(line) > source.MAX_ROW_BYTES:
            raise source.too_long(f"line {number}")
        line = line.removeprefix(source.BYTE_ORDER_MARK)  # also further down, where files were joined
        if line and not line.isspace():
            try:
                value = parse(line)
            except ValueError as error:
                reason = "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else "it is not JSON"
                value = Damage(reason, torn=line.startswith(b"{") and not line.endswith(b"\n"))
            yield Row(number, value)


def json_values(file: io.TextIOBase) -> Iterator[Row]:
    """JSON values with any line breaks. An array at the top is never held whole: its items are the rows."""
    decoder = json.JSONDecoder()
    text, at, line = "", 0, 1
    in_array = at_end = False
    while True:
        start = _BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        at = start
        if text.startswith("]" if in_array else "[", at):
            in_array, at = not in_array, at + 1
            continue
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            if at_end or not _may_be_unfinished(error, text):
                if at < len(text) or in_array:
                    yield Row(line, Damage("the JSON is invalid or cut off, and nothing after it was read"))
                return
        else:
            if end < len(text) or at_end:  # a number may go on in the next chunk
                yield Row(line, value)
                line += text.count("\n", at, end)
                at = end
                continue
        held = len(text) - at
        if held > source.MAX_ROW_BYTES:
            raise source.too_long(f"the JSON value at line {line}")
        # Doubling what is held keeps the work linear, although a long value is parsed again after each read.
        more = file.read(max(source.CHUNK_BYTES, held))
        text, at, at_end = text[at:] + more, 0, not more


def find_header(lines: list[str], is_output: Callable[[str], bool]) -> Header | None:
    """The first of `lines` that names a column of output. It also shows which delimiter the table uses."""
    for number, line in enumerate(lines, 1):
        headers = [Header(_names(line, delimiter), delimiter, number) for delimiter in DELIMITERS]
        named = (header for header in headers if any(map(is_output, header.names)))
        if fitting := [header for header in named if all(_is_title(above, header) for above in lines[: number - 1])]:
            return max(fitting, key=lambda header: len(header.names))
    return None


def plain_header(lines: list[str]) -> Header:
    """The header of a table whose columns have no known names: its first line that is not blank."""
    number, line = next((number, line) for number, line in enumerate(lines, 1) if line.strip())
    delimiter = max(DELIMITERS, key=line.count)
    return Header(_names(line, delimiter), delimiter, number)


def table_rows(file: io.TextIOBase, header: Header) -> Iterator[Row]:
    """Each row below `header`, as an object."""
    lines = _bounded_lines(file)
    for _ in range(header.line):
        next(lines)
    csv.field_size_limit(source.MAX_ROW_BYTES)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for cells in reader:
            if any(cells[len(header.names) :]):
                yield Row(line, Damage(f"it has {len(cells)} cells, but the header has {len(header.names)}"))
            elif any(map(str.strip, cells)) and cells != header.names:  # joined files repeat the header
                yield Row(line, dict.fromkeys(header.names) | dict(zip(header.names, cells, strict=False)))
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise GuardError(f"line {line} is not CSV ({error}), and nothing after it was read") from error


def _may_be_unfinished(error: Exception, text: str) -> bool:
    """Whether more of the file could mend `error`. A string's error points at its start, and any other near its end."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated string") or error.pos >= len(text) - _LONGEST_WORD_CHARS


def _is_title(line: str, header: Header) -> bool:
    """Whether a line above `header` is no part of the table. If it is, `header` is only a row with such a value."""
    return line.count('"') % 2 == 0 and sum(map(bool, _cells(line, header.delimiter))) < len(header.names)


def _names(line: str, delimiter: str) -> list[str]:
    """A name that comes twice gets a number the second time, so that neither column hides the other."""
    names: dict[str, None] = {}
    for column, cell in enumerate(_cells(line, delimiter), 1):
        names[f"{cell} {column}" if cell in names else cell] = None
    return list(names)


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _bounded_lines(file: io.TextIOBase) -> Iterator[str]:
    for line in iter(partial(file.readline, source.MAX_ROW_BYTES + 1), ""):
        if len(line) > source.MAX_ROW_BYTES:
            raise source.too_long("a line")
        yield line

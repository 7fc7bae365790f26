"""Tells what kind of log a file is, and reads it. The name's ending is a hint, and the first rows decide."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

from ..core.transcript import Output
from ..detect import Channel
from ..errors import GuardError
from . import source
from .fields import is_output_name
from .files import JSON_ENDINGS, PROSE_ENDINGS, TABLE_ENDINGS, TEXT_ENDINGS, Job, ending_of
from .model import Item, ModelCall, Place
from .readers import AGENT_READERS, Reader, ResultsReader
from .readers.results import NoOutputField
from .report import Report
from .rows import MAX_TITLE_ROWS, Damage, Header, Row, find_header, json_lines, json_values, plain_header, table_rows
from .skips import TORN_ROW, NotALog, counted
from .wrapped import rows_inside

LEAD_BYTES = 1 << 14
"""This much of a file's start shows how it is split into rows."""
PROBED_ROWS = 50
"""A log may open with rows that do not show whose it is."""
NAMED_PROBLEMS = 3
"""An error names this many bad rows, and counts the rest."""

_SPREAD_OBJECT = re.compile(rb"\{[^\r\n]*(?<![}\s])[ \t]*\r?\n\s*[^{\s]|\{\s*\n|[^\n]*\r(?![\r\n]|$)")
"""An object that goes on in the next line, or lines that end in a carriage return alone."""
_PREAMBLES = (b"#", b"//", b"```")


class Log:
    """One file. What is learnt on the way, such as its title and what was skipped, goes into `report`."""

    def __init__(self, job: Job, report: Report, fields: Sequence[str], channel: Channel) -> None:
        self._job = job
        self._report = report
        self._fields = fields
        self._channel = channel
        self._ending = ending_of(job.file)
        self._results = ResultsReader(report.session, report.skipped, fields, channel)

    def read(self, chunks: Iterator[bytes]) -> Iterator[Item]:
        try:
            yield from self._read(source.as_file(chunks))
        except UnicodeDecodeError as error:
            raise NotALog("it is not UTF-8 text; save it as UTF-8") from error

    def _read(self, file: io.BufferedReader) -> Iterator[Item]:
        lead = file.read(LEAD_BYTES).removeprefix(source.BYTE_ORDER_MARK)
        if not lead.lstrip().startswith(b"["):  # an array may be one line of any length
            lead += file.readline(source.MAX_ROW_BYTES + 1)
        _refuse_binary(lead)
        if not lead.strip() and not file.peek(1):
            raise NotALog("it is empty", harmless=True)
        whole = source.as_file(chain([lead], iter(partial(file.read1, source.CHUNK_BYTES), b"")))
        if header := self._table_header(lead):
            return self._read_rows(table_rows(_as_text(whole), header))
        if self._is_json_lines(lead):
            return self._read_rows(json_lines(whole))
        if self._ending in JSON_ENDINGS:
            return self._read_rows(json_values(_as_text(whole)))
        return self._read_text(whole)

    def _table_header(self, lead: bytes) -> Header | None:
        if self._ending in (*JSON_ENDINGS, *TEXT_ENDINGS):
            return None
        lines = _as_text(io.BytesIO(lead[:LEAD_BYTES]), errors="replace").readlines()
        is_output = self._fields.__contains__ if self._fields else is_output_name
        if self._ending in TABLE_ENDINGS:
            return find_header(lines[:MAX_TITLE_ROWS], is_output) or plain_header(lines)
        # With no name to go by, as on standard input, only a first line of bare column names makes a table.
        header = None if lead.lstrip().startswith((b"{", b"[")) else find_header(lines[:1], is_output)
        is_bare = header and len(header.names) > 1 and all(len(name.split()) <= 2 for name in header.names)
        return header if is_bare else None

    def _is_json_lines(self, lead: bytes) -> bool:
        start = lead.lstrip()
        if start.startswith(b"[") or _SPREAD_OBJECT.match(start[:LEAD_BYTES]):
            return False
        if self._ending in JSON_ENDINGS:
            return True
        if not start.startswith((b"{", *_PREAMBLES)):
            return False
        rows = list(islice(json_lines(source.as_file(iter([lead]))), 2))
        if self._ending in PROSE_ENDINGS:  # the model's reply may itself be JSON
            return start.startswith(b"{") and isinstance(rows[0].value, dict) and self._reader_for(rows) is not None
        return isinstance(rows[0].value, dict) or (not start.startswith(b"{") and self._reader_for(rows) is not None)

    def _read_text(self, file: io.BufferedReader) -> Iterator[Item]:
        """A file that is neither a table nor rows of JSON is one reply."""
        data = file.read(source.MAX_ROW_BYTES + 1)
        if len(data) > source.MAX_ROW_BYTES:
            raise source.too_long("a file that is not JSON or CSV")
        _refuse_binary(data)
        text = _as_text(io.BytesIO(data)).read()
        if text.lstrip().startswith(("{", "[")):
            rows = list(json_values(io.StringIO(text)))
            if rows and not isinstance(rows[-1].value, Damage) and self._reader_for(rows[:PROBED_ROWS]):
                return self._read_rows(iter(rows))
        return iter([ModelCall(Place(), [Output(self._channel, text)], alone=True)])

    def _reader_for(self, head: Iterable[Row]) -> Reader | None:
        readers: list[Reader] = [kind(self._report.session, self._report.skipped) for kind in AGENT_READERS]
        readers += [] if self._job.in_home else [self._results]
        return next((reader for row in head for reader in readers if reader.claims(row.value)), None)

    def _read_rows(self, rows: Iterator[Row]) -> Iterator[Item]:
        head = list(islice(rows, 2))
        if len(head) == 1 and isinstance(document := head[0].value, dict) and not self._job.in_home:
            head = [Row(head[0].line, row) for row in rows_inside(document, self._results.claims)] or head
        reader = self._reader_for(head)
        while not reader and len(head) < PROBED_ROWS and (row := next(rows, None)):
            head.append(row)
            reader = self._reader_for([row])
        if self._job.in_home and not reader:
            if head:
                self._excuse_if_torn(head[-1])
            raise NotALog("no line is a row of DSH, Claude Code or Codex")
        yield from self._feed(reader or self._results, chain(head, rows))

    def _feed(self, reader: Reader, rows: Iterator[Row]) -> Iterator[Item]:
        problems: list[str] = []
        bad = damaged = 0
        has_output = reader is not self._results  # a session that was just begun is a log all the same
        try:
            for number, row in enumerate(rows, 1):
                if problem := self._read_row(reader, row, number):
                    bad, damaged = bad + 1, damaged + (not isinstance(problem, NoOutputField))
                    problems += [f"line {row.line}: {problem}"] * (bad <= NAMED_PROBLEMS)
                has_output = has_output or any(isinstance(item, ModelCall) for item in reader.items)
                yield from reader.items
                reader.items.clear()
        except GuardError:
            reader.end_call()
            yield from reader.items
            raise
        reader.end_call()
        yield from reader.items
        if not (has_output or reader.items):
            harmless = not (damaged or self._report.skipped[TORN_ROW] or self._results.left_text_unread)
            self._report.skipped.clear()  # the file is skipped as a whole
            reason = problems[0] if problems else "no row holds any output; --field names a field that does"
            raise NotALog(reason, harmless=harmless)
        if bad:
            raise GuardError(f"{counted(bad, 'row')} could not be read ({'; '.join(problems)}); the rest was scanned")

    def _read_row(self, reader: Reader, row: Row, number: int) -> ValueError | None:
        """Give a row to the reader, and return what is wrong with it."""
        if isinstance(row.value, Damage):
            return None if self._excuse_if_torn(row) else ValueError(row.value.reason)
        try:
            reader.read(row.value, number)
        except ValueError as error:
            return error
        except (TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
            return ValueError("it has the wrong shape")
        return None

    def _excuse_if_torn(self, row: Row) -> bool:
        """Warn of a torn last line, and return whether `row` is one."""
        if torn := isinstance(row.value, Damage) and row.value.torn:
            self._report.warnings.append(f"line {row.line} is torn, as in a log that is still being written")
            self._report.skipped[TORN_ROW] += 1
        return torn


def _as_text(file: io.BufferedReader | io.BytesIO, errors: str = "strict") -> io.TextIOWrapper:
    return io.TextIOWrapper(file, encoding="utf-8", errors=errors)


def _refuse_binary(data: bytes) -> None:
    if 0 in data:
        raise NotALog("it is binary, or text that is not saved as UTF-8")

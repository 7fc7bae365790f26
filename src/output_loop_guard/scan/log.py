"""Tells what kind of log a file is, and reads it as inputs and steps."""

import io
import json
from collections.abc import Callable, Iterator
from itertools import chain

from ..detect import Channel
from ..errors import GuardError
from ..wire.body import parse
from .model import Item, Output, Step
from .readers import READERS, TOOL_READERS
from .readers.base import Reader, split_think
from .source import MAX_LINE_BYTES

MAX_TEXT_BYTES = MAX_LINE_BYTES
"""A plain text file is one reply."""
MAX_UNCLAIMED_ROWS = 50
_JSON_NAMES = (".jsonl", ".ndjson", ".json", ".zst", ".zstd")


class NotALog(GuardError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"not a log: {reason}")


def read_log(
    name: str, lines: Iterator[bytes], warn: Callable[[str], None], *, plain_channel: Channel, in_home: bool
) -> Iterator[Item]:
    """Text that is no JSON Lines is one reply on `plain_channel`. In a tool's home, only its own logs count."""
    head: list[bytes] = []
    filled = size = 0
    is_json = in_home or name.lower().endswith(_JSON_NAMES)
    for line in lines:
        head.append(line)
        if (size := size + len(line)) > 2 * MAX_LINE_BYTES:
            break
        if not (start := line.strip()[:3]):
            continue
        _refuse_binary(line)
        row = _parsed(line)
        if reader := _reader_for(row, TOOL_READERS if in_home else READERS):
            yield from _read_rows(reader, chain(head, lines), warn)
            return
        filled += 1
        is_json |= filled == 1 and isinstance(row, dict)
        opens_document = filled == 1 and (start == b"{" or start.startswith(b"["))
        preamble = filled == 1 and start.startswith((b"#", b"//", b"```"))
        if opens_document or filled >= MAX_UNCLAIMED_ROWS or not (is_json or preamble):
            break
    if not filled:
        raise NotALog("it is empty")
    if not in_home and filled < MAX_UNCLAIMED_ROWS:
        text = _whole_text(chain(head, lines))
        rows = _rows_in(text)
        for line in rows[:2]:  # the first may be a header
            if reader := _reader_for(_parsed(line), READERS):
                yield from _read_rows(reader, iter(rows), warn)
                return
        if not is_json:
            yield Step(outputs=split_think(text) if plain_channel == "text" else [Output(plain_channel, text)])
            return
    raise NotALog("no line is a row of DSH, Claude Code or Codex, a chat message, or a record with a text")


def _parsed(data: bytes) -> object:
    try:
        return parse(data)
    except ValueError:
        return None


def _reader_for(row: object, readers: tuple[type[Reader], ...]) -> Reader | None:
    return next((reader() for reader in readers if isinstance(row, dict) and reader.claims(row)), None)


def _rows_in(text: str) -> list[bytes]:
    """The rows of a log that was saved as one JSON document, or with carriage returns alone."""
    if not text.lstrip().startswith(("{", "[")):
        return []
    document = _parsed(text.encode())
    if document is None:
        return text.encode().splitlines(keepends=True)
    return [json.dumps(row).encode() + b"\n" for row in (document if isinstance(document, list) else [document])]


def _read_rows(reader: Reader, lines: Iterator[bytes], warn: Callable[[str], None]) -> Iterator[Item]:
    bad: list[str] = []
    count = 0
    torn = False
    try:
        for number, line in enumerate(lines, 1):
            if line.isspace() or not line:
                continue
            row = None
            try:
                row = parse(line)
                yield from reader.read(row)
            except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
                torn = row is None and not line.endswith(b"\n")
                if torn:
                    warn(f"line {number} is torn, as in a log that is still being written")
                    continue
                count += 1
                reason = (
                    "it is not JSON"
                    if row is None
                    else str(error)
                    if type(error) is ValueError
                    else "it has the wrong shape"
                )
                bad += [f"line {number}: {reason}"] * (count <= 3)
    except GuardError:
        yield from reader.flush()
        raise
    yield from reader.flush()
    if bad:
        raise GuardError(f"{count} line{'s' * (count > 1)} could not be read ({'; '.join(bad)}); the rest was scanned")


def _whole_text(lines: Iterator[bytes]) -> str:
    data = bytearray()
    for line in lines:
        data += line
        if len(data) > MAX_TEXT_BYTES:
            raise GuardError(f"a file that is not JSON Lines is longer than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    _refuse_binary(data)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8").read()
    except UnicodeDecodeError as error:
        raise NotALog("it is not UTF-8 text") from error


def _refuse_binary(data: bytes | bytearray) -> None:
    if 0 in data:
        raise NotALog("it is binary, or text that is not saved as UTF-8")

"""Tells what kind of log a file is, and reads it as inputs and steps."""

from collections.abc import Callable, Iterator
from itertools import chain

from ..detect import Channel
from ..errors import GuardError
from .model import Item, Output, Step
from .readers import READERS, TOOL_READERS
from .readers.base import Reader, split_think
from .source import MAX_LINE_BYTES, parse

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
    rows = size = 0
    readers = TOOL_READERS if in_home else READERS
    must_be_json = in_home or name.lower().endswith(_JSON_NAMES)
    for line in lines:
        head.append(line)
        if (size := size + len(line)) > 2 * MAX_LINE_BYTES:
            break
        if not line.strip():
            continue
        _refuse_binary(line)
        try:
            row = parse(line)
        except ValueError:
            row = None
        if isinstance(row, dict) and (reader := next((each for each in readers if each.claims(row)), None)):
            yield from _read_rows(reader(), chain(head, lines), warn)
            return
        must_be_json |= not rows and isinstance(row, dict)
        if (rows := rows + 1) >= MAX_UNCLAIMED_ROWS or not must_be_json:
            break
    if not rows:
        raise NotALog("it is empty")
    if must_be_json:
        raise NotALog("no line is a row of DSH, Claude Code or Codex, a chat message, or a record with a text")
    yield _read_plain(chain(head, lines), plain_channel)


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


def _read_plain(lines: Iterator[bytes], channel: Channel) -> Step:
    data = bytearray()
    for line in lines:
        data += line
        if len(data) > MAX_TEXT_BYTES:
            raise GuardError(f"plain text is longer than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    _refuse_binary(data)
    try:
        text = data.decode().replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise NotALog("it is not UTF-8 text") from error
    return Step(outputs=split_think(text) if channel == "text" else [Output(channel, text)])


def _refuse_binary(data: bytes | bytearray) -> None:
    if 0 in data:
        raise NotALog("it is binary, or text that is not saved as UTF-8")

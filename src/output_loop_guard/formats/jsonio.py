"""JSON as APIs and their clients really write it."""

import json
import zlib
from typing import Any

import msgspec

Json = dict[str, Any]

_AS_LETTERS = str.maketrans("0123456789abcdef", "ghijklmnopqrstuv")
"""Steps are compared with their hexadecimal ids left out, so a checksum must not look like one."""


def parse(data: bytes | bytearray | msgspec.Raw) -> Any:
    """Raises `ValueError` unless `data` is JSON."""
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:
            return json.loads(str(data, "utf-8"))  # it takes a lone surrogate and NaN, which clients do write
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def dumps(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half a surrogate pair, which only an escape can carry
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=parse)
        return text.encode(errors="backslashreplace")


def section(value: object) -> Json:
    """`value` if it is an object, else an empty one."""
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    """The objects in `value`, if it is a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def count(value: object) -> int | None:
    return value if type(value) is int else None


def text_of(content: object) -> str:
    """The text of a message's content, which is a string or a list of typed parts."""
    if isinstance(content, list):
        return "\n".join([part["text"] for part in objects(content) if isinstance(part.get("text"), str)])
    return string(content)


def result_text(content: object, attachments: object = None) -> str:
    """The text of a tool's result, with a checksum for all in it that is not text.

    Ten different screenshots would otherwise be ten equal results, and the agent would seem to be stuck.
    """
    if isinstance(content, dict):
        content = [content]
    others = [part for part in objects(content) if not isinstance(part.get("text"), str)]
    if not (others or attachments):
        return text_of(content)
    checksum = f"{zlib.crc32(dumps([others, attachments])):08x}".translate(_AS_LETTERS)
    return f"{text_of(content)}\n[attachment {checksum}]"


def arguments_text(value: object) -> str:
    """A call's arguments as raw JSON, whether the API gives them as that or as an object."""
    return value if isinstance(value, str) else dumps(value or {}).decode()

"""Takes the output, the id, the finish reason and so on from a row of results, once its fields are known."""

from collections.abc import Sequence

from ..core.part import Ending
from ..detect import CHANNELS, Channel
from ..errors import GuardError
from ..formats.jsonio import Json, string
from .fields import Fields, fields_of

LONG_TEXT_CHARS = 400
"""Text of this length could hold a loop, so leaving it unread is worth a mention."""
_LIMIT_REASONS = ("length", "max_tokens", "max_output_tokens", "max_new_tokens", "model_length", "limit")


def output_key(row: Json, fields: Fields) -> str | None:
    """The one field that holds the output. A guess between two could call a row clean that was never read."""
    if "text" in row and "channel" in row and row["channel"] in CHANNELS:
        return "text"
    for names in (fields.output, fields.vague_output):
        keys = [key for key in names if row[key] and isinstance(row[key], str | list | dict)]
        if any(row[key] != row[keys[0]] for key in keys[1:]):
            raise GuardError(f"several fields may hold the output; choose with --field: {listed(keys)}")
        if keys:
            return keys[0]
    return next((key for key in fields.output if row[key] == ""), None)


def long_fields(row: Json, fields: Fields) -> list[str]:
    """The fields with long text that may be output. Those named as output have been read."""
    names = (key for key in fields.not_input if key not in (*fields.output, *fields.vague_output))
    return [key for key in names if (key not in fields.request_parts or string(row[key])) and has_long_text(row[key])]


def has_long_text(value: object) -> bool:
    if isinstance(value, list | dict):
        return any(map(has_long_text, value.values() if isinstance(value, dict) else value))
    return len(string(value)) >= LONG_TEXT_CHARS


def first_text(row: Json, keys: Sequence[str]) -> str:
    for key in keys:
        if text := string(row[key]):
            return text
    return ""


def id_of(row: Json, keys: Sequence[str]) -> str | int | None:
    for key in keys:
        value = row.get(key)
        if value != "" and type(value) in (str, int):
            return value
    return None


def ending_of(row: Json) -> Ending:
    return "limit" if first_text(row, fields_of(tuple(row)).finish).strip().lower() in _LIMIT_REASONS else "done"


def channel_of(row: Json) -> Channel:
    channel: Channel = row["channel"] or "text"
    if channel not in CHANNELS:
        raise ValueError(f"its channel must be one of {', '.join(CHANNELS)}")
    return channel


def listed(keys: Sequence[str]) -> str:
    return ", ".join(key[:40] for key in keys[:12]) + ", …" * (len(keys) > 12)

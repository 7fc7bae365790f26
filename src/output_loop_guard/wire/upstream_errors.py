"""Reads the errors that upstreams send."""

from ..formats.jsonio import Json, count, parse, section, string
from ..text import clip

_MAX_QUOTED_CHARS = 300
_STATUS_BY_TYPE = {"invalid_request_error": 400, "rate_limit_error": 429}


def status_of(error: Json) -> int:
    """The HTTP status that an error event inside a stream stands for."""
    numbers = (count(error.get(name)) for name in ("status_code", "status", "code"))
    by_type = _STATUS_BY_TYPE.get(string(error.get("type")), 502)
    return next((number for number in numbers if number and 400 <= number < 600), by_type)


def describe(status: int, body: bytes) -> str:
    """An error response in a few words, with the upstream's own message if it has one."""
    try:
        error = section(parse(body)).get("error")
    except ValueError:
        error = None
    said = clip(string(error) or string(section(error).get("message")), _MAX_QUOTED_CHARS)
    return f"status {status} ({said!r})" if said else f"status {status}"

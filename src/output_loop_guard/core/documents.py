"""Finds JSON in visible text. JSON is only valid whole, so nothing is ever spliced into it."""

import json
import re

from .fences import open_fence

OPENING_CHARS = 64
"""An answer that has not shown itself to be JSON by here is taken for prose."""
_MAX_STARTS_TRIED = 50

_VALUE = r'\{\s*["}]|\[\s*(?:[\[{"\]]|(?:-?\d[\d.]*|true|false|null)\s*,)'
_OPENS = re.compile(rf"(?:```(?:json\w?)?\s+)?(?:{_VALUE})", re.IGNORECASE)
_MAY_OPEN = re.compile(r"`{1,2}|```[a-z]{0,5}|(?:```(?:json\w?)?\s+)?(?:\{\s*|\[\s*[-\w.]*\s*)?", re.IGNORECASE)
_LINE_OPENS = re.compile(rf"(?:^|(?<=: ))(?={_VALUE})", re.MULTILINE)


def opens_as_json(text: str) -> bool | None:
    """Whether an answer begins with JSON, bare or in a code fence. `None` if it is too short to tell."""
    text = text.lstrip()
    if _OPENS.match(text):
        return True
    return None if _MAY_OPEN.fullmatch(text) else False


def unfinished_json(text: str) -> int | None:
    """Where the JSON value begins that `text` ends in the middle of, with its fence if it has one."""
    fence = open_fence(text)
    if fence and not fence.language.startswith("json") and not opens_as_json(text[fence.start :]):
        return None  # a value in source code, which is continued like any other code
    starts = [match.start() for match in _LINE_OPENS.finditer(text, fence.start if fence else 0)]
    for start in starts[:1] + starts[1:][-_MAX_STARTS_TRIED:]:
        if _is_valid_so_far(text[start:].rstrip()):
            return fence.start if fence else text.rfind("\n", 0, start) + 1
    return None


def _is_valid_so_far(text: str) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(text)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated string") or error.pos >= len(text) - len("false")
    except (RecursionError, ValueError):  # endless nesting, or endless digits
        return True
    return False

"""Finds JSON in visible text. JSON is only valid whole, so nothing is ever spliced into it."""

import json
import re

from .fences import FENCE_LINE, open_fence

OPENING_CHARS = 64
"""An answer that has not shown itself to be JSON by here is taken for prose."""
LOOK_BACK_CHARS = 32
MIN_PROSE_CHARS = 600
"""Less than this after a bare value may be the first copies of a loop, in an answer that had to be JSON alone."""
_MAX_STARTS_TRIED = 50

_VALUE = r'\{\s*["}]|\[\s*(?:[\[{"\]]|(?:-?\d[\d.e+-]*|true|false|null)\s*,)'
_OPENS = re.compile(rf"(?:```(?:json\w?)?\s+)?(?:{_VALUE})", re.IGNORECASE)
_MAY_OPEN = re.compile(r"`{1,2}|```[a-z]{0,5}|(?:```(?:json\w?)?\s+)?(?:\{\s*|\[\s*[-+\w.]*\s*)?", re.IGNORECASE)
_STARTS = re.compile(rf"(?:^|(?<=: )|(?<=>))(?={_VALUE})", re.MULTILINE | re.IGNORECASE)
_ANNOUNCED = re.compile(r"(?:```json\w?|</think>)\s*(?=[{\[])", re.IGNORECASE)
_DECODER = json.JSONDecoder(strict=False)


def opens_as_json(text: str) -> bool | None:
    """Whether an answer begins with JSON, bare or in a code fence. `None` if it is too short to tell."""
    text = text.lstrip()
    if _OPENS.match(text):
        return True
    return None if _MAY_OPEN.fullmatch(text) else False


def announced_json(text: str) -> int | None:
    """Where the last value in `text` begins that a JSON fence, or the end of inline reasoning, announces."""
    return max((match.end() for match in _ANNOUNCED.finditer(text)), default=None)


def has_moved_on(document: str) -> bool:
    """Whether text that began as JSON has finished that, and gone on in prose."""
    if closing := FENCE_LINE.search(document, 1):
        rest = document[closing.end() :].strip()
        return bool(rest) and opens_as_json(rest) is False
    try:
        rest = document[_DECODER.raw_decode(document)[1] :]
    except (ValueError, RecursionError):
        return False
    is_in_a_sentence = rest[:1] == " " and rest[1:2].isalpha()
    return is_in_a_sentence or (len(rest.strip()) >= MIN_PROSE_CHARS and opens_as_json(rest) is False)


def unfinished_json(text: str) -> int | None:
    """Where the JSON value begins that `text` ends in the middle of, with its fence if it has one."""
    fence = open_fence(text)
    if fence and fence.language.startswith("json") and fence.language != "jsonl":
        return fence.start
    if fence and not opens_as_json(text[fence.start :]):
        return None  # a value in source code, which is continued like any other code
    starts = [match.start() for match in _STARTS.finditer(text, fence.start if fence else 0)]
    for start in starts[:1] + starts[1:][-_MAX_STARTS_TRIED:]:
        if _is_valid_so_far(text[start:].rstrip()):
            return fence.start if fence else text.rfind("\n", 0, start) + 1
    return None


def _is_valid_so_far(text: str) -> bool:
    try:
        _DECODER.raw_decode(text)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated string") or error.pos >= len(text) - len("false")
    except (RecursionError, ValueError):  # endless nesting, or endless digits
        return True
    return False

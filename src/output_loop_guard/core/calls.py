"""What one tool call says by itself: what it asks, what came back, and whether it failed or waits for a job."""

import re

from ..text import clip, printable
from .transcript import Call

READ_CHARS = 1000
"""Patterns read this much of a text, half at each end. The middle is compared exactly, so it is never lost."""
STATUS_CHARS = 400
"""A job's status is short. A longer result that says "pending" may be a source file."""

_CAPTION = re.compile(r'"(?:description|explanation|justification|thought|reason)"\s*:\s*"(?:[^"\\]|\\.)*+"')
_COMMAND = re.compile(r'"(?:command|cmd|code|script)"\s*:')
_NOISE = re.compile(
    r"\d(?:\d{3}-\d\d-\d\d[t ]\d\d:\d\d[\d:.,]*|\d?:\d\d:\d\d[\d.]*|[\d.]*+ ?(?:[nµum]?s|secs?|seconds?|秒)\b)"
    r"|\b[0-9a-f]{8}[0-9a-f-]*"
)
_FAILURE = re.compile(r"error|fail|not found|no such|denied|invalid|cannot|traceback|错误|失败")
_SLEEP = re.compile(r"sleep|wait")
_UNDER_WAY = re.compile(r"running|pending|queued|in.progress")


def request_key(name: str, arguments: str) -> int:
    """Equal for two calls that ask the same. The caption that a model writes beside a command does not count."""
    if len(arguments) <= READ_CHARS and _COMMAND.search(arguments):
        arguments = _CAPTION.sub("", arguments)
    return hash((name, arguments))


def result_key(result: str) -> int:
    """Equal for two results that differ only in times, durations and ids."""
    half = READ_CHARS // 2
    return hash((_NOISE.sub("", clip(result, READ_CHARS).lower()), result[half:-half]))


def fails(call: Call) -> bool:
    return bool(call.error or _FAILURE.search(call.result[:100].lower()))


def waits(call: Call) -> bool:
    return bool(
        _SLEEP.search(call.name + call.arguments[:100]) or _UNDER_WAY.search(call.result[:STATUS_CHARS].lower())
    )


def quote(text: str, max_chars: int = 80) -> str:
    """The start of a model's text as one inert line: it cannot close a tag, a code span or the quotation itself."""
    line = " ".join(text[: 4 * max_chars].split()).translate(str.maketrans("<>`", "‹›'"))
    return printable(line[:max_chars]) + ("…" if len(line) > max_chars or len(text) > 4 * max_chars else "")


def describe(name: str, arguments: str) -> str:
    """A call as one short, inert line."""
    return f"`{quote(name, 40)} {quote(arguments)}`" if arguments.strip() else f"`{quote(name, 40)}`"

"""Markdown code fences."""

import re
from dataclasses import dataclass

FENCE_LINE = re.compile(r"^[ \t]*(?P<marks>`{3,}|~{3,})[ \t]*(?P<language>[^\s`]*)[^\n`]*(?:\n|\Z)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Fence:
    start: int
    """Where its opening line begins."""
    marks: str
    language: str


def open_fence(text: str) -> Fence | None:
    """The fence that is still open at the end of `text`."""
    fence = None
    for line in FENCE_LINE.finditer(text):
        if fence is None:
            fence = Fence(line.start(), line["marks"], line["language"].lower())
        elif not line["language"] and line["marks"].startswith(fence.marks):
            fence = None
    return fence

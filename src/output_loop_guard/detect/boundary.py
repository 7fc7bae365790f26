"""Finds a place where text can be cut without breaking a word, a JSON escape or a surrogate pair."""

import re

REACH_CHARS = 400
"""A cut moves back this far at most, so that one long line is not lost whole."""

# JSON escapes of a line break count as one, so that tool arguments are cut like the text that they hold.
_LINE_END = re.compile(r"\n|(?<!\\)(?:\\\\)*\\n")
_SENTENCE_END = re.compile(r"[.!?…।؟][\"')\]”’]*\s+|[。！？；][”’）」』]*")
_WORD_END = re.compile(r"\s+|[,;，、：]")
_CHARACTER = re.compile(
    r"\\u[dD][89abAB]\w\w(?:\\u\w{4})?|\\u\w{0,4}|\\.?|[\ud800-\udbff][\udc00-\udfff]?|.", re.DOTALL | re.ASCII
)


def boundary_before(text: str, offset: int, floor: int = 0) -> int:
    """The last end of a line at or before `offset`, or else of a sentence, or else of a word.

    The result is never below `floor`. In one unbroken run of characters, it is the end of a whole character.
    """
    offset = min(offset, len(text))
    first = max(floor, offset - REACH_CHARS)
    for pattern in (_LINE_END, _SENTENCE_END, _WORD_END):
        ends = [match.end() for match in pattern.finditer(text, max(first - 2, 0), offset) if match.end() >= first]
        if ends:
            return ends[-1]
    # Escapes are read from the left, since a backslash may itself be escaped.
    begin = len(text[:first].rstrip("\\"))
    ends = [match.end() for match in _CHARACTER.finditer(text, max(begin - 12, 0), offset + 12)]
    return max((end for end in ends if floor <= end <= offset), default=offset)

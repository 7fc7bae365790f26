"""Reads the amounts that a prompt plainly asks for, in English, Chinese and Japanese.

A number counts only with a word that asks and a word that it counts, so a year, a port or a ticket does not.
"""

import re
from typing import NamedTuple

from .numerals import HAN_NUMERALS, SMALL, value_of


class Asks(NamedTuple):
    copies: int
    """Of one and the same thing: "say it 200 times"."""
    items: int
    """Of things alike: "100 stub handlers", "count to 500"."""
    cells: int
    """Of a grid: "100 by 100"."""


_NUMBER = (
    r"(?<![\w#:/.,$-])(?:\d{1,3}(?:,\d{3}){1,2}|\d{1,7}k?)(?![\w.:/-]\w)"
    rf"|\b(?:{'|'.join(word for word in SMALL if word.isascii())})(?: (?:dozen|hundred|thousand))?\b"
)
_HAN_NUMBER = rf"(?<![\d第#:/.-])\d{{1,7}}|(?<![第{HAN_NUMERALS}])[{HAN_NUMERALS}]{{1,9}}"
_ASKING = re.compile(
    r"\b(?:write|repeat|say|print|output|generate|produce|create|make|list|give|show|return|fill|add|insert|emit"
    r"|type|draw|build|count|enumerate|copy|duplicate|pad|need|want)\b"
    r"|写|重复|输出|生成|打印|列|说|念|抄|给|创建|填|画|数到|書|繰り返|出力|作|表示"
)
_COPIES = re.compile(
    rf"({_NUMBER}) (?:more )?(?:times|copies|repetitions|repeats|identical|equal|duplicate)\b"
    rf"|({_HAN_NUMBER}) ?(?:遍|次|份|回|[行个条]相同|[行个条]一样)"
)
_ITEMS = re.compile(
    rf"(?:(\w+) )?({_NUMBER}) ((?:[a-z-]+ ){{0,3}}?)([a-z]{{2,}}s)\b|({_HAN_NUMBER}) ?[行个条项组列個件]"
)
_RANGE = re.compile(
    r"(?:\b(?:count\w*|numbers?|integers?|from [01]|[01]) (?:up )?(?:to|through) |数到|[01一]到)([\d,]{1,9})"
)
_GRID = re.compile(r"(?<![\d.])(\d{1,4}) ?(?:by|x|×|\*|乘|行) ?(\d{1,4})(?! ?(?:px|pixel|\d))")
_SENTENCE = re.compile(r"(?:[^\n.。?？!！]|[.?!](?=\S)){1,400}")
_LABELS = {"port", "ticket", "issue", "bug", "pr", "id", "year", "version", "error", "code", "line", "in", "since"}
_NOT_THINGS = {"words", "characters", "chars", "tokens", "seconds", "minutes", "hours", "years", "bytes", "pixels"}
_NOT_THINGS |= {"was", "has", "does", "this", "its"}
_PLAIN_THINGS = {"rows", "lines", "items", "entries", "records", "zeros", "numbers", "values"}


def read_asks(prompt: str) -> Asks:
    copies = items = cells = 0
    for sentence in _SENTENCE.findall(prompt.lower()):
        if not _ASKING.search(sentence):
            continue
        for match in _COPIES.finditer(sentence):
            copies = max(copies, value_of(match[1] or match[2]))
        for label, number, adjectives, noun, han_number in _ITEMS.findall(sentence):
            count = value_of(number or han_number)
            year = number.isdigit() and 1900 <= count <= 2100 and (adjectives or noun not in _PLAIN_THINGS)
            if not (year or label in _LABELS or noun in _NOT_THINGS):
                items = max(items, count)
        for number in _RANGE.findall(sentence):
            items = max(items, value_of(number))
        for rows, columns in _GRID.findall(sentence):
            cells = max(cells, int(rows) * int(columns))
    return Asks(copies, items, cells)

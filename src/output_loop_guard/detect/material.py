"""What a stretch of text is made of, which decides how much repetition is normal in it. No word is known here."""

import json
import re
import unicodedata
from typing import Literal

Material = Literal["prose", "code", "data", "layout"]
"""Sentences; words in a formal frame, such as code, markup or formulas; mostly numbers; only symbols and spaces."""

SAMPLE_CHARS = 512
MIN_WORD_SHARE = 0.25
"""With less of it in words, text is data. A row of a grid may have a label."""
PROSE_WORD_SHARE = 0.72
"""With less, text is a formula or a record. Markdown and a few numbers leave a sentence above this."""
CODE_MARK_SHARE = 1 / 25
"""Brackets and operators make text code from this share on. A sentence may name a function."""
WIDE_STOPS = "。！？；…।؟"
"""The ends of sentences outside ASCII."""

_DIGITS = "".join(filter(str.isdecimal, map(chr, range(0x1A00)))) + "０-９〇零一二两三四五六七八九十百千万"
NUMBER = re.compile(f"[{_DIGITS}][{_DIGITS}]{{0,17}}")  # much quicker to search for than \d+
"""A number in the digits of any script, or in Han numerals."""

# Letters with their combining marks. A long unbroken string of ASCII is an encoding, not a word.
_WORD = re.compile(
    r"(?<![A-Za-z])[A-Za-z]{2,24}(?![A-Za-z])|[A-Z][a-z]{3,20}(?![a-z])"
    r"|(?:[^\W\d\x00-\x7f]|[\u0900-\u0963\u0981-\u0e4e])+"
)
_PUNCTUATION = re.compile(rf"[.,!?，、：（）“”{WIDE_STOPS}](?<![\W\d][.,!?])(?<!^[.,!?])")  # ASCII only after a letter
_CODE_MARK = re.compile(r"[{}\[\]=<>_|\\]|\w\(|\"[:,]|;\n|\n  +[a-z#]")
# Escapes of control characters stay as they are written, since they stand for no text.
_ESCAPES = re.compile(r'(?:\\u(?!00[01])[0-9a-fA-F]{4}|\\["\\/nrt])+')


def sample_of(text: str, chars: int, *, escaped: bool) -> str:
    """A few slices from all over the last `chars` of `text`. If `text` is JSON, the text that they stand for."""
    size, start = SAMPLE_CHARS // 2, len(text) - chars
    step = max(size, chars // 4)
    sample = "".join(text[at : at + size] for at in range(start + chars % step, len(text), step)) or text[start:]
    return unescape(sample) if escaped else sample


def material_of(sample: str) -> Material:
    if not any(map(str.isalnum, sample)):
        return "layout"
    inked = len("".join(_PUNCTUATION.sub("", sample).split()))
    word_share = len("".join(words(sample))) / inked
    if word_share < MIN_WORD_SHARE:
        return "data"
    if word_share < PROSE_WORD_SHARE or len(_CODE_MARK.findall(sample)) > CODE_MARK_SHARE * inked:
        return "code"
    return "prose"


def is_data(excerpt: str) -> bool:
    """Whether `excerpt` is mostly numbers, symbols and layout, such as a grid, and not words."""
    return material_of(unescape(excerpt[:SAMPLE_CHARS])) in ("data", "layout")


def density_of(sample: str) -> float:
    """About 2 for Han and kana, where a character says as much as a syllable, and otherwise 1."""
    return max(1, len(sample.encode("utf-8", "replace")) / len(sample) * 2 / 3)


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def mask(text: str) -> str:
    """Write every number as 0."""
    return NUMBER.sub("0", text)


def value_of(number: str) -> int:
    """The value of a match of `NUMBER`."""
    if number.isdecimal():
        return int(number)
    total = digits = 0
    for char in number.replace("两", "二"):
        value = int(unicodedata.numeric(char))
        if value < 10:
            digits = 10 * digits + value
        else:  # a power of ten multiplies all that is smaller before it
            total, digits = total - total % value + (total % value + digits or 1) * value, 0
    return total + digits


def with_whitespace(text: str) -> str:
    """Turn the escapes of whitespace in JSON into whitespace of the same length, so that offsets still hold."""
    return text.replace("\\n", " \n").replace("\\t", "  ").replace("\\r", "  ")


def unescape(text: str) -> str:
    """The text that a piece of JSON, such as a tool's arguments, stands for."""
    return _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)

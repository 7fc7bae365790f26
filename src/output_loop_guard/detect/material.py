"""What a stretch of text is made of, which decides how much repetition is normal in it."""

import re
from enum import IntEnum

SAMPLE_CHARS = 400

HAN = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Han, kana and hangul: one character says about as much as a short Latin syllable."""
LETTERS = "\u00c0-\u1fff\u3040-\ud7af\uf900-\ufdff\U00010000-\U0001cfff\U00020000-\U0003ffff"
"""Every script but ASCII, with its combining marks, and without symbols or emoji."""
STOPS = ".!?。！？；…।؟"

CODE_MARK = re.compile(r"[{}\[\]=<>_|\\]|[a-z]\(|[;,(:]\s*\n|\":")
VALUE = re.compile(r"[0-9A-Z](?:(?<=[0-9])[0-9]*|(?<![A-Za-z].)(?![A-Za-z'])(?<!I))")
"""A number or a variable."""
_DENSE = re.compile(f"[{HAN}]+")
_WORD = re.compile(f"(?<![A-Za-z])[A-Za-z]{{2,24}}(?![A-Za-z])|[{LETTERS}]+")
_FORMULA = re.compile(r"[\w)}\]'] ?(?:[=+^]|->) ?[\w(\\{'-]|\\[a-z]{3}|\b[A-Za-z]{2,} [a-z]{2,} [a-z]{2,}")
_STOP = re.compile(r"[^\d\s.][.!?](?![\w.])|[。！？；，、।؟]|[a-z], ")


class Material(IntEnum):
    PROSE = 0
    """Sentences. People hardly ever repeat them."""
    CODE = 1
    """Words in a formal frame: code, formulas, markup, records, labels."""
    DATA = 2
    """Digits, symbols and layout: grids, matrices, rules, padding."""


def material_of(sample: str) -> Material:
    sample = sample[:SAMPLE_CHARS]
    letters = weight("".join(_WORD.findall(sample)))
    if 2 * letters <= weight("".join(sample.split())):
        return Material.CODE if _FORMULA.search(sample) else Material.DATA
    if 25 * len(CODE_MARK.findall(sample)) > letters:
        return Material.CODE
    # Lines with no full stop are labels or records, unless they are as wordy as sentences.
    return Material.PROSE if _STOP.search(sample) or letters > 30 * sample.count("\n") else Material.CODE


def is_data(excerpt: str) -> bool:
    """Whether `excerpt` is mostly numbers, symbols and layout, such as a grid, and not words."""
    return material_of(excerpt) is Material.DATA


def is_move_list(text: str) -> bool:
    """Whether `text` is many lines of one frame with different values, in an order that is the content."""
    lines = text[: 4 * SAMPLE_CHARS].split("\n")[1:-1]
    return len(set(lines)) >= 8 and len({VALUE.sub("", line) for line in lines}) <= 2


def weight(text: str) -> int:
    """The length that `text` would have in a Latin script."""
    return len(text) if text.isascii() else len(text) + 3 * len("".join(_DENSE.findall(text))) // 2

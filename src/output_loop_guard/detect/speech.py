"""Splits text into sentences, and tells speech from the labels and moves that look like it."""

import re
from collections.abc import Collection, Iterable
from enum import Enum, auto

from .material import CODE_MARK, HAN, LETTERS, STOPS, VALUE, weight

SHORT_CHARS = 48
SMALL_POOL = 7
MOVE_WORDS = 12
"""Fewer lines than `SMALL_POOL`, made of no more words than this, are moves or labels."""
ALIKE_SHARE = 0.6
"""Sentences with a smaller share of different words are a few frames, filled in different ways."""

_CLOSERS = "*)\"'»”）」"
# A stop ends no sentence inside an ellipsis, a word or a string literal.
_INNER_STOP = rf"\.\.\. ?|[.!?]++(?:(?![\s{_CLOSERS}]|\Z)|(?=[\"'][,;)]))"
_SENTENCE = re.compile(rf"[^\n{STOPS}]*+(?:(?:{_INNER_STOP})[^\n{STOPS}]*+)*+[\n{STOPS}]*+[\s{_CLOSERS}]*+")
_WORD = re.compile(rf"[{HAN}]{{1,2}}|[^\W\d]+")
_SPOKEN = re.compile(rf"[{STOPS}）)][{_CLOSERS}]{{0,8}}\Z|\A(?=\D*+\Z)[^ ]++ [^ ]*+ |[{LETTERS}]{{6}}")
_WORDY = re.compile(
    rf"[-(（*\" ]*(?:[A-Z{LETTERS}].*[{STOPS}:：)）][{_CLOSERS}]{{0,8}}\Z|[A-Z][a-z']*,? [a-z']+ [a-z']+ )"
)
_DATA = re.compile(r"(?:DEBUG|INFO|WARN|ERROR)\w*:? |.*[\"'],\s*[\"']?\Z")  # a log line, or one of a list of strings
_FIELD = re.compile(r"[-*\s]*(?:\w+(?: \w+)?\**(?::\** |：)\S|##)")
_HEADING = re.compile(r"[-*#\s]*(?:\w+:? ?)?#?\d+\W*\Z|#|[-*\s]*\w+\**[:：]")
_CITED = re.compile(r"[:\"：]|\A[-*] ")
_QUOTE = re.compile('["“”「」]')
_SELF_TALK = re.compile(
    r"[-(（* ]*(?:(?:Now|So|But|Actually|First|Next|Good|Right),? )?"
    r"(?:(?:OK|Ok(?:ay)?|Alright|Hmm+|[Ll]et me|[Ll]et's|Time to|I'll|I (?:will|am going|should|need|must))\b"
    r"|好[。，的]|嗯|让我|(?:现在)?我[来要先得])"
)
_REMARK = re.compile(r"[-(（* ]*(?:But|So|Wait|Yes|Maybe|Actually|That|This|It|I|We)\b")

HAS_WORDS = re.compile(f"[A-Za-z]{{2}}|[{LETTERS}]")


class Kind(Enum):
    WORDLESS = auto()
    LABEL = auto()
    """A line of code or data."""
    MARKED = auto()
    """A sentence with a value, a quotation or code in it, or a few bare words."""
    PLAIN = auto()
    TALK = auto()
    """The model announces what it will do. That is never data, whatever file or number it names."""


class Sentence:
    """What is known of a sentence from its words alone."""

    __slots__ = ("formal", "frame", "has_value", "kind", "musing", "quoted", "size", "talking", "text")

    def __init__(self, text: str, *, reasoning: bool) -> None:
        self.text = text
        self.size = weight(text)
        self.frame = frame(text)
        self.has_value = self.frame != text
        data = bool(_DATA.match(text))
        self.formal = data or bool(CODE_MARK.search(text)) or not (reasoning or _SPOKEN.search(text))
        """Code, or a label. In reasoning, bare words are speech too."""
        if not HAS_WORDS.search(text):
            self.kind = Kind.WORDLESS
        elif _SELF_TALK.match(text):
            self.kind = Kind.TALK
        elif data or _FIELD.match(text):
            self.kind = Kind.LABEL
        elif not (self.formal or self.has_value or _CITED.search(text)):
            self.kind = Kind.PLAIN
        else:
            self.kind = Kind.MARKED if _WORDY.match(text) or text.replace(" ", "").isalpha() else Kind.LABEL
        unsung = reasoning or text[:1].islower() or text.rstrip(_CLOSERS).endswith((".", ":", "。", "："))
        self.musing = unsung and (self.kind is Kind.TALK or bool(_REMARK.match(text)))
        """Whether it is a thought, which no move or record is. A capital with no full stop may be a lyric."""
        self.talking = self.musing and self.kind is Kind.TALK
        """Whether that thought announces what the model will do."""
        self.quoted = self.kind is not Kind.TALK and bool(_QUOTE.search(text))


def split(text: str) -> list[str]:
    """Sentences with the whitespace after them, so that they join to `text`."""
    return _SENTENCE.findall(text)[:-1]


def is_heading(text: str) -> bool:
    """Whether `text` may open the next item of a list or report."""
    return bool(_HEADING.match(text, 0, SHORT_CHARS))


def frame(text: str) -> str:
    """`text` without its numbers and variables."""
    return VALUE.sub("", text)


def are_moves(pool: Collection[Sentence], *, reasoning: bool) -> bool:
    """Whether these lines may be the few moves of some game, in which any order is healthy."""
    if len(pool) >= SMALL_POOL or any(line.musing or line.kind is Kind.TALK for line in pool):
        return False
    spoken = (line for line in pool if _SPOKEN.search(line.text) and not line.has_value)
    words = _words(line for line in spoken if reasoning or not _CITED.search(line.text))
    # Terse filler is common in reasoning, so there the moves must also share a word.
    return len(set(words)) <= MOVE_WORDS and not (reasoning and 0 < len(set(words)) == len(words))


def are_alike(pool: Collection[Sentence]) -> bool:
    """Whether these sentences share most of their words, as the facts of a puzzle or the steps of a procedure do."""
    words = _words(line for line in pool if line.kind is not Kind.TALK)
    return len(set(words)) < ALIKE_SHARE * len(words)


def _words(lines: Iterable[Sentence]) -> list[str]:
    return _WORD.findall(" ".join(line.text for line in lines).lower())

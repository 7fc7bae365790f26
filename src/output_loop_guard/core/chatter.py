"""Recognises the model's reply to our notice, such as an apology, at the start of a continuation.

That reply is no part of the user's answer. Trimming real content would be worse than leaving chatter, so a sentence
counts only if all of it has one of these forms.
"""

import re

_SORRY = r"(?:i(?:'m| am) )?(?:so |very )?(?:sorry|(?:my |i )?apolog\w+)"
_GOING_ON = r"(?:continu(?:e|ing)|resum(?:e|ing)|pick(?:ing)? up|start(?:ing)? (?:over|again)|try(?:ing)? again)"
_APOLOGIES = (
    rf"{_SORRY}(?: (?:about|for) that|,? (?:for|about|i)\b[^.!?\n]*?(?:repetit|repeat|loop|cut off)[^.!?\n]*)",
    r"(?:很|非常)?(?:抱歉|对不起)[，,][^。！\n]*?(?:重复|中断)[^。！：\n]*",
)
_ASIDES = (
    rf"{_SORRY}(?: for (?:the|any) \w+)?",
    r"you(?:'re| are) (?:absolutely )?right|understood|got it|sure|of course|certainly",
    rf"(?:(?:ok(?:ay)?|sure|sorry), )?(?:let me |i(?:'ll| will) )?{_GOING_ON}"
    r"(?: (?:now|from there|(?:from )?where (?:i|we|it) [^.!?:\n]*))?",
    r"here(?:'s| is) the (?:rest|continuation|remainder)\b[^.!?:\n]*",
    r"what would you like(?: me)?(?: to \w+)?(?: next)?",
    r"(?:很|非常)?(?:抱歉|对不起)|(?:好的[，,])?(?:我|让我)?继续(?:上文|之前的内容)?",
)
"""At the very start of an answer, these could be said to the user."""


def _sentence(*forms: str) -> re.Pattern[str]:
    return re.compile(rf"\s*(?:{'|'.join(forms)})(?:[.!?:…]+(?:[ \t]*\n+| |\Z)|[。！：]\n*)", re.IGNORECASE)


_AT_THE_START = _sentence(*_APOLOGIES)
_AMID_ANSWER = _sentence(*_APOLOGIES, *_ASIDES)


def chatter_length(text: str, *, amid_answer: bool) -> int:
    """How many characters at the start of `text` only answer the notice. `amid_answer`: the user has text already."""
    length = 0
    while sentence := (_AMID_ANSWER if amid_answer or length else _AT_THE_START).match(text, length):
        length = sentence.end()
    return length

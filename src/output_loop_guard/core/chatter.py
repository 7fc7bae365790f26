"""Recognises the model's reply to our notice, such as an apology, at the start of a continuation.

That reply is no part of the user's answer. Trimming real content would be worse than leaving chatter, so a sentence
counts only if all of it has one of these forms. "Try again." can be a step in a manual, and is left; "Let me try
again." cannot.
"""

import re

from .notices import notice_for

_SORRY = r"(?:(?:i['’]m |i am )?(?:so |very )?sorry|(?:my )?apologies|i apologi[sz]e)"
_CHINESE_SORRY = r"(?:很|非常)?(?:抱歉|对不起)"
_AGREED = r"(?:you(?:['’]re| are) (?:absolutely )?right|understood|got it|sure|of course|certainly)"
_LEAD_IN = rf"(?:(?:ok(?:ay)?|{_AGREED}|{_SORRY}), )?"
_I_WILL = r"(?:let me|i(?:['’]ll| will)|i(?:['’]m| am) ready to) (?:now )?"
_FROM_THERE = r"(?: (?:now|from there|(?:from )?where (?:i|we|it) (?:left off|stopped|was cut off)))"
_HERE_IS = rf"{_LEAD_IN}here(?:['’]s| is) (?:the|my) "
_UP_TO_A_COLON = r"\b[^.!?:\n]*(?=:)"

_APOLOGIES = (
    rf"{_SORRY} (?:about|for) that",
    rf"{_SORRY},? (?:for|about|i (?:was|got|kept|began|started|seem\w*))\b[^.!?\n]*?"
    r"(?:repetition|repeating|repeats|looping|stuck in a loop|cut off)[^.!?:,;\n]*",
    rf"{_CHINESE_SORRY}[，,](?:刚才|刚刚|之前|上面|我的|我刚)[^。！\n]*?(?:重复|中断)[^。！：，\n]*",
)
_ASIDES = (
    rf"{_SORRY}(?: for (?:the|any) (?:confusion|inconvenience|interruption|mistake|error))?",
    rf"{_AGREED}(?![.!]\n\S)",  # with another line right below it, it may be an item of a list
    rf"{_LEAD_IN}{_I_WILL}(?:continue|resume|pick up|start (?:over|again)|try again){_FROM_THERE}?",
    rf"{_LEAD_IN}(?:(?:continuing|resuming|starting over){_FROM_THERE}?|picking up{_FROM_THERE})",
    rf"{_HERE_IS}(?:rest|continuation|remainder)(?: of (?:it|(?:the|my) (?:answer|reply|response)))?",
    rf"{_HERE_IS}(?:rest of|continuation|remainder of|next part|remaining part){_UP_TO_A_COLON}",
    rf"{_HERE_IS}(?:updated|revised|rewritten|corrected|completed?) (?:answer|reply|response){_UP_TO_A_COLON}",
    r"what would you like(?: me)?(?: to \w+)?(?: next)?",
    rf"{_CHINESE_SORRY}|(?:好的[，,](?:我|让我)?|我|让我)继续(?:上文|之前的内容)?",
)
"""At the very start of an answer, these could be said to the user."""
_ECHOES = [re.escape(sentence) for sentence in re.split(r"\. ?", notice_for("text", chinese=False)) if sentence]
"""A small model may begin by copying the notice."""


def _sentence(*forms: str) -> re.Pattern[str]:
    return re.compile(rf"\s*(?:{'|'.join(forms)})(?:[.!?:…]+(?:[ \t]*\n+| |\Z)|[。！：]\n*)", re.IGNORECASE)


_AT_THE_START = _sentence(*_APOLOGIES)
_AMID_ANSWER = _sentence(*_APOLOGIES, *_ASIDES, *_ECHOES)


def chatter_length(text: str, *, amid_answer: bool) -> int:
    """How many characters at the start of `text` only answer the notice. `amid_answer`: the user has text already."""
    length = 0
    while sentence := (_AMID_ANSWER if amid_answer or length else _AT_THE_START).match(text, length):
        length = sentence.end()
    return length

"""Reasoning that a model writes inside its visible text, between `<think>` tags at the very start."""

OPEN, CLOSE = "<think>", "</think>"


def thought_start(text: str) -> int:
    """Where the reasoning begins, just after its opening tag. 0 if `text` does not open with one."""
    lead = len(text) - len(text.lstrip())
    return lead + len(OPEN) if text.startswith(OPEN, lead) else 0


def may_open(text: str) -> bool:
    """Whether `text` is too short to tell if it opens with the tag."""
    return OPEN.startswith(text.lstrip())


def split_think(text: str) -> tuple[str, str]:
    """The reasoning and the answer in a whole text.

    Some chat templates put the opening tag in the prompt, so a closing tag counts without one, unless it is quoted.
    """
    if start := thought_start(text):
        thought, _, answer = text[start:].partition(CLOSE)
        return thought, answer
    end = thought_end(text)
    return (text[:end], text[end + len(CLOSE) :]) if end >= 0 else ("", text)


def thought_end(text: str) -> int:
    """Where the closing tag stands, or -1. One that an answer merely speaks of does not count."""
    end = text.find(CLOSE)
    if end < 0 or thought_start(text):
        return end
    in_a_sentence = text[end - 1 : end] == " " and text[end + len(CLOSE) :][:1] in (" ", ",", ".")
    return -1 if OPEN in text[:end] or text[:end].endswith(("`", '"', "'")) or in_a_sentence else end

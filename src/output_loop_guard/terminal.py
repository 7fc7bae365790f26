"""Keeps model and user text inert on a terminal or in a log line."""


def printable(text: str) -> str:
    """Spell out control characters, direction overrides and lone surrogates as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)

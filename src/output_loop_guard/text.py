"""Model text on its way out: to a terminal, or back to an API."""


def printable(text: str) -> str:
    """Spell out control characters, direction overrides and lone surrogates as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def well_formed(text: str) -> str:
    """Join surrogate pairs that arrived in halves, and drop a half that a cut left alone: APIs reject it."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def is_json(text: str) -> bool:
    """Whether a tool call's arguments are complete."""
    import json

    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True

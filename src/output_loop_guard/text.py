"""Small operations on model text that several layers need."""

BYTES_PER_TOKEN = 4
"""About this much UTF-8 makes a token in most scripts."""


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


def clip(text: str, max_chars: int) -> str:
    """Keep both ends of a long text: an instruction stands before or after what was pasted."""
    if len(text) <= max_chars:
        return text
    head = max_chars // 2
    return text[:head] + text[head - max_chars :]


def estimate_tokens(text: str) -> int:
    """An upstream reports no usage for a reply that is cut."""
    return -(-len(text.encode(errors="replace")) // BYTES_PER_TOKEN)

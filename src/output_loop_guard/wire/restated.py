"""Drops the part of a continuation that the client already has."""

import re

MIN_OVERLAP_CHARS = 12
"""A shorter match with the end of the text may be chance."""
MIN_PASSAGE_CHARS = 80
"""A shorter match in the middle may be a line that belongs twice, as in code."""

_SENTENCES = re.compile(r".*(?:\n|[.!?:] |[。！？])", re.DOTALL)


class Restated:
    """Holds the continuation back while it follows `seen`, then lets the new part through."""

    def __init__(self, seen: str, resume_at: int, *, spaced: bool = True) -> None:
        """`resume_at` is where the model was told that `seen` ends. `spaced` is for a new turn, not a prefill."""
        self._seen = seen
        self._starts = (len(seen) - len(seen.lstrip()), len(seen) - len(seen[resume_at:].lstrip()))
        self._spaced = spaced
        self._held = ""
        self._at = 0
        self.done = not seen.strip()

    def feed(self, text: str) -> str:
        if self.done:
            return text
        self._held += text
        held = self._held.lstrip()
        if len(held) > MIN_PASSAGE_CHARS and self._seen.startswith(text, self._at + len(held) - len(text)):
            return ""
        for at in self._starts:
            if at < len(self._seen) and held.startswith(self._seen[at : at + len(held)]):
                if at + len(held) >= len(self._seen):
                    return self.flush()
                self._at = at
                return ""
        self._at = self._seen.find(held)
        return "" if self._at >= 0 else self.flush()

    def flush(self) -> str:
        """The continuation has gone its own way, or has ended."""
        if self.done:
            return ""
        self.done = True
        seen, held = self._seen, self._held.lstrip()
        drop = overlap = 0
        for at in (*self._starts, seen.find(held[:MIN_PASSAGE_CHARS]), seen.rfind(held[:MIN_OVERLAP_CHARS])):
            if not 0 <= at < len(seen):
                continue
            length = _common_length(seen, at, held)
            expected = at in self._starts
            if at + length == len(seen) and (expected or length >= MIN_OVERLAP_CHARS):
                overlap = max(overlap, length)
            elif expected or length >= MIN_PASSAGE_CHARS:
                whole = _SENTENCES.match(held, 0, length)
                drop = max(drop, length if length == len(held) > MIN_OVERLAP_CHARS else whole.end() if whole else 0)
        if overlap and overlap >= drop:
            return held[overlap:]
        new = held[drop:] if drop >= MIN_OVERLAP_CHARS else self._held
        if not self._spaced:  # a prefill was sent without the whitespace at its end
            return new[_common_length(seen, len(seen.rstrip()), new) :]
        bare = new[:1].isalnum() and seen[-1].isascii() and not seen[-1].isspace()
        return " " * bare + new


def _common_length(seen: str, at: int, held: str) -> int:
    rest = seen[at : at + len(held)]
    return next((n for n, (one, other) in enumerate(zip(rest, held, strict=False)) if one != other), len(rest))


def new_part(seen: str, text: str, *, spaced: bool = True) -> str:
    restated = Restated(seen, len(seen), spaced=spaced)
    return restated.feed(text) + restated.flush()

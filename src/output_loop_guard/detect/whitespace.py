"""`char-run` for whitespace that has no period, as a model emits when a JSON grammar corners it."""

from .cycles import LAYOUT_CHARS
from .evidence import HISTORY_CHARS, Finding, Tail
from .material import Material


class Whitespace:
    def __init__(self) -> None:
        self._start = 0
        self._end = 0

    def inspect(self, tail: Tail) -> Finding | None:
        if tail.last(128).removesuffix("\\").strip():
            return None
        text = tail.last(min(tail.end - self._end + 1, HISTORY_CHARS))
        if words := len(text.removesuffix("\\").rstrip()):
            self._start = tail.end - len(text) + words
        self._end = tail.end
        return Finding(
            signal="char-run",
            start=self._start,
            keep=self._start,
            amount=tail.end - self._start,
            need=LAYOUT_CHARS,
            material=Material.DATA,
            item_chars=1,
        )

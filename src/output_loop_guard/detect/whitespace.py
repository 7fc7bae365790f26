"""`char-run` for whitespace that has no period, as a model emits when a JSON grammar corners it."""

from .evidence import HISTORY_CHARS, Finding, Tail
from .loop import Channel
from .material import Material
from .patience import LAYOUT_CHARS


class Whitespace:
    def __init__(self, channel: Channel) -> None:
        self._need = LAYOUT_CHARS[channel]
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
            need=self._need,
            material=Material.DATA,
            item_chars=1,
        )

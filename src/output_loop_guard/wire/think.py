"""Splits inline `<think>` reasoning from the answer. The tag counts only at the very start."""

OPEN, CLOSE = "<think>", "</think>"
_MAX_LEAD_CHARS = 32


class ThinkSplitter:
    __slots__ = ("_pending", "done", "thinking")

    def __init__(self) -> None:
        self._pending = ""
        self.thinking = False
        self.done = False
        """From here on, everything is the answer."""

    def feed(self, text: str, *, last: bool = False) -> tuple[str, str]:
        """Return the reasoning and the answer in `text`. What may be half a tag waits for the next call."""
        text, self._pending = self._pending + text, ""
        if not (self.thinking or self.done):
            start = text.lstrip()
            if start.startswith(OPEN):
                self.thinking, text = True, start.removeprefix(OPEN)
            elif OPEN.startswith(start) and len(text) < _MAX_LEAD_CHARS and not last:
                self._pending = text
                return "", ""
            else:
                self.done = True
        if self.done:
            return "", text
        thought, closed, answer = text.partition(CLOSE)
        if closed:
            self.thinking, self.done = False, True
        elif not last and (at := text.rfind("<")) >= 0 and CLOSE.startswith(text[at:]):
            thought, self._pending = text[:at], text[at:]
        return thought, answer

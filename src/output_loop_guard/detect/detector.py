"""Watches one stream of text for exact cycles."""

from ..settings import Settings
from .loop import Channel, Loop


class Detector:
    """Watches one block of model output."""

    def __init__(
        self,
        channel: Channel = "text",
        prompt: str | None = None,
        *,
        context: str | None = None,
        settings: Settings | None = None,
        patience: float = 1.0,
    ) -> None:
        self._channel = channel
        self._need = (400 if channel == "reasoning" else 1500) * patience
        self._text = ""
        self._checked = 0
        self._suspect: int | None = None
        self._loop: Loop | None = None

    @property
    def safe(self) -> int:
        """The offset up to which text is beyond suspicion. It never falls."""
        return len(self._text) if self._suspect is None else self._suspect

    def feed(self, delta: str) -> Loop | None:
        """Take the next piece of text. Once a loop is found, every call returns it."""
        self._text += delta
        while self._loop is None and self._checked + 128 <= len(self._text):
            self._checked = end = self._checked + 128
            text = self._text
            period = end - 64 - text.rfind(text[end - 64 : end], max(0, end - 2000), end - 1)
            if text[max(0, end - 64 - period) : end - period] != text[end - 64 : end]:
                self._suspect = None
                continue
            self._suspect = self._suspect or end
            start = end - 64 - period
            while start > 0 and text[start - 1] == text[start - 1 + period]:
                start -= 1
            if end - start >= max(self._need, 4 * period):
                self._loop = Loop(
                    signal="repeated-block",
                    channel=self._channel,
                    start=start,
                    keep=start + period,
                    seen_at=end,
                    period=period,
                    copies=(end - start) // period,
                    excerpt=text[start : start + min(period, 120)],
                )
        return self._loop

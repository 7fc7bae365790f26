"""Guards any iterator of text."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any

from .. import journal
from ..conversation import Conversation
from ..detect import Channel
from ..errors import OutputLoopError
from ..recovery import Recovery
from ..settings import Settings


def guard(
    source: Iterable[str], channel: Channel = "text", prompt: str | None = None, **settings: Any
) -> Iterator[str]:
    """Yield `source` unchanged. On a loop, close it and raise `OutputLoopError`, which holds the healthy text."""
    watch = _Watch(channel, prompt, settings)

    def pieces() -> Iterator[str]:
        try:
            for piece in source:
                watch.feed(piece)
                yield piece
        finally:
            if close := getattr(source, "close", None):
                close()

    return pieces()


def aguard(
    source: AsyncIterable[str], channel: Channel = "text", prompt: str | None = None, **settings: Any
) -> AsyncIterator[str]:
    """`guard` for an async iterator."""
    watch = _Watch(channel, prompt, settings)

    async def pieces() -> AsyncIterator[str]:
        try:
            async for piece in source:
                watch.feed(piece)
                yield piece
        finally:
            close = getattr(source, "aclose", None) or getattr(source, "close", None)
            if close and (closing := close()) is not None:
                await closing

    return pieces()


class _Watch:
    def __init__(self, channel: Channel, prompt: str | None, settings: dict[str, Any]) -> None:
        self._recovery = Recovery(Settings.from_mapping(settings))
        self._conversation = Conversation([("user", prompt or "")])
        self._detector = self._recovery.detector(channel, self._conversation)
        self._pieces: list[str] = []
        self._recorded = False

    def feed(self, piece: str) -> None:
        if self._recorded or not piece:
            return
        self._pieces.append(piece)
        if loop := self._detector.feed(piece):
            self._recorded = True
            decision = self._recovery.trip(loop, self._conversation, final=True)
            journal.record(self._recovery.settings, decision, host="iterator")
            if decision.action != "observe":
                raise OutputLoopError(loop, "".join(self._pieces)[: loop.keep])

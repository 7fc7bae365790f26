"""Guards any iterator of text."""

import logging
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import Unpack

from ..core.transcript import Human, Transcript
from ..core.trip import Trip, new_id
from ..detect import Channel, Detector, Loop
from ..errors import OutputLoopError
from ..keywords import SettingsKeywords
from ..settings import DEFAULTS, Settings
from . import journal

logger = logging.getLogger(__name__)


def guard(
    source: Iterable[str],
    channel: Channel = "text",
    prompt: str | None = None,
    *,
    truncated: Callable[[], bool] | None = None,
    settings: Settings = DEFAULTS,
    **keywords: Unpack[SettingsKeywords],
) -> Iterator[str]:
    """Yield `source` unchanged. On a loop, close it and raise `OutputLoopError`, which holds the healthy text.

    `truncated` is called when `source` ends, and says whether the model hit its token limit.
    """
    watch = _Watch(channel, prompt, settings.changed(keywords))

    def pieces() -> Iterator[str]:
        try:
            for piece in source:
                watch.feed(piece)
                yield piece
            watch.finish(truncated)
        finally:
            if close := getattr(source, "close", None):
                close()

    return pieces()


def aguard(
    source: AsyncIterable[str],
    channel: Channel = "text",
    prompt: str | None = None,
    *,
    truncated: Callable[[], bool] | None = None,
    settings: Settings = DEFAULTS,
    **keywords: Unpack[SettingsKeywords],
) -> AsyncIterator[str]:
    """`guard` for an async iterator."""
    watch = _Watch(channel, prompt, settings.changed(keywords))

    async def pieces() -> AsyncIterator[str]:
        try:
            async for piece in source:
                watch.feed(piece)
                yield piece
            watch.finish(truncated)
        finally:
            close = getattr(source, "aclose", None) or getattr(source, "close", None)
            if close and (closing := close()) is not None:
                await closing

    return pieces()


class _Watch:
    def __init__(self, channel: Channel, prompt: str | None, settings: Settings) -> None:
        self._settings = settings
        self._detector: Detector | None = Detector(channel, Transcript([Human(prompt or "")]), settings=settings)
        self._pieces: list[str] = []

    def feed(self, piece: str) -> None:
        if not (self._detector and piece):
            return
        self._pieces.append(piece)
        try:
            loop = self._detector.feed(piece)
        except Exception:
            logger.exception("the rest of this text is unguarded after a fault")
            loop = self._detector = None
        if loop:
            self._detector = None
            self._trip(loop)

    def finish(self, truncated: Callable[[], bool] | None) -> None:
        if self._detector and truncated and (loop := self._detector.finish(truncated=truncated())):
            self._trip(loop)

    def _trip(self, loop: Loop) -> None:
        dry_run = self._settings.dry_run
        trip = Trip(
            id=new_id(), action="observe" if dry_run else "stop", attempt=1, loop=loop, description=loop.describe()
        )
        journal.record(self._settings, trip, host="iterator")
        if not dry_run:
            raise OutputLoopError(loop, "".join(self._pieces)[: loop.keep])

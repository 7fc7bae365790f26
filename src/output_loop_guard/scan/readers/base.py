"""What readers share: grouping outputs into model calls, and numbering turns and steps.

A reader takes a file's rows in order and appends to `items`. One model call can be spread over several rows, so it
stays open until `end_call`. What follows it in the meantime, such as tool results, is held back behind it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any

from ...core.transcript import Entry, Human, Output
from ..model import Item, ModelCall, Place, Session
from ..skips import Skips

MAX_LABEL_CHARS = 200
"""Names, ids and titles come from the file, and can be of any length."""


class Reader(ABC):
    def __init__(self, session: Session, skipped: Skips) -> None:
        self.items: list[Item] = []
        """What has been read and not yet taken. The caller empties it."""
        self._session = session
        self._skipped = skipped
        self._model: str | None = None
        self._open: ModelCall | None = None
        self._held: list[Item] = []
        self._turn = 0
        self._step = 0

    @abstractmethod
    def claims(self, row: object) -> bool:
        """Whether `row` shows that the file is of this reader's kind."""

    @abstractmethod
    def read(self, row: Any, number: int) -> None:
        """Take the row that is the `number`th in the file. One of the wrong shape may raise, and costs only itself."""

    def end_call(self) -> None:
        if self._open:
            self.items += [self._open, *self._held]
            self._open, self._held = None, []

    def _add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if isinstance(entry, Output):
                self._current_call().outputs.append(entry)
            elif isinstance(entry, Human):
                self.end_call()
                if self._step or not self._turn:
                    self._turn, self._step = self._turn + 1, 0
                self.items.append(entry)
            else:
                self._follow(entry)

    def _follow(self, item: Item) -> None:
        (self._held if self._open else self.items).append(item)

    def _current_call(self) -> ModelCall:
        if self._open is None:
            self._turn, self._step = max(self._turn, 1), self._step + 1
            self._open = ModelCall(Place(turn=self._turn, step=self._step, model=self._model))
        return self._open


class AgentReader(Reader):
    """Reads the log of one session. Until the log gives a title, the human's first words serve as one."""

    def _add(self, entries: Iterable[Entry]) -> None:
        entries = list(entries)
        if self._session.title is None:
            # The agents wrap slash commands and their output in tags.
            said = (entry.text for entry in entries if isinstance(entry, Human) and not entry.text.startswith("<"))
            self._session.title = label(next(said, "").strip().partition("\n")[0])
        super()._add(entries)

    def _note_time(self, value: object) -> None:
        """The session began at the first time that is noted: ISO 8601, or milliseconds since 1970."""
        if self._session.began is None:
            with suppress(ValueError, OverflowError, OSError):
                if isinstance(value, str):
                    self._session.began = datetime.fromisoformat(value).astimezone()
                elif isinstance(value, int | float):
                    self._session.began = datetime.fromtimestamp(value / 1000, UTC).astimezone()


def fingerprint(*texts: str) -> int:
    """A hash that is the same in every process, and fits a signed 64-bit number."""
    digest = blake2b("\0".join(texts).encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def label(value: object) -> str | None:
    return value[:MAX_LABEL_CHARS] if isinstance(value, str) and value else None

"""What the exchange needs from a model API. A dialect is one file in `dialects/` that subclasses `Dialect`."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Literal

from ..conversation import Role
from ..detect import Channel
from ..recovery import Rung
from . import dialects
from .body import Body

Json = dict[str, Any]
Piece = tuple[Hashable, Channel, str]
"""Text for one block of the reply, with a key that names the block within its attempt."""
Ending = Literal["done", "limit", "error"]
Reading = tuple[Sequence[Piece], Json | None, Ending | None]
"""A frame's pieces, what the client knows once it has the frame (attributes to set), and how it ends the reply."""
NOTHING: Reading = ((), None, None)

ERROR_TYPE = "invalid_request_error"
"""The one type that no client retries."""


class BrokenReply(Exception):
    """The stream does not add up to a reply."""


@dataclass(frozen=True, kw_only=True)
class Retry:
    """What to ask again with."""

    reasoning: str
    text: str
    notice: str | None
    """`None` for a prefill."""
    rung: Rung
    refused: frozenset[str]
    penalty_window: str | None


class Dialect(ABC):
    """One request's reader and writer. Until a cut, frames pass as they are and `write` is not used."""

    PATH: ClassVar[str]
    """How the paths of its requests end."""
    KEEPALIVE: ClassVar[bytes]

    observe_only = False
    """The reply cannot be continued, as with several choices."""
    can_stream = True
    """A request for a whole reply may be sent as a request for a stream."""
    wants_document = False
    """The text is one JSON document."""
    steady = True
    """A frame that differs from the last only in its text would be read the same way."""
    server_acted = False
    """The upstream has run a tool of its own, which must not run twice."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.tool_names: dict[Hashable, str] = {}

    @classmethod
    @abstractmethod
    def error(cls, message: str, code: str, kind: str = ERROR_TYPE) -> Json:
        """An error body."""

    @staticmethod
    @abstractmethod
    def inputs(message: Json) -> Iterator[tuple[Role, str]]:
        """The human's text and the tool results in a message, last first."""

    @abstractmethod
    def streaming_changes(self) -> Json:
        """The fields that make the request one for a stream."""

    @abstractmethod
    def retry_request(self, retry: Retry, changes: Json) -> bytes: ...

    @abstractmethod
    def begin_attempt(self) -> None:
        """Forget the last attempt's frames, but not what the client has."""

    @abstractmethod
    def read(self, frame: bytes) -> Reading: ...

    @abstractmethod
    def write(self, frame: bytes, texts: Mapping[Hashable, str], *, cut: bool) -> bytes:
        """The frame as part of the client's one message, with `texts` for its pieces.

        A piece with no text here is left out with its block. A `cut` frame must not end the reply.
        """

    @abstractmethod
    def write_text(self, text: str) -> bytes: ...

    @abstractmethod
    def write_end(self, *, called: bool, output_tokens: int) -> bytes: ...

    @abstractmethod
    def write_error(self, error: Json) -> bytes: ...

    @abstractmethod
    def assemble(self, payloads: Iterable[Json]) -> Json:
        """The whole reply that a stream's payloads add up to. Raises `BrokenReply`."""


def dialect_for(path: str) -> type[Dialect] | None:
    for dialect in _all():
        if path.rstrip("/").endswith(dialect.PATH):
            return dialect
    return None


@cache
def _all() -> list[type[Dialect]]:
    for module in pkgutil.iter_modules(dialects.__path__):
        importlib.import_module(f"{dialects.__name__}.{module.name}")
    return Dialect.__subclasses__()


def text_of(content: object) -> str:
    """The text of a message's content, which is a string or a list of typed parts."""
    if isinstance(content, list):
        return "\n".join(
            text for part in content if isinstance(part, dict) and isinstance(text := part.get("text"), str)
        )
    return content if isinstance(content, str) else ""

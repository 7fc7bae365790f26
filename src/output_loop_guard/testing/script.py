"""What a scripted model says, and what it was asked."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

LOOP_CHARS = 2_000_000
"""An endless loop ends here, as at a token limit, so that an unguarded test ends too."""


@dataclass(frozen=True)
class Text:
    """Visible text, followed by `loop` over and over if that is given."""

    text: str = ""
    _: KW_ONLY
    loop: str = ""

    def pieces(self, size: int) -> Iterator[str]:
        whole = self.text + (self.loop * (LOOP_CHARS // len(self.loop)) if self.loop else "")
        return (whole[i : i + size] for i in range(0, len(whole), size))


@dataclass(frozen=True, kw_only=True)
class Reasoning(Text):
    signature: str = "scripted-signature"
    """Ends the block on Messages. Empty sends none."""


@dataclass(frozen=True, kw_only=True)
class ToolCall(Text):
    """A call of the tool `name`, whose `text` is the arguments as raw JSON."""

    name: str


class Reply:
    """One model response, made of blocks."""

    def __init__(self, *blocks: Text, chunk_chars: int = 4, chunks_per_second: float | None = None) -> None:
        self.blocks = blocks
        self.chunk_chars = chunk_chars
        self.chunks_per_second = chunks_per_second


@dataclass(frozen=True)
class Raw:
    """Any HTTP response, for errors and faults. An iterator of `chunks` may sleep between them."""

    chunks: Iterable[bytes]
    _: KW_ONLY
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "text/event-stream"})
    reset: bool = False
    """Drop the connection after the chunks, with the body unfinished."""


@dataclass(kw_only=True)
class Request:
    """A request that the model received, and what became of its reply."""

    index: int
    method: str
    path: str
    headers: dict[str, str]
    """With lower-case names."""
    raw_body: bytes
    body: Any
    """The parsed JSON, or `None`."""
    sent_chars: int = 0
    disconnected: bool = False
    """Whether the client left before the reply ended."""
    done: threading.Event = field(default_factory=threading.Event)
    """Set once the reply has ended, either way."""

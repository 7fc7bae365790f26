"""What a scripted model says, and what it was asked."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

LOOP_CHARS = 2_000_000
"""An endless loop ends here, as at a token limit, so that an unguarded test ends too."""
CHARS_PER_TOKEN = 4


@dataclass(frozen=True)
class Text:
    """Visible text, followed by `loop` over and over if that is given."""

    text: str = ""
    _: KW_ONLY
    loop: str = ""

    def whole(self) -> str:
        return self.text + (self.loop * (LOOP_CHARS // len(self.loop)) if self.loop else "")

    def pieces(self, size: int) -> Iterator[str]:
        whole = self.whole()
        return (whole[i : i + size] for i in range(0, len(whole), size))


@dataclass(frozen=True, kw_only=True)
class Reasoning(Text):
    signature: str = "scripted-signature"
    """Messages and Gemini send it, and Responses does if asked for encrypted reasoning. Empty sends none."""
    summary: bool = False
    """On Responses, send the text as a summary of hidden reasoning, as OpenAI does."""


@dataclass(frozen=True, kw_only=True)
class ToolCall(Text):
    """A call of the tool `name`, whose `text` is the arguments as raw JSON."""

    name: str


class Reply:
    """One model response, made of blocks.

    With `obeys_limit`, it stops at the request's token limit, counting four characters as a token. With `truncated`,
    it ends with the API's reason for having reached that limit, as a reply that loops always does.
    """

    def __init__(
        self,
        *blocks: Text,
        chunk_chars: int = 4,
        chunks_per_second: float | None = None,
        obeys_limit: bool = False,
        truncated: bool = False,
    ) -> None:
        self.blocks = blocks
        self.chunk_chars = chunk_chars
        self.chunks_per_second = chunks_per_second
        self.obeys_limit = obeys_limit
        self.truncated = truncated or any(block.loop for block in blocks)

    def within(self, max_tokens: int) -> "Reply":
        """As much of this reply as fits in `max_tokens`."""
        chars_left = max_tokens * CHARS_PER_TOKEN
        blocks = []
        for block in self.blocks:
            whole = block.whole()
            if chars_left > 0:
                blocks.append(replace(block, text=whole[:chars_left], loop=""))
            chars_left -= len(whole)
        return Reply(
            *blocks,
            chunk_chars=self.chunk_chars,
            chunks_per_second=self.chunks_per_second,
            truncated=self.truncated or chars_left < 0,
        )


@dataclass(frozen=True)
class Raw:
    """Any HTTP response, for errors and faults. An iterator of `chunks` may sleep between them."""

    chunks: Iterable[bytes]
    _: KW_ONLY
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "text/event-stream"})
    reset: bool = False
    """Drop the connection after the chunks, with the body unfinished."""


class Turn(NamedTuple):
    """One message of a request's history."""

    role: str
    """`user`, `assistant` or `tool`."""
    text: str


Pieces = Callable[[Text], Iterator[str]]
"""Gives a block's text in the pieces in which it is sent."""


@dataclass(frozen=True, kw_only=True)
class Api:
    """How the scripted model speaks one API."""

    name: str
    path_endings: tuple[str, ...]
    turns: Callable[[Any], Iterable[Turn]]
    max_tokens: Callable[[Any], int | None]
    events: Callable[[Reply, "Request", Pieces], Iterator[bytes]]
    body: Callable[[Reply, "Request", Pieces], dict[str, Any]]
    streams: Callable[["Request"], bool] = lambda request: bool(request.body.get("stream"))
    stream_type: Callable[["Request"], str] = lambda request: "text/event-stream"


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
    api: Api | None = field(default=None, repr=False)
    """The API that was called, or `None` if this is no request for a reply."""
    sent_chars: int = 0
    disconnected: bool = False
    """Whether the client left before the reply ended."""
    done: threading.Event = field(default_factory=threading.Event)
    """Set once the reply has ended, either way."""

    @property
    def turns(self) -> list[Turn]:
        """The visible history, alike for every API. System prompts, reasoning and tool calls are left out."""
        turns = self.api.turns(self.body) if self.api else ()
        return [turn for turn in turns if turn.role == "tool" or (turn.text and turn.role in ("user", "assistant"))]

    @property
    def max_tokens(self) -> int | None:
        """The token limit, under whichever name the API has for it."""
        return self.api.max_tokens(self.body) if self.api else None

"""What the guard needs from a model API. A dialect translates, and decides nothing.

A healthy reply is only read: a stream by a `Reader`, a whole reply by `Dialect.choices`. Its bytes reach the client as
they came. After a cut the client gets the core's parts instead, through a `Writer` or `Dialect.write_reply`.
Everything that reads must take any JSON without raising, and pass over what it does not know.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, Self

from ..core.attempt import Attempt
from ..core.block import Block
from ..core.documents import opens_as_json
from ..core.follow_up import Turn
from ..core.part import Ending, Part
from ..core.transcript import Entry
from .body import Appended, Body, Changes, Path
from .frames import Framer
from .jsonio import Json, parse, section, string, text_of

Stop = Literal["done", "called", "limit"]
"""Why a reply that was cut ends: it is complete, it ends in tool calls, or it is cut off."""
MARKER = "loop_guard"
"""The key of the object that says what the guard did to a reply."""
ERROR_TYPE = "invalid_request_error"
"""The one type of error that no client retries."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Fields:
    """Where a request has each value that a retry may change. Of several places, one in use is preferred."""

    max_tokens: Sequence[Path] = ()
    temperature: Sequence[Path] = ()
    frequency_penalty: Sequence[Path] = ()
    penalty_tokens: Sequence[Path] = ()
    effort: Sequence[Path] = ()
    thinking_tokens: Sequence[Path] = ()


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int | None = None
    output_tokens: int | None = None
    native: Json = field(default_factory=dict)
    """The API's own object, for the counts that the guard does not change."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Choice:
    """One answer in a reply that was not streamed."""

    parts: list[Part]
    ending: Ending
    reason: Any = None
    """The API's own word for the ending."""
    has_side_effects: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class Closing:
    """How a reply that was cut ends."""

    stop: Stop
    reason: Any = None
    """The last attempt's own `reason`, if it ended by itself. One that says more than `stop` does is passed on."""
    usage: Usage
    """Both counts are set, and describe the reply as it is delivered."""
    marker: Json


@dataclass(frozen=True, kw_only=True, slots=True)
class Failure:
    message: str
    code: str
    status: int = 400
    text: str = ""
    """The healthy text, for a client that has not been sent it."""
    marker: Json | None = None

    @property
    def type(self) -> str:
        return "api_error" if self.status >= 500 else "rate_limit_error" if self.status == 429 else ERROR_TYPE

    def marked(self, body: Json) -> Json:
        return body | {MARKER: self.marker} if self.marker else body


class Reader(ABC):
    """Reads the frames of one attempt into `attempt`."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.usage = Usage()
        self.reason: Any = None
        self.error: Json = {}
        """The upstream's error, if that is how the attempt ended."""
        self.max_tokens: int | None = None
        """This attempt's token limit, where `Dialect.HIDES_LIMIT`. It is for `true_ending`."""

    @abstractmethod
    def read(self, frame: bytes) -> None:
        """Call `attempt.add` for each block that the frame belongs to, even with no text, and `attempt.end`."""

    def end_in_error(self, error: object) -> None:
        """The upstream has sent `error`, which is an object or a message."""
        self.error = section(error) or {"message": error}
        self.attempt.end("error")


class Writer(ABC):
    """Continues the client's stream after a cut, as the same one message."""

    @abstractmethod
    def write(self, part: Part) -> bytes: ...

    @abstractmethod
    def end(self, closing: Closing) -> bytes: ...

    @abstractmethod
    def fail(self, failure: Failure) -> bytes: ...


class Assembler(Protocol):
    """Adds up a stream to the whole reply that the upstream would have sent."""

    def add(self, frame: bytes) -> None: ...

    def reply(self) -> Json: ...


class Dialect(ABC):
    """One request in one API. A subclass corrects the attributes that differ, in its `__init__`."""

    PATHS: ClassVar[tuple[str, ...]]
    """How the paths of its requests end."""
    FIELDS: Fields
    STREAM_TYPE = "text/event-stream"
    FRAMER: type[Framer] = Framer
    CHOICES: ClassVar[str] = ""
    """The key of the list of answers in a whole reply, if the API can give several."""
    NAMES_ITS_SERVER: ClassVar[str] = ""
    """The one server that speaks this API, as `wire/quirks.py` knows it."""

    ERROR_STANDS_ALONE: ClassVar[bool] = False
    """Some of its clients see an error in a stream only if one read from the network holds nothing else."""
    FAILS_IN_STREAM: ClassVar[bool] = False
    """A stuck agent that asked for a stream is stopped by an error inside one, and not by an HTTP status."""
    HIDES_LIMIT: ClassVar[bool] = False
    """Some of its servers report a reply that hit the token limit as complete."""

    is_corrected = False
    """`body` is not the client's own: it was corrected in a way that every attempt needs."""
    keepalive = b""
    """A frame that every client takes and ignores, at any place in a stream."""
    constrained = False
    """The request demands a format, such as JSON."""
    several_choices = False
    retry: Literal["continue", "same-messages", "never"] = "continue"
    editable = True
    """These two are explained in `core.reply.Rules`."""
    has_roles = True
    """Without roles a notice cannot be given, so a retry always extends the text."""
    can_prefill = True
    """False if the conversation has no place for a message of the model's that it could extend."""
    unguardable = ""
    """Why this request must pass untouched, if it must."""

    def __init__(self, body: Body, path: str) -> None:
        """`path` includes the query. Raise `ValueError` for a request that the upstream is sure to refuse."""
        self.body = body
        self.streaming = body.get("stream") is True
        self.model = string(body.get("model"))

    @classmethod
    def from_sender(cls, body: Body, path: str, sender: bytes) -> Self:
        """For a live request. `sender` is a digest of the upstream's address and the client's credentials."""
        return cls(body, path)

    def note_prefill(self, text: str) -> None:
        """The client has begun the answer itself. If with JSON, what the model adds is only valid whole."""
        if opens_as_json(text.strip() or ".") is not False:
            self.constrained, self.retry = True, "same-messages"

    def prompt_number(self, choice: Json) -> int:
        """Which prompt of a batch a choice answers. Only answers to the same prompt can take each other's place."""
        return 0

    @property
    def has_tools(self) -> bool:
        return self.body.has_items("tools")

    def history(self) -> Iterator[Entry]:
        """The conversation, newest first. It is read only as far as it is needed."""
        for message in self.body.newest("messages"):
            yield from reversed(list(self.entries(message)))

    @staticmethod
    @abstractmethod
    def entries(message: Json) -> Iterable[Entry]:
        """What one message of a conversation holds, in order."""

    @abstractmethod
    def add_turns(self, turns: Sequence[Turn], *, reasoning_field: bool) -> Changes:
        """Add `turns` to the conversation. If the last is the assistant's, the model is to extend it.

        `reasoning_field`: the upstream takes reasoning in an assistant's turn.
        """

    def parse_reply(self, data: bytes | bytearray) -> Any:
        """Raises `ValueError` unless `data` is JSON."""
        return parse(data)

    @staticmethod
    @abstractmethod
    def choices(reply: Json) -> list[Choice]:
        """The answers in a whole reply. There are none in an error, or in a reply of another API."""

    @staticmethod
    @abstractmethod
    def usage(reply: Json) -> Usage: ...

    @abstractmethod
    def write_reply(self, last: Json, parts: Sequence[Part], closing: Closing) -> Json:
        """A whole reply with these whole `parts`, in the frame of the `last` attempt, which may be empty."""

    @classmethod
    @abstractmethod
    def error(cls, failure: Failure) -> Json:
        """The body of an error response."""

    @abstractmethod
    def reader(self, attempt: Attempt) -> Reader: ...

    @abstractmethod
    def writer(self, frames: Sequence[bytes], blocks: Sequence[Block]) -> Writer:
        """A writer for a client that has had `frames`, and each of `blocks` up to its `sent`.

        Of the frames that only added text to a block that was already open, just the very last is among `frames`.
        """

    def as_stream(self) -> tuple[Changes, Assembler] | None:
        """How to send this request for a whole reply as a stream, if it asks for nothing that a stream would lose."""
        return None


def client_prefill(last: Json | None) -> Json | None:
    """The conversation's `last` message, if it is an answer that the client has begun."""
    return last if last and last.get("role") == "assistant" and not last.get("tool_calls") else None


def after_prefill(prefill: Json | None, messages: list[Json]) -> Appended:
    """Append `messages`, whose `content` is text. What the model wrote continues the client's `prefill`."""
    if prefill is None or messages[0]["role"] != "assistant":
        return Appended(messages)
    first = messages[0] | {"content": text_of(prefill.get("content")) + messages[0]["content"]}
    return Appended([first, *messages[1:]], replaces_last=True)


def true_ending(ending: Ending, usage: Usage, max_tokens: int | None) -> Ending:
    """A reply that used up its limit was cut off, whatever the server says."""
    return "limit" if ending == "done" and max_tokens and (usage.output_tokens or 0) >= max_tokens else ending


def error_object(failure: Failure) -> Json:
    """The inner object of an error, as OpenAI's and Anthropic's APIs have it."""
    error = {"message": failure.message, "type": failure.type, "code": failure.code}
    return error | {"text": failure.text} if failure.text else error

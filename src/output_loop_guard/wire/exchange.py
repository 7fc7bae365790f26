"""One client request, across all the upstream requests that it takes.

A host repeats this while `ask` is set: send it, call `begin` with the response's head, call `feed` with each chunk
until the response ends or `stopped` is set, close the response, and call `end`. The client gets the status in `head`
as soon as that is set, and then the bytes that `feed` and `end` return.

Each upstream response is taken in one of these ways:

    READING     it is a reply, and a subclass judges it
    PASSING     it goes to the client as it comes: an answer to the client's own request that is no reply, or the rest
                of a reply that needs no more judging
    DECLINED    it is an error in answer to a request of ours, and is collected to decide what to send instead
"""

import dataclasses
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from ..core.cut import Cut, Outcome
from ..core.part import Ending, Part
from ..core.recovery import Recovery
from ..core.reply import Reply, Rules
from ..core.transcript import Transcript
from ..core.trip import Trip
from ..formats.dialect import Closing, Dialect, Failure, Stop, Usage
from ..formats.jsonio import Json, dumps
from ..text import BYTES_PER_TOKEN, estimate_tokens
from .asking import Ask, Asker
from .request import Request
from .stuck import judge_turn
from .upstream_errors import describe, status_of

OUTPUT_LOOP = "output_loop"
RETRY_FAILED = "retry_failed"
_MAX_ERROR_BYTES = 1 << 20
JSON_TYPE = {"content-type": "application/json"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Head:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    """To lay over those of the last upstream response."""


class Taking(Enum):
    READING = auto()
    PASSING = auto()
    DECLINED = auto()


_READING = Taking.READING  # looked up for every chunk


class Exchange(ABC):
    def __init__(self, request: Request, dialect: Dialect, recovery: Recovery) -> None:
        self.dialect = dialect
        self.ask: Ask | None = None
        self.head: Head | None = None
        self.stopped = False
        """The rest of this response is not wanted."""
        self.stream_failure: Failure | None = None
        """The guard's own error, if it had to be given inside a stream."""
        self.unguarded = ""
        """Why the reply could not be guarded, or not to its end."""
        self.has_fault = False
        self.cut_early = False
        """The first loop was cut while the upstream was still writing it, which saves tokens."""
        self.request = request
        self._settings = recovery.settings
        self._recovery = recovery
        self._asker = Asker(request, dialect)
        self._transcript = Transcript(dialect.history())
        self._rules = Rules(
            model=dialect.model,
            constrained=dialect.constrained,
            has_tools=dialect.has_tools,
            max_tokens=self._asker.max_tokens,
            retry=dialect.retry if self._asker.may_rewrite or dialect.retry == "never" else "same-messages",
            editable=dialect.editable,
            signed=self._asker.quirks.signed,
        )
        self._reply = Reply(recovery, self._transcript, self._rules)
        self._other_trips: list[Trip] = []
        self._cut: Cut | None = None
        self._input_tokens: int | None = None  # what the client's own conversation counts, once that is known
        self._taking = Taking.READING
        self._status = 0
        self._timed_out = False
        self._headers: Mapping[str, str] = {}
        self._error_body = bytearray()
        self._out: list[bytes] = []

    @property
    def trips(self) -> list[Trip]:
        return self._other_trips + self._reply.trips

    @property
    def max_tokens(self) -> int | None:
        """The client's own token limit."""
        return self._rules.max_tokens

    @property
    def is_holding(self) -> bool:
        """Whether the guard, and not the upstream, is why a client with a stream gets nothing."""
        return False

    @property
    def rebuilds(self) -> bool:
        """Whether a stream is being read for a client that asked for a whole reply."""
        return False

    @property
    def unparsed_bytes(self) -> int:
        """How much `end` will have to parse."""
        return 0

    def open(self) -> None:
        """Judge the steps that led here, and set `ask`. For a stuck agent that may set `head` instead."""
        verdict = judge_turn(self._transcript, self._settings, self._can_tell)
        if verdict is None:
            self.ask = self._asker.first()
            return
        trip = self._recovery.stuck(verdict.stuck, can_tell=self._can_tell())
        if verdict.is_new or trip.action == "give-up":
            self._other_trips.append(trip)
        if trip.action == "give-up":
            self._give_up(Failure(message=trip.message, code=OUTPUT_LOOP))
        else:
            self.ask = self._asker.first(verdict.stuck.notice if trip.action == "notice" else "")

    def refuse(self, failure: Failure) -> None:
        """Answer with an error response in place of whatever was planned, and send nothing upstream."""
        self.ask, self.stream_failure = None, None
        self._out.clear()
        Exchange._fail(self, failure)

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.ask, self.stopped, self._status, self._headers = None, False, status, headers
        self._asker.learn(headers.get("server", ""))
        is_stream = headers.get("content-type", "").lower().startswith(self.dialect.STREAM_TYPE)
        if status == 200 and self._begin_reply(is_stream=is_stream):
            self._taking = Taking.READING
        elif self._cut is None and (self._asker.is_untouched or status < 400):
            if status == 200 and not self.unguarded:
                self.unguarded = "a reply of another type than was asked for"
            self._taking, self.head = Taking.PASSING, self.head or Head(status)
        else:
            self._taking, self._error_body = Taking.DECLINED, bytearray()

    def feed(self, chunk: bytes) -> bytes:
        if self._taking is _READING:
            self._read(chunk)
        elif self._taking is Taking.PASSING:
            return chunk
        else:
            self._error_body += chunk
            self.stopped = len(self._error_body) > _MAX_ERROR_BYTES
        if self.stopped:
            return b""
        return self._out.pop() if len(self._out) == 1 else self.drain()

    def end(self, error: Exception | None = None, *, timed_out: bool = False) -> bool:
        """The response is over, by `error` if it broke. Return whether the host must raise that after `drain`.

        A first attempt that breaks must break for the client too, so that its own error handling sees it.
        """
        self._timed_out = timed_out
        if self._taking is Taking.DECLINED:
            self._declined(self._status, bytes(self._error_body), type(error).__name__ if error else "")
        elif self._taking is Taking.READING and not self.stopped:
            self._end_reply(error)
        return error is not None and not self.stopped and self._cut is None and self._taking is not Taking.DECLINED

    def unreachable(self, error: Exception, *, timed_out: bool) -> None:
        """A retry could not be sent."""
        self.ask, self._headers, self._timed_out = None, {}, timed_out
        self._broke(error)

    def drain(self) -> bytes:
        """What is ready for the client."""
        out = self._out
        data = out[0] if len(out) == 1 else b"".join(out)
        out.clear()
        return data

    @abstractmethod
    def _begin_reply(self, *, is_stream: bool) -> bool:
        """Prepare to read a response. Return whether it has the form that was asked for."""

    @abstractmethod
    def _read(self, chunk: bytes) -> None: ...

    @abstractmethod
    def _end_reply(self, error: Exception | None) -> None: ...

    @abstractmethod
    def _deliver(self, parts: list[Part]) -> None:
        """Give the client parts of a reply that was cut."""

    @abstractmethod
    def _close(self, closing: Closing) -> None:
        """End a reply that was cut."""

    def _fail(self, failure: Failure) -> None:
        """End with an error response."""
        no_retry = {"x-should-retry": "false"} if failure.status == 400 else {}
        self.head = Head(failure.status, JSON_TYPE | no_retry)
        self._out.append(dumps(self.dialect.error(failure)))

    def _can_tell(self) -> bool:
        """Whether a notice can be added. The client never stores it, which breaks the replay of signed thinking."""
        return self._rules.retry == "continue" and self.dialect.has_roles and not self._reply.signed

    def _begin_stream(self) -> None:
        self._framer, self._reader = self.dialect.FRAMER(), self.dialect.reader(self._reply.attempt)
        self._reader.max_tokens = self._hidden_limit

    @property
    def _hidden_limit(self) -> int | None:
        return self._asker.sent_max_tokens if self.dialect.HIDES_LIMIT else None

    def _can_fail(self) -> bool:
        return True

    def _carry_out(self, cut: Cut, usage: Usage) -> None:
        """`usage` is what the attempt that was cut had reported by then."""
        if self._cut is None:
            self._input_tokens, self.cut_early = usage.input_tokens, self._reply.attempt.ending is None
        self._cut, self.stopped = cut, True
        self._deliver(self._reply.take())
        if cut.outcome in (Outcome.CONTINUE, Outcome.RESTART):
            self._send(self._asker.after(cut, self._reply.tokens_left, signed=self._reply.signed))
        elif cut.outcome is Outcome.FAIL:
            self._give_up(Failure(message=cut.message, code=OUTPUT_LOOP))
        else:
            self._close(self._closing("called" if cut.outcome is Outcome.DELIVER else "limit"))

    def _send(self, ask: Ask) -> None:
        self.ask = ask
        if self._cut:
            self._reply.begin_retry(self._cut, prefilled=self._asker.prefills)

    def _finish_retry(self, ending: Ending, reason: object, usage: Usage) -> Closing:
        """Deliver the rest of a retry that has ended with no loop."""
        self._reply.finish()
        self._deliver(self._reply.take())
        answer = self._reply.answer
        written = usage.output_tokens or sum(estimate_tokens(b.text) for b in self._reply.attempt.blocks.values())
        if self._input_tokens is None and usage.input_tokens:
            self._input_tokens = max(usage.input_tokens - self._asker.added_tokens, 1)
        stop: Stop = "limit" if ending == "limit" else "called" if answer.calls else "done"
        return self._closing(stop, reason, usage.native, max(written - answer.trimmed_tokens, 0))

    def _declined(self, status: int, body: bytes, cause: str = "") -> None:
        """A request of ours has ended in an error. It is sent again, if that may help and it has brought no output."""
        has_output = any(block.size for block in self._reply.attempt.blocks.values())
        if not (has_output or self._timed_out) and (ask := self._asker.instead(status, self._headers, body)):
            self._send(ask)
        elif self._cut is None:
            self.head = Head(status)
            self._out.append(body)
        else:
            self._retry_failed(504 if self._timed_out else status, cause or describe(status, body))

    def _errored(self, error: Json) -> None:
        """A retry has ended in the upstream's own error event."""
        self._declined(status_of(error), dumps({"error": error}))

    def _broke(self, error: Exception | None) -> None:
        """A retry has stopped short, or could not be sent."""
        self._declined(0, b"", type(error).__name__ if error else "the reply ended early")

    def _retry_failed(self, status: int, cause: str) -> None:
        """The status stays the upstream's, so that the client's own handling of a busy server applies."""
        self._reply.abandon()
        self._deliver(self._reply.take())
        message = f"A loop was cut ({self.trips[-1].description}), but asking again failed: {cause}."
        self._give_up(Failure(message=message, code=RETRY_FAILED, status=status if status >= 400 else 502))

    def _give_up(self, failure: Failure) -> None:
        self.stopped, self.ask = True, None
        how = self._settings.give_up if self._rules.editable else "error"
        shows_notice = how == "notice" and not self._rules.constrained
        if shows_notice or (how == "truncate" and self._cut) or not self._can_fail():
            if shows_notice:
                self._deliver([Part("text", f"\n\n[{failure.message}]")])
            self._close(self._closing("done" if shows_notice else "limit"))
        else:
            self._fail(dataclasses.replace(failure, marker=self._marker()))

    def _closing(self, stop: Stop, reason: object = None, native: Json | None = None, last: int = 0) -> Closing:
        """`last` is the number of tokens that are delivered from an attempt that was not cut."""
        output = self._reply.answer.kept_tokens + last
        usage = Usage(self._prompt_tokens(), min(output, self._rules.max_tokens or output), native or {})
        return Closing(stop=stop, reason=reason, usage=usage, marker=self._marker())

    def _prompt_tokens(self) -> int:
        return self._input_tokens or len(self.request.body) // BYTES_PER_TOKEN

    def _marker(self) -> Json:
        trips, attempts = self.trips, self._attempts()
        return {
            "id": trips[-1].id if trips else None,
            "attempts": attempts,
            "trips": [{"action": t.action, "attempt": t.attempt, **dataclasses.asdict(t.loop)} for t in trips],
            "sampling": self._asker.sampling,
            "extra_tokens": self._extra_tokens(),
            "extra_input_tokens": max(attempts - 1, 0) * (self._prompt_tokens() + self._asker.added_tokens),
        }

    def _attempts(self) -> int:
        return self._reply.attempts if self._status else 0

    def _extra_tokens(self) -> int:
        return self._reply.extra_tokens

    def _note_fault(self) -> None:
        logger.exception("the rest of this reply is unguarded after a fault")
        self.has_fault, self.unguarded = True, "a fault of the guard"

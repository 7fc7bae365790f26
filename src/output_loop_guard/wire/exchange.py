"""One client request, from its first upstream byte to its last: pass, hold, cut, ask again.

A host sends `request`, calls `begin` with the response's head, `feed` with each chunk until `stopped`,
closes the response, calls `end`, and repeats while there is a `request`. It gives the client what those
calls return or, if the client asked for no stream, `result()`.
"""

import dataclasses
import logging
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple, Self

from ..conversation import Conversation
from ..detect import Channel, Loop
from ..recovery import Decision, Recovery
from . import sse
from .attempt import Attempt, Block, Frame, is_clear
from .body import Body
from .cut import plan_cut
from .dialect import BrokenReply, Dialect, Json, dialect_for
from .follow_up import FollowUp
from .quirks import NO_QUIRKS, quirks_for
from .settings import WireSettings
from .shape import Shape
from .writer import Writer

ERROR_CODE = "output_loop"
_REFUSALS = (400, 422)

logger = logging.getLogger(__name__)


class Result(NamedTuple):
    """The answer to a client that asked for no stream."""

    status: int
    body: bytes
    headers: Mapping[str, str]
    """To set over those of the last upstream response."""


class Exchange:
    def __init__(self, dialect: Dialect, settings: WireSettings, address: str, recovery: Recovery) -> None:
        body = dialect.body
        self.streaming = body.get("stream") is True
        self.model = str(body.get("model") or "")
        changes = {} if self.streaming else dialect.streaming_changes()
        self.request: bytes | None = body.changed(changes) if changes else body.raw
        """The body to send upstream next."""
        self.stopped = False
        """The rest of this response is not wanted."""
        self.decisions: list[Decision] = []
        self.faults = 0
        self.dialect = dialect
        self._settings = settings
        self._address = address
        self._recovery = recovery
        self._conversation = Conversation(
            pair for message in body.newest_messages() for pair in dialect.inputs(message)
        )
        self._quirks = NO_QUIRKS
        self._writer = Writer(dialect)
        self._attempt = Attempt()
        self._framer = sse.Framer()
        self._first_request = self.request
        self._follow_up = FollowUp(dialect, changes)
        self._status = 200
        self._plain: bytearray | None = None  # a response that is no event stream
        self._shape: Shape | None = None
        self._judging = True
        self._out: list[bytes] = []  # for a client that asked for no stream, or until `end` after a cut
        self._failure: Result | None = None

    @classmethod
    def start(
        cls, settings: WireSettings, address: str, path: str, body: bytes, recovery: Recovery | None = None
    ) -> Self | None:
        """The exchange for a POST to `path` at the host name `address`, or `None` to pass the request through."""
        dialect_class = dialect_for(path)
        if dialect_class is None or not settings.enabled:
            return None
        try:
            dialect = dialect_class(Body(body))
            if dialect.observe_only:
                settings = dataclasses.replace(settings, dry_run=True)
            exchange = cls(dialect, settings, address, recovery or Recovery(settings))
        except (ValueError, RecursionError):
            return None  # the upstream's own error says more than ours could
        except Exception:
            logger.exception("this request is unguarded after a fault")
            return None
        return exchange if exchange.streaming or dialect.can_stream else None

    @property
    def waiting(self) -> bool:
        """Whether the guard, and not the upstream, is why the client gets nothing."""
        return self._judging and (bool(self._attempt.held) or self._writer.spliced)

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.request, self.stopped, self._status = None, False, status
        self._plain = None if is_event_stream(status, headers) else bytearray()
        if self._writer.spliced:
            self._attempt, self._framer = Attempt(), sse.Framer()
        self._quirks = quirks_for(self._address, self.model, headers.get("server", ""))
        if self._settings.thinking != "auto":
            self._quirks = dataclasses.replace(self._quirks, signed_thinking=self._settings.thinking == "signed")

    def feed(self, chunk: bytes) -> bytes:
        text = self._shape.take(chunk) if self._shape and not self._framer.rest else ""
        if text is True:
            return chunk
        if text:
            self._take(chunk, text, iter(()))
        elif self._plain is not None:
            self._plain += chunk
            self.stopped = len(self._plain) > self._settings.max_event_bytes
        elif self._judging:
            self._take_all(chunk)
        else:
            self._out.append(chunk)
        return b"" if self.stopped else self._drain()

    def end(self, error: Exception | None = None) -> bytes:
        """The response is over, by `error` if it broke."""
        if self._plain is not None:
            self._end_plain(bytes(self._plain), error)
        elif not self.stopped:
            self._end_stream(error)
        return self._drain()

    def unreachable(self, error: Exception) -> bytes:
        """`request` could not be sent."""
        self.begin(0, {})
        return self.end(error)

    def reraise(self, error: Exception | None) -> None:
        """If the first attempt broke, the client's own error handling must see it, as it would with no guard."""
        if error and not self._writer.spliced:
            raise error

    def result(self) -> Result | None:
        """`None` if the stream could not be used, and the client's own request must be sent untouched."""
        if self._failure or not self._out or self.faults:
            return self._failure
        try:
            frames = sse.Framer().feed(b"".join(self._out) + b"\n\n")
            return _json(200, self.dialect.assemble(_payloads(frames)))
        except BrokenReply as broken:
            cut_short = self.dialect.error("the upstream ended its reply early", "upstream_error", "api_error")
            return _json(502, broken.args[0] if broken.args else cut_short)
        except Exception:
            logger.exception("the reply could not be put together, so the request is sent again unguarded")
            self.faults += 1
            return None

    def _open_block(self, key: Hashable, channel: Channel) -> Block:
        signed = channel == "reasoning" and self._quirks.signed_thinking
        detector = None if signed else self._recovery.detector(channel, self._conversation)
        whole = channel == "tool" or not self.streaming or (channel == "text" and self.dialect.wants_document)
        return Block(key, channel, detector, whole)

    def _drain(self) -> bytes:
        if not self.streaming:
            return b""
        data = b"".join(self._out)
        self._out.clear()
        return data

    def _take_all(self, chunk: bytes) -> None:
        frames = self._framer.feed(chunk)
        if len(chunk) + len(self._framer.rest) > self._settings.max_event_bytes:
            self._check_size(frames)
        unread = iter(frames)
        for frame in unread:
            text = self._shape.take(frame) if self._shape else ""
            if text is True:
                self._out.append(frame)
            else:
                self._take(frame, text, unread)
            if self.stopped:
                break

    def _take(self, raw: bytes, text: str, unread: Iterator[bytes]) -> None:
        """Judge a frame and place it. `text` is its one piece, if the shape could read it."""
        attempt, shape = self._attempt, self._shape
        try:
            if shape and (passed := shape.close()):
                attempt.extend(shape.block, passed)
                shape.block.sent = shape.block.size
            if shape and text:
                attempt.extend(shape.block, text)
                self._place((raw, [(shape.block, text, shape.block.size)], None, None))
            else:
                self._shape = self._read(raw)
            if self._writer.spliced:
                self._shape = None
            elif self._shape and self.streaming and not (attempt.held or self._shape.block.whole):
                self._shape.open()
        except Exception:
            self._stand_aside(raw, unread)

    def _read(self, raw: bytes) -> Shape | None:
        """Have the dialect read a frame. Return its shape, if the next one could be read by that."""
        attempt = self._attempt
        pieces, known, ending = self.dialect.read(raw)
        parts = [attempt.judge(piece, self._open_block) for piece in pieces] if pieces else []
        if ending == "error" and self._writer.spliced and not attempt.ending:
            self._retry_failed("the upstream sent an error")
            return None
        if ending:
            attempt.end(ending)
        self._place((raw, parts, known, ending))
        if known or ending or len(parts) != 1 or not self.dialect.steady or self._writer.spliced:
            return None
        block, text, _ = parts[0]
        return Shape.of(raw, text, block) if text else None

    def _place(self, frame: Frame) -> None:
        """Send a judged frame, hold it, or cut at it."""
        attempt = self._attempt
        if attempt.loop:
            block, loop = attempt.loop
            attempt.loop = block.detector = None
            if not self._settings.dry_run:
                attempt.hold(frame)
                self._cut(block, loop)
                return
            self.decisions.append(self._recovery.trip(loop, self._conversation))
        if self._settings.dry_run or (not attempt.held and (attempt.ending or is_clear(frame[1]))):
            self._out.append(self._writer.write(frame))
        else:
            attempt.hold(frame)
            everything = bool(attempt.ending) or attempt.held_bytes > self._settings.max_held_bytes
            self._out += map(self._writer.write, attempt.release(everything=everything))

    def _cut(self, looped: Block, loop: Loop) -> None:
        cut = plan_cut(self._attempt, looped, loop, self.dialect, signed=self._quirks.signed_thinking)
        decision = self._recovery.trip(loop, self._conversation, document=cut.document, final=cut.final)
        self.decisions.append(decision)
        self.stopped = True
        unchanged = cut.signed and decision.action == "retry" and not self._follow_up.asked
        lengths = dict.fromkeys(self._attempt.blocks.values(), -1) if unchanged else cut.lengths
        self._out.append(self._writer.cut(self._attempt, lengths))
        if cut.delivers_calls:
            self._out.append(self.dialect.write_end(called=True, output_tokens=self._attempt.tokens()))
        elif decision.action != "retry":
            self._give_up(decision.message)
        elif unchanged:  # a signature holds only for the request that the client knows
            self._writer.resume(0, prefill=False, drop_reasoning=False)
            self.request = self._first_request
        else:
            follow_up = self._follow_up
            self.request = follow_up.after(self._attempt, looped, decision, self._quirks, document=cut.document)
            self._writer.resume(
                len(follow_up.text), prefill=follow_up.prefills, drop_reasoning=self._quirks.signed_thinking
            )

    def _give_up(self, message: str) -> None:
        if self._settings.give_up == "notice" and not self.dialect.wants_document:
            self._out.append(self.dialect.write_text(f"\n\n[{message}]"))
            self._out.append(self.dialect.write_end(called=False, output_tokens=self._attempt.tokens()))
        else:
            self._fail(message, ERROR_CODE)

    def _fail(self, message: str, code: str) -> None:
        error = self.dialect.error(message, code)
        self._out.append(self.dialect.write_error(error))
        self._failure = _json(400, error, {"x-should-retry": "false"})
        self.stopped, self.request = True, None

    def _end_plain(self, body: bytes, error: Exception | None) -> None:
        refused = self._status in _REFUSALS
        if not self._writer.spliced:
            too_big = len(body) > self._settings.max_event_bytes
            if not (too_big or (refused and b"stream" in body.lower().replace(b"upstream", b""))):
                self._failure = Result(self._status, body, {})
            return
        self.request = self._follow_up.without_refused(body) if refused else None
        if not self.request:
            self._retry_failed(type(error).__name__ if error else f"status {self._status}")

    def _end_stream(self, error: Exception | None) -> None:
        if self._judging and self._framer.rest and self._writer.spliced and not error:
            self.feed(b"\n\n")  # a last frame with no blank line after it
        if self.stopped:
            return
        attempt = self._attempt
        if self._judging and self._writer.spliced and not attempt.ending:
            self._retry_failed(type(error).__name__ if error else "the reply ended early")
        elif attempt.held or self._framer.rest:
            self._out += map(self._writer.write, attempt.release(everything=True))
            self._out.append(bytes(self._framer.rest))

    def _retry_failed(self, reason: str) -> None:
        calls = {block: -1 for block in self._attempt.blocks.values() if block.channel == "tool"}
        self._out.append(self._writer.cut(self._attempt, calls))
        self._give_up(f"{self.decisions[-1].message} Asking again failed: {reason}.")

    def _check_size(self, frames: list[bytes]) -> None:
        limit = self._settings.max_event_bytes
        if max(map(len, [*frames, self._framer.rest])) > limit:
            frames.clear()
            self._fail(f"an upstream event is larger than max_event_bytes ({limit})", "event_too_large")

    def _stand_aside(self, frame: bytes, unread: Iterator[bytes]) -> None:
        """After a fault of ours, the rest of the stream passes as it comes."""
        logger.exception("the rest of this reply is unguarded after a fault")
        self.faults += 1
        self._judging, self.stopped, self.request, self._shape = False, False, None, None
        held = [raw for raw, *_ in self._attempt.release(everything=True)]
        self._out += [*held, *([] if held and held[-1] is frame else [frame]), *unread, bytes(self._framer.rest)]
        self._framer = sse.Framer()


def is_event_stream(status: int, headers: Mapping[str, str]) -> bool:
    return status == 200 and headers.get("content-type", "").lower().startswith("text/event-stream")


def _payloads(frames: list[bytes]) -> Iterator[Json]:
    for frame in frames:
        if (payload := sse.payload(frame)) is not None:
            yield payload
        elif sse.data_of(frame) not in (None, b"[DONE]"):
            raise ValueError("an event is not a JSON object")


def _json(status: int, body: Json, headers: Mapping[str, str] | None = None) -> Result:
    return Result(status, sse.dumps(body), {"content-type": "application/json", **(headers or {})})

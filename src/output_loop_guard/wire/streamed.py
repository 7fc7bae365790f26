"""The exchange for a client that asked for a stream.

Until a cut, the upstream's frames reach the client byte for byte, and only suspect ones wait in the hold. After a cut
the frames are only read, and the dialect's writer carries on the client's message with the core's parts.
"""

from ..core.part import Part
from ..core.recovery import Recovery
from ..core.reply import State
from ..formats.dialect import Closing, Dialect, Failure, Writer
from .exchange import Exchange, Head, Taking
from .hold import Hold
from .request import Request


class StreamedExchange(Exchange):
    def __init__(self, request: Request, dialect: Dialect, recovery: Recovery) -> None:
        super().__init__(request, dialect, recovery)
        self._hold = Hold(self._out, 0 if self._settings.dry_run else self._settings.max_held_bytes)
        self._writer: Writer | None = None

    @property
    def is_holding(self) -> bool:
        # A keep-alive must not overtake output that is ready, which may be the stream's opening event.
        return not self._out and (self._reply.state is State.RETRYING or bool(self._hold.held))

    def _begin_reply(self, *, is_stream: bool) -> bool:
        if is_stream:
            self._begin_stream()
            self.head = self.head or Head(200)
        return is_stream

    def _read(self, chunk: bytes) -> None:
        framer, limit = self._framer, self._settings.max_event_bytes
        may_be_too_large = len(framer.rest) + len(chunk) > limit
        frames = framer.feed(chunk)
        if may_be_too_large and max(map(len, [*frames, framer.rest])) > limit:
            self._end_in_error(f"an upstream event is larger than max_event_bytes ({limit})", "event_too_large")
        elif self._cut:
            self._read_retry(frames)
        else:
            self._read_first(frames)

    def _read_first(self, frames: list[bytes]) -> None:
        attempt = self._reply.attempt
        unread = iter(frames)
        for frame in unread:
            try:
                self._reader.read(frame)
                if attempt.finding and self._review_first():
                    return
                self._hold.place(frame, attempt.touched)
                attempt.touched.clear()
            except Exception:
                is_held = self._hold.held and self._hold.held[-1].frame is frame
                self._stand_aside([*([] if is_held else [frame]), *unread])
                return
            if attempt.ending:
                self._pass_the_rest(list(unread))
                return

    def _review_first(self) -> bool:
        """Act on what was found in the first attempt, and return whether that was a cut."""
        writer = self._new_writer()  # before the cut, which moves each block's `sent`
        if cut := self._reply.review():
            self._writer = writer
            self._carry_out(cut, self._reader.usage)
            self._hold.held.clear()
        return cut is not None

    def _pass_the_rest(self, frames: list[bytes]) -> None:
        self._hold.release(everything=True)
        self._out += [*frames, bytes(self._framer.rest)]
        self._taking, self.stopped, self.ask = Taking.PASSING, False, None

    def _read_retry(self, frames: list[bytes]) -> None:
        try:
            for frame in frames:
                self._reader.read(frame)
                if self._review_retry():
                    return
                self._deliver(self._reply.take())
        except Exception:
            self._stand_aside([])

    def _review_retry(self) -> bool:
        """Act if the retry has looped or failed, and return whether it has."""
        attempt = self._reply.attempt
        if attempt.finding and (cut := self._reply.review()):
            self._carry_out(cut, self._reader.usage)
        elif attempt.ending == "error":
            self.stopped = True
            self._errored(self._reader.error)
        return self.stopped

    def _end_reply(self, error: Exception | None) -> None:
        if not error and self._framer.rest:  # a last frame with nothing after it
            last, self._framer.rest = bytes(self._framer.rest), bytearray()
            (self._read_retry if self._cut else self._read_first)([last])
        if self.stopped or self._taking is Taking.PASSING:
            return
        try:
            self._judge_the_end(error)
        except Exception:
            self._stand_aside([])

    def _judge_the_end(self, error: Exception | None) -> None:
        attempt = self._reply.attempt
        has_ended = attempt.ending
        if not error:
            attempt.end("silent")
        if self._cut:
            if self._review_retry():
                return
            if has_ended:
                self._close(self._finish_retry(has_ended, self._reader.reason, self._reader.usage))
            else:
                self._broke(error)
        elif not (attempt.finding and self._review_first()):
            self._pass_the_rest([])

    def _stand_aside(self, frames: list[bytes]) -> None:
        """After a fault of ours, the rest passes as it comes. A retry's own frames would corrupt the message."""
        self._note_fault()
        if self._reply.state is State.WATCHING or self._hold.held:  # nothing has replaced the first attempt's frames
            self._pass_the_rest(frames)
        else:
            self._end_in_error("the guard failed while it was recovering from a loop; see its log", "guard_fault")

    def _end_in_error(self, message: str, code: str) -> None:
        self.stopped, self.ask = True, None
        self._fail(Failure(message=message, code=code))

    def _write(self) -> Writer:
        """A stuck agent may be answered, and an oversized event refused, with no cut before."""
        self.head = self.head or Head(200, {"content-type": self.dialect.STREAM_TYPE})
        self._writer = self._writer or self._new_writer()
        return self._writer

    def _new_writer(self) -> Writer:
        return self.dialect.writer(self._hold.sent, list(self._reply.attempt.blocks.values()))

    def _deliver(self, parts: list[Part]) -> None:
        if parts:
            self._out += map(self._write().write, parts)

    def _close(self, closing: Closing) -> None:
        self._out.append(self._write().end(closing))

    def _fail(self, failure: Failure) -> None:
        if self.head is None and not self.dialect.FAILS_IN_STREAM:
            super()._fail(failure)
        else:
            self.stream_failure = failure
            self._out.append(self._write().fail(failure))

"""The exchange for a client that asked for a whole reply.

The request is normally sent as it came, and the reply is judged once it is all there. A healthy one reaches the client
byte for byte. Only where a reply can be rebuilt faithfully is the request sent as a stream, which cuts a loop early.
"""

import dataclasses

from ..core.part import Ending, Part, joined
from ..core.recovery import Recovery
from ..core.reply import Reply
from ..formats.body import Body
from ..formats.dialect import MARKER, Assembler, Choice, Closing, Dialect, Failure, Usage, true_ending
from ..formats.jsonio import Json, dumps, section
from .exchange import JSON_TYPE, Exchange, Head, Taking
from .request import Request
from .upstream_errors import status_of


class WholeExchange(Exchange):
    def __init__(self, request: Request, dialect: Dialect, recovery: Recovery) -> None:
        super().__init__(request, dialect, recovery)
        self._body = bytearray()
        self._assembler: Assembler | None = None  # set while a stream is read
        self._last: Json = {}
        """The latest attempt as a whole reply, as far as it got."""
        self._parts: list[Part] = []
        wanted = self._settings.stream_upstream
        streams = wanted == "always" or (wanted == "auto" and self._asker.quirks.streams_faithfully)
        may_change = self._asker.may_rewrite and not (self._settings.dry_run or dialect.several_choices)
        if streams and may_change and (as_stream := dialect.as_stream()):
            self._asker.standing = as_stream[0]

    @property
    def rebuilds(self) -> bool:
        return self._assembler is not None

    @property
    def unparsed_bytes(self) -> int:
        return len(self._body)

    def _begin_reply(self, *, is_stream: bool) -> bool:
        if self.unguarded:
            return False
        as_stream = self.dialect.as_stream() if is_stream and self._asker.standing else None
        self._body, self._assembler = bytearray(), as_stream[1] if as_stream else None
        self._begin_stream()
        return as_stream is not None or not is_stream or self.dialect.STREAM_TYPE != "text/event-stream"

    def _read(self, chunk: bytes) -> None:
        if self._assembler:
            self._read_frames(self._assembler, self._framer.feed(chunk))
        elif self.request.relays_padding and not self._body and chunk.isspace():
            self.head = self.head or Head(200)
            self._out.append(chunk)
        else:
            self._body += chunk
        if max(len(self._body), len(self._framer.rest)) > self._settings.max_event_bytes:
            self.unguarded = "a reply larger than max_event_bytes"
            self._stand_aside()

    def _read_frames(self, assembler: Assembler, frames: list[bytes]) -> None:
        attempt = self._reply.attempt
        try:
            for frame in frames:
                self._reader.read(frame)
                attempt.touched.clear()
                assembler.add(frame)
                if attempt.finding and (cut := self._reply.review()):
                    self._last = assembler.reply()
                    self._carry_out(cut, self._reader.usage)
                    return
        except Exception:
            self._note_fault()
            self._stand_aside()

    def _end_reply(self, error: Exception | None) -> None:
        try:
            if self._assembler:
                self._end_stream(self._assembler, error)
            elif not error:
                self._end_body()
            elif self._cut:
                self._broke(error)
        except Exception:
            self._note_fault()
            self._stand_aside()

    def _end_stream(self, assembler: Assembler, error: Exception | None) -> None:
        attempt = self._reply.attempt
        self._read_frames(assembler, [bytes(self._framer.rest)] if self._framer.rest and not error else [])
        if self.stopped or (error and not self._cut):
            return
        has_ended, self._last = attempt.ending, assembler.reply()
        if has_ended == "error":
            if self._cut:
                self._errored(self._reader.error)
            else:
                self._answer(status_of(self._reader.error), dumps(self._last_error()))
        elif error and not has_ended:
            self._broke(error)
        elif not self._review(has_ended or "silent", self._reader.usage):
            if has_ended and self._cut:
                self._close(self._finish_retry(has_ended, self._reader.reason, self._reader.usage))
            elif has_ended:
                self._answer(200, dumps(self._last))
            elif self._cut:
                self._broke(None)
            else:  # half a stream says nothing of what the whole reply would have been
                self.ask = self._asker.original()

    def _last_error(self) -> Json:
        return {"error": self._last.get("error") or self._reader.error}

    def _end_body(self) -> None:
        try:
            reply = section(self.dialect.parse_reply(self._body))
        except ValueError:
            reply = {}
        choices = [choice for choice in self.dialect.choices(reply) if choice.ending != "error"]
        if choices:
            self._last = reply
            self._judge(choices)
        elif self._cut:
            self._errored(section(reply.get("error")))
        else:
            self.unguarded = "" if reply.get("error") else "a reply that could not be read"
            self._answer_as_it_came()

    def _judge(self, choices: list[Choice]) -> None:
        choice, usage = choices[0], self.dialect.usage(self._last)
        choice = dataclasses.replace(choice, ending=true_ending(choice.ending, usage, self._hidden_limit))
        fill(self._reply, choice)
        if self._review(choice.ending, usage):
            return
        if not self._cut:
            self._answer_as_it_came()
            return
        nothing_was_kept = not (self._parts or self._reply.answer.calls or self._reply.answer.later_calls)
        closing = self._finish_retry(choice.ending, choice.reason, usage)
        if self._rules.editable and (self._reply.answer.trimmed_tokens or not nothing_was_kept):
            self._close(closing)
        else:  # this attempt is the whole reply, with its own id, usage and logprobs
            self._answer(200, Body(self._body).changed({(MARKER,): self._marker()}))

    def _review(self, ending: Ending, usage: Usage) -> bool:
        """End the attempt, and return whether it was cut."""
        self._reply.attempt.end(ending)
        if cut := self._reply.review():
            self._carry_out(cut, usage)
        return cut is not None

    def _stand_aside(self) -> None:
        """Give the client what it would get with no guard."""
        if self._cut or self._assembler:
            self._cut, self._assembler, self.stopped, self.ask = None, None, True, self._asker.original()
        else:
            self._taking = Taking.PASSING
            self._answer_as_it_came()

    def _answer_as_it_came(self) -> None:
        self.head = self.head or Head(200)
        self._out.append(self._body)  # type: ignore[arg-type]  # a copy of a large reply would double its memory
        self._body = bytearray()

    def _answer(self, status: int, body: bytes) -> None:
        self.head = self.head or Head(status, JSON_TYPE)
        self._out.append(body)

    def _deliver(self, parts: list[Part]) -> None:
        self._parts += parts

    def _close(self, closing: Closing) -> None:
        self._answer(200, dumps(self.dialect.write_reply(self._last, joined(self._parts), closing)))

    def _can_fail(self) -> bool:
        """Once padding has gone out, so has the status 200."""
        return self.head is None

    def _fail(self, failure: Failure) -> None:
        text = "".join([part.text for part in self._parts if part.kind == "text"])
        super()._fail(dataclasses.replace(failure, text=text))


def fill(reply: Reply, choice: Choice) -> None:
    """Make `choice` the attempt of `reply`."""
    reply.arrived_whole(choice.parts, ended_by_itself=choice.ending == "done")
    reply.attempt.has_side_effects = choice.has_side_effects

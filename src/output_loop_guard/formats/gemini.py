"""Gemini's `generateContent`.

The URL names the model, and says whether and how to stream. A whole reply is never asked for as a stream: Google bills
it in full after a disconnect, so little would be gained.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from ..core.attempt import Attempt
from ..core.block import Block
from ..core.follow_up import Turn
from ..core.part import Ending, Kind, Part, joined, outputs
from ..core.transcript import Aside, Entry, Human, ToolResult
from . import frames
from .body import Appended, Body, Changes, Path
from .dialect import MARKER, Choice, Closing, Dialect, Failure, Fields, Reader, Usage, Writer
from .json_array import ArrayFramer, element_of
from .jsonio import Json, arguments_text, count, dumps, objects, result_text, section, string

_SIGNATURE = "thoughtSignature"
_UNSIGNED = "skip_thought_signature_validator"
"""Google's stand-in for a signature. Gemini 3 refuses a history in which a step's first call has none."""
_SERVER_PARTS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_SERVER_METADATA = ("groundingMetadata", "urlContextMetadata")
_STATUS_NAMES = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED"}


class Gemini(Dialect):
    PATHS = (":generateContent", ":streamGenerateContent")
    CHOICES = "candidates"
    ERROR_STANDS_ALONE = True  # as Google's JavaScript SDK needs

    def __init__(self, body: Body, path: str) -> None:
        super().__init__(body, path)
        last = next(body.newest("contents"), None)
        if last is None:
            raise ValueError("there are no contents")
        route, _, query = path.partition("?")
        self.model, _, method = route.rpartition("/")[2].rpartition(":")
        self.streaming = method == "streamGenerateContent"
        self.sends_array = self.streaming and "alt=sse" not in query
        if self.sends_array:
            self.FRAMER, self.STREAM_TYPE = ArrayFramer, "application/json"
            self.keepalive = b"\n"
        else:
            self.keepalive = frames.encode(_chunk([]))
        self.FIELDS = Fields(
            max_tokens=[self._path("generationConfig", "maxOutputTokens")],
            temperature=[self._path("generationConfig", "temperature")],
            thinking_tokens=[self._path("generationConfig", "thinkingConfig", "thinkingBudget")],
        )
        config = section(body.get(*self._path("generationConfig")))
        self.constrained = _field(config, "responseMimeType") not in (None, "text/plain") or any(
            _field(config, name) for name in ("responseSchema", "responseJsonSchema")
        )
        self.several_choices = _field(config, "candidateCount") not in (None, 1)
        if last.get("role") == "model":
            self.note_prefill("".join([part.text for part in _parts(last) if part.kind == "text"]))
        if "AUDIO" in str(_field(config, "responseModalities")).upper():
            self.unguardable = "audio output"
        elif body.get(*self._path("toolConfig", "functionCallingConfig", "streamFunctionCallArguments")):
            self.unguardable = "calls that are streamed in parts"

    def _path(self, *names: str) -> Path:
        """The path of a field, in the spelling that the client uses. The server refuses a field that comes in both."""
        path: Path = ()
        for name in names:
            path += (_snake_case(name) if self.body.get(*path, _snake_case(name)) is not None else name,)
        return path

    def history(self) -> Iterator[Entry]:
        for content in self.body.newest("contents"):
            yield from reversed(list(self.entries(content)))

    @staticmethod
    def entries(message: Json) -> Iterator[Entry]:
        if message.get("role") == "model":
            yield from outputs(_parts(message))
            return
        given = _given_parts(message)
        results = [section(result) for part in given if (result := _field(part, "functionResponse"))]
        media = [part for part in given if _field(part, "inlineData") or _field(part, "fileData")]
        for result in results:
            response = section(result.get("response"))
            only = string(next(iter(response.values()))) if len(response) == 1 else ""
            text = result_text(only or arguments_text(response), result.get("parts") or media)
            yield ToolResult(text, string(result.get("id")), bool(response.get("error")) or None)
        text = "\n".join(filter(None, (string(part.get("text")) for part in given)))
        if text or not results:
            yield (Aside if results else Human)(text)

    def add_turns(self, turns: Sequence[Turn], *, reasoning_field: bool) -> Changes:
        roles = {"assistant": "model", "user": "user"}
        return {("contents",): Appended([{"role": roles[turn.role], "parts": [{"text": turn.text}]} for turn in turns])}

    @staticmethod
    def choices(reply: Json) -> list[Choice]:
        if reason := _block_reason(reply):
            return [Choice(parts=[], ending="done", reason=reason)]
        return [
            Choice(
                parts=_parts(section(candidate.get("content"))),
                ending=_ending(candidate.get("finishReason")),
                reason=candidate.get("finishReason"),
                has_side_effects=_has_side_effects(candidate),
            )
            for candidate in objects(reply.get("candidates"))
        ]

    @staticmethod
    def usage(reply: Json) -> Usage:
        usage = section(reply.get("usageMetadata"))
        written = sum(count(usage.get(key)) or 0 for key in ("candidatesTokenCount", "thoughtsTokenCount"))
        return Usage(count(usage.get("promptTokenCount")), written or None, usage)

    def write_reply(self, last: Json, parts: Sequence[Part], closing: Closing) -> Json:
        old = next(iter(objects(last.get("candidates"))), {})
        calls = [part for part in parts if part.kind == "tool"]
        written = [_written(part) for part in parts if part.kind != "tool"] + _signed(calls)
        ours = "MAX_TOKENS" if closing.stop == "limit" else "STOP"
        reason = ours if closing.reason in (None, "STOP", "MAX_TOKENS") else closing.reason
        # Citations and logprobs point into one attempt's text, so they are left out.
        fields = {key: old[key] for key in ("index", "safetyRatings") if key in old} | {"finishReason": reason}
        return last | _chunk(written, fields) | {"usageMetadata": _usage_object(closing.usage), MARKER: closing.marker}

    @classmethod
    def error(cls, failure: Failure) -> Json:
        status = _STATUS_NAMES.get(failure.status, "INTERNAL")
        error = {"code": failure.status, "message": failure.message, "status": status, "reason": failure.code}
        return failure.marked({"error": error | {"text": failure.text} if failure.text else error})

    def reader(self, attempt: Attempt) -> Reader:
        return _Reader(attempt, in_array=self.sends_array)

    def writer(self, frames: Sequence[bytes], blocks: Sequence[Block]) -> Writer:
        return _Writer(self, frames)


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def _field(holder: Json, name: str) -> Any:
    """Requests may spell a field in either way."""
    return holder.get(name, holder.get(_snake_case(name)))


def _given_parts(content: Json) -> list[Json]:
    parts = content.get("parts")
    return [parts] if isinstance(parts, dict) else objects(parts)


def _part(given: Json) -> Part:
    if call := section(_field(given, "functionCall")):
        name, call_id = string(call.get("name")), string(call.get("id"))
        return Part("tool", arguments_text(call.get("args")), name, call_id, native=given)
    if "text" in given or given.keys() <= {"thought", _SIGNATURE}:
        return Part("reasoning" if given.get("thought") else "text", string(given.get("text")), last=False)
    return Part("other", native=given)


def _parts(content: Json) -> list[Part]:
    parts: list[Part] = []
    for given in _given_parts(content):
        parts.append(_part(given))
        _sign_first_call(given, next((part.native for part in parts if part.kind == "tool"), None))
    return joined(parts)


def _sign_first_call(given: Json, first_call: Json | None) -> None:
    """A call's signature may come late, on empty text. The signature on real text is optional, and a cut drops it."""
    if first_call and _SIGNATURE in given and not given.get("text") and "functionCall" not in given:
        first_call.setdefault(_SIGNATURE, given[_SIGNATURE])


def _written(part: Part) -> Json:
    if part.call_id and (call := section(part.native.get("functionCall"))):
        return section(part.native) | {"functionCall": call | {"id": part.call_id}}
    if part.native:
        return section(part.native)
    return {"text": part.text} | ({"thought": True} if part.kind == "reasoning" else {})


def _signed(calls: Sequence[Part]) -> list[Json]:
    """Only an attempt's first call is signed, and a cut may have taken that one away."""
    written = list(map(_written, calls))
    if any(_SIGNATURE in call for call in written):
        written[0] = {_SIGNATURE: _UNSIGNED} | written[0]
    return written


def _chunk(parts: list[Json], fields: Json | None = None) -> Json:
    """The SDK's chat forgets a turn in which any chunk has no parts."""
    content = {"role": "model", "parts": parts or [{"text": ""}]}
    return {"candidates": [{"content": content, "index": 0} | (fields or {})]}


def _block_reason(reply: Json) -> Any:
    return section(reply.get("promptFeedback")).get("blockReason")


def _ending(reason: object) -> Ending:
    return "limit" if reason == "MAX_TOKENS" else "done"


def _has_side_effects(candidate: Json) -> bool:
    parts = _given_parts(section(candidate.get("content")))
    return any(map(candidate.get, _SERVER_METADATA)) or any(key in part for part in parts for key in _SERVER_PARTS)


def _usage_object(usage: Usage) -> Json:
    given, written = usage.input_tokens or 0, usage.output_tokens or 0
    others = {key: value for key, value in usage.native.items() if not key.endswith(("Details", "thoughtsTokenCount"))}
    return others | {"promptTokenCount": given, "candidatesTokenCount": written, "totalTokenCount": given + written}


class _TextPart(msgspec.Struct, gc=False):
    text: str = ""
    thought: bool = False


class _Content(msgspec.Struct, gc=False):
    parts: list[_TextPart] | None = None


class _Candidate(msgspec.Struct, gc=False, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None
    grounding_metadata: Any = None
    url_context_metadata: Any = None


class _Chunk(msgspec.Struct, gc=False):
    candidates: list[_Candidate] | None = None


_DECODER = msgspec.json.Decoder(_Chunk)
_OBJECT = msgspec.json.Decoder(Json)


class _Reader(Reader):
    def __init__(self, attempt: Attempt, *, in_array: bool) -> None:
        super().__init__(attempt)
        self._decode = element_of if in_array else frames.decode

    def read(self, frame: bytes) -> None:
        """The usual frame adds one piece of text. The first is read in full too, for the size of the prompt."""
        chunk = self._decode(frame, _DECODER)
        candidate = chunk.candidates[0] if chunk and chunk.candidates and self.attempt.current else None
        if candidate and candidate.content and (parts := candidate.content.parts) and len(parts) == 1:
            says_more = candidate.finish_reason or candidate.grounding_metadata or candidate.url_context_metadata
            if parts[0].text and not says_more:
                kind: Kind = "reasoning" if parts[0].thought else "text"
                self.attempt.add(kind, kind, parts[0].text)
                return
        self._read_in_full(_payload(frame))

    def _read_in_full(self, chunk: Json) -> None:
        attempt, candidate = self.attempt, next(iter(objects(chunk.get("candidates"))), {})
        if "usageMetadata" in chunk:
            self.usage = Gemini.usage(chunk)
        for given in _given_parts(section(candidate.get("content"))):
            part = _part(given)
            if part.native:
                attempt.add_whole(part)
            elif part.text:
                attempt.add(part.kind, part.kind, part.text)
            _sign_first_call(given, attempt.calls[0].native if attempt.calls else None)
        attempt.has_side_effects |= _has_side_effects(candidate)
        if error := chunk.get("error"):
            self.end_in_error(error)
        elif reason := candidate.get("finishReason") or _block_reason(chunk):
            self.reason = reason
            attempt.end(_ending(reason))


def _payload(frame: bytes) -> Json:
    """An event, an element of an array, or an error, which comes as bare JSON among events too."""
    return frames.payload(frame) or element_of(frame, _OBJECT) or {}


class _Writer(Writer):
    def __init__(self, dialect: Gemini, sent: Sequence[bytes]) -> None:
        self._dialect = dialect
        first = _payload(sent[0]) if sent else {}
        self._head: Json = {key: first[key] for key in ("modelVersion", "responseId", "createTime") if key in first}
        self._separator = b"," if sent else b"["
        self._calls: list[Part] = []

    def write(self, part: Part) -> bytes:
        if part.kind == "tool":  # they leave together, in the last chunk
            self._calls.append(part)
            return b""
        return self._encode(self._head | _chunk([_written(part)])) if part.text or part.native else b""

    def end(self, closing: Closing) -> bytes:
        return self._encode(self._dialect.write_reply(self._head, self._calls, closing), is_last=True)

    def fail(self, failure: Failure) -> bytes:
        """As the server does, this ends events with bare JSON. The JavaScript SDK ignores an error in an event."""
        error = Gemini.error(failure)
        return self._encode(error, is_last=True) if self._dialect.sends_array else dumps(error) + b"\n"

    def _encode(self, chunk: Json, *, is_last: bool = False) -> bytes:
        if not self._dialect.sends_array:
            return b"data: %s\r\n\r\n" % dumps(chunk)
        separator, self._separator = self._separator, b","
        return separator + dumps(chunk) + (b"]" if is_last else b"\r\n")

"""Anthropic Messages."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping

import msgspec

from ...conversation import Role
from ...detect import Channel
from .. import sse
from ..body import Body
from ..dialect import ERROR_TYPE, NOTHING, BrokenReply, Dialect, Json, Reading, Retry, text_of


class _Delta(msgspec.Struct, gc=False):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Block(msgspec.Struct, gc=False):
    type: str
    name: str = ""
    text: str = ""
    thinking: str = ""


class _Event(msgspec.Struct, gc=False):
    type: str
    index: int = 0
    delta: _Delta | None = None
    content_block: _Block | None = None


_DECODER = msgspec.json.Decoder(_Event)
_CHANNELS: dict[str, Channel] = {
    "text": "text",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
    "tool_use": "tool",
}
_TEXT_FIELDS = ("text", "thinking", "partial_json")
_MIN_THINKING_TOKENS = 1024


class Messages(Dialect):
    PATH = "/messages"
    KEEPALIVE = b'event: ping\ndata: {"type": "ping"}\n\n'

    def __init__(self, body: Body) -> None:
        super().__init__(body)
        self.wants_document = bool(body.section("output_config").get("format") or body.get("output_format"))
        # What the client has.
        self.started = False
        self.blocks = 0
        self.open_type: str | None = None
        self.current = -1  # the upstream's index of the client's open block
        self.begin_attempt()

    @classmethod
    def error(cls, message: str, code: str, kind: str = ERROR_TYPE) -> Json:
        return {"type": "error", "error": {"type": kind, "message": message, "code": code}}

    @staticmethod
    def inputs(message: Json) -> Iterator[tuple[Role, str]]:
        if message.get("role") == "user":
            yield "user", text_of(content := message.get("content"))
            for part in reversed(content) if isinstance(content, list) else ():
                if isinstance(part, dict) and part.get("type") == "tool_result":
                    yield "tool", text_of(part.get("content"))

    def streaming_changes(self) -> Json:
        return {"stream": True}

    def retry_request(self, retry: Retry, changes: Json) -> bytes:
        rung, body = retry.rung, self.body
        ladder: Json = {"temperature": (value := rung.temperature(body.get("temperature"))) and min(value, 1.0)}
        if effort := rung.effort(body.section("output_config").get("effort")):
            ladder["output_config"] = body.section("output_config") | {"effort": effort}
        if rung.less_thinking and body.section("thinking").get("budget_tokens"):
            ladder["thinking"] = body.section("thinking") | {"budget_tokens": _MIN_THINKING_TOKENS}
        changes = changes | {key: value for key, value in ladder.items() if value and key not in retry.refused}
        last = next(body.newest_messages(), {})
        prefilled = last.get("role") == "assistant"
        text = text_of(last.get("content")) * prefilled + retry.text
        content = [{"type": "text", "text": text if text.strip() else "…"}]
        if retry.reasoning and "signature" not in retry.refused:
            content.insert(0, {"type": "thinking", "thinking": retry.reasoning})
        turns: list[Json] = [{"role": "assistant", "content": content}]
        if retry.notice is not None:
            turns.append({"role": "user", "content": retry.notice})
        return body.changed(changes, turns, drop_last=prefilled)

    def begin_attempt(self) -> None:
        self._channels: dict[int, Channel] = {}
        self.current = -1
        self._resumable = self.open_type == "text"
        self._text_index: int | None = None  # a text block is started only once it has text: APIs reject an empty one

    def read(self, frame: bytes) -> Reading:
        event = sse.decode(frame, _DECODER)
        if event is None:
            return NOTHING
        kind, index, delta = event.type, event.index, event.delta
        if kind == "content_block_delta":
            if delta and (channel := self._channels.get(index)):
                return ((index, channel, delta.text or delta.thinking or delta.partial_json or ""),), None, None
        elif kind == "content_block_start" and (block := event.content_block):
            known = {"blocks": index + 1, "open_type": block.type, "current": index}
            if block.type not in _CHANNELS:
                self.server_acted = True
                return (), known, None
            self._channels[index] = channel = _CHANNELS[block.type]
            self.tool_names[index] = block.name
            return ((index, channel, block.text or block.thinking),), known, None
        elif kind == "content_block_stop":
            return (), {"open_type": None}, None
        elif kind == "message_start":
            return (), {"started": True}, None
        elif kind == "message_delta" and delta and delta.stop_reason:
            return (), None, "limit" if delta.stop_reason == "max_tokens" else "done"
        elif kind == "error":
            return (), None, "error"
        return NOTHING

    def write(self, frame: bytes, texts: Mapping[Hashable, str], *, cut: bool) -> bytes:
        event = sse.payload(frame)
        if event is None or sse.decode(frame, _DECODER) is None:
            return frame
        kind, index = event["type"], event.get("index", 0)
        if kind == "message_start":
            was_started, self.started = self.started, True
            return b"" if was_started else frame
        if kind in ("message_delta", "message_stop"):
            return b"" if cut else self._close() + frame
        if kind == "content_block_stop":
            return b""  # sent before whatever comes next, since more text may follow
        if kind not in ("content_block_start", "content_block_delta"):
            return frame
        if index in self._channels and index not in texts:
            return b""
        if kind == "content_block_start":
            block = event.get("content_block") or {}
            if block.get("type") != "text":
                return self._open(index, block)
            self._text_index = index
            return self.write_text(texts[index])
        delta = event.get("delta") or {}
        if "text" in delta:
            return self.write_text(texts.get(index, ""))
        if index != self.current:
            return (
                self._open(index, {"type": "text", "text": ""}) + self._delta(delta)
                if index == self._text_index
                else b""
            )
        return self._delta(delta | {name: texts[index] for name in _TEXT_FIELDS if name in delta and index in texts})

    def write_text(self, text: str) -> bytes:
        if not text:
            return b""
        index = self.current if self._text_index is None else self._text_index
        continues = self.open_type == "text" and (self._resumable or index == self.current)
        start = b"" if continues else self._open(index, {"type": "text", "text": ""})
        self.current, self._resumable = index, False
        return start + self._delta({"type": "text_delta", "text": text})

    def write_end(self, *, called: bool, output_tokens: int) -> bytes:
        delta = {"stop_reason": "tool_use" if called else "end_turn", "stop_sequence": None}
        usage = {"output_tokens": output_tokens}
        return self._close() + _event("message_delta", delta=delta, usage=usage) + _event("message_stop")

    def write_error(self, error: Json) -> bytes:
        # Claude Code sends the whole request again unless it has a finished block.
        shown = b"" if self.blocks or not self.started else self.write_text(f"[{error['error']['message']}]")
        return shown + self._close() + sse.encode(error, "error")

    def _open(self, index: int, block: Json) -> bytes:
        frames = self._close() + _event("content_block_start", index=self.blocks, content_block=block)
        self.blocks += 1
        self.open_type, self.current, self._resumable = block.get("type", ""), index, False
        return frames

    def _delta(self, delta: Json) -> bytes:
        return _event("content_block_delta", index=self.blocks - 1, delta=delta)

    def _close(self) -> bytes:
        was_open, self.open_type = self.open_type, None
        return b"" if was_open is None else _event("content_block_stop", index=self.blocks - 1)

    def assemble(self, payloads: Iterable[Json]) -> Json:
        message: Json = {}
        blocks: dict[int, Json] = {}
        parts: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        for event in payloads:
            match event.get("type"):
                case "error":
                    raise BrokenReply(event)
                case "message_start":
                    message = event["message"]
                case "content_block_start":
                    blocks[event["index"]] = event["content_block"]
                case "content_block_delta" if "citation" in event["delta"]:
                    block = blocks[event["index"]]
                    block["citations"] = [*(block.get("citations") or ()), event["delta"]["citation"]]
                case "content_block_delta":
                    for name, text in event["delta"].items():
                        if name != "type" and isinstance(text, str):
                            parts[event["index"], name].append(text)
                case "message_delta":
                    usage = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                    message |= {name: value for name, value in event.items() if name not in ("type", "delta", "usage")}
                    message |= event["delta"] | {"usage": (message.get("usage") or {}) | usage}
        if not message.get("stop_reason"):
            raise BrokenReply
        for (index, name), texts in parts.items():
            if name != "partial_json":
                blocks[index][name] = (blocks[index].get(name) or "") + "".join(texts)
            elif any(texts):
                try:
                    blocks[index]["input"] = json.loads("".join(texts))
                except ValueError:
                    if message["stop_reason"] != "max_tokens":
                        raise
        return message | {"content": list(blocks.values())}


def _event(kind: str, **fields: object) -> bytes:
    return sse.encode({"type": kind, **fields}, kind)

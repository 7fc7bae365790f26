"""DeepSeek Harness's messages and stream chunks, to and from the transcript's entries.

A message has the same shape in a model call and in the session log. A stream is a series of chunks: `block-start`,
deltas and `block-end` for each block, then `usage` and `finish`. The block in a `block-end` replaces its deltas.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from ..core.transcript import Aside, Entry, Human, Output, ToolResult
from ..detect import Channel

Json = dict[str, Any]

GUARD_SOURCE = "output-loop-guard"
"""The `source.kind` of the guard's own notices."""
REMINDER_SOURCE = "repeat-tool-reminder"
"""The `source.kind` of the reminder that DSH itself gives after equal calls in a row."""
GOAL_SOURCE = "goal"
"""The `source.kind` of the message that starts each round of a goal."""
HUMAN_SOURCES = ("user", "user-question-reply")
ERROR_CODE = "OUTPUT_LOOP"
"""The code of the error with which the guard ends a turn."""

CHANNELS: Mapping[str, Channel] = {"text": "text", "reasoning": "reasoning", "tool-call": "tool"}
"""The channel of each type of block that a model writes."""
BLOCK_TYPES: Mapping[Channel, str] = {channel: kind for kind, channel in CHANNELS.items()}


def source_of(message: Json) -> str:
    """Who made a message: `user`, `model`, `tool`, `goal`, or the name of a plugin. Old logs leave out `user`."""
    return str((message.get("source") or {}).get("kind", "user"))


def read_message(message: Json, role: str | None = None) -> Iterator[Entry]:
    """Yield the entries of one message, in order. Pass `role` where an old log states it outside the message."""
    role = role or message.get("role")
    content = message.get("content") or []
    if role == "assistant":
        signatures = _signatures(message)
        for position, block in enumerate(content):
            if block["type"] in CHANNELS:
                yield read_block(block, signatures.get(position, ""))
    elif role == "tool" or source_of(message) == "tool":
        # Old logs wrap the result in a `tool-result` block.
        for result in [block for block in content if block["type"] == "tool-result"] or [message]:
            call_id = result.get("toolCallId") or result.get("callId") or ""
            yield ToolResult(_text_of(result.get("content") or []), call_id, result.get("isError"))
    elif role == "user" and source_of(message) in HUMAN_SOURCES:
        yield Human(_text_of(content))
    else:
        yield Aside(_text_of(content))


def read_block(block: Json, signature: str = "") -> Output:
    """Read a block whose type is in `CHANNELS`."""
    if block["type"] == "tool-call":
        return Output("tool", block.get("arguments") or "", block.get("name") or "", block.get("id") or "")
    return Output(CHANNELS[block["type"]], block.get("text") or "", signature=signature)


def read_delta(chunk: Json) -> Output:
    """Read the piece of a block that a `text-delta`, `reasoning-delta` or `tool-call-delta` chunk carries."""
    if chunk["type"] == "tool-call-delta":
        return Output("tool", chunk["argumentsDelta"], chunk.get("name") or "", chunk.get("id") or "")
    return Output(CHANNELS[chunk["type"].removesuffix("-delta")], chunk["text"])


def was_cut(streamed: Output, ended: Json) -> bool:
    """Whether the guard cut a block, given its joined deltas and the block in its `block-end`.

    The guard ends a block that it cuts with less text than was streamed, and ends a call that must not run as text.
    DSH alone does neither, although it may respell a call's arguments.
    """
    if streamed.channel == "tool":
        return bool(ended["type"] != "tool-call")
    return len(ended.get("text") or "") < len(streamed.text)


def write_block(output: Output) -> Json:
    if output.channel == "tool":
        return {"type": "tool-call", "id": output.call_id, "name": output.name, "arguments": output.text}
    return {"type": BLOCK_TYPES[output.channel], "text": output.text}


def write_delta(index: int, piece: Output) -> Json:
    if piece.channel == "tool":
        call = {"id": piece.call_id, "name": piece.name, "argumentsDelta": piece.text}
        return {"type": "tool-call-delta", "index": index, **call}
    return {"type": f"{BLOCK_TYPES[piece.channel]}-delta", "index": index, "text": piece.text}


def write_notice(text: str, summary: str) -> Json:
    """A message from the guard to the model, but for its `id`. The web UI shows `summary` under Trajectory."""
    source = {"kind": GUARD_SOURCE, "form": "notice", "summary": summary}
    return {"role": "user", "content": [{"type": "text", "text": text}], "source": source}


def write_reply(reasoning: str, text: str, provider: str, model: str) -> Json:
    """A message of the model's, but for its `id`."""
    content = [write_block(output) for output in (Output("reasoning", reasoning), Output("text", text)) if output.text]
    return {"role": "assistant", "content": content, "source": {"kind": "model", "provider": provider, "model": model}}


def _signatures(message: Json) -> dict[int, str]:
    """The signatures on a reply's reasoning, by the position of their block."""
    replay = (message.get("source") or {}).get("replayState") or {}
    if (replay.get("response") or {}).get("api") == "openai-completions":
        return {}  # there the field holds the name under which reasoning is sent back
    entries = enumerate(replay.get("blocks") or ())
    return {position: entry.get("signature") or entry.get("thinkingSignature") or "" for position, entry in entries}


def _text_of(content: list[Json]) -> str:
    """An image or a file stands as its reference, so that two different screenshots are two different results."""
    return "\n".join(block["text"] if "text" in block else str(block) for block in content)

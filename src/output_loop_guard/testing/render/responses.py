"""OpenAI Responses."""

import itertools
from collections.abc import Iterator
from typing import Any

from ..script import Api, Pieces, Reasoning, Reply, Request, Text, ToolCall, Turn
from .common import INPUT_TOKENS, event, text_of, tokens

Json = dict[str, Any]


def events(reply: Reply, request: Request, pieces: Pieces) -> Iterator[bytes]:
    numbers = itertools.count()

    def send(kind: str, **fields: object) -> bytes:
        return event(f"response.{kind}", **fields, sequence_number=next(numbers))

    yield send("created", response=_response(request, "in_progress", []))
    yield send("in_progress", response=_response(request, "in_progress", []))
    output = []
    for index, block in enumerate(reply.blocks):
        opened = _opened_item(request, index, block)
        yield send("output_item.added", output_index=index, item=opened)
        place: Json = {"item_id": opened["id"], "output_index": index}
        extras: Json = {}
        if isinstance(block, ToolCall):
            part_kind, text_kind = "", "function_call_arguments"
        elif isinstance(block, Reasoning) and block.summary:
            part_kind, text_kind = "reasoning_summary_part", "reasoning_summary_text"
            place["summary_index"] = 0
        else:
            part_kind, text_kind = "content_part", _part(block, "")["type"]
            place["content_index"] = 0
            extras = {} if isinstance(block, Reasoning) else {"logprobs": []}
        if part_kind:
            yield send(f"{part_kind}.added", **place, part=_part(block, ""))
        written = []
        for piece in pieces(block):
            written.append(piece)
            yield send(f"{text_kind}.delta", **place, delta=piece, **extras)
        text = "".join(written)
        if isinstance(block, ToolCall):
            yield send(f"{text_kind}.done", **place, name=block.name, arguments=text)
        else:
            yield send(f"{text_kind}.done", **place, text=text, **extras)
            yield send(f"{part_kind}.done", **place, part=_part(block, text))
        output.append(_finished_item(reply, request, index, text))
        yield send("output_item.done", output_index=index, item=output[-1])
    yield send(_status(reply), response=_response(request, _status(reply), output))


def body(reply: Reply, request: Request, pieces: Pieces) -> Json:
    output = [_finished_item(reply, request, index, "".join(pieces(block))) for index, block in enumerate(reply.blocks)]
    return _response(request, _status(reply), output)


def _status(reply: Reply) -> str:
    return "incomplete" if reply.truncated else "completed"


def _response(request: Request, status: str, output: list[Json]) -> Json:
    asked = request.body
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": tokens(request),
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + tokens(request),
    }
    return {
        "id": f"resp_{request.index}",
        "object": "response",
        "created_at": 1,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        **{key: asked.get(key) for key in ("model", "max_output_tokens", "previous_response_id", "temperature")},
        "output": output,
        "parallel_tool_calls": True,
        "store": asked.get("store") is not False,
        "tool_choice": "auto",
        "tools": [],
        "usage": None if status == "in_progress" else usage,
    }


def _part(block: Text, text: str) -> Json:
    if isinstance(block, Reasoning):
        return {"type": "summary_text" if block.summary else "reasoning_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": []}


def _opened_item(request: Request, index: int, block: Text) -> Json:
    serial = f"{request.index}_{index}"
    item: Json
    if isinstance(block, ToolCall):
        call = {"call_id": f"call_{serial}", "name": block.name, "arguments": ""}
        item = {"type": "function_call", "id": f"fc_{serial}", **call}
    elif isinstance(block, Reasoning):
        item = {"type": "reasoning", "id": f"rs_{serial}", "summary": [], "content": []}
    else:
        item = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": []}
    return item | {"status": "in_progress"}


def _finished_item(reply: Reply, request: Request, index: int, text: str) -> Json:
    block = reply.blocks[index]
    item = _opened_item(request, index, block)
    item["status"] = _status(reply) if index == len(reply.blocks) - 1 else "completed"
    if isinstance(block, ToolCall):
        return item | {"arguments": text}
    if not isinstance(block, Reasoning):
        return item | {"content": [_part(block, text)]}
    if block.signature and "reasoning.encrypted_content" in (request.body.get("include") or ()):
        item["encrypted_content"] = block.signature
    return item | {"summary" if block.summary else "content": [_part(block, text)]}


def _turns(body: Any) -> Iterator[Turn]:
    items = body.get("input") or ()
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type") in ("function_call_output", "custom_tool_call_output"):
            yield Turn("tool", text_of(item["output"]))
        elif "role" in item:
            yield Turn(item["role"], text_of(item.get("content")))


API = Api(
    name="responses",
    path_endings=("/responses",),
    turns=_turns,
    max_tokens=lambda body: body.get("max_output_tokens"),
    events=events,
    body=body,
)

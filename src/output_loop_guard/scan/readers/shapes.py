"""Tells which API a saved message or reply comes from. A live host knows that from the URL, but a file does not say."""

from collections.abc import Iterable

from ...core.transcript import Entry
from ...formats.chat import Chat
from ...formats.completions import Completions
from ...formats.dialect import Dialect
from ...formats.gemini import Gemini
from ...formats.jsonio import Json, objects, section
from ...formats.messages import Messages
from ...formats.ollama import OllamaChat, OllamaGenerate
from ...formats.responses import Responses

_MODEL_ROLES = ("assistant", "model")
_ROLES = (*_MODEL_ROLES, "user", "human", "system", "developer", "tool", "function")
_SHAREGPT_ROLES = {"gpt": "assistant", "function_call": "assistant", "observation": "tool"}
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "redacted_thinking")
_RESPONSES_ITEMS = ("reasoning", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")


def first_of(value: object) -> Json:
    """The first item of a list, if that is an object."""
    return section(value[0]) if isinstance(value, list) and value else {}


def is_message(row: Json) -> bool:
    if "role" in row:
        return row["role"] in _ROLES and ("content" in row or "tool_calls" in row or "parts" in row)
    if "type" in row:
        return row["type"] in _RESPONSES_ITEMS and ("call_id" in row or "summary" in row)
    return "from" in row and "value" in row


def entries_of(message: Json) -> Iterable[Entry]:
    """Chat's reader takes all that the APIs have in common, so another is needed only for what is its own."""
    if "parts" in message:
        return Gemini.entries(message)
    if message.get("type") in _RESPONSES_ITEMS:
        return Responses.entries(message)
    if "thinking" in message:
        return OllamaChat.entries(message)
    if "from" in message and "value" in message:  # ShareGPT, the usual form of generated training data
        message = {"role": _SHAREGPT_ROLES.get(message["from"], message["from"]), "content": message["value"]}
    blocks = objects(message.get("content"))
    if any(block.get("type") in _MESSAGES_BLOCKS or isinstance(block.get("thinking"), str) for block in blocks):
        return Messages.entries(message)
    return Chat.entries(message)


def dialect_of(row: Json, *, has_output: bool) -> type[Dialect] | None:
    """The API of which `row` is a whole reply, if it is one. `has_output`: it has a field named as output."""
    if "choices" in row:
        choice = first_of(row["choices"])
        if "delta" in choice:
            raise ValueError("it is a chunk of a stream, not a whole reply")
        if "message" in choice:
            return Chat
        if "text" in choice and ("finish_reason" in choice or not has_output):  # a quiz has choices with text too
            return Completions
    if "candidates" in row and "content" in first_of(row["candidates"]):
        return Gemini
    if "done" in row and "model" in row and ("message" in row or "response" in row):
        return OllamaChat if "message" in row else OllamaGenerate
    if isinstance(row.get("output"), list) and (
        row.get("object") == "response" or first_of(row["output"]).get("type") in ("message", *_RESPONSES_ITEMS)
    ):
        return Responses
    return Messages if "stop_reason" in row and isinstance(row.get("content"), list) else None


def has_reply(row: Json) -> bool:
    """Whether `row` is a whole reply of some API, or a chunk of one."""
    return "delta" in first_of(row.get("choices")) or dialect_of(row, has_output=False) is not None

"""The output items of OpenAI's Responses API, to and from the core's parts."""

from dataclasses import dataclass
from uuid import uuid4

from ..core.part import Kind, Part
from .jsonio import Json, arguments_text, objects, section, string


@dataclass(frozen=True, slots=True)
class Form:
    """One way in which an item holds text. It has a list of pieces, which the API calls parts."""

    type: str
    text_events: str
    part_events: str = "content_part"
    list_key: str = "content"
    text_key: str = "text"

    def piece(self, text: str) -> Json:
        return {"type": self.type, self.text_key: text} | ({"annotations": []} if self is ANSWER else {})


ANSWER = Form("output_text", "output_text")
REFUSAL = Form("refusal", "refusal", text_key="refusal")
RAW_REASONING = Form("reasoning_text", "reasoning_text")
SUMMARY = Form("summary_text", "reasoning_summary_text", "reasoning_summary_part", "summary")
FORMS = {form.type: form for form in (ANSWER, REFUSAL, RAW_REASONING, SUMMARY)}

STREAMED_CALLS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
"""For each type of call whose text comes in deltas: the key of that text, and the name of its events."""
DELTAS: dict[str, tuple[Json, Form | None]] = {
    f"response.{form.text_events}.delta": (
        ({"type": "reasoning"}, form) if form in (RAW_REASONING, SUMMARY) else ({"type": "message"}, None)
    )
    for form in FORMS.values()
} | {f"response.{events}.delta": ({"type": name}, None) for name, (_, events) in STREAMED_CALLS.items()}
"""For each event that adds text: the item that it implies if none was announced, and the form if it is reasoning."""
_WITHOUT_SIDE_EFFECTS = ("reasoning", "compaction", "mcp_list_tools")


def kind_of(item: Json) -> Kind:
    """A call with a `call_id` is the client's to run. The server's own calls have none."""
    name = string(item.get("type") or "message")
    if name == "message":
        return "text"
    if name == "reasoning":
        return "other" if is_hidden(item) else "reasoning"
    return "tool" if name in STREAMED_CALLS or (name.endswith("_call") and item.get("call_id")) else "other"


def has_side_effects(item: Json) -> bool:
    """An item that is not known is taken for the work of a server-side tool, which must not be done twice."""
    return kind_of(item) == "other" and item.get("type") not in _WITHOUT_SIDE_EFFECTS


def is_hidden(item: Json) -> bool:
    """Encrypted reasoning is not judged: we see only another model's summary, and a cut item could not be replayed.

    Ollama puts its plain reasoning in that field, and again in the summary.
    """
    sealed = item.get("encrypted_content")
    return item.get("type") == "reasoning" and bool(sealed) and not item.get("content") and sealed != text_in(item)


def text_in(item: Json) -> str:
    """The text of a message or of reasoning."""
    content = item.get("content") or item.get("summary")
    return string(content) or "".join([string(piece.get("text") or piece.get("refusal")) for piece in objects(content)])


def part_of(item: Json) -> Part:
    kind = kind_of(item)
    if kind != "tool":
        return Part(kind, "" if kind == "other" else text_in(item), native=item)
    given = next((item[key] for key in ("arguments", "input", "action", "operation") if item.get(key) is not None), "")
    name = string(item.get("name") or item.get("type"))
    return Part(kind, arguments_text(given), name, string(item.get("call_id")), native=item)


def new_item(kind: Kind) -> Json:
    """An empty message, or empty reasoning."""
    if kind == "text":
        return {"type": "message", "id": own_id("msg"), "role": "assistant", "status": "in_progress", "content": []}
    return {"type": "reasoning", "id": own_id("rs"), "status": "in_progress", "summary": [], "content": []}


def item_of(part: Part) -> Json:
    """A whole part as a finished item."""
    native = section(part.native)
    if part.kind == "other":
        return native
    if part.kind == "tool":
        call = native | {"id": own_id(string(native.get("id")).partition("_")[0][:4] or "fc"), "status": "completed"}
        call |= {"call_id": part.call_id} if part.call_id else {}
        streamed = STREAMED_CALLS.get(string(native.get("type")))
        return call | {streamed[0]: part.text} if streamed else call
    content = native.get("content") if text_in(native) == part.text else None  # which keeps its citations
    piece = (ANSWER if part.kind == "text" else RAW_REASONING).piece(part.text)
    return new_item(part.kind) | {"status": "completed", "content": content or [piece]}


def own_id(prefix: str) -> str:
    """OpenAI refuses one of its own ids in a history that lacks the items which first stood around it."""
    return f"{prefix}_{uuid4().hex}"


class Places:
    """Numbers the items of one stream, and finds the one that an event is about.

    Neither name for an item can be trusted alone. llama.cpp sends no `output_index`, and no `id` for a call. Ollama
    gives a call the index of the message before it. Some gateways change the id in every event.
    """

    def __init__(self) -> None:
        self.count = 0
        self._by_name: dict[str | int, int] = {}

    def find(self, item_id: str, index: int | None) -> int | None:
        place = self._by_name.get(item_id)
        if place is None and index is not None:
            return self._by_name.get(index)
        return self.count - 1 if place is None and self.count and not item_id else place

    def add(self, item_id: str, index: int | None) -> int:
        self._by_name |= {name: self.count for name in (item_id or None, index) if name is not None}
        self.count += 1
        return self.count - 1


def id_in(event: Json) -> str:
    item = section(event.get("item"))
    return string(event.get("item_id") or item.get("id") or item.get("call_id"))

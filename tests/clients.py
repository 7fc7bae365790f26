"""Each API's official client behind one function, `ask`, which returns the same `Answer` for all of them."""

import contextlib
import json
import re
import warnings
from dataclasses import dataclass

import anthropic
import httpx
import httpx2
import ollama
import openai
from google import genai

PATHS = {
    "chat": "/v1/chat/completions",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
    "ollama": "/api/chat",
    "generate": "/api/generate",
    "completions": "/v1/completions",
    "gemini": "/v1beta/models/m:streamGenerateContent?alt=sse",
}
DIALECTS = tuple(PATHS)
PROMPT_ONLY = ("generate", "completions")
"""These have neither a history nor tool calls."""
API_ERRORS = (openai.APIError, anthropic.APIError, ollama.ResponseError, genai.errors.APIError)
KEY = "sk-test"

_STOPS = {
    **dict.fromkeys(("stop", "end_turn", "completed", "STOP"), "done"),
    **dict.fromkeys(("tool_calls", "tool_use"), "called"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "MAX_TOKENS"), "limit"),
}


@dataclass
class Answer:
    text: str
    reasoning: str
    calls: list
    """Pairs of a name and parsed arguments. Arguments that are not JSON stay a string."""
    stop: str | None
    """`done`, `called` or `limit`, or else the API's own word."""
    output_tokens: int | None
    message: object
    """The client's own object: the whole reply, or the last chunk where the client does not assemble one."""
    marker: dict | None = None
    """The `loop_guard` object. It is read from the bytes, since some clients drop fields that they do not know."""
    raw: bytes = b""


@dataclass(frozen=True)
class Used:
    """An entry for `history`: the model called a tool, and `result` came back."""

    name: str
    arguments: dict
    result: str


def ask(http, dialect, *, stream=True, model="m", prompt="Fix the import.", max_tokens=None, history=(), **fields):
    """One reply, as the official client builds it.

    `http` is a base URL, or a client of httpx or httpx2 that has one. `history` is what follows the prompt: pairs of
    a role (`user` or `assistant`) and a text, or `Used` records. `fields` go to the client's method as they are (for
    Gemini, into its `config`).
    """
    assert not (history and dialect in PROMPT_ONLY), f"{dialect} has no history"
    with contextlib.ExitStack() as stack:
        if isinstance(http, str):
            http = stack.enter_context(httpx2.Client(base_url=http, timeout=30))
        link = _Link(http)
        answer = _CLIENTS[dialect](link, stream, model, [("user", prompt), *history], max_tokens, fields)
    answer.stop = _STOPS.get(answer.stop, answer.stop)
    if answer.stop == "done" and answer.calls and dialect not in ("chat", "messages"):
        answer.stop = "called"  # these APIs have no word for it
    answer.raw = b"".join(link.received)
    answer.marker = _marker(answer.raw.decode(errors="replace"))
    return answer


class _Link:
    """Carries an SDK's requests over the test's HTTP client, whichever library each uses, and keeps the reply."""

    def __init__(self, http):
        self.http, self.url, self.received = http, str(http.base_url).rstrip("/"), []

    def transport(self, library):
        def send(request):
            headers = request.headers.multi_items()
            outgoing = self.http.build_request(
                request.method, str(request.url), headers=headers, content=request.content
            )
            response = self.http.send(outgoing, stream=True)
            received = self.received = []

            class Stream(library.SyncByteStream):
                def __iter__(self):
                    for chunk in response.iter_bytes():
                        received.append(chunk)
                        yield chunk

                def close(self):
                    response.close()

            headers = [pair for pair in response.headers.multi_items() if pair[0] != "content-encoding"]
            return library.Response(response.status_code, headers=headers, stream=Stream())

        return library.MockTransport(send)

    def client(self):
        return httpx2.Client(transport=self.transport(httpx2))

    def openai(self):
        return openai.OpenAI(base_url=self.url + "/v1", api_key=KEY, http_client=self.client())


def _marker(text):
    found = list(re.finditer(r'(?<!\\)"loop_guard":\s*', text))
    return json.JSONDecoder().raw_decode(text, found[-1].end())[0] if found else None


def _parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def _given(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def _history(turns, used, said=lambda role, text: {"role": role, "content": text}):
    """The API's list of messages. `used` gives the messages for one tool call and its result."""
    return [
        message
        for position, turn in enumerate(turns)
        for message in (used(turn, f"call_{position}") if isinstance(turn, Used) else [said(*turn)])
    ]


def _chat(link, stream, model, turns, max_tokens, fields):
    def used(step, call_id):
        function = {"name": step.name, "arguments": json.dumps(step.arguments)}
        return [
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": step.result},
        ]

    request = _given(model=model, messages=_history(turns, used), max_tokens=max_tokens) | fields
    chat = link.openai().chat.completions
    if stream:
        with chat.stream(**{"stream_options": {"include_usage": True}} | request) as events:
            reply = events.until_done().current_completion_snapshot  # the final completion raises at a token limit
    else:
        reply = chat.create(**request)
    choice = reply.choices[0]
    assert choice.message.role == "assistant"
    calls = [(call.function.name, _parsed(call.function.arguments)) for call in choice.message.tool_calls or ()]
    thought = getattr(choice.message, "reasoning_content", None) or getattr(choice.message, "reasoning", None) or ""
    tokens = reply.usage and reply.usage.completion_tokens
    return Answer(choice.message.content or "", thought, calls, choice.finish_reason, tokens, reply)


def _messages(link, stream, model, turns, max_tokens, fields):
    def used(step, call_id):
        call = {"type": "tool_use", "id": call_id, "name": step.name, "input": step.arguments}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": step.result}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]

    # This API demands a limit. With a time-out of its own, the client accepts a high one for a whole reply too.
    request = {"model": model, "messages": _history(turns, used), "max_tokens": max_tokens or 64_000} | fields
    messages = anthropic.Anthropic(base_url=link.url, api_key=KEY, http_client=link.client(), timeout=30).messages
    if stream:
        with messages.stream(**request) as events:
            reply = events.get_final_message()
    else:
        reply = messages.create(**request)
    text = "".join(block.text for block in reply.content if block.type == "text")
    thought = "".join(block.thinking for block in reply.content if block.type == "thinking")
    calls = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    return Answer(text, thought, calls, reply.stop_reason, reply.usage.output_tokens, reply)


def _responses(link, stream, model, turns, max_tokens, fields):
    def used(step, call_id):
        return [
            {"type": "function_call", "call_id": call_id, "name": step.name, "arguments": json.dumps(step.arguments)},
            {"type": "function_call_output", "call_id": call_id, "output": step.result},
        ]

    request = _given(model=model, input=_history(turns, used), max_output_tokens=max_tokens) | fields
    responses = link.openai().responses
    if stream:
        with responses.stream(**request) as accumulator:
            events = list(accumulator)
        assert events[-1].type in ("response.completed", "response.incomplete", "response.failed"), events[-1]
        reply = events[-1].response
    else:
        reply = responses.create(**request)
    if reply.error:
        raise openai.APIError(reply.error.message, httpx2.Request("POST", link.url), body=reply.error.model_dump())
    thoughts = [item for item in reply.output if item.type == "reasoning"]
    thought = "".join(part.text for item in thoughts for part in [*item.summary, *(item.content or ())])
    calls = [(item.name, _parsed(item.arguments)) for item in reply.output if item.type == "function_call"]
    if stream:
        _check_views_agree(events, reply, thought)
    stop = reply.incomplete_details.reason if reply.incomplete_details else reply.status
    return Answer(reply.output_text, thought, calls, stop, reply.usage and reply.usage.output_tokens, reply)


def _check_views_agree(events, reply, thought):
    """Some agents read the deltas, some the finished items and some the final response."""

    def deltas(*kinds):
        return "".join(event.delta for event in events if event.type in [f"response.{kind}.delta" for kind in kinds])

    assert deltas("output_text") == reply.output_text
    if not any(getattr(item, "encrypted_content", None) for item in reply.output):
        assert deltas("reasoning_text", "reasoning_summary_text") == thought
    items = {event.output_index: event.item for event in events if event.type == "response.output_item.done"}
    assert [items[index].id for index in range(len(items))] == [item.id for item in reply.output]
    messages = [item for _, item in sorted(items.items()) if item.type == "message"]
    assert "".join(getattr(part, "text", "") for item in messages for part in item.content) == reply.output_text


def _ollama_chunks(link, method, stream, max_tokens, fields, **request):
    options = _given(num_predict=max_tokens) | fields.get("options", {})
    with ollama.Client(link.url, transport=link.transport(httpx)) as client:
        reply = getattr(client, method)(stream=stream, **request | fields | {"options": options or None})
        return list(reply) if stream else [reply]


def _ollama(link, stream, model, turns, max_tokens, fields):
    def used(step, _):
        return [
            {"role": "assistant", "tool_calls": [{"function": {"name": step.name, "arguments": step.arguments}}]},
            {"role": "tool", "tool_name": step.name, "content": step.result},
        ]

    chunks = _ollama_chunks(link, "chat", stream, max_tokens, fields, model=model, messages=_history(turns, used))
    messages, last = [chunk.message for chunk in chunks], chunks[-1]
    text = "".join(message.content or "" for message in messages)
    thought = "".join(message.thinking or "" for message in messages)
    calls = [(call.function.name, call.function.arguments) for message in messages for call in message.tool_calls or ()]
    return Answer(text, thought, calls, last.done_reason, last.eval_count, last)


def _generate(link, stream, model, turns, max_tokens, fields):
    chunks = _ollama_chunks(link, "generate", stream, max_tokens, fields, model=model, prompt=turns[0][1])
    text = "".join(chunk.response or "" for chunk in chunks)
    thought = "".join(chunk.thinking or "" for chunk in chunks)
    return Answer(text, thought, [], chunks[-1].done_reason, chunks[-1].eval_count, chunks[-1])


def _completions(link, stream, model, turns, max_tokens, fields):
    """Text between `<think>` tags counts as reasoning."""
    request = _given(model=model, prompt=turns[0][1], max_tokens=max_tokens) | fields
    create = link.openai().completions.create
    usage = {"stream_options": {"include_usage": True}}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        chunks = list(create(stream=True, **usage | request)) if stream else [create(**request)]
    choices = [choice for chunk in chunks for choice in chunk.choices if choice.index == 0]
    parts = re.split(r"(?s)<think>(.*?)(?:</think>|\Z)", "".join(choice.text for choice in choices))
    tokens = chunks[-1].usage and chunks[-1].usage.completion_tokens
    return Answer("".join(parts[::2]), "".join(parts[1::2]), [], choices[-1].finish_reason, tokens, chunks[-1])


def _gemini(link, stream, model, turns, max_tokens, fields):
    def used(step, _):
        result = {"name": step.name, "response": {"output": step.result}}
        return [
            {"role": "model", "parts": [{"function_call": {"name": step.name, "args": step.arguments}}]},
            {"role": "user", "parts": [{"function_response": result}]},
        ]

    def said(role, text):
        return {"role": "model" if role == "assistant" else role, "parts": [{"text": text}]}

    config = _given(max_output_tokens=max_tokens, automatic_function_calling={"disable": True}) | fields
    request = {"model": model, "contents": _history(turns, used, said), "config": config}
    options = {"base_url": link.url, "api_version": "v1beta", "httpx_client": link.client()}
    with genai.Client(api_key=KEY, http_options=options) as client:
        models = client.models
        chunks = list(models.generate_content_stream(**request)) if stream else [models.generate_content(**request)]
    # The client's chat forgets a turn in which any chunk has no parts.
    assert all(chunk.candidates and chunk.candidates[0].content.parts for chunk in chunks)
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    text = "".join(part.text or "" for part in parts if not part.thought)
    thought = "".join(part.text or "" for part in parts if part.thought)
    calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
    reason, usage = chunks[-1].candidates[0].finish_reason, chunks[-1].usage_metadata
    tokens = usage and (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
    return Answer(text, thought, calls, reason and reason.value, tokens, chunks[-1])


_CLIENTS = {
    "chat": _chat,
    "messages": _messages,
    "responses": _responses,
    "ollama": _ollama,
    "generate": _generate,
    "completions": _completions,
    "gemini": _gemini,
}

"""The forms in which Chat servers send their calls, their errors and their endings."""

import json

import openai
import pytest
from samples import BLOCK
from wire_support import chat_reply, chat_stream, connect, pieces, run, streamed, whole

from output_loop_guard.testing import Raw, ScriptedModel

THOUGHT_LOOP = chat_stream([{"reasoning_content": BLOCK}] * 300, "length")
ENDLESS_ARGUMENTS = ['{"content": "', *["the same old words, "] * 600]
REBUILT = {"settings": {"stream_upstream": "always"}, "stream": False}


def delta(name, arguments, **fields):
    return {"tool_calls": [{"type": "function", "function": {"name": name, "arguments": arguments}, **fields}]}


CALLS = [("read", {"x": 1}), ("read", {"x": 2}), ("list", {})]
WAYS = {
    "no index or id": [delta(name, json.dumps(arguments), id="") for name, arguments in CALLS],
    "one index for all": [delta(n, json.dumps(a), index=0, id=f"c{at}") for at, (n, a) in enumerate(CALLS)],
    "the name first": [d for name, given in CALLS for d in (delta(name, ""), delta("", json.dumps(given)))],
    "the name in every delta": [
        delta(name, piece, index=at)
        for at, (name, given) in enumerate(CALLS)
        for piece in [*pieces(json.dumps(given)), ""]
    ],
}


@pytest.mark.parametrize("deltas", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("after_a_cut", [True, False])
def test_calls_stay_apart(deltas, after_a_cut):
    reply = chat_stream(deltas, "tool_calls")
    answer, _ = run([THOUGHT_LOOP, reply], "chat") if after_a_cut else run([reply], "chat", **REBUILT)
    assert answer.calls == CALLS


def test_a_call_with_no_id_and_no_arguments_does_not_rename_the_one_before():
    answer, _ = run(
        [THOUGHT_LOOP, chat_stream([delta("read", '{"x":1}', index=0), delta("list", "", index=0)])], "chat"
    )
    assert answer.calls == [("read", {"x": 1}), ("list", "")]


@pytest.mark.parametrize("kind", ["function", "custom"])
def test_a_call_with_no_json_is_kept_when_the_next_one_loops(kind):
    inner = {"name": "first"} | ({"input": "print(1)"} if kind == "custom" else {"arguments": ""})
    first = {"tool_calls": [{"index": 0, "id": "a", "type": kind, kind: inner}]}
    looping = [delta("write", "", index=1, id="b"), *(delta("", piece, index=1) for piece in ENDLESS_ARGUMENTS)]
    script = [chat_stream([first, *looping]), chat_stream([delta("write", "{}", index=0, id="c")], "tool_calls")]
    with ScriptedModel(script) as model, connect("sync", model.url) as http:
        lines = http.post(**streamed()).text.splitlines()
    deltas = [json.loads(line[5:])["choices"][0]["delta"] for line in lines if line.startswith("data: {")]
    calls = [call for sent in deltas for call in sent.get("tool_calls", ())]
    assert [call["id"] for call in calls] == ["a", "c"]
    assert calls[0][kind] == inner


def test_a_call_that_was_only_announced_is_not_kept_when_an_earlier_one_loops():
    announced = [delta("write", "", index=0, id="a"), delta("later", "", index=1, id="b")]
    looping = [delta("", piece, index=0) for piece in ENDLESS_ARGUMENTS]
    answer, _ = run([chat_stream(announced + looping), chat_stream([delta("write", "{}", index=0, id="c")])], "chat")
    assert answer.calls == [("write", {})]


@pytest.mark.parametrize("stream", [True, False])
def test_a_legacy_function_call_is_guarded_and_delivered(stream):
    good = {"name": "write", "arguments": '{"x": 1}'}
    if stream:
        looping = [{"name": "write"}, *({"arguments": piece} for piece in ENDLESS_ARGUMENTS)]
        script = [
            chat_stream([{"function_call": call} for call in calls], "function_call") for calls in (looping, [good])
        ]
    else:
        looped = {"content": "Writing.", "function_call": good | {"arguments": "".join(ENDLESS_ARGUMENTS)}}
        script = [
            whole(chat_reply(looped, finish="length")),
            whole(chat_reply({"function_call": good}, finish="function_call")),
        ]
    answer, requests = run(script, "chat", stream=stream, functions=[{"name": "write"}])
    call = answer.message.choices[0].message.function_call
    assert (call.name, call.arguments, answer.calls, answer.stop) == (*good.values(), [], "function_call")
    assert len(requests) == 2


def test_an_error_in_a_field_of_its_own_is_no_empty_success():
    frames = [b'error: {"code": 400, "message": "the context is full"}\n\n', b"data: [DONE]\n\n"]
    error, _ = run([Raw(frames)], "chat", **REBUILT)
    assert isinstance(error, openai.BadRequestError)
    assert "the context is full" in error.message


def test_a_request_with_a_prefill_is_not_made_a_stream():
    answer, requests = run([whole(chat_reply("Once upon"))], "chat", history=[("assistant", "Once")], **REBUILT)
    assert (answer.text, requests[0].body.get("stream")) == ("Once upon", None)


def test_a_whole_reply_with_a_blank_reason_and_no_usage_is_complete():
    text = "positive\n" * 100
    answer, requests = run([whole(chat_reply(text, finish=""))], "chat", stream=False)
    assert (answer.text, len(requests)) == (text, 1)

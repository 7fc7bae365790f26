"""What holds for every API, beyond the shared table of scenarios."""

import json

import pytest
from clients import API_ERRORS, DIALECTS, PATHS, PROMPT_ONLY, Used, ask
from hypothesis import given
from hypothesis import strategies as st
from samples import BLOCK, prose
from scenarios import ALL_FINDINGS, FINDINGS, LAST_FINDING, TEXT_LOOP, says
from scripts import call
from wire_support import connect, run

from output_loop_guard import testing
from output_loop_guard.core.recovery import Recovery
from output_loop_guard.core.reply import Reply, Rules
from output_loop_guard.core.transcript import Transcript
from output_loop_guard.formats.body import Body
from output_loop_guard.formats.registry import dialect_for
from output_loop_guard.settings import Settings
from output_loop_guard.testing import Raw, Reasoning, ScriptedModel, Text, render

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
both_forms = pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])


@every_dialect
@both_forms
def test_a_healthy_reply_is_the_same_bytes(dialect, stream):
    script = [says(Reasoning(prose(300)), prose(900, 1) + " Déjà vu, 你好.")]
    with ScriptedModel(script) as model:
        unguarded = ask(model.url, dialect, stream=stream)
    guarded, _ = run(script, dialect, stream=stream)
    # Ollama's whole reply is rebuilt from a stream, so there only the JSON is the same.
    rebuilt = dialect in ("ollama", "generate") and not stream
    assert json.loads(guarded.raw) == json.loads(unguarded.raw) if rebuilt else guarded.raw == unguarded.raw


@every_dialect
@both_forms
def test_a_cut_reply_keeps_within_the_limit_and_counts_what_it_delivers(dialect, stream):
    script = [says(Text(FINDINGS, loop=BLOCK), obeys_limit=True), says(prose(9000, 7), obeys_limit=True)]
    answer, requests = run(script, dialect, stream=stream, max_tokens=1500)
    assert (answer.stop, len(requests)) == ("limit", 2)
    assert requests[1].max_tokens < 1500
    assert 1400 < len(answer.text) / 4 < 1550
    assert 1400 < answer.output_tokens <= 1500


@every_dialect
@both_forms
@pytest.mark.parametrize(("give_up", "stop"), [("truncate", "limit"), ("notice", "done")])
def test_giving_up_can_keep_the_healthy_text(dialect, stream, give_up, stop):
    answer, _ = run([TEXT_LOOP], dialect, settings={"give_up": give_up, "max_trips_per_turn": 0}, stream=stream)
    assert (answer.text.startswith(FINDINGS), answer.stop, answer.marker["attempts"]) == (True, stop, 1)
    assert ("[Output loop" in answer.text) == (give_up == "notice")


@every_dialect
@both_forms
def test_a_retry_that_is_refused_is_an_error_that_says_so(dialect, stream):
    refusal = Raw([b'{"error": {"message": "no such key"}}'], status=401, headers={})
    error, _ = run([TEXT_LOOP, refusal], dialect, stream=stream)
    assert isinstance(error, API_ERRORS)
    assert "asking again failed" in str(error)


@every_dialect
def test_each_client_ignores_the_keep_alives(dialect):
    script = [TEXT_LOOP, testing.Reply(Text(LAST_FINDING), chunks_per_second=30)]
    with ScriptedModel(script) as model, connect("proxy", model.url, keepalive_seconds=0.01) as http:
        answer = ask(http, dialect)
    assert make(dialect, json.loads(model.requests[0].raw_body)).keepalive in answer.raw
    assert ALL_FINDINGS.fullmatch(answer.text)


@every_dialect
def test_a_stream_may_be_split_anywhere(dialect):
    def script(request):
        reply = says(LAST_FINDING) if request.index else says(FINDINGS + BLOCK * 100)
        whole = render.respond(reply, request)
        data = b"".join(whole.chunks)
        return Raw((data[at : at + 31] for at in range(0, len(data), 31)), headers=whole.headers)

    answer, _ = run(script, dialect, settings={"sensitivity": "eager"})
    assert ALL_FINDINGS.fullmatch(answer.text)


def with_screenshots(dialect, images):
    """A history in which one call, made again and again, returned these images."""
    history = []
    for number, image in enumerate(images):
        name = {"name": "screenshot"}
        history += {
            "chat": [
                {"role": "assistant", "tool_calls": [{"id": f"c{number}", "function": name | {"arguments": "{}"}}]},
                {"role": "tool", "tool_call_id": f"c{number}", "content": [{"image_url": {"url": image}}]},
            ],
            "messages": [
                {"role": "assistant", "content": [{"type": "tool_use", "id": f"c{number}", "input": {}} | name]},
                {"role": "user", "content": [{"type": "tool_result", "content": [{"source": {"data": image}}]}]},
            ],
            "responses": [
                {"type": "function_call", "call_id": f"c{number}", "arguments": "{}"} | name,
                {"type": "function_call_output", "call_id": f"c{number}", "output": [{"image_url": image}]},
            ],
            "ollama": [
                {"role": "assistant", "tool_calls": [{"function": name}]},
                {"role": "tool", "content": "Taken.", "images": [image]},
            ],
            "gemini": [
                {"role": "model", "parts": [{"functionCall": name}]},
                {"parts": [{"functionResponse": name | {"response": {}}}, {"inlineData": {"data": image}}]},
            ],
        }[dialect]
    return {"model": "m", {"responses": "input", "gemini": "contents"}.get(dialect, "messages"): history}


@pytest.mark.parametrize("dialect", [dialect for dialect in DIALECTS if dialect not in PROMPT_ONLY])
@pytest.mark.parametrize("differ", [True, False])
def test_different_screenshots_are_progress(dialect, differ):
    body = with_screenshots(dialect, [f"iVBORw0KGgo{number * differ}" for number in range(14)])
    with ScriptedModel([says("Done.")]) as model, connect("sync", model.url) as http:
        reply = http.post(PATHS[dialect], json=body)
    assert (reply.status_code, len(model.requests)) == ((200, 1) if differ else (400, 0))


def make(dialect, body):
    return dialect_for(PATHS[dialect].partition("?")[0])(Body(json.dumps(body).encode()), PATHS[dialect])


def paths_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths_in(value[key], (*path, key))


def spoiled(data, value):
    """`value` with one thing in it replaced by any other JSON."""
    value = json.loads(json.dumps(value))
    *path, last = data.draw(st.sampled_from(list(paths_in(value))[1:]))
    holder = value
    for key in path:
        holder = holder[key]
    holder[last] = data.draw(st.sampled_from([None, 0, -1.5, True, "", "x", [], [None], [[]], {}, {"type": {}}]))
    return value


@pytest.fixture(scope="module", params=DIALECTS)
def sample(request):
    """An API's name, a request of its official client, a whole reply, and a stream's payloads."""
    dialect = request.param
    history = [] if dialect in PROMPT_ONLY else [Used("read", {"path": "a"}, "empty"), ("assistant", "So.")]
    with ScriptedModel([says(Reasoning("Hm."), "Yes.", call("write", path="a"))]) as model:
        whole, streamed = (ask(model.url, dialect, stream=stream, history=history).raw for stream in (False, True))
    lines = [line.removeprefix(b"data: ") for line in streamed.splitlines() if b"{" in line]
    return dialect, model.requests[0].body, json.loads(whole), list(map(json.loads, lines))


@given(data=st.data())
def test_reading_never_raises_on_json_of_another_shape(sample, data):
    name, request, whole, payloads = sample
    try:
        entries = list(make(name, spoiled(data, request)).history())
    except ValueError:  # which passes the request on unguarded
        entries = []
    dialect = make(name, request)
    parts = [part for choice in dialect.choices(spoiled(data, whole)) for part in choice.parts]
    attempt = Reply(Recovery(Settings()), Transcript(), Rules()).attempt
    reader, frames = dialect.reader(attempt), []
    for payload in spoiled(data, payloads):
        line = json.dumps(payload).encode()
        frames.append(line + b"\n" if name in ("ollama", "generate") else b"data: %s\n\n" % line)
        reader.read(frames[-1])
    dialect.writer(frames, list(attempt.blocks.values()))
    assert all(isinstance(item.text, str) for item in [*entries, *parts, *attempt.blocks.values()])

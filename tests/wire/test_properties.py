"""The exchange alone, with no sockets: on any bytes, in any pieces, and for any finite repetition."""

import gc
import itertools
import json
import weakref

from clients import PATHS
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from samples import BLOCK, OPENING, chinese, prose
from scripts import call
from wire_support import JSON, SSE, streamed

from output_loop_guard import Settings
from output_loop_guard.core.recovery import Recovery
from output_loop_guard.formats import frames
from output_loop_guard.formats.registry import dialect_for
from output_loop_guard.testing import Reasoning, Reply, Text, ToolCall
from output_loop_guard.testing import Request as ModelRequest
from output_loop_guard.testing.render import chat, messages
from output_loop_guard.wire import Request, start

APIS = {"chat": chat.API, "messages": messages.API}
dialects = st.sampled_from(list(APIS))
sizes = st.lists(st.integers(1, 900), min_size=1)
noise = st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"data:", b": ", b"{}", b"\xff", b"x"]), max_size=30).map(
    b"".join
)


def split(data, sizes):
    at = 0
    for size in itertools.cycle(sizes):
        if at >= len(data):
            return
        yield data[at : (at := at + size)]


def relay(dialect, model, sizes=(1 << 30,), stream=True):
    """What the client gets. `model` turns a request into a `Reply`, or into raw bytes."""
    body = json.dumps(streamed(stream=stream)["json"]).encode()
    request = Request(address="", path=PATHS[dialect], headers={}, body=body)
    exchange, out, api = start(request, dialect_for(request.path), Recovery(Settings())), b"", APIS[dialect]
    for index in range(20):
        if not exchange.ask:
            return out, exchange
        raw = exchange.ask.body
        asked = ModelRequest(
            index=index, method="POST", path="", headers={}, raw_body=raw, body=json.loads(raw), api=api
        )
        if isinstance(data := model(asked), Reply):
            pieces = lambda block, size=data.chunk_chars: block.pieces(size)  # noqa: E731
            data = (
                b"".join(api.events(data, asked, pieces))
                if stream
                else json.dumps(api.body(data, asked, pieces)).encode()
            )
        exchange.begin(200, SSE if stream else JSON)
        for chunk in split(data, sizes):
            out += exchange.feed(chunk)
            if exchange.stopped:
                break
        exchange.end()
        out += exchange.drain()
    raise AssertionError("the exchange does not come to an end")


def in_turn(*replies):
    return lambda request: replies[min(request.index, len(replies) - 1)]


def payloads(out):
    return [payload for frame in frames.Framer().feed(out) if (payload := frames.payload(frame))]


def chat_text(out, stream):
    if not stream:
        return json.loads(out)["choices"][0]["message"]["content"]
    return "".join(choice["delta"].get("content") or "" for chunk in payloads(out) for choice in chunk["choices"])


@given(st.sampled_from([frames.Framer, frames.LineFramer]), noise, st.lists(st.integers(1, 5), min_size=1))
def test_frames_keep_every_byte_and_ignore_chunking(framer, data, sizes):
    whole, pieces = framer(), framer()
    expected = whole.feed(data)
    found = [frame for chunk in split(data, sizes) for frame in pieces.feed(chunk)]
    assert b"".join(found) + pieces.rest == data
    assert list(filter(None, map(frames.data_of, found))) == list(filter(None, map(frames.data_of, expected)))


_KEYS = "type index delta text thinking content_block choices content tool_calls function arguments finish_reason error"
_KEYS += " message usage stop_reason input signature citation reasoning_details name"
_TYPES = "content_block_start content_block_delta content_block_stop message_start message_delta text tool_use <think>"
_values = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(_TYPES.split()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=4),
)
garbage = st.lists(noise | _values.map(frames.encode), max_size=8).map(b"".join) | _values.map(frames.dumps)


@given(dialects, garbage, sizes, st.booleans())
def test_any_bytes_pass_unchanged(dialect, data, sizes, stream):
    out, exchange = relay(dialect, in_turn(data), sizes, stream)
    assert (out, exchange.head.status, exchange.has_fault) == (data, 200, False)


@given(dialects, garbage, sizes, st.booleans())
def test_any_bytes_after_a_cut_end_in_a_marked_reply_or_a_marked_error(dialect, data, sizes, stream):
    looping = Reply(Text(OPENING + BLOCK * 99), chunk_chars=200, truncated=True)
    out, exchange = relay(dialect, in_turn(looping, data), sizes, stream)
    last = payloads(out)[-1] if stream else json.loads(out)
    assert (last["loop_guard"]["trips"][0]["action"], exchange.has_fault) == ("retry", False)
    assert "error" not in last or last["error"]["code"] == "retry_failed"


BLOCKS = [Text(OPENING), Text(OPENING + BLOCK * 99), Text(prose(300) * 2), Text(" " * 6000), Reasoning("Plan.")]
BLOCKS += [Reasoning(BLOCK * 20), call("ls", path="a"), ToolCall('{"a": "' + "so far " * 999 + '"}', name="write")]


@given(
    st.lists(st.lists(st.sampled_from(BLOCKS), max_size=3), min_size=1, max_size=3), st.sampled_from([70, 9000]), sizes
)
def test_any_run_of_attempts_makes_one_well_formed_message(attempts, size, sizes):
    model = in_turn(*(Reply(*blocks, chunk_chars=size) for blocks in attempts))
    out, exchange = relay("messages", model, sizes)
    first, *events = payloads(out)
    unmarked = lambda out: [payload | {"loop_guard": None} for payload in payloads(out)]  # noqa: E731
    assert (unmarked(out), exchange.has_fault) == (unmarked(relay("messages", model)[0]), False)
    assert first["type"] == "message_start"
    started, is_open = 0, False
    for event in events[: -1 if events[-1]["type"] == "error" else -2]:
        assert is_open == (event["type"] != "content_block_start")
        started += not is_open
        assert event["index"] == started - 1
        is_open = event["type"] != "content_block_stop"
    assert not is_open
    assert [event["type"] for event in events[-2:]] == ["message_delta", "message_stop"] or "error" in events[-1]


UNITS = ["positive\n", BLOCK, "0 ", "-", " ", "\n", "好的。", "| a | b |\n", "    pass\n", "😀", prose(700, 3) + "\n\n"]
UNITS += ['{"id": 1},\n', "Sorry about that. ", "Row {}: nothing to report.\n", chinese(40) + "\n"]
OPENINGS = ["", "\n", OPENING, "Here it is:\n\n```\n", "```python\nx = [\n", prose(2000, 2), "[\n", "Sure. "]


def repetition(unit, chars):
    return "".join(unit.replace("{}", str(number)) for number in range(chars // (len(unit) + 2 * ("{}" in unit))))


@given(st.sampled_from(OPENINGS), st.sampled_from(UNITS), st.integers(0, 4000), st.booleans())
def test_repetition_that_ends_within_4000_bytes_is_never_touched(opening, unit, size, stream):
    repeats = repetition(unit, size).encode()[:size].decode(errors="ignore")
    assume(not opening.endswith(unit[-1]) or len(repeats.encode()) < 3990)
    out, exchange = relay("chat", in_turn(Reply(Text(opening + repeats + "End."), chunk_chars=50)), stream=stream)
    assert (chat_text(out, stream), exchange.trips) == (opening + repeats + "End.", [])


@settings(max_examples=settings().max_examples * 2)
@given(
    st.sampled_from(OPENINGS),
    st.sampled_from(UNITS),
    st.integers(4000, 31_900),
    st.sampled_from(["", "End.", "\n```\n" + prose(500, 4)]),
    st.sampled_from(["rewrites", "resumes"]),
    st.booleans(),
    st.integers(30, 300),
)
def test_repetition_up_to_32000_characters_arrives_whole(opening, unit, size, ending, habit, loops_first, chunk_chars):
    text = opening + repetition(unit, size) + ending

    def model(request):
        if loops_first and not request.index:
            return Reply(Reasoning(BLOCK * 99), chunk_chars=chunk_chars)
        said = [turn.text for turn in request.turns if turn.role == "assistant"]
        return Reply(
            Text(text.removeprefix(said[-1]) if said and habit == "resumes" else text), chunk_chars=chunk_chars
        )

    assert chat_text(relay("chat", model)[0], True) == text


def test_a_finished_exchange_is_freed_without_the_collector():
    gc.disable()
    try:
        exchange = weakref.ref(relay("chat", in_turn(Reply(Text(prose(2000)))))[1])
        assert exchange() is None
    finally:
        gc.enable()

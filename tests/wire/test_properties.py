"""The state machine alone, on any bytes in any pieces."""

import itertools
import json
import weakref
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st
from samples import BLOCK, OPENING, prose
from scripts import call
from wire_support import PATHS, streamed

from output_loop_guard.testing import Reasoning, Reply, Request, Text, ToolCall, render
from output_loop_guard.wire import Exchange, WireSettings, sse
from output_loop_guard.wire.restated import Restated
from output_loop_guard.wire.shape import Shape
from output_loop_guard.wire.think import ThinkSplitter

SSE = {"content-type": "text/event-stream"}
dialects = st.sampled_from(["chat", "messages"])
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


def relay(dialect, attempts, sizes, stream=True):
    exchange = Exchange.start(WireSettings(), "", PATHS[dialect], json.dumps(streamed(stream=stream)["json"]).encode())
    out = b""
    for data in itertools.cycle(attempts):
        exchange.begin(200, SSE)
        for chunk in split(data, sizes) if sizes else sse.Framer().feed(data):
            out += exchange.feed(chunk)
            if exchange.stopped:
                break
        out += exchange.end()
        if not exchange.request:
            return out, exchange
    raise AssertionError


def rendered(dialect, blocks, size):
    request = Request(index=0, method="POST", path="", headers={}, raw_body=b"", body={"model": "m"})
    events = render.chat_events if dialect == "chat" else render.messages_events
    return b"".join(events(Reply(*blocks), request, lambda block: block.pieces(size)))


@given(noise, sizes.map(lambda sizes: [size % 5 + 1 for size in sizes]))
def test_frames_keep_every_byte_and_ignore_chunking(data, sizes):
    whole, pieces = sse.Framer(), sse.Framer()
    expected = whole.feed(data)
    frames = [frame for chunk in split(data, sizes) for frame in pieces.feed(chunk)]
    assert b"".join(frames) + pieces.rest == data
    assert list(filter(None, map(sse.data_of, frames))) == list(filter(None, map(sse.data_of, expected)))


_KEYS = "type index delta text thinking content_block choices content tool_calls function arguments finish_reason error"
_TYPES = "content_block_start content_block_delta content_block_stop message_start message_delta text tool_use <think>"
_values = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(_TYPES.split()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=4),
)
garbage = st.lists(noise | _values.map(sse.encode), max_size=8).map(b"".join)


@given(dialects, garbage, sizes)
def test_any_bytes_pass_unchanged(dialect, data, sizes):
    out, exchange = relay(dialect, [data], sizes)
    assert (out, exchange.faults) == (data, 0)


@given(dialects, garbage, sizes, st.booleans())
def test_any_bytes_after_a_cut_come_to_an_end(dialect, data, sizes, stream):
    _, exchange = relay(dialect, [rendered(dialect, [Text(BLOCK * 20)], 50), data], sizes, stream)
    assert exchange.faults == 0
    assert stream or exchange.result() or exchange.faults


BLOCKS = [Text(OPENING), Text(OPENING + BLOCK * 20), Text(prose(300) * 2), Text(" " * 3000), Reasoning("Plan.")]
BLOCKS += [Reasoning(BLOCK * 20), call("ls", path="a"), ToolCall('{"a": "' + "so far " * 300 + '"}', name="write")]


@given(
    st.lists(st.lists(st.sampled_from(BLOCKS), max_size=3), min_size=1, max_size=3),
    st.sampled_from([7, 90, 9000]),
    sizes,
)
def test_any_run_of_attempts_makes_one_well_formed_message(attempts, size, sizes):
    streams = [rendered("messages", blocks, size) for blocks in attempts]
    out, exchange = relay("messages", streams, sizes)
    assert (out, 0) == (relay("messages", streams, None)[0], exchange.faults)
    first, *events = map(sse.payload, sse.Framer().feed(out))
    assert first["type"] == "message_start"
    started, is_open = 0, False
    for event in events[: -1 if events[-1]["type"] == "error" else -2]:
        assert is_open == (event["type"] != "content_block_start")
        started += not is_open
        assert event["index"] == started - 1
        is_open = event["type"] != "content_block_stop"
    if events[-1]["type"] != "error":
        assert (is_open, events[-2]["type"], events[-1]["type"]) == (False, "message_delta", "message_stop")
        assert exchange.dialect.assemble([first, *events])["stop_reason"]


@given(
    st.lists(st.sampled_from(["<think>", "</think>", "<", "</", "a", " ", "think>"]), max_size=8).map("".join), sizes
)
def test_think_tags_are_found_however_they_are_split(text, sizes):
    splitter = ThinkSplitter()
    parts = [splitter.feed(piece) for piece in split(text, [size % 4 + 1 for size in sizes])]
    parts.append(splitter.feed("", last=True))
    assert tuple(map("".join, zip(*parts, strict=True))) == ThinkSplitter().feed(text, last=True)


@given(st.integers(0, 50), st.integers(0, 560), sizes)
def test_only_restated_text_is_dropped(seed, start, sizes):
    seen, new = prose(600, seed) + "\n", "Quite new: " + prose(200, seed + 99)
    for restated in ("", seen, seen[start:]):
        trimmer = Restated(seen, len(seen))
        out = "".join(map(trimmer.feed, split(restated + new, [size % 40 + 1 for size in sizes]))) + trimmer.flush()
        assert out == new


_texts = st.sampled_from(["<think>", "</think>", "content", "m", '"', "\\", "a", "", "\ud83d", BLOCK * 4, '","x":"'])


@given(dialects, st.lists(_texts | st.just(prose(200)), max_size=14), st.booleans(), st.none() | sizes, st.booleans())
def test_the_short_cut_reads_as_the_dialect_does(dialect, texts, padded, sizes, stream):
    request = Request(index=0, method="POST", path="", headers={}, raw_body=b"", body={"model": "m"})
    events = render.chat_events if dialect == "chat" else render.messages_events
    frames = events(Reply(Reasoning(), Text(), ToolCall("", name="f")), request, lambda block: iter(texts))
    if padded:
        frames = [
            frame.replace(b"}\n\n", b',"obfuscation":"%s"}\n\n' % (b"aZ9" * n)[: n % 31])
            for n, frame in enumerate(frames)
        ]
    streams = [b"".join(frames)]
    one, first = relay(dialect, streams, sizes, stream)
    with mock.patch.object(Shape, "of", return_value=None):
        other, second = relay(dialect, streams, None, stream)
    assert (one, first.decisions, first.faults) == (other, second.decisions, 0)
    assert stream or first.result() == second.result()


def test_a_finished_exchange_is_freed_without_the_collector():
    exchange = weakref.ref(relay("chat", [rendered("chat", [Text(prose(2000))], 4)], None)[1])
    assert exchange() is None

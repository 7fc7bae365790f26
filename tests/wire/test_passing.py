"""What is not a loop comes through as it would with no guard."""

import contextlib
import gzip
import json
import threading

import httpx2
import pytest
from clients import API_ERRORS, PATHS, ask
from samples import BLOCK, chinese, prose
from scripts import LOOPS, call, wait_for
from wire_support import HOSTS, JSON, chat_stream, connect, pieces, streamed

from output_loop_guard import Detector
from output_loop_guard.hosts import journal
from output_loop_guard.testing import Raw, Reasoning, Reply, ScriptedModel, Text

pytestmark = pytest.mark.parametrize("host", HOSTS)
dialects = pytest.mark.parametrize("dialect", ["chat", "messages"])
HEALTHY = Reply(Reasoning(prose(900) * 2), Text(chinese(500) + "\u2028😀"), call("write", text=prose(400)), call("ls"))
LOOPING = chat_stream([{"content": BLOCK}] * 200)


def both(host, script, action):
    """The outcome with no guard, and with it."""
    with ScriptedModel(script) as model, httpx2.Client(base_url=model.url) as http:
        plain = action(http), model.requests
    with ScriptedModel(script) as model, connect(host, model.url) as http:
        return plain, (action(http), model.requests)


@dialects
def test_a_healthy_stream_is_identical(host, dialect):
    (plain, sent), (guarded, relayed) = both(host, [HEALTHY], lambda http: http.post(**streamed(dialect)).content)
    assert guarded == plain
    assert relayed[0].raw_body == sent[0].raw_body


@dialects
def test_a_whole_reply_and_its_request_are_identical(host, dialect):
    request = streamed(dialect, stream=False)
    (plain, sent), (guarded, relayed) = both(host, [HEALTHY], lambda http: http.post(**request).content)
    assert guarded == plain
    assert [request.raw_body for request in relayed] == [sent[0].raw_body]


def test_healthy_text_is_not_delayed(host):
    seen = threading.Semaphore(0)
    events = chat_stream([{"content": piece} for piece in pieces(prose(1200), 20)]).chunks

    def lockstep():
        for event in events:
            yield event
            assert seen.acquire(timeout=5)

    received = []
    with (
        ScriptedModel([Raw(lockstep())]) as model,
        connect(host, model.url) as http,
        http.stream("POST", **streamed()) as reply,
    ):
        for chunk in reply.iter_bytes():
            received.append(chunk)
            seen.release()
    assert received == events


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_odd_framing_and_unknown_events_pass(host, newline):
    events = b"".join(chat_stream([{"content": piece} for piece in "好😀\ud83d"]).chunks)
    stream = b"\xef\xbb\xbf: hello\n\ndata: {broken\n\nevent: new\ndata: [1]\n\n\n" + events + b"data: torn \xe5\xa5"
    stream = stream.replace(b"\n", newline)
    _, (guarded, _) = both(host, [Raw(pieces(stream, 1))], lambda http: http.post(**streamed()).content)
    assert guarded == stream


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("status", [200, 307, 400, 401, 429, 503])
def test_other_responses_pass_with_their_headers(host, status, stream):
    headers = JSON | {"retry-after": "7", "x-request-id": "r1", "location": "/elsewhere"}
    script = [Raw([b'{"error": "no"}'], status=status, headers=headers)]
    _, (reply, requests) = both(host, script, lambda http: http.post(**streamed(stream=stream)))
    assert (reply.status_code, reply.content, len(requests)) == (status, b'{"error": "no"}', 1)
    assert headers.items() <= dict(reply.headers).items()


def test_a_compressed_stream_is_still_guarded(host):
    body = gzip.compress(b"".join(chat_stream([{"content": BLOCK}] * 99).chunks))
    headers = {"content-type": "text/event-stream", "content-encoding": "gzip"}
    with ScriptedModel([Raw([body], headers=headers), Reply(Text("Done."))]) as model, connect(host, model.url) as http:
        assert ask(http, "chat").text.endswith("Done.")


def test_other_paths_pass(host):
    with ScriptedModel([Raw([BLOCK.encode() * 99])]) as model, connect(host, model.url) as http:
        assert http.post("/v1/embeddings?a=%2F", content=b"x").text == BLOCK * 99
    assert (model.requests[0].path, model.requests[0].raw_body) == ("/v1/embeddings?a=%2F", b"x")


@pytest.mark.parametrize(
    ("request_", "reply", "reason"),
    [
        (streamed(n=2), LOOPING, "several choices"),
        (streamed(modalities=["audio"]), LOOPING, "audio"),
        (streamed() | {"headers": {"content-encoding": "identity"}}, LOOPING, "compressed"),
        (streamed(), Raw([b"{}"], headers=JSON), "another type"),
        (streamed(stream=False), LOOPING, "another type"),
        (streamed(stream=False), Raw([b"<html>"], headers=JSON), "could not be read"),
    ],
)
def test_what_cannot_be_guarded_passes_and_is_counted_and_logged_once(host, request_, reply, reason, caplog):
    with ScriptedModel([reply]) as model, connect(host, model.url) as http:
        assert [http.post(**request_).content for _ in range(2)] == [b"".join(reply.chunks)] * 2
        if host == "proxy":
            wait_for(lambda: 'loop_guard_requests_total{guarded="no"} 2.0' in http.get("/metrics").text)
    assert [reason in message for message in caplog.messages if "unguarded" in message] == [True]


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b'{"messages": 3}', b"\xff", b"[" * 100_000])
def test_a_bad_request_is_the_upstreams_to_refuse(host, body):
    _, (reply, requests) = both(host, [Raw([b"no"], status=400)], lambda http: http.post(PATHS["chat"], content=body))
    assert (reply.status_code, requests[0].raw_body) == (400, body)


def test_a_request_with_a_lone_surrogate_is_guarded(host):
    body = json.dumps(streamed(messages=[{"role": "user", "content": "cut \ud83d"}])["json"])
    with ScriptedModel([LOOPS["text"], Reply(Text("Done."))]) as model, connect(host, model.url) as http:
        http.post(PATHS["chat"], content=body)
    assert model.requests[1].body["messages"][0]["content"] == "cut \ud83d"


def test_a_broken_stream_breaks_for_the_client_after_all_its_text(host):
    events = chat_stream([{"content": piece} for piece in pieces(prose(900) * 2)]).chunks[:-2]
    received = b""
    with (
        ScriptedModel([Raw(events, reset=True)]) as model,
        connect(host, model.url) as http,
        http.stream("POST", **streamed()) as reply,
        pytest.raises(httpx2.TransportError),
    ):
        for chunk in reply.iter_bytes():
            received += chunk
    assert received == b"".join(events)


@pytest.mark.parametrize("stream", [True, False])
def test_a_fault_of_ours_lets_the_reply_through(host, stream, monkeypatch, caplog):
    real = Detector.feed
    monkeypatch.setattr(Detector, "feed", lambda self, delta: 1 / 0 if "😀" in delta else real(self, delta))
    (plain, _), (guarded, _) = both(host, [HEALTHY], lambda http: ask(http, "messages", stream=stream))
    assert (guarded.text, guarded.reasoning, guarded.calls) == (plain.text, plain.reasoning, plain.calls)
    assert "ZeroDivisionError" in caplog.text


def test_a_fault_at_the_end_of_a_stream_that_names_no_ending_costs_nothing(host, monkeypatch, caplog):
    monkeypatch.setattr(Detector, "finish", lambda self, truncated: 1 / 0)
    events = chat_stream([{"content": '{"held": "to its end"}'}]).chunks[:-2]
    with ScriptedModel([Raw(events)]) as model, connect(host, model.url) as http:
        assert http.post(**streamed()).content == b"".join(events)
    assert "ZeroDivisionError" in caplog.text


def test_a_client_that_leaves_closes_the_upstream(host):
    with ScriptedModel([Reply(Text(prose(90_000)), chunks_per_second=500)]) as model, connect(host, model.url) as http:
        with http.stream("POST", **streamed()) as reply:
            next(reply.iter_bytes())
        assert model.requests[0].done.wait(5)
    assert model.requests[0].disconnected


def test_an_oversized_event_is_refused_clearly(host):
    with (
        ScriptedModel([Raw([b"data: " + b"x" * 9000] * 9)]) as model,
        connect(host, model.url, max_event_bytes=4096) as http,
        pytest.raises(API_ERRORS, match="max_event_bytes"),
    ):
        ask(http, "chat")


def test_a_whole_reply_past_the_limit_passes_unjudged(host):
    reply = Reply(Text(BLOCK * 999), truncated=True)
    with ScriptedModel([reply]) as model, connect(host, model.url, max_event_bytes=4096) as http:
        assert ask(http, "chat", stream=False).text == BLOCK * 999


def test_a_post_that_the_upstream_has_read_is_not_sent_again(host):
    def hang_up(request):
        raise ConnectionResetError

    with ScriptedModel(hang_up) as model, connect(host, model.url) as http, contextlib.suppress(httpx2.TransportError):
        assert http.post(**streamed()).status_code == 502
    assert len(model.requests) == 1


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("mode", "trips"), [("dry-run", 1), ("off", 0)])
def test_the_header_switches_the_guard(host, stream, mode, trips, journal_path):
    request = streamed(stream=stream) | {"headers": {"X-Loop-Guard": mode}}
    (plain, sent), (guarded, relayed) = both(
        host, [Reply(Text(BLOCK * 99), truncated=True)], lambda http: http.post(**request).content
    )
    assert (guarded, relayed[0].raw_body) == (plain, sent[0].raw_body)
    assert "x-loop-guard" not in relayed[0].headers
    assert [trip["action"] for trip in journal.read(journal_path)] == ["observe"] * trips

"""What only the proxy does."""

import asyncio
import gzip
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import httpx2
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from samples import BLOCK, OPENING, prose
from scripts import ANSWER, LOOPS, call
from wire_support import PATHS, SSE, ask, chat_stream, connect, proxy, streamed

from output_loop_guard.cli import main
from output_loop_guard.hosts.proxy import delivery
from output_loop_guard.hosts.proxy.addresses import Route, Target
from output_loop_guard.hosts.proxy.server import running
from output_loop_guard.hosts.proxy.settings import ProxySettings
from output_loop_guard.testing import Raw, Reasoning, Reply, ScriptedModel, Text


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("", "/v1/messages", "/v1/messages"),
        ("/v1/", "/v1/messages", "/v1/messages"),
        ("/v1", "/messages", "/v1/messages"),
        ("", "/v1/v1/messages", "/v1/messages"),
        ("/v1", "/v1/v1/messages", "/v1/messages"),
        ("/anthropic", "/v1/messages", "/anthropic/v1/messages"),
        ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
        ("/v1", "/api/tags", "/api/tags"),
        ("/v1?key=1", "/v1/models", "/v1/models?key=1"),
        ("", "//other.test/x", "//other.test/x"),
    ],
)
def test_a_v1_on_either_side_works(base, path, expected):
    assert str(Target("http://127.0.0.1:9" + base).url(path, "")) == "http://127.0.0.1:9" + expected


@pytest.mark.parametrize("dialect", PATHS)
def test_an_unreachable_upstream_is_a_502_with_no_key(dialect, caplog):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with connect("proxy", f"http://127.0.0.1:{unused.getsockname()[1]}/v1?key=secret") as http:
            reply = http.post(**streamed(dialect), headers={"authorization": "Bearer secret"})
    assert reply.status_code == 502
    assert "no answer from http://127.0.0.1" in str(reply.json()["error"])
    assert ("type" in reply.json()) == (dialect == "messages")
    assert "secret" not in reply.text + caplog.text


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:1", 200), ("[::1]:1", 200), ("site.test", 403), ("localhost.test", 403)]
)
def test_host_is_checked_on_loopback(host, status):
    with ScriptedModel([ANSWER]) as model, connect("proxy", model.url) as http:
        assert http.post(**streamed(), headers={"host": host}).status_code == status


def raw_request(url, data):
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as connection:
        connection.sendall(data)
        return connection.recv(9999)


def test_only_the_configured_upstream_is_reached():
    with ScriptedModel([Raw([b"ok"])]) as model, ScriptedModel([ANSWER]) as other, proxy(model.url) as url:
        raw_request(url, f"GET {other.url}/x HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    assert ([request.path for request in model.requests], other.requests) == (["/x"], [])


def test_a_malformed_request_is_not_logged(caplog):
    with ScriptedModel([ANSWER]) as model, proxy(model.url) as url:
        assert b"400" in raw_request(url, b"GET / HTTP/1.1\r\nHost: localhost\r\nx-api-key: secret\x00\r\n\r\n")
    assert "secret" not in caplog.text


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_refused(chunked):
    body = b"x" * 9000
    with ScriptedModel([ANSWER]) as model, connect("proxy", model.url, max_body_bytes=4096) as http:
        reply = http.post(PATHS["chat"], content=iter([body]) if chunked else body)
    assert (reply.status_code, model.requests) == (413, [])
    assert "max_body_bytes" in reply.text


def test_a_large_body_and_its_headers_pass():
    headers = {"anthropic-beta": "a,b", "x-api-key": "k", "cookie": "mine=1"}
    with ScriptedModel([Raw([b"{}"], headers={"set-cookie": "theirs=1"})]) as model, proxy(model.url) as url:
        httpx2.post(url + PATHS["messages"], json=streamed(system="x" * 20_000_000)["json"], headers=headers)
        httpx2.get(url + "/v1/models")
    assert headers.items() <= model.requests[0].headers.items()
    assert len(model.requests[0].raw_body) > 20_000_000
    assert "cookie" not in model.requests[1].headers


@pytest.mark.parametrize(("dialect", "sign"), [("chat", ": keep-alive"), ("messages", "event: ping")])
def test_keep_alives_flow_while_a_call_is_held(dialect, sign):
    slow = Reply(call("write", text=prose(200)), chunks_per_second=150)
    with ScriptedModel([slow]) as model, connect("proxy", model.url, keepalive_seconds=0.03) as http:
        assert sign in http.post(**streamed(dialect)).text
        assert ask(http, dialect).calls == [("write", {"text": prose(200)})]


def test_a_stalled_upstream_times_out():
    def stall():
        yield b": hello\n\n"
        time.sleep(3)

    with (
        ScriptedModel([Raw(stall())]) as model,
        connect("proxy", model.url, upstream_timeout_seconds=0.2) as http,
        pytest.raises(httpx2.RemoteProtocolError),
    ):
        http.post(**streamed())


def test_concurrent_replies_stay_apart_and_are_counted():
    def script(request):
        name = request.body["messages"][0]["content"]
        return (
            LOOPS["reasoning"] if name.endswith("0") and len(request.body["messages"]) == 1 else Reply(Text(name * 3))
        )

    names = [f"reply {number}" for number in range(40)]
    with ScriptedModel(script) as model, connect("proxy", model.url) as http, ThreadPoolExecutor(20) as pool:
        assert list(pool.map(lambda name: ask(http, "messages", prompt=name).text, names)) == [
            name * 3 for name in names
        ]
        assert http.get("/healthz").json() == {"status": "ok"}
        metrics = http.get("/metrics").text
    assert 'loop_guard_trips_total{action="retry",channel="reasoning",signal="repeated-block"} 4.0' in metrics
    assert 'loop_guard_requests_total{guarded="yes"} 40.0' in metrics


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_serve_reads_its_settings_and_ends_open_replies_on_sigterm(tmp_path):
    config = tmp_path / "guard.toml"
    with ScriptedModel([Reply(Text(prose(600)), chunks_per_second=200)]) as model:
        config.write_text(f'upstream = "{model.url}"\r\n\r\nport = 1\r\nhost = "bad host"\r\n', encoding="utf-8-sig")
        command = [sys.executable, "-m", "output_loop_guard", "serve", "--config", config, "--port", "0"]
        with subprocess.Popen(
            command, env=os.environ | {"LOOP_GUARD_HOST": "127.0.0.1"}, stdout=subprocess.PIPE, text=True
        ) as server:
            with (
                httpx2.Client(base_url=server.stdout.readline().split()[-1]) as http,
                http.stream("POST", **streamed()) as reply,
            ):
                server.send_signal(signal.SIGTERM)
                assert reply.read().endswith(b"[DONE]\n\n")
            assert server.wait(10) == 0


@pytest.mark.parametrize(
    ("arguments", "toml", "said"),
    [
        ([], "", "upstream is required"),
        (["--upstream", "localhost:8000"], "", "starts with http"),
        (["--upstream", "http://me:secret@localhost"], "", "must not hold a user"),
        (["--upstream", "a=http://a.test", "--upstream", "http://b.test"], "", "each needs a name"),
        (["--upstream", "a=http://a.test", "--upstream", "a=http://b.test"], "", "two upstreams are named 'a'"),
        (["--port", "many"], "", "--port must be a whole number"),
        ([], "prot = 1", "unknown setting 'prot'; did you mean 'port'"),
        ([], "port = ", "guard.toml: Invalid value"),
    ],
)
def test_bad_settings_are_named(arguments, toml, said, tmp_path, capsys):
    (tmp_path / "guard.toml").write_text(toml)
    assert main(["serve", "--config", str(tmp_path / "guard.toml"), *arguments]) == 2
    error = capsys.readouterr().err
    assert said in error
    assert "secret" not in error


def test_a_socks_proxy_is_refused_at_start(monkeypatch, capsys):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", "socks5://me:secret@127.0.0.1:9")
    assert main(["serve", "--upstream", "https://model.test", "--port", "0"]) == 2
    error = capsys.readouterr().err
    assert "socks5 proxy for model.test" in error
    assert "secret" not in error


def test_an_upstream_that_never_answers_is_a_502():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with connect("proxy", url, upstream_timeout_seconds=0.2) as http:
            assert http.post(**streamed()).status_code == 502


@pytest.mark.parametrize("source", ["flags", "file"])
def test_serve_takes_named_upstreams_and_prints_each_trip(source, tmp_path):
    loop = Reply(Reasoning(OPENING, loop=BLOCK), obeys_limit=True)
    with ScriptedModel([loop, ANSWER]) as one, ScriptedModel([ANSWER]) as two:
        (tmp_path / "guard.toml").write_text(f'dry_run = true\n[upstream]\none = "{one.url}/v1"\ntwo = "{two.url}"')
        flags = ["--upstream", f"one={one.url}/v1", "--upstream", f"two={two.url}"]
        command = [sys.executable, "-m", "output_loop_guard", "serve", "--port", "0"]
        command += flags if source == "flags" else ["--config", tmp_path / "guard.toml"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
            try:
                first, second = (server.stdout.readline().split()[-1] for _ in range(2))
                limit = {"max_tokens": 2000}
                httpx2.post(first + PATHS["chat"], json=streamed(**limit)["json"], timeout=60)
                httpx2.post(second + PATHS["messages"] + "?a=%2F", json=streamed("messages")["json"])
                mistyped = httpx2.post(first + "s" + PATHS["chat"], json=streamed()["json"])
                metrics = httpx2.get(first.removesuffix("/one") + "/metrics").text
            finally:
                server.terminate()
            [line] = server.stderr.read().splitlines()
    assert ("retry: " if source == "flags" else "observe: ") in line
    assert ({r.path for r in one.requests}, [r.path for r in two.requests]) == ({PATHS["chat"]}, ["/v1/messages?a=%2F"])
    assert (mistyped.status_code, "/one, /two" in mistyped.text) == (404, True)
    assert 'loop_guard_requests_total{guarded="yes"} 2.0' in metrics


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": "Bearer sk-mine-1"}, 200),
        ({"authorization": "Bearer sk-theirs"}, 400),
        ({"authorization": "Bearer sk-mine-1", "x-api-key": "sk-theirs"}, 400),
        ({}, 400),
    ],
)
def test_an_assumed_upstream_gets_only_its_own_keys(headers, status):
    async def post(routes):
        async with running(ProxySettings(port=0), routes) as url, httpx2.AsyncClient(base_url=url + "/v") as http:
            return await http.post(**streamed(), headers=headers)

    with ScriptedModel([ANSWER]) as model:
        reply = asyncio.run(post({"v": Route(Target(model.url), re.compile("sk-mine-"))}))
    assert (reply.status_code, len(model.requests)) == (status, int(status == 200))


def talk_over_websocket(talk):
    """Run `talk(session, url)` through the proxy, and return its result and the paths that the upstream saw."""
    paths = []

    async def upstream(request):
        paths.append(request.path)
        if request.path == "/moved":
            return web.Response(status=307, headers={"location": "/elsewhere"})
        if request.headers.get("authorization") != "Bearer key":
            return web.Response(status=401)
        peer = web.WebSocketResponse(protocols=["realtime"], max_msg_size=0)
        await peer.prepare(request)
        await peer.send_str(await peer.receive_str() + request.query["model"])
        await peer.send_bytes(await peer.receive_bytes())
        await peer.close(code=4001, message=b"bye")
        return peer

    async def main():
        async with (
            RawTestServer(upstream) as server,
            running(ProxySettings(upstream=f"named={server.make_url('')}", port=0)) as url,
            aiohttp.ClientSession() as session,
        ):
            return await talk(session, url + "/named")

    return asyncio.run(main()), paths


def test_a_websocket_is_carried_and_reported(caplog):
    async def talk(session, url):
        options = {"headers": {"authorization": "Bearer key"}, "protocols": ["other", "realtime"], "max_msg_size": 0}
        async with session.ws_connect(url + "/v1/responses?model=m", **options) as peer:
            await peer.send_str("hello ")
            await peer.send_bytes(bytes(5_000_000))
            return peer.protocol, await peer.receive_str(), len(await peer.receive_bytes()), (await peer.receive())[1:]

    assert talk_over_websocket(talk)[0] == ("realtime", "hello m", 5_000_000, (4001, "bye"))
    assert "unguarded: a WebSocket" in caplog.text


@pytest.mark.parametrize(
    ("path", "headers", "status", "reached"),
    [
        ("/v1/responses", {"originator": "codex_exec"}, 426, []),
        ("/x", {}, 401, ["/x"]),
        ("/moved", {}, 502, ["/moved"]),
    ],
)
def test_a_websocket_that_is_not_carried_gets_a_status(path, headers, status, reached):
    async def talk(session, url):
        with pytest.raises(aiohttp.WSServerHandshakeError) as caught:
            await session.ws_connect(url + path, headers=headers)
        return caught.value.status

    assert talk_over_websocket(talk) == (status, reached)


def test_keep_alives_do_not_hide_a_dead_upstream_from_the_clients_time_out(monkeypatch):
    def stalls_in_a_call():
        yield from chat_stream([{"tool_calls": [{"index": 0, "function": {"name": "f"}}]}]).chunks[:2]
        time.sleep(10)

    monkeypatch.setattr(delivery, "MAX_SILENCE_SECONDS", 0.2)
    with (
        ScriptedModel([Raw(stalls_in_a_call())]) as model,
        connect("proxy", model.url, keepalive_seconds=0.03) as http,
        pytest.raises(httpx2.ReadTimeout),
    ):
        http.post(**streamed(), timeout=1)


@pytest.mark.parametrize(("asked", "sent"), [("gzip, deflate;q=0.5", "gzip, deflate;q=0.5"), ("gzip, new", "identity")])
def test_the_clients_compression_is_kept_if_the_guard_can_read_it(asked, sent):
    packed = Raw([gzip.compress(b"data: [DONE]\n\n")], headers=SSE | {"content-encoding": "gzip"})
    with ScriptedModel([packed]) as model, connect("proxy", model.url) as http:
        assert http.post(**streamed(), headers={"accept-encoding": asked}).text == "data: [DONE]\n\n"
    assert model.requests[0].headers["accept-encoding"] == sent

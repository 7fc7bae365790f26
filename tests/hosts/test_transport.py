"""What only the transport does."""

import asyncio

import httpx
import httpx2
import pytest
import trio
from scripts import ANSWER, LOOPS
from wire_support import streamed, whole

from output_loop_guard import Settings, SettingsError
from output_loop_guard.testing import Raw, ScriptedModel
from output_loop_guard.transport import AsyncGuardTransport, GuardTransport

BROKEN = Raw([b": hello\n\n"], reset=True)
libraries = pytest.mark.parametrize("library", [httpx2, httpx], ids=lambda library: library.__name__)


@libraries
def test_a_broken_stream_raises_the_librarys_own_error_and_closes(library):
    with ScriptedModel([BROKEN]) as model, library.Client(base_url=model.url, transport=GuardTransport()) as http:
        with pytest.raises(library.TransportError) as caught, http.stream("POST", **streamed()) as response:
            response.read()
        assert (caught.value.request.method, response.is_closed) == ("POST", True)


@libraries
@pytest.mark.parametrize("stream", [True, False])
def test_both_libraries_recover(library, stream):
    script = [LOOPS["reasoning"], ANSWER]
    with ScriptedModel(script) as model, library.Client(base_url=model.url, transport=GuardTransport()) as http:
        response = http.post(**streamed(stream=stream))
    assert (type(response), "loop_guard" in response.text) == (library.Response, True)
    assert response.num_bytes_downloaded == len(response.content) or not stream


@libraries
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("run", [lambda main: asyncio.run(main()), trio.run], ids=["asyncio", "trio"])
def test_both_event_loops_recover_and_wait(library, stream, run):
    async def main():
        async with library.AsyncClient(base_url=model.url, transport=AsyncGuardTransport()) as http:
            return (await http.post(**streamed(stream=stream))).text

    with ScriptedModel([LOOPS["reasoning"], whole({}, 429, **{"retry-after": "0.01"}), ANSWER]) as model:
        assert "All done." in run(main)


def test_keywords_are_laid_over_settings():
    transport = GuardTransport(settings=Settings(max_trips_per_turn=0, give_up="notice"), give_up="truncate")
    with ScriptedModel([LOOPS["text"]]) as model, httpx2.Client(base_url=model.url, transport=transport) as http:
        assert http.post(**streamed(stream=False)).json()["choices"][0]["finish_reason"] == "length"
    assert len(model.requests) == 1


def test_a_socks_proxy_that_cannot_be_used_is_refused_at_the_start(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(SettingsError, match="ALL_PROXY names a SOCKS proxy"):
        GuardTransport()

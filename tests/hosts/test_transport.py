"""A guarded stream is read as any other `httpx2` response."""

import asyncio

import httpx2
import pytest
from wire_support import streamed

from output_loop_guard.testing import Raw, ScriptedModel
from output_loop_guard.transport import AsyncGuardTransport, GuardTransport

BROKEN = Raw([b": hello\n\n"], reset=True)


def test_a_broken_stream_raises_and_closes():
    with ScriptedModel([BROKEN]) as model, httpx2.Client(base_url=model.url, transport=GuardTransport()) as http:
        response = http.send(http.build_request("POST", **streamed()), stream=True)
        with pytest.raises(httpx2.TransportError) as caught:
            response.read()
        assert (caught.value.request, response.is_closed) == (response.request, True)


def test_a_broken_async_stream_raises_and_closes():
    async def read(url):
        async with httpx2.AsyncClient(base_url=url, transport=AsyncGuardTransport()) as http:
            response = await http.send(http.build_request("POST", **streamed()), stream=True)
            with pytest.raises(httpx2.TransportError) as caught:
                await response.aread()
            assert (caught.value.request, response.is_closed) == (response.request, True)

    with ScriptedModel([BROKEN]) as model:
        asyncio.run(read(model.url))

"""Writes a guarded response to the client, with keep-alives for as long as the guard is holding output back."""

import asyncio
from collections.abc import AsyncIterable, Callable
from contextlib import suppress

from aiohttp import web

from ...wire import Exchange

MAX_SILENCE_SECONDS = 900
"""An upstream that has sent nothing for this long gets no more cover, so that the client's own time-out can end it."""
_WRITE_BYTES = 256 << 10
"""A large reply is written in slices, so that it is never copied whole and other streams get their turn."""
_ERROR_PAUSE_SECONDS = 0.5
"""Long enough for a busy client to read the events that came before an error."""


class Delivery:
    def __init__(self, response: web.StreamResponse, exchange: Exchange, received_bytes: Callable[[], int]) -> None:
        """`received_bytes` says how much the upstream has sent in its latest response."""
        self._response = response
        self._exchange = exchange
        self._received_bytes = received_bytes
        self._wrote = False
        self._writing = asyncio.Lock()  # a keep-alive must not land between two slices of one event

    async def run(self, first: bytes, chunks: AsyncIterable[bytes], keepalive_seconds: float) -> None:
        exchange, write = self._exchange, self._response.write
        timer = asyncio.create_task(self._keep_alive(keepalive_seconds))
        try:
            await self._write_in_slices(first)
            async for chunk in chunks:
                if not chunk:
                    continue
                self._wrote = True
                if exchange.stream_failure and exchange.dialect.ERROR_STANDS_ALONE:
                    await self._write_error_alone(chunk)
                else:
                    await (write(chunk) if len(chunk) <= _WRITE_BYTES else self._write_in_slices(chunk))
        finally:
            timer.cancel()

    async def _keep_alive(self, seconds: float) -> None:
        received, silent_seconds = -1, 0.0
        with suppress(ConnectionError):
            while True:
                self._wrote = False
                await asyncio.sleep(seconds)
                before, received = received, self._received_bytes()
                silent_seconds = silent_seconds + seconds if received == before else 0.0
                async with self._writing:
                    if self._exchange.is_holding and not self._wrote and silent_seconds < MAX_SILENCE_SECONDS:
                        await self._response.write(self._exchange.dialect.keepalive)

    async def _write_in_slices(self, data: bytes) -> None:
        async with self._writing:
            for at in range(0, len(data), _WRITE_BYTES):
                if at:
                    await asyncio.sleep(0)
                await self._response.write(data[at : at + _WRITE_BYTES])

    async def _write_error_alone(self, data: bytes) -> None:
        events, end_of_event, error = data.rpartition(b"\r\n\r\n")
        await self._write_in_slices(events + end_of_event)
        await asyncio.sleep(_ERROR_PAUSE_SECONDS)
        await self._write_in_slices(error)

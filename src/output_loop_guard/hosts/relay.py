"""What the proxy and the transport share: choosing to guard a request, and driving its exchange."""

import dataclasses
import logging
import time
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from ..core.recovery import Recovery
from ..core.trip import Trip
from ..errors import SettingsError
from ..formats.dialect import Dialect
from ..formats.registry import dialect_for
from ..settings import Settings
from ..wire import Ask, Exchange, Request, Unguarded, start
from ..wire.exchange import OUTPUT_LOOP
from . import journal
from .resends import Resends

MODE_HEADER = "x-loop-guard"
BODY_HEADERS = frozenset({"content-length", "content-encoding", "transfer-encoding"})
"""They describe bytes that a guarded reply no longer is."""
FIRST_REQUEST_HEADERS = frozenset({"idempotency-key"})
"""Sent again, they would replay the loop."""
INLINE_BYTES = 64 << 10
"""A larger whole reply is judged in a worker thread, so that an event loop's other streams go on."""
_MAX_UPSTREAMS = 256

logger = logging.getLogger(__name__)


class Upstream(NamedTuple):
    """An open response."""

    status: int
    headers: Mapping[str, str]
    chunks: Iterable[bytes]
    close: Callable[[], None]


class AsyncUpstream(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterable[bytes]
    close: Callable[[], Awaitable[None]]


class Faults(NamedTuple):
    """What the host's HTTP client raises."""

    errors: tuple[type[Exception], ...]
    timeouts: tuple[type[Exception], ...]


class EventLoop(NamedTuple):
    """The two things that differ between asyncio and trio."""

    sleep: Callable[[float], Awaitable[None]]
    in_thread: Callable[..., Awaitable[Any]]


class Plan(NamedTuple):
    """How a request will be guarded."""

    settings: Settings
    dialect: type[Dialect]


class Relay:
    def __init__(self, settings: Settings, host: str, on_trip: Callable[[Trip], object] | None) -> None:
        self._modes = {
            "on": settings,
            "off": dataclasses.replace(settings, enabled=False),
            "dry-run": dataclasses.replace(settings, dry_run=True),
        }
        self._host = host
        self._on_trip = on_trip
        self._reasons_told: set[str] = set()
        self._servers: dict[str, str] = {}
        self._resends = Resends()

    def plan(self, method: str, path: str, headers: Mapping[str, str]) -> Plan | None:
        """`None` if the request is not one to guard. This needs no body, so that others can be streamed through."""
        mode = headers[MODE_HEADER].strip().lower().replace("_", "-") if MODE_HEADER in headers else "on"
        if mode not in self._modes:
            raise SettingsError(f"the {MODE_HEADER} header must be one of {', '.join(self._modes)}")
        dialect = dialect_for(path) if method == "POST" and self._modes[mode].enabled else None
        if dialect and "content-encoding" in headers:
            self._tell_unguarded("a compressed request")
            return None
        return Plan(self._modes[mode], dialect) if dialect else None

    def start(self, plan: Plan, request: Request, origin: str) -> Exchange | None:
        """`None` if the request must pass untouched after all. `origin` names the upstream, with its port."""
        try:
            request = dataclasses.replace(request, server=self._servers.get(origin, ""))
            exchange = start(request, plan.dialect, Recovery(plan.settings))
        except Unguarded as unguarded:
            self._tell_unguarded(str(unguarded))
            return None
        except Exception:
            logger.exception("this request is unguarded after a fault")
            return None
        if not plan.settings.dry_run and (failure := self._resends.failure_for(request)):
            exchange.refuse(failure)
        return exchange

    def saw_server(self, origin: str, headers: Mapping[str, str]) -> None:
        """Remember which server answers at `origin`, since that decides how the next request may be sent."""
        if origin in self._servers or len(self._servers) < _MAX_UPSTREAMS:
            self._servers[origin] = headers.get("server", "")

    def pump(self, exchange: Exchange, send: Callable[[Ask], Upstream], faults: Faults) -> Generator[bytes]:
        """Yield the client's bytes, asking again as the exchange decides. `exchange.head` is set before any of them."""
        recorded = self._record(exchange, 0)
        while ask := exchange.ask:
            if ask.wait_seconds:
                time.sleep(ask.wait_seconds)
            try:
                upstream = send(ask)
            except faults.errors as caught:
                if not ask.is_retry:
                    raise
                exchange.unreachable(caught, timed_out=isinstance(caught, faults.timeouts))
                continue
            error = None
            try:
                exchange.begin(upstream.status, upstream.headers)
                yield b""
                for chunk in upstream.chunks:
                    if data := exchange.feed(chunk):
                        yield data
                    elif exchange.stopped:
                        break
            except faults.errors as caught:
                error = caught
            finally:
                upstream.close()
                recorded = self._record(exchange, recorded)
            must_raise = exchange.end(error, timed_out=isinstance(error, faults.timeouts))
            recorded = self._record(exchange, recorded)
            yield exchange.drain()
            if error and must_raise:
                raise error
        yield exchange.drain()

    async def apump(
        self, exchange: Exchange, send: Callable[[Ask], Awaitable[AsyncUpstream]], faults: Faults, loop: EventLoop
    ) -> AsyncGenerator[bytes]:
        """`pump` for an event loop."""
        recorded = await self._arecord(exchange, 0, loop)
        while ask := exchange.ask:
            if ask.wait_seconds:
                await loop.sleep(ask.wait_seconds)
            try:
                upstream = await send(ask)
            except faults.errors as caught:
                if not ask.is_retry:
                    raise
                exchange.unreachable(caught, timed_out=isinstance(caught, faults.timeouts))
                continue
            error = None
            try:
                exchange.begin(upstream.status, upstream.headers)
                yield b""
                async for chunk in upstream.chunks:
                    if data := exchange.feed(chunk):
                        yield data
                    elif exchange.stopped:
                        break
            except faults.errors as caught:
                error = caught
            finally:
                await upstream.close()
                recorded = await self._arecord(exchange, recorded, loop)
            end = partial(exchange.end, error, timed_out=isinstance(error, faults.timeouts))
            must_raise = await loop.in_thread(end) if exchange.unparsed_bytes > INLINE_BYTES else end()
            recorded = await self._arecord(exchange, recorded, loop)
            yield exchange.drain()
            if error and must_raise:
                raise error
        yield exchange.drain()

    async def _arecord(self, exchange: Exchange, recorded: int, loop: EventLoop) -> int:
        """Writing the journal may wait for a lock or a disk."""
        if len(exchange.trips) == recorded:
            return self._record(exchange, recorded)
        count: int = await loop.in_thread(self._record, exchange, recorded)
        return count

    def _record(self, exchange: Exchange, recorded: int) -> int:
        """Report what has happened since `recorded` trips were. Return their number now."""
        trips = exchange.trips
        for trip in trips[recorded:]:
            journal.record(self._modes["on"], trip, host=self._host, model=exchange.dialect.model)
            try:
                if self._on_trip:
                    self._on_trip(trip)
            except Exception:
                logger.exception("on_trip failed")
        if exchange.unguarded:
            self._tell_unguarded(exchange.unguarded)
        if exchange.stream_failure and exchange.stream_failure.code == OUTPUT_LOOP:
            self._resends.note(exchange.request, exchange.stream_failure)
        return len(trips)

    def _tell_unguarded(self, reason: str) -> None:
        if reason not in self._reasons_told:
            self._reasons_told.add(reason)
            logger.warning("passing through unguarded: %s", reason)


def environment_proxy(scheme: str, host: str) -> str | None:
    """The proxy that the environment names for a host."""
    proxies = urllib.request.getproxies()
    proxy = None if urllib.request.proxy_bypass(host) else proxies.get(scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"

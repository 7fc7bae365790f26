"""A transport for `httpx2` or `httpx` that guards the official SDKs, and whatever is built on them.

client = OpenAI(http_client=httpx2.Client(transport=GuardTransport()))

The two libraries have the same interface but classes of their own, so each request is answered with the classes of the
library that made it.
"""

import importlib.util
import sys
import time
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Generator, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any, ClassVar, Unpack

import anyio
import anyio.to_thread
import httpx2

from .core.trip import Trip
from .errors import SettingsError
from .hosts.relay import (
    BODY_HEADERS,
    FIRST_REQUEST_HEADERS,
    MODE_HEADER,
    AsyncUpstream,
    EventLoop,
    Faults,
    Plan,
    Relay,
    Upstream,
    environment_proxy,
)
from .keywords import SettingsKeywords
from .settings import DEFAULTS, Settings
from .wire import Ask, Exchange, Request
from .wire.request import is_signed

__all__ = ["AsyncGuardTransport", "GuardTransport"]

_ANYIO = EventLoop(anyio.sleep, anyio.to_thread.run_sync)


class _Library:
    """`httpx2` or `httpx`."""

    def __init__(self, name: str) -> None:
        self.module = module = sys.modules[name]
        self.faults = Faults((module.RequestError,), (module.TimeoutException,))
        # A client checks that a response's stream is of its own library's class.
        self.stream = type("Stream", (_Stream, module.SyncByteStream), {})
        self.async_stream = type("AsyncStream", (_AsyncStream, module.AsyncByteStream), {})


@cache
def _library_of(module_name: str) -> _Library:
    return _Library(module_name.partition(".")[0])


class _Guard:
    _DEFAULT_TRANSPORT: ClassVar[str]

    def __init__(
        self,
        transport: Any = None,
        *,
        on_trip: Callable[[Trip], object] | None = None,
        settings: Settings = DEFAULTS,
        **keywords: Unpack[SettingsKeywords],
    ) -> None:
        """Wrap `transport`, or else make one that honours the proxy variables. Keywords are laid over `settings`."""
        self._relay = Relay(settings.changed(keywords), "transport", on_trip)
        self._given = transport
        self._made: dict[tuple[_Library, str, bytes], Any] = {}
        if transport is None:
            _check_socks()

    def _inner(self, request: httpx2.Request, library: _Library) -> Any:
        if self._given:
            return self._given
        key = (library, request.url.scheme, request.url.netloc)
        if key not in self._made:
            proxy = environment_proxy(request.url.scheme, request.url.netloc.decode())
            limits = library.module.Limits(max_connections=1000, max_keepalive_connections=100)  # as the SDKs have
            self._made.setdefault(key, getattr(library.module, self._DEFAULT_TRANSPORT)(proxy=proxy, limits=limits))
        return self._made[key]

    def _inners(self) -> list[Any]:
        return [self._given] if self._given else list(self._made.values())


class _Call:
    """One request of the client, and the upstream requests that stand for it."""

    def __init__(self, relay: Relay, request: httpx2.Request) -> None:
        self.library = _library_of(type(request.url).__module__)
        self.plan = relay.plan(request.method, request.url.path, request.headers)
        self.request = request
        self.last: httpx2.Response | None = None
        self._relay = relay
        self._sent = 0
        if MODE_HEADER in request.headers and not is_signed(request.headers):
            # A copy, since the client makes a redirected request from its own.
            self.request = self._copy(frozenset({MODE_HEADER}), stream=request.stream)

    def start(self, plan: Plan, body: bytes) -> Exchange | None:
        url = self.request.url
        request = Request(address=url.host, path=url.raw_path.decode(), headers=self.request.headers, body=body)
        return self._relay.start(plan, request, url.netloc.decode())

    def outgoing(self, ask: Ask) -> httpx2.Request:
        self._sent += 1
        if ask.body is self.request.content and (self._sent == 1 or is_signed(self.request.headers)):
            return self.request
        return self._copy(BODY_HEADERS | FIRST_REQUEST_HEADERS if self._sent > 1 else BODY_HEADERS, content=ask.body)

    def received(self, response: httpx2.Response) -> None:
        self.last = response
        self._relay.saw_server(self.request.url.netloc.decode(), response.headers)

    def deadline(self, exchange: Exchange) -> Callable[[], None] | None:
        """A check that raises the client's read time-out where a stream is read in place of a silent whole reply."""
        seconds = (self.request.extensions.get("timeout") or {}).get("read")
        if seconds is None or exchange.dialect.streaming:
            return None
        ends = time.monotonic() + seconds

        def check() -> None:
            if exchange.rebuilds and time.monotonic() > ends:
                raise self.library.module.ReadTimeout("the whole reply took too long", request=self.request)

        return check

    def response(self, exchange: Exchange, **body: object) -> httpx2.Response:
        assert exchange.head
        headers = _without(self.last.headers, BODY_HEADERS) if self.last else []
        extensions = self.last.extensions if self.last and self.last.status_code == exchange.head.status else {}
        response: httpx2.Response = self.library.module.Response(
            exchange.head.status, headers=headers, extensions=extensions, **body
        )
        if exchange.head.headers:
            response.headers.update(exchange.head.headers)
        return response

    def _copy(self, without: frozenset[str], **body: object) -> httpx2.Request:
        old = self.request
        return type(old)(old.method, old.url, headers=_without(old.headers, without), extensions=old.extensions, **body)  # type: ignore[arg-type]


class GuardTransport(_Guard, httpx2.BaseTransport):
    _DEFAULT_TRANSPORT = "HTTPTransport"

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        call = _Call(self._relay, request)
        inner: httpx2.BaseTransport = self._inner(request, call.library)
        exchange = call.plan and call.start(call.plan, call.request.read())
        if not exchange:
            return inner.handle_request(call.request)

        def send(ask: Ask) -> Upstream:
            check = call.deadline(exchange)
            call.received(response := inner.handle_request(call.outgoing(ask)))
            chunks = response.stream if _is_bare(response) else response.iter_bytes()
            return Upstream(response.status_code, response.headers, _checked(chunks, check), response.close)

        chunks = self._relay.pump(exchange, send, call.library.faults)
        if not exchange.dialect.streaming:
            body = b"".join(chunks)
            return call.response(exchange, content=body)
        first = next(data for data in chunks if exchange.head)
        return call.response(exchange, stream=call.library.stream(first, chunks))

    def close(self) -> None:
        for inner in self._inners():
            inner.close()


class AsyncGuardTransport(_Guard, httpx2.AsyncBaseTransport):
    _DEFAULT_TRANSPORT = "AsyncHTTPTransport"

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        call = _Call(self._relay, request)
        inner: httpx2.AsyncBaseTransport = self._inner(request, call.library)
        exchange = call.plan and call.start(call.plan, await call.request.aread())
        if not exchange:
            return await inner.handle_async_request(call.request)

        async def send(ask: Ask) -> AsyncUpstream:
            check = call.deadline(exchange)
            call.received(response := await inner.handle_async_request(call.outgoing(ask)))
            chunks = response.stream if _is_bare(response) else response.aiter_bytes()
            return AsyncUpstream(response.status_code, response.headers, _achecked(chunks, check), response.aclose)

        chunks = self._relay.apump(exchange, send, call.library.faults, _ANYIO)
        if not exchange.dialect.streaming:
            body = b"".join([data async for data in chunks])
            return call.response(exchange, content=body)
        first = await anext(chunks)
        while not exchange.head:
            first = await anext(chunks)
        return call.response(exchange, stream=call.library.async_stream(first, chunks))

    async def aclose(self) -> None:
        for inner in self._inners():
            await inner.aclose()


class _Stream:
    def __init__(self, first: bytes, rest: Generator[bytes]) -> None:
        self._first, self._rest = first, rest

    def __iter__(self) -> Iterator[bytes]:
        return chain([self._first], self._rest)

    def close(self) -> None:
        if not self._rest.gi_running:  # type: ignore[attr-defined]
            self._rest.close()


class _AsyncStream:
    def __init__(self, first: bytes, rest: AsyncGenerator[bytes]) -> None:
        self._first, self._rest = first, rest

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._after_first() if self._first else self._rest

    async def _after_first(self) -> AsyncIterator[bytes]:
        yield self._first
        async for data in self._rest:
            yield data

    async def aclose(self) -> None:
        if not self._rest.ag_running:  # type: ignore[attr-defined]
            await self._rest.aclose()


def _is_bare(response: httpx2.Response) -> bool:
    """Whether its stream needs no decoding, and can be read without the layers that the client will add again."""
    return "content-encoding" not in response.headers and not response.is_closed


def _checked(chunks: Any, check: Callable[[], None] | None) -> Iterable[bytes]:
    return (check() or chunk for chunk in chunks) if check else chunks


def _achecked(chunks: Any, check: Callable[[], None] | None) -> AsyncIterable[bytes]:
    return (check() or chunk async for chunk in chunks) if check else chunks


def _without(headers: httpx2.Headers, names: frozenset[str]) -> list[tuple[bytes, bytes]]:
    return [header for header in headers.raw if header[0].lower().decode() not in names]


def _check_socks() -> None:
    """Without this, the first request would fail with an SDK's bare "Connection error"."""
    names = [name for name, url in urllib.request.getproxies().items() if name != "no" and url.startswith("socks")]
    if names and not importlib.util.find_spec("socksio"):
        raise SettingsError(f"{names[0].upper()}_PROXY names a SOCKS proxy, which needs: pip install socksio")

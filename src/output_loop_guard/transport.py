"""An `httpx2` transport that guards the official SDKs, and whatever is built on them.

client = OpenAI(http_client=httpx2.Client(transport=GuardTransport()))
"""

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
)
from typing import Any, Generic, TypeVar

import httpx2

from .hosts.relay import (
    BODY_HEADERS,
    FIRST_REQUEST_HEADERS,
    MODE_HEADER,
    AsyncUpstream,
    Relay,
    Upstream,
    environment_proxy,
)
from .recovery import Decision
from .wire import Exchange, WireSettings
from .wire.dialect import dialect_for
from .wire.exchange import is_event_stream

__all__ = ["AsyncGuardTransport", "GuardTransport"]

T = TypeVar("T", httpx2.BaseTransport, httpx2.AsyncBaseTransport)

# A pooled connection can be found dead. The SDK retries its own request then, but not ours.
_DEAD_CONNECTION = (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError)
_SDK_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)


class _Guard(Generic[T]):
    _default: Callable[..., T]

    def __init__(
        self, transport: T | None = None, *, on_trip: Callable[[Decision], object] | None = None, **settings: Any
    ) -> None:
        """Wrap `transport`, or else make one that honours the proxy variables. Keywords are settings."""
        self._relay = Relay(WireSettings.from_mapping(settings), "transport", (httpx2.RequestError,), on_trip)
        self._given: T | None = transport
        self._by_origin: dict[tuple[str, bytes], T] = {}

    def _inner(self, request: httpx2.Request) -> T:
        if self._given:
            return self._given
        origin = (request.url.scheme, request.url.netloc)
        if origin not in self._by_origin:
            proxy = environment_proxy(origin[0], origin[1].decode())
            self._by_origin.setdefault(origin, type(self)._default(proxy=proxy, limits=_SDK_LIMITS))
        return self._by_origin[origin]

    def _inners(self) -> list[T]:
        return [self._given] if self._given else list(self._by_origin.values())

    def _settings(self, request: httpx2.Request, path: str) -> WireSettings | None:
        settings = self._relay.settings_for(request.method, path, request.headers)
        return settings if dialect_for(path) else None


class GuardTransport(_Guard[httpx2.BaseTransport], httpx2.BaseTransport):
    _default = httpx2.HTTPTransport

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        inner = self._inner(request)
        settings = self._settings(request, path := request.url.path)
        request = _without_mode(request)
        exchange = settings and Exchange.start(settings, request.url.host, path, request.read())
        if not (exchange and exchange.request):
            return inner.handle_request(request)
        responses: list[httpx2.Response] = []

        def send(body: bytes) -> Upstream:
            attempt = _with_body(request, body, again=bool(responses))
            try:
                response = inner.handle_request(attempt)
            except _DEAD_CONNECTION:
                if not responses:
                    raise
                response = inner.handle_request(attempt)
            responses.append(response)
            return Upstream(response.status_code, response.headers, _decoded(response), response.close)

        first = send(exchange.request)
        if exchange.streaming and not is_event_stream(first.status, first.headers):
            return responses[0]
        stream = self._relay.pump(exchange, first, send)
        if exchange.streaming:
            return _response(200, responses[0], stream=_Stream(stream, responses[0]))
        for _ in stream:
            pass
        return _whole(exchange, responses[-1]) or inner.handle_request(request)

    def close(self) -> None:
        for inner in self._inners():
            inner.close()


class AsyncGuardTransport(_Guard[httpx2.AsyncBaseTransport], httpx2.AsyncBaseTransport):
    _default = httpx2.AsyncHTTPTransport

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        inner = self._inner(request)
        settings = self._settings(request, path := request.url.path)
        request = _without_mode(request)
        exchange = settings and Exchange.start(settings, request.url.host, path, await request.aread())
        if not (exchange and exchange.request):
            return await inner.handle_async_request(request)
        responses: list[httpx2.Response] = []

        async def send(body: bytes) -> AsyncUpstream:
            attempt = _with_body(request, body, again=bool(responses))
            try:
                response = await inner.handle_async_request(attempt)
            except _DEAD_CONNECTION:
                if not responses:
                    raise
                response = await inner.handle_async_request(attempt)
            responses.append(response)
            return AsyncUpstream(response.status_code, response.headers, _adecoded(response), response.aclose)

        first = await send(exchange.request)
        if exchange.streaming and not is_event_stream(first.status, first.headers):
            return responses[0]
        stream = self._relay.apump(exchange, first, send)
        if exchange.streaming:
            return _response(200, responses[0], stream=_AsyncStream(stream, responses[0]))
        async for _ in stream:
            pass
        return _whole(exchange, responses[-1]) or await inner.handle_async_request(request)

    async def aclose(self) -> None:
        for inner in self._inners():
            await inner.aclose()


class _PlainResponse(httpx2.Response):
    """Its body has no content encoding, so a stream skips httpx2's layers for it, which cost as much as the guard."""

    def iter_bytes(self, chunk_size: int | None = None) -> Iterator[bytes]:
        return super().iter_bytes(chunk_size) if chunk_size or self._is_spent() else self._chunks()

    def aiter_bytes(self, chunk_size: int | None = None) -> AsyncGenerator[bytes]:
        return super().aiter_bytes(chunk_size) if chunk_size or self._is_spent() else self._achunks()

    def _is_spent(self) -> bool:
        return self.is_stream_consumed or self.is_closed

    def _chunks(self) -> Iterator[bytes]:
        self.is_stream_consumed = True
        try:
            yield from filter(None, self.stream)  # type: ignore[arg-type]
        except httpx2.RequestError as error:
            error.request = self.request
            raise
        finally:
            self.close()

    async def _achunks(self) -> AsyncGenerator[bytes]:
        self.is_stream_consumed = True
        chunks: AsyncGenerator[bytes] = aiter(self.stream)  # type: ignore[arg-type]
        try:
            async for chunk in chunks:
                if chunk:
                    yield chunk
        except httpx2.RequestError as error:
            error.request = self.request
            raise
        finally:
            await chunks.aclose()
            await self.aclose()


class _Stream(httpx2.SyncByteStream):
    def __init__(self, chunks: Generator[bytes], first: httpx2.Response) -> None:
        self._chunks = chunks
        self._first = first

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    def close(self) -> None:
        self._first.close()  # in case nothing was read
        if not self._chunks.gi_running:  # type: ignore[attr-defined]
            self._chunks.close()


class _AsyncStream(httpx2.AsyncByteStream):
    def __init__(self, chunks: AsyncGenerator[bytes], first: httpx2.Response) -> None:
        self._chunks = chunks
        self._first = first

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._chunks

    async def aclose(self) -> None:
        await self._first.aclose()
        if not self._chunks.ag_running:  # type: ignore[attr-defined]
            await self._chunks.aclose()


def _decoded(response: httpx2.Response) -> Iterable[bytes]:
    """The bare stream, where there is nothing to decode."""
    plain = isinstance(response.stream, httpx2.SyncByteStream) and "content-encoding" not in response.headers
    return response.stream if plain else response.iter_bytes()  # type: ignore[return-value]


def _adecoded(response: httpx2.Response) -> AsyncIterable[bytes]:
    plain = isinstance(response.stream, httpx2.AsyncByteStream) and "content-encoding" not in response.headers
    return response.stream if plain else response.aiter_bytes()  # type: ignore[return-value]


def _without_mode(request: httpx2.Request) -> httpx2.Request:
    """A copy, if need be: the client makes a redirected request from its own."""
    if MODE_HEADER not in request.headers:
        return request
    headers = _without(request.headers, frozenset({MODE_HEADER}))
    return httpx2.Request(
        request.method, request.url, headers=headers, stream=request.stream, extensions=request.extensions
    )


def _with_body(request: httpx2.Request, body: bytes, *, again: bool) -> httpx2.Request:
    if body is request.content and not again:
        return request
    headers = _without(request.headers, BODY_HEADERS | FIRST_REQUEST_HEADERS if again else BODY_HEADERS)
    headers.append((b"content-length", b"%d" % len(body)))
    stream = httpx2.ByteStream(body)
    return httpx2.Request("POST", request.url, headers=headers, stream=stream, extensions=request.extensions)


def _whole(exchange: Exchange, last: httpx2.Response) -> httpx2.Response | None:
    result = exchange.result()
    return result and _response(result.status, last, result.headers, content=result.body)


def _response(
    status: int, like: httpx2.Response, changes: Mapping[str, str] | None = None, **body: Any
) -> httpx2.Response:
    kind = _PlainResponse if "stream" in body else httpx2.Response
    response = kind(status, headers=_without(like.headers, BODY_HEADERS), extensions=like.extensions, **body)
    response.headers.encoding = like.headers.encoding
    if changes:
        response.headers.update(changes)
    return response


def _without(headers: httpx2.Headers, names: frozenset[str]) -> list[tuple[bytes, bytes]]:
    return [header for header in headers.raw if header[0].lower().decode() not in names]

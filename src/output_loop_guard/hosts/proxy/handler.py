"""Forwards requests to one upstream, and guards those that it can."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from ...errors import SettingsError
from ...formats.registry import dialect_for
from ...wire import Ask, Exchange, Request
from ...wire.request import is_signed
from ..relay import (
    BODY_HEADERS,
    FIRST_REQUEST_HEADERS,
    MODE_HEADER,
    AsyncUpstream,
    EventLoop,
    Faults,
    Relay,
)
from .addresses import Target
from .delivery import Delivery
from .metrics import Metrics
from .refusal import Refusal
from .settings import ProxySettings
from .websocket import falls_back_to_http, tunnel

_HOP_HEADERS = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "trailer"}
    | {"transfer-encoding", "upgrade", "host", "expect", MODE_HEADER}
)
_UPSTREAM_ERRORS = (aiohttp.ClientError, TimeoutError)
_FAULTS = Faults(_UPSTREAM_ERRORS, (TimeoutError,))
_ASYNCIO = EventLoop(asyncio.sleep, asyncio.to_thread)
_DECODABLE = set(aiohttp.ClientRequest.DEFAULT_HEADERS[aiohttp.hdrs.ACCEPT_ENCODING].split(", "))

logger = logging.getLogger(__name__)


class Handler:
    def __init__(
        self, settings: ProxySettings, target: Target, session: aiohttp.ClientSession, metrics: Metrics
    ) -> None:
        self._settings = settings
        self._target = target
        self._session = session
        self._proxy = target.http_proxy()
        self._metrics = metrics
        self._relay = Relay(settings, "proxy", self._metrics.trip)

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            with self._metrics.open.track_inprogress():
                return await self._forward(request)
        except SettingsError as error:
            raise Refusal(400, "bad_header", str(error)) from error
        except _UPSTREAM_ERRORS as error:
            self._metrics.upstream_errors.inc()
            # The error's own text can hold the URL's query, and so a key.
            reason = getattr(getattr(error, "os_error", None), "strerror", None) or type(error).__name__
            message = f"loop-guard got no answer from {self._target.name}: {reason}"
            logger.warning("%s", message)
            raise Refusal(502, "upstream_unreachable", message) from error

    async def _forward(self, request: web.BaseRequest) -> web.StreamResponse:
        url = self._url(request)
        if request.headers.get("upgrade", "").lower() == "websocket":
            if falls_back_to_http(request):
                raise Refusal(426, "no_websocket", "a WebSocket would not be guarded; use HTTP streaming")
            self._metrics.count_unguarded("a WebSocket")
            return await tunnel(request, url, _end_to_end(request.headers), self._session, self._proxy)
        plan = self._relay.plan(request.method, url.path, request.headers)
        if plan is None:
            self._count_passed(request, url)
            await _invite_body(request)
            return await self._pass(request, request.content if request.can_read_body else None)
        body = await self._read_body(request)
        path = f"{url.path}?{request.query_string}" if request.query_string else url.path
        handed = Request(address=url.host or "", path=path, headers=request.headers, body=body, relays_padding=True)
        exchange = self._relay.start(plan, handed, self._target.name)
        if exchange is None:
            self._metrics.count_unguarded("a request of a kind that cannot be guarded")
            return await self._pass(request, body)
        return await self._guard(request, exchange)

    def _url(self, request: web.BaseRequest) -> URL:
        return self._target.url(request.rel_url.raw_path, request.rel_url.raw_query_string)

    def _count_passed(self, request: web.BaseRequest, url: URL) -> None:
        if request.method == "POST" and dialect_for(url.path):
            self._metrics.count_unguarded(
                "a compressed request" if "content-encoding" in request.headers else "the guard was switched off"
            )
        else:
            self._metrics.requests.labels("no").inc()

    async def _read_body(self, request: web.BaseRequest) -> bytes:
        limit = self._settings.max_body_bytes
        chunks, size = [], 0
        if (request.content_length or 0) <= limit:
            await _invite_body(request)
            async for chunk in request.content.iter_any():
                chunks.append(chunk)
                if (size := size + len(chunk)) > limit:
                    break
            else:
                return b"".join(chunks)
        raise Refusal(413, "request_too_large", f"the request is larger than max_body_bytes ({limit})")

    async def _pass(self, request: web.BaseRequest, body: object) -> web.StreamResponse:
        async with await self._send(request, _end_to_end(request.headers), body, decode=False) as upstream:
            response = web.StreamResponse(status=upstream.status, headers=_end_to_end(upstream.headers))
            with self._breaking_with_upstream(request):
                await response.prepare(request)
                async for chunk in upstream.content.iter_any():
                    await response.write(chunk)
            return response

    async def _guard(self, request: web.BaseRequest, exchange: Exchange) -> web.StreamResponse:
        headers = _end_to_end(request.headers, BODY_HEADERS)
        signed = is_signed(request.headers)
        if not signed and not _codings(headers.get("accept-encoding", "")) <= _DECODABLE:
            headers["accept-encoding"] = "identity"
        latest: aiohttp.ClientResponse | None = None

        async def send(ask: Ask) -> AsyncUpstream:
            nonlocal headers, latest
            upstream = latest = await self._send(request, headers, ask.body, decode=True)
            headers = headers if signed else _end_to_end(headers, FIRST_REQUEST_HEADERS)
            self._relay.saw_server(self._target.name, upstream.headers)

            async def close() -> None:
                upstream.close()  # a response that was read to its end has gone back to the pool already

            return AsyncUpstream(upstream.status, upstream.headers, upstream.content.iter_any(), close)

        try:
            async with aclosing(self._relay.apump(exchange, send, _FAULTS, _ASYNCIO)) as chunks:
                first = await anext(chunks)
                while not exchange.head:
                    first = await anext(chunks)
                reply_headers = _end_to_end(latest.headers if latest else {}, BODY_HEADERS)
                reply_headers.update(exchange.head.headers)
                response = web.StreamResponse(status=exchange.head.status, headers=reply_headers)
                delivery = Delivery(response, exchange, lambda: latest.content.total_bytes if latest else 0)
                with self._breaking_with_upstream(request):
                    await response.prepare(request)
                    await delivery.run(first, chunks, self._settings.keepalive_seconds)
                return response
        finally:
            self._metrics.count_exchange(exchange)

    async def _send(
        self, request: web.BaseRequest, headers: CIMultiDict[str], body: object, *, decode: bool
    ) -> aiohttp.ClientResponse:
        """A POST is sent once: the upstream may have read it, and begun to bill, before a connection broke."""
        return await self._session.request(
            request.method,
            self._url(request),
            headers=headers,
            data=body,
            proxy=self._proxy,
            allow_redirects=False,
            auto_decompress=decode,
        )

    @contextmanager
    def _breaking_with_upstream(self, request: web.BaseRequest) -> Iterator[None]:
        """If the upstream's stream breaks, the client's must too: a tidy end would pass for success."""
        try:
            yield
        except (*_UPSTREAM_ERRORS, ConnectionError) as error:
            if request.transport and not request.transport.is_closing():
                self._metrics.upstream_errors.inc()
                logger.warning("the stream from %s broke: %s", self._target.name, type(error).__name__)
                request.transport.close()


def _codings(accepted: str) -> set[str]:
    return {entry.partition(";")[0].strip().lower() for entry in accepted.split(",")} - {"", "identity"}


async def _invite_body(request: web.BaseRequest) -> None:
    if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


def _end_to_end(headers: Mapping[str, str], also_drop: frozenset[str] = frozenset()) -> CIMultiDict[str]:
    drop = _HOP_HEADERS | also_drop | set(headers.get("connection", "").lower().replace(" ", "").split(","))
    return CIMultiDict([(name, value) for name, value in headers.items() if name.lower() not in drop])

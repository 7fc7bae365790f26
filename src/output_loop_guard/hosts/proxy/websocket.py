"""Carries a WebSocket between a client and the upstream. Its messages are not guarded."""

import asyncio
import logging
from contextlib import suppress

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web
from multidict import CIMultiDict
from yarl import URL

from .refusal import Refusal

_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse

logger = logging.getLogger(__name__)


def falls_back_to_http(request: web.BaseRequest) -> bool:
    """Codex answers a 426 by using HTTP at once, which can be guarded. Other clients would just fail."""
    return request.path.endswith("/responses") and "codex" in request.headers.get("originator", "").lower()


async def tunnel(
    request: web.BaseRequest, url: URL, headers: CIMultiDict[str], session: aiohttp.ClientSession, proxy: str | None
) -> web.StreamResponse:
    offered = [name.strip() for line in headers.getall("sec-websocket-protocol", ()) for name in line.split(",")]
    headers = CIMultiDict([item for item in headers.items() if not item[0].lower().startswith("sec-websocket-")])
    # aiohttp has no switch for redirects here, and following one would hand the key to another host.
    redirects = aiohttp.TraceConfig()
    redirects.on_request_redirect.append(_refuse_redirect)
    async with aiohttp.ClientSession(
        connector=session.connector, connector_owner=False, timeout=session.timeout, trace_configs=[redirects]
    ) as own:
        try:
            upstream = await own.ws_connect(url, headers=headers, protocols=offered, proxy=proxy, max_msg_size=0)
        except aiohttp.WSServerHandshakeError as error:
            status = error.status if error.status >= 400 else 502
            raise Refusal(status, "no_websocket", f"the upstream answered a WebSocket with {error.status}") from error
        async with upstream:
            logger.warning("passing through unguarded: a WebSocket")
            client = web.WebSocketResponse(protocols=[upstream.protocol] if upstream.protocol else (), max_msg_size=0)
            await client.prepare(request)
            await asyncio.gather(_copy(client, upstream), _copy(upstream, client))
            return client


async def _copy(source: _Socket, sink: _Socket) -> None:
    # A side that broke off must not look to the other as if it had said goodbye.
    code, reason = int(WSCloseCode.INTERNAL_ERROR), ""
    with suppress(ConnectionError):
        while (message := await source.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            await (sink.send_str if message.type is WSMsgType.TEXT else sink.send_bytes)(message.data)
        if message.type is WSMsgType.CLOSING:  # The other direction is closing this side.
            return
        if message.type is WSMsgType.CLOSE:
            code, reason = message.data or WSCloseCode.OK, message.extra or ""
    await sink.close(code=code, message=reason.encode())


async def _refuse_redirect(*_: object) -> None:
    raise Refusal(502, "no_websocket", "the upstream redirected a WebSocket, and the proxy follows no redirects")

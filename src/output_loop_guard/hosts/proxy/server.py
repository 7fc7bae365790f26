"""Starts the proxy, and stops it gracefully."""

import asyncio
import logging
import signal
import ssl
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web
from yarl import URL

from ...errors import GuardError
from .addresses import Route, Target
from .metrics import Metrics
from .router import Router
from .settings import ProxySettings

MAX_HEADER_BYTES = 64 << 10
CONNECT_SECONDS = 30

logger = logging.getLogger(__name__)


class _WithoutRequestText(logging.Filter):
    """aiohttp quotes the line that it could not parse, which may be a key."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and isinstance(record.exc_info[1], aiohttp.http.HttpProcessingError):
            record.msg, record.args, record.exc_info = "a malformed request was refused", (), None
        return True


logger.addFilter(_WithoutRequestText())


@asynccontextmanager
async def running(
    settings: ProxySettings,
    routes: Mapping[str, Route] | None = None,
    metrics: Metrics | None = None,
    tls: ssl.SSLContext | bool = True,
) -> AsyncIterator[str]:
    """Serve inside the block, at the URL that it yields. Open replies get `shutdown_seconds` to end."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=settings.upstream_timeout_seconds),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
    ) as session:
        server = web.Server(
            Router(settings, routes or _routes(settings), session, metrics or Metrics()),
            handler_cancellation=True,  # a client that leaves closes the upstream
            access_log=None,  # a URL can hold a key
            logger=logger,
            auto_decompress=False,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        # aiohttp waits this long twice: before it cancels a request's body, and before it cancels its handler.
        runner = web.ServerRunner(server, shutdown_timeout=max(settings.shutdown_seconds / 2, 0.01))
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, settings.host, settings.port, backlog=2048).start()
            except OSError as error:
                raise GuardError(f"cannot listen on {settings.host} port {settings.port}: {error.strerror}") from error
            yield str(URL.build(scheme="http", host=settings.host, port=runner.addresses[0][1]))
        finally:
            await runner.cleanup()


def _routes(settings: ProxySettings) -> dict[str, Route]:
    return {name: Route(Target(url)) for name, url in settings.upstreams.items()}


def serve(settings: ProxySettings) -> None:
    async def main() -> None:
        stop = asyncio.Event()
        with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels this task
            for sign in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(sign, stop.set)
        async with running(settings) as url:
            for name, route in _routes(settings).items():
                print(f"Guarding {route.target.name} at {url}/{name}".rstrip("/"), flush=True)
            await stop.wait()

    if sys.platform == "win32":
        asyncio.run(main())
    else:
        import resource

        import uvloop

        with suppress(ValueError, OSError):  # each stream takes two sockets, and the usual limit is 1,024
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
        uvloop.run(main())

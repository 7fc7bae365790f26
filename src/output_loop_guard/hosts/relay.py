"""What the proxy and the transport share: choosing to guard a request, and driving its exchange."""

import asyncio
import dataclasses
import logging
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterable, Mapping
from typing import NamedTuple

from .. import journal
from ..errors import SettingsError
from ..recovery import Decision
from ..wire import Exchange, WireSettings

MODE_HEADER = "x-loop-guard"
BODY_HEADERS = frozenset({"content-length", "content-encoding", "transfer-encoding"})
"""They describe bytes that a guarded reply no longer is."""
FIRST_REQUEST_HEADERS = frozenset({"idempotency-key"})
"""Sent again, they would replay the loop."""

_MODES = {"on": {}, "off": {"enabled": False}, "dry-run": {"dry_run": True}}
_UNGUARDED = (
    "/responses",
    "/api/chat",
    "/api/generate",
    "/v1/completions",
    ":streamGenerateContent",
    ":generateContent",
)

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


class Relay:
    def __init__(
        self,
        settings: WireSettings,
        host: str,
        errors: tuple[type[Exception], ...],
        on_trip: Callable[[Decision], object] | None,
    ) -> None:
        """`errors` are those that the host's HTTP client raises."""
        self._modes = {name: dataclasses.replace(settings, **changes) for name, changes in _MODES.items()}  # type: ignore[arg-type]
        self._settings = settings
        self._host = host
        self._errors = errors
        self._on_trip = on_trip
        self._told: set[str] = set()

    def settings_for(self, method: str, path: str, headers: Mapping[str, str]) -> WireSettings | None:
        """The settings for a request, or `None` if it is not one to guard."""
        mode = headers[MODE_HEADER].strip().lower().replace("_", "-") if MODE_HEADER in headers else "on"
        if mode not in _MODES:
            raise SettingsError(f"the {MODE_HEADER} header must be one of {', '.join(_MODES)}")
        if method != "POST":
            return None
        if not (path.endswith(_UNGUARDED) or "content-encoding" in headers):
            return self._modes[mode]
        kind = next(filter(path.endswith, _UNGUARDED), "compressed requests")
        if kind not in self._told:
            self._told.add(kind)
            logger.warning("passing through unguarded: %s", kind)
        return None

    def pump(self, exchange: Exchange, upstream: Upstream, send: Callable[[bytes], Upstream]) -> Generator[bytes]:
        """Yield the client's stream, asking again as the exchange decides."""
        recorded = 0
        while True:
            error = None
            exchange.begin(upstream.status, upstream.headers)
            try:
                for chunk in upstream.chunks:
                    if data := exchange.feed(chunk):
                        yield data
                    elif exchange.stopped:
                        break
            except self._errors as caught:
                error = caught
            finally:
                upstream.close()
                recorded = self._record(exchange, recorded)
            yield exchange.end(error)
            if not exchange.request:
                exchange.reraise(error)
                return
            try:
                upstream = send(exchange.request)
            except self._errors as caught:
                yield exchange.unreachable(caught)
                return

    async def apump(
        self, exchange: Exchange, upstream: AsyncUpstream, send: Callable[[bytes], Awaitable[AsyncUpstream]]
    ) -> AsyncGenerator[bytes]:
        recorded = 0
        while True:
            error = None
            exchange.begin(upstream.status, upstream.headers)
            try:
                async for chunk in upstream.chunks:
                    if data := exchange.feed(chunk):
                        yield data
                    elif exchange.stopped:
                        break
            except self._errors as caught:
                error = caught
            finally:
                await upstream.close()
                if len(exchange.decisions) > recorded:
                    recorded = await asyncio.to_thread(self._record, exchange, recorded)
            yield exchange.end(error)
            if not exchange.request:
                exchange.reraise(error)
                return
            try:
                upstream = await send(exchange.request)
            except self._errors as caught:
                yield exchange.unreachable(caught)
                return

    def _record(self, exchange: Exchange, recorded: int) -> int:
        for decision in exchange.decisions[recorded:]:
            logger.info("%s: %s", decision.action, decision.loop.describe())
            journal.record(self._settings, decision, host=self._host, model=exchange.model)
            try:
                if self._on_trip:
                    self._on_trip(decision)
            except Exception:
                logger.exception("on_trip failed")
        return len(exchange.decisions)


def environment_proxy(scheme: str, host: str) -> str | None:
    """The HTTP proxy that the environment names for a host."""
    proxies = urllib.request.getproxies()
    proxy = None if urllib.request.proxy_bypass(host) else proxies.get(scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"

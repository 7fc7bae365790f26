"""Takes each request first: answers the proxy's own paths, and hands the rest to the right upstream's handler."""

import logging
from collections.abc import Mapping

import aiohttp
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from yarl import URL

from ...formats.registry import dialect_for
from .addresses import Route, host_name, is_loopback
from .handler import Handler
from .metrics import Metrics
from .refusal import Refusal
from .settings import UNNAMED, ProxySettings

_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")

logger = logging.getLogger(__name__)


class Router:
    def __init__(
        self, settings: ProxySettings, routes: Mapping[str, Route], session: aiohttp.ClientSession, metrics: Metrics
    ) -> None:
        self._routes = routes
        self._handlers = {name: Handler(settings, route.target, session, metrics) for name, route in routes.items()}
        self._metrics = metrics
        self._check_host = is_loopback(settings.host)

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._answer(request)
        except Refusal as refusal:
            return refusal.response(request.path)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        # A web page could otherwise reach this port under a name of its own.
        if self._check_host and not is_loopback(host_name(request.host)):
            raise Refusal(403, "bad_host", "this proxy listens on loopback, and answers only to a loopback Host")
        if request.path == "/healthz":
            return web.json_response({"status": "ok"})
        if request.path == "/metrics":
            body = generate_latest(self._metrics.registry)
            return web.Response(body=body, headers={"content-type": CONTENT_TYPE_LATEST})
        if UNNAMED in self._handlers:
            return await self._handlers[UNNAMED](request)

        name, _, path = request.rel_url.raw_path[1:].partition("/")
        if name not in self._handlers:
            names = ", ".join(f"/{name}" for name in self._handlers)
            raise Refusal(404, "unknown_upstream", f"the path must begin with the name of an upstream: {names}")
        self._check_key(request, self._routes[name])
        rest = URL.build(path="/" + path, query_string=request.rel_url.raw_query_string, encoded=True)
        return await self._handlers[name](request.clone(rel_url=rest))

    def _check_key(self, request: web.BaseRequest, route: Route) -> None:
        """Keep a request that was meant for some other server from a vendor that we only assumed."""
        if route.key_shape is None:
            return
        given = [*(request.headers.get(name, "") for name in _KEY_HEADERS), request.query.get("key", "")]
        keys = [value.split()[-1] for value in given if value.strip()]
        # A prompt without a key was meant for a local server.
        if all(map(route.key_shape.match, keys)) and (keys or not dialect_for(request.path)):
            return
        self._metrics.refused_keys += 1
        message = (
            f"loop-guard assumed that this request is for {route.target.base.host}, but it has no key for that host, "
            "so it was not sent; name the real upstream with --upstream"
        )
        logger.warning("%s", message)
        raise Refusal(400, "unknown_key", message)

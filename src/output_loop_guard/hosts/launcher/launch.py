"""Runs a planned command with its private proxy, which lives in a thread for as long as the command does."""

import asyncio
import os
import ssl
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace

from ..proxy.addresses import Route
from ..proxy.metrics import Metrics
from ..proxy.server import running
from ..proxy.settings import ProxySettings
from .command import Command
from .plan import Plan
from .process import run_command, signals_held

_LOOPBACK = "127.0.0.1"
_AUTHORITY_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CODEX_CA_CERTIFICATE")
"""Each names certificates that the command would trust, and that Python would not."""


def launch(plan: Plan, settings: ProxySettings, metrics: Metrics) -> int:
    """Return the command's status, which is negative if a signal killed it."""
    if not plan.redirects:
        return _run(plan.command)
    routes = {name: redirect.route for name, redirect in plan.redirects.items()}
    with _proxy(replace(settings, host=_LOOPBACK, port=0, shutdown_seconds=0), routes, metrics) as url:
        command = plan.pointed_at(url)
        return _run(replace(command, variables=bypassing(command.variables, _LOOPBACK)))


def bypassing(variables: Mapping[str, str], hosts: str) -> Mapping[str, str]:
    """Add `hosts` to `NO_PROXY`. A company's proxy cannot reach this machine, and would see the key in the clear."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in variables):
        return variables
    listed = {name: variables.get(name) or variables.get(name.swapcase()) for name in ("NO_PROXY", "no_proxy")}
    extended = {name: f"{old},{hosts}" if old else hosts for name, old in listed.items() if old != "*"}
    return {**variables, **extended}


def _run(command: Command) -> int:
    return run_command(command.program + command.arguments, command.variables)


@contextmanager
def _proxy(settings: ProxySettings, routes: Mapping[str, Route], metrics: Metrics) -> Iterator[str]:
    started: Future[str] = Future()
    finished: Future[None] = Future()

    async def serve() -> None:
        try:
            async with running(settings, routes, metrics, _tls()) as url:
                started.set_result(url)
                await asyncio.wrap_future(finished)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    with signals_held():
        thread.start()
    try:
        yield started.result()
    finally:
        finished.set_result(None)
        thread.join()


def _tls() -> ssl.SSLContext | bool:
    paths = {os.environ[name] for name in _AUTHORITY_VARIABLES if name in os.environ}
    if not paths:
        return True
    context = ssl.create_default_context()
    for path in paths:
        with suppress(OSError):  # A stale path is the command's to complain about.
            context.load_verify_locations(path)
    return context

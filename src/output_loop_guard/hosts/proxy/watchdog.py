"""Fails a response that has gone silent.

aiohttp's own `sock_read` sets a timer for each chunk, which costs more than all of the guarding.
"""

import asyncio

import aiohttp

_CHECKS = 4


def fail_when_silent(response: aiohttp.ClientResponse, seconds: float) -> None:
    if response.connection is None:  # it has arrived whole
        return
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def check(received: int, silent_checks: int) -> None:
        nonlocal timer
        silent_checks = silent_checks + 1 if response.content.total_bytes == received else 0
        if silent_checks < _CHECKS:
            timer = loop.call_later(seconds / _CHECKS, check, response.content.total_bytes, silent_checks)
        else:
            response.content.set_exception(TimeoutError())

    timer = loop.call_later(seconds / _CHECKS, check, -1, 0)
    response.connection.add_callback(lambda: timer.cancel())

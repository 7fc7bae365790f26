"""The proxy's own error replies."""

from aiohttp import web

from ...formats.chat import Chat
from ...formats.dialect import Failure
from ...formats.jsonio import dumps
from ...formats.registry import dialect_for


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self._failure = Failure(message=message, code=code, status=status)

    def response(self, path: str) -> web.Response:
        """The error in the shape that a client of this path understands."""
        body = (dialect_for(path) or Chat).error(self._failure)
        return web.Response(status=self._failure.status, body=dumps(body), content_type="application/json")

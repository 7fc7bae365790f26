"""The scripted model's HTTP server."""

import contextlib
import json
import socket
import threading
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from . import render
from .script import Raw, Reply, Request

Script = Sequence[Reply | Raw] | Callable[[Request], Reply | Raw]


class ScriptedModel:
    """Serves `script` at `url` inside a `with` block.

    A sequence answers requests in order and then repeats its last item. A function chooses for each request.
    Questions that clients ask beside their work, such as Ollama's `/api/show`, are answered without the script and are
    not among `requests`.
    """

    def __init__(self, script: Script) -> None:
        self.requests: list[Request] = []
        self._script = script
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _receive(self, **fields: Any) -> tuple[Request, Reply | Raw]:
        with self._lock:
            request = Request(index=len(self.requests), **fields)
            self.requests.append(request)
        script = self._script
        return request, script(request) if callable(script) else script[min(request.index, len(script) - 1)]


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    model: ScriptedModel


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        # A small buffer, so that a reply cannot run far ahead of its reader.
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet: `ScriptedModel.requests` is the log."""

    def _answer(self) -> None:
        raw_body = self._read_body()
        if side_answer := render.side_answer(self.path):
            self._send(side_answer)
            return
        try:
            body = json.loads(raw_body)
        except (ValueError, RecursionError):
            body = None
        headers = {name.lower(): value for name, value in self.headers.items()}
        api = render.api_for(self.path) if isinstance(body, dict) else None
        request, reply = self.server.model._receive(
            method=self.command, path=self.path, headers=headers, raw_body=raw_body, body=body, api=api
        )
        try:
            self._send(reply if isinstance(reply, Raw) else render.respond(reply, request))
        except OSError:
            request.disconnected = self.close_connection = True
        finally:
            request.done.set()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _answer

    def _read_body(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline() or b"0", 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _send(self, response: Raw) -> None:
        self.send_response(response.status)
        for name, value in {**response.headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        for chunk in filter(None, response.chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if response.reset:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

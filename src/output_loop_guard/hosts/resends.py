"""Stops a client that takes an error inside a stream for a network fault.

aider, through LiteLLM, sends the same request again after any such error, without end, and each time the budget would
be spent anew. It does stop at an HTTP 400. So its one immediate resend gets the error that its stream has just had.
Other clients are left alone, since their resend may be a deliberate second try.
"""

import dataclasses
import hashlib
import time
from collections.abc import Mapping

from ..formats.dialect import Failure
from ..wire import Request

RESEND_SECONDS = 3.0
"""aider's first resend comes after a quarter of a second."""
_FINAL_ON_OLLAMA = " (Invalid response object from API)"
"""LiteLLM sends a request to Ollama again after any error that lacks these words."""


class Resends:
    def __init__(self) -> None:
        self._failures: dict[bytes, tuple[float, Failure]] = {}

    def note(self, request: Request, failure: Failure) -> None:
        if _is_litellm(request.headers):
            now = time.monotonic()
            recent = {key: known for key, known in list(self._failures.items()) if known[0] > now}
            self._failures = recent | {_key(request): (now + RESEND_SECONDS, failure)}

    def failure_for(self, request: Request) -> Failure | None:
        if not (self._failures and _is_litellm(request.headers)):
            return None
        expires, failure = self._failures.pop(_key(request), (0.0, None))
        if failure is None or expires < time.monotonic():
            return None
        is_ollama = request.path.partition("?")[0].endswith(("/api/chat", "/api/generate"))
        return dataclasses.replace(failure, message=failure.message + _FINAL_ON_OLLAMA * is_ollama)


def _is_litellm(headers: Mapping[str, str]) -> bool:
    """On its OpenAI route, LiteLLM shows only in how it uses OpenAI's SDK."""
    through_sdk = (
        headers.get("x-stainless-raw-response") == "true" and headers.get("x-stainless-read-timeout") == "600.0"
    )
    return through_sdk or headers.get("user-agent", "").startswith("litellm/")


def _key(request: Request) -> bytes:
    """The sender is part of it, so that one user's request never gets another's error."""
    return request.sender + hashlib.sha256(request.body).digest()

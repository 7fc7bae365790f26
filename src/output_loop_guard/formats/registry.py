"""Finds the dialect of a request."""

from .chat import Chat
from .dialect import Dialect
from .messages import Messages

DIALECTS: tuple[type[Dialect], ...] = (Chat, Messages)
"""The first whose path fits is taken, so `/chat/completions` stands before `/completions`."""


def dialect_for(path: str) -> type[Dialect] | None:
    path = path.rstrip("/")
    return next((dialect for dialect in DIALECTS if path.endswith(dialect.PATHS)), None)

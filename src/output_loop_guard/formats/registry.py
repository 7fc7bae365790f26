"""Finds the dialect of a request."""

from .chat import Chat
from .completions import Completions
from .dialect import Dialect
from .gemini import Gemini
from .messages import Messages
from .ollama import OllamaChat, OllamaGenerate
from .responses import Responses

DIALECTS: tuple[type[Dialect], ...] = (Chat, Messages, Responses, OllamaChat, OllamaGenerate, Completions, Gemini)
"""The first whose path fits is taken, so `/chat/completions` stands before `/completions`."""


def dialect_for(path: str) -> type[Dialect] | None:
    path = path.rstrip("/")
    return next((dialect for dialect in DIALECTS if path.endswith(dialect.PATHS)), None)

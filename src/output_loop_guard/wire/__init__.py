"""One HTTP request to a model API, without I/O: bytes from the upstream in, bytes for the client out."""

from .asking import Ask
from .exchange import Exchange, Head
from .request import Request, Unguarded
from .start import start

__all__ = ["Ask", "Exchange", "Head", "Request", "Unguarded", "start"]

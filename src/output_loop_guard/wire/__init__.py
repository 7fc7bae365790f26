"""Model APIs without I/O: bytes from the upstream in, bytes for the client out."""

from .exchange import Exchange, Result
from .settings import WireSettings

__all__ = ["Exchange", "Result", "WireSettings"]

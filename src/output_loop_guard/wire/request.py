"""A client's request, as a host hands it over."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

_SIGNATURE_HEADERS = ("signature", "content-digest", "digest", "content-md5", "x-amz-content-sha256")
_CREDENTIAL_HEADERS = (
    *("authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie"),
    *("openai-organization", "openai-project"),
)


class Unguarded(Exception):
    """The request must pass as it is. The message says why, in a few fixed words."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    address: str
    """The upstream's host name."""
    path: str
    """With the query."""
    headers: Mapping[str, str]
    """Looked up by lower-case names."""
    body: bytes
    server: str = ""
    """The `Server` header of this upstream's last response, if there has been one."""
    relays_padding: bool = False
    """The client is across a network, so whitespace that keeps a slow whole reply alive must reach it at once."""

    @property
    def sender(self) -> bytes:
        """Tells one client of one upstream from another, without keeping its key."""
        names = (self.address, self.path, *map(self.headers.get, _CREDENTIAL_HEADERS))
        return hashlib.sha256(repr(names).encode()).digest()


def is_signed(headers: Mapping[str, str]) -> bool:
    """Whether a signature covers the request, as AWS's clients make one. Any change to it would be refused."""
    scheme = headers.get("authorization", "").partition(" ")[0].lower()
    return (
        "hmac" in scheme or scheme.startswith(("aws4-", "signature")) or any(n in headers for n in _SIGNATURE_HEADERS)
    )

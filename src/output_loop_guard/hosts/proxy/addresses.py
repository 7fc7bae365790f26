"""Where a request may come from, and where it goes."""

import ipaddress
import re
from dataclasses import dataclass

from yarl import URL

from ...errors import SettingsError
from ..relay import environment_proxy


class Target:
    """The configured upstream. A request chooses a path on it, and nothing else."""

    def __init__(self, upstream: str) -> None:
        try:
            self.base = base = URL(upstream.strip())
            valid = base.scheme in ("http", "https") and base.host and base.port
        except ValueError:
            valid = False
        if not valid:  # the value is not shown, as it may hold a key
            raise SettingsError("upstream must be a URL that starts with http:// or https://")
        if base.user is not None or base.password is not None:
            raise SettingsError("upstream must not hold a user or a password; the client's own key is forwarded")
        self._prefix = base.raw_path.rstrip("/")
        self._versioned = re.search(r"/v\d[^/]*(/openai)?$", self._prefix) is not None
        self.name = f"{base.origin()}{self._prefix}"
        """Without the query, which may hold a key."""

    def http_proxy(self) -> str | None:
        """The proxy that the environment names for this upstream, if any."""
        proxy = environment_proxy(self.base.scheme, self.base.raw_authority)
        if proxy and not proxy.lower().startswith(("http://", "https://")):
            # Only the scheme is shown, as the rest may hold a password.
            raise SettingsError(
                f"the environment names a {proxy.partition(':')[0]} proxy for {self.base.host}, and only HTTP proxies "
                f"are supported; set {self.base.scheme.upper()}_PROXY to one, or add the host to NO_PROXY"
            )
        return proxy

    def url(self, path: str, query: str) -> URL:
        prefix = self._prefix
        if path.startswith("/v1/v1/"):  # Anthropic's clients add a /v1 of their own
            path = path.removeprefix("/v1")
        if self._versioned and (path == "/v1" or path.startswith("/v1/")):
            path = path.removeprefix("/v1")
        elif prefix == "/v1" and path.startswith("/api/"):
            prefix = ""  # Ollama's own API stands beside /v1
        query = "&".join(filter(None, (self.base.raw_query_string, query)))
        return URL.build(
            scheme=self.base.scheme,
            authority=self.base.raw_authority,
            path=prefix + path,
            query_string=query,
            encoded=True,
        )


@dataclass(frozen=True)
class Route:
    target: Target
    key_shape: re.Pattern[str] | None = None
    """If set, the target is only assumed to be the client's, and gets no request with a key of another shape."""


def is_loopback(host: str) -> bool:
    if host.lower().rstrip(".").rpartition(".")[2] == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def host_name(header: str) -> str:
    """The name in a `Host` header."""
    return header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]

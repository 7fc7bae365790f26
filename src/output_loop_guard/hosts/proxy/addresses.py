"""Where a request may come from, and where it goes."""

import ipaddress
import re

from yarl import URL

from ...errors import SettingsError


class Target:
    """The configured upstream. A request chooses a path on it, and nothing else."""

    def __init__(self, upstream: str | None) -> None:
        if upstream is None:
            raise SettingsError("upstream is required: pass --upstream URL, or set LOOP_GUARD_UPSTREAM")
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

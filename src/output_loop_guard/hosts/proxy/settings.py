"""The settings that the proxy adds."""

from dataclasses import dataclass

from ...settings import BYTES, MIB, TEXT, Settings, number, setting, whole


@dataclass(frozen=True, kw_only=True)
class ProxySettings(Settings):
    upstream: str | None = setting(None, TEXT, "the model API's base URL; required")
    host: str = setting("127.0.0.1", TEXT, "the address to listen on")
    port: int = setting(8787, whole(0, 65535), "the port to listen on; 0 takes a free one")
    max_body_bytes: int = setting(128 * MIB, BYTES, "a request to a guarded path; past this it gets a 413")
    keepalive_seconds: float = setting(5, number(0.01, 3600), "the gap between keep-alives while output is held")
    upstream_timeout_seconds: float = setting(900, number(0.1, 86_400), "how long the upstream may send nothing")
    shutdown_seconds: float = setting(30, number(0, 3600), "how long open replies may go on after SIGTERM")

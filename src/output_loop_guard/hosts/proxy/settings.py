"""The settings that the proxy adds."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ...errors import SettingsError
from ...settings import BYTES, MIB, TEXT, Kind, Settings, number, setting, whole

UNNAMED = ""
"""Stands for the name of an upstream that was given none."""

_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


def parse_upstreams(entries: Iterable[str]) -> dict[str, str]:
    """Read one `URL`, or any number of `NAME=URL`."""
    upstreams: dict[str, str] = {}
    for entry in entries:
        name, equals, url = entry.strip().partition("=")
        if not (equals and _NAME.fullmatch(name)):
            name, url = UNNAMED, entry
        if name != UNNAMED and name in upstreams:
            raise SettingsError(f"two upstreams are named {name!r}")
        if upstreams and UNNAMED in (name, *upstreams):
            # A client with a mistyped name would otherwise send its key to the upstream without one.
            raise SettingsError("with several upstreams each needs a name, as in --upstream NAME=URL")
        upstreams[name] = url
    return upstreams


def _is_upstream(value: object) -> bool:
    if not isinstance(value, Mapping):
        return TEXT.accepts(value)
    return bool(value) and all(_NAME.fullmatch(str(name)) and TEXT.accepts(url) for name, url in value.items())


_UPSTREAM = Kind("a URL, or NAME=URL for each of several", _is_upstream, str)


@dataclass(frozen=True, kw_only=True)
class ProxySettings(Settings):
    upstream: str | Mapping[str, str] | None = setting(None, _UPSTREAM, "the model API's base URL; required")
    host: str = setting("127.0.0.1", TEXT, "the address to listen on")
    port: int = setting(8787, whole(0, 65535), "the port to listen on; 0 takes a free one")
    max_body_bytes: int = setting(128 * MIB, BYTES, "a request to a guarded path; past this it gets a 413")
    keepalive_seconds: float = setting(5, number(0.01, 3600), "the gap between keep-alives while output is held")
    upstream_timeout_seconds: float | None = setting(
        None,
        number(0.1, 86_400),
        "how long the upstream may send nothing; unset, as long as the client waits",
    )
    shutdown_seconds: float = setting(30, number(0, 3600), "how long open replies may go on after SIGTERM")

    @property
    def upstreams(self) -> Mapping[str, str]:
        """Each upstream's URL by its name. A TOML file gives a table, and a variable separates them with spaces."""
        if self.upstream is None:
            raise SettingsError("upstream is required: pass --upstream URL, or set LOOP_GUARD_UPSTREAM")
        if isinstance(self.upstream, Mapping):
            return self.upstream
        return parse_upstreams(self.upstream.split())

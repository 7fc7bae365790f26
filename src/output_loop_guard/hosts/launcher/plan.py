"""Decides which of a command's endpoints go through the proxy, and where the proxy sends each one.

A key must reach only the upstream that the command would have sent it to. Three rules see to that:

- An endpoint is redirected only if every reading of its settings gives the same URL.
- The proxy's URL goes into the weakest place that still wins. If the program heeds some place that we do not know
  of, that place probably wins over ours, and the request then passes the proxy by instead of going astray.
- A vendor's default URL is only an assumption, so its route takes no key but the vendor's own.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...errors import SettingsError
from ..proxy.addresses import Route, Target
from ..proxy.settings import UNNAMED
from .command import Command, Place
from .endpoint import EVERY_PROVIDER, Agent, Endpoint

_OVERRIDE = "--upstream"
_MIN_KEY_CHARS = 20
"""Anything shorter is a placeholder, such as a local server takes, and no secret."""
_SIGNED_HOSTS = (".amazonaws.com", ".api.aws")
"""AWS signs a request together with its host name, so one that was addressed to the proxy would be refused."""


@dataclass(frozen=True)
class Redirect:
    endpoint: Endpoint
    route: Route
    path: str
    """What follows the route's name in the URL that the command is given."""
    place: Place
    """Where that URL is written."""
    source: str
    """Where the upstream was found."""
    assumed: bool = False

    @property
    def upstream(self) -> str:
        target = self.route.target
        return target.name if self.source == _OVERRIDE else target.name + self.path


@dataclass(frozen=True)
class Plan:
    command: Command
    redirects: Mapping[str, Redirect]
    """By the name of the route."""
    unguarded: Mapping[str, str]
    """The reason for each provider that is left alone."""

    def pointed_at(self, proxy_url: str) -> Command:
        command = self.command
        for name, redirect in self.redirects.items():
            assert redirect.place.write
            command = redirect.place.write(command, f"{proxy_url}/{name}{redirect.path}")
            if redirect.assumed:
                command = replace(command, variables={**redirect.endpoint.default_variables, **command.variables})
        return command


class _Unguarded(Exception):
    """The endpoint stays as it is, for the reason in the message."""


def untouched(command: Command, reason: str) -> Plan:
    return Plan(command, {}, {EVERY_PROVIDER: reason})


def plan_for(agent: Agent, command: Command, overrides: Mapping[str, str]) -> Plan:
    try:
        return make_plan(command, list(agent.endpoints(command)), overrides)
    except SettingsError:
        raise
    except Exception as error:  # A fault of ours must not keep the command from running.
        return untouched(command, f"loop-guard failed to read its settings ({type(error).__name__})")


def make_plan(command: Command, endpoints: Sequence[Endpoint], overrides: Mapping[str, str]) -> Plan:
    overrides = _by_provider(overrides, endpoints)
    redirects: dict[str, Redirect] = {}
    unguarded: dict[str, str] = {}
    for endpoint in endpoints:
        # A bad --upstream is the user's mistake and stops the launch, so it is checked outside the `try`.
        override = Target(overrides[endpoint.name]) if endpoint.name in overrides else None
        try:
            if redirect := _redirect(endpoint, override):
                redirect.route.target.http_proxy()  # This raises for a SOCKS proxy, which only the command can use.
                redirects[_route_name(redirect.route.target, redirects)] = redirect
        except (_Unguarded, SettingsError) as reason:
            if override or _in_use(endpoint):
                unguarded.setdefault(endpoint.name, str(reason))
    return Plan(command, redirects, unguarded)


def _by_provider(overrides: Mapping[str, str], endpoints: Sequence[Endpoint]) -> Mapping[str, str]:
    """Give an `--upstream` without a name to the providers that it can be meant for."""
    names = list(dict.fromkeys(endpoint.name for endpoint in endpoints))
    if UNNAMED not in overrides:
        if unknown := [name for name in overrides if name not in names]:
            raise SettingsError(f"--upstream names {unknown[0]!r}, but this command has only: {', '.join(names)}")
        return overrides
    meant = [endpoint for endpoint in endpoints if endpoint.selected] or endpoints
    keyed = sorted(
        {endpoint.name for endpoint in meant for key in _keys(endpoint) if len(str(key.value)) >= _MIN_KEY_CHARS}
    )
    if len(keyed) > 1:
        raise SettingsError(
            f"this command has keys for {' and '.join(keyed)}, and one upstream must not get them all; "
            f"say which it replaces, as in --upstream {keyed[-1]}=URL"
        )
    return {endpoint.name: overrides[UNNAMED] for endpoint in meant}


def _redirect(endpoint: Endpoint, override: Target | None) -> Redirect | None:
    if endpoint.obstacle:
        raise _Unguarded(endpoint.obstacle)
    if override:
        return Redirect(endpoint, Route(override), endpoint.version_path, _weakest_winner(endpoint), _OVERRIDE)
    if found := _configured(endpoint.places):
        # The command keeps its own path, so that whatever it does to a base URL has the same result as before.
        target = _target(found)
        route, path = Route(Target(str(target.base.origin()))), target.base.raw_path
        path = path if path != "/" or found.value.endswith("/") else ""
        return Redirect(endpoint, route, path, _weakest_winner(endpoint), found.where)
    if endpoint.default_obstacle:
        raise _Unguarded(endpoint.default_obstacle)
    if not (vendor := endpoint.default):
        return None
    if endpoint.without_key and not _keys(endpoint):
        raise _Unguarded(endpoint.without_key)
    target = Target(vendor.url)
    for key in _keys(endpoint):
        if vendor.key_shape and not vendor.key_shape.match(str(key.value)):
            raise _Unguarded(f"the key in {key.where} is not one for {target.base.host}; pass --upstream")
    return Redirect(endpoint, Route(target, vendor.key_shape), "", _weakest_winner(endpoint), "its default", True)


def _configured(places: Sequence[Place]) -> Place | None:
    """The place whose URL the program will use, or `None` if it will use its default."""
    doubtful: list[Place] = []
    winner = None
    for place in places:
        if place.unreadable:
            raise _Unguarded(place.where)
        if place.value is not None:
            if place.certain:
                winner = place
                break
            doubtful.append(place)
    for place in doubtful:
        if place.value != (winner.value if winner else ""):
            raise _Unguarded(f"it may or may not use the URL in {place.where}; pass --upstream")
    return winner if winner and winner.value != "" else None


def _target(found: Place) -> Target:
    # The URL is not shown, and never copied into the arguments, as it may hold a key.
    problem = f"the URL in {found.where} is not a plain http:// or https:// address"
    if not isinstance(found.value, str) or re.search(r"[\s${}?#]", found.value):
        raise _Unguarded(problem)
    try:
        target = Target(found.value)
    except SettingsError:
        raise _Unguarded(problem) from None
    if (target.base.host or "").endswith(_SIGNED_HOSTS):
        raise _Unguarded("requests to AWS are signed for their own address")
    return target


def _weakest_winner(endpoint: Endpoint) -> Place:
    weakest = None
    for place in endpoint.places:
        weakest = place if place.write else weakest
        if place.value is not None and (weakest or place.certain):
            if not weakest:
                raise _Unguarded(f"its URL in {place.where} cannot be overridden from outside")
            break
    if not weakest:
        raise _Unguarded("its URL cannot be overridden from outside")
    return weakest


def _keys(endpoint: Endpoint) -> list[Place]:
    return [place for place in endpoint.keys if place.value]


def _in_use(endpoint: Endpoint) -> bool:
    return endpoint.selected or bool(_keys(endpoint)) or any(p.value or p.unreadable for p in endpoint.places)


def _route_name(target: Target, taken: Mapping[str, object]) -> str:
    """The upstream's host name, because agents look for it in their URL to choose a provider's quirks."""
    name = re.sub(r"[^\w.-]", "-", target.base.raw_host or "")
    while name in taken:
        name += "-"
    return name

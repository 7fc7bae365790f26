"""What the launcher tells the user."""

from ..proxy.metrics import Metrics
from .endpoint import Agent
from .plan import Plan


def closing_line(agent: Agent, plan: Plan, metrics: Metrics) -> str:
    parts = []
    if metrics.guarded or metrics.unguarded:
        parts.append(
            f"{_count(metrics.guarded, 'request')} guarded, {_count(metrics.cuts, 'loop')} cut, {_saved(metrics)}"
        )
    elif plan.unguarded or metrics.refused_keys or not plan.redirects:
        parts.append("no request came through")
    else:
        parts.append(f"no request came through; probably {agent.silence}")
    if metrics.observed:
        parts.append(f"{_count(metrics.observed, 'loop')} seen and left uncut")
    if metrics.stuck:
        parts.append(f"repeated calls or steps were interrupted {_count(metrics.stuck, 'time')}")
    if metrics.refused_keys:
        parts.append(f"{_count(metrics.refused_keys, 'request')} refused for want of a known upstream; pass --upstream")
    parts += [f"{_count(number, 'request')} unguarded: {reason}" for reason, number in metrics.unguarded.items()]
    return "; ".join([*parts, *_unguarded(plan)])


def explanation(plan: Plan) -> list[str]:
    """What a launch would do, with a line for each provider."""
    guarded = [
        f"{redirect.endpoint.name} is guarded: {redirect.upstream} (from {redirect.source}), "
        f"through {redirect.place.where}"
        for redirect in plan.redirects.values()
    ]
    return [*guarded, *_unguarded(plan)]


def _unguarded(plan: Plan) -> list[str]:
    if not plan.unguarded and not plan.redirects:
        return ["no provider with a key or a URL was found; pass --upstream"]
    providers: dict[str, list[str]] = {}
    for name, reason in plan.unguarded.items():
        providers.setdefault(reason, []).append(name)
    return [f"{', '.join(names)} unguarded: {reason}" for reason, names in providers.items()]


def _saved(metrics: Metrics) -> str:
    if not metrics.saved_tokens:
        return "0 tokens saved"
    rounded = round(metrics.saved_tokens, 2 - len(str(metrics.saved_tokens)))  # Two digits are all that we know.
    return f"up to about {rounded:,} tokens saved (some providers bill a cut reply in full)"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

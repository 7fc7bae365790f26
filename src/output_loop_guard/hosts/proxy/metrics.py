"""What the proxy counts: Prometheus metrics, each label with a fixed set of values, and totals for `run`."""

import collections

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from ...core.trip import Trip
from ...text import BYTES_PER_TOKEN
from ...wire import Exchange

ASSUMED_TOKEN_LIMIT = 8192
"""Where a loop is taken to have ended if its request set no limit. Most hosted models allow more."""


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("loop_guard_requests", "Requests forwarded.", ["guarded"], registry=registry)
        self.open = Gauge("loop_guard_open_requests", "Requests being answered.", registry=registry)
        self.upstream_errors = Counter("loop_guard_upstream_errors", "Failed connections upstream.", registry=registry)
        self.faults = Counter("loop_guard_faults", "Replies left unguarded by a fault of ours.", registry=registry)
        self._trips = Counter("loop_guard_trips", "Loops found.", ["channel", "signal", "action"], registry=registry)
        self._wasted = Counter("loop_guard_wasted_chars", "Characters generated and then cut.", registry=registry)
        self.guarded = 0
        self.unguarded = collections.Counter[str]()
        """Model requests that were not guarded, by the reason."""
        self.refused_keys = 0
        self.cuts = 0
        self.observed = 0
        self.stuck = 0
        self.saved_tokens = 0

    def count_unguarded(self, reason: str) -> None:
        self.requests.labels("no").inc()
        self.unguarded[reason] += 1

    def count_exchange(self, exchange: Exchange) -> None:
        if exchange.has_fault:
            self.faults.inc()
        if exchange.unguarded:
            self.count_unguarded(exchange.unguarded)
        else:
            self.requests.labels("yes").inc()
            self.guarded += 1
        acted = [trip.loop for trip in exchange.trips if trip.action != "observe"]
        cut = [loop for loop in acted if loop.seen_at]  # A loop of whole steps lies in no one text.
        self.observed += len(exchange.trips) - len(acted)
        self.stuck += len(acted) - len(cut)
        self.cuts += len(cut)
        if cut and exchange.cut_early:  # Otherwise the loop was paid for before it was seen.
            # Unguarded, the first loop would have run on to the limit, and there would have been no second one.
            limit = exchange.max_tokens or ASSUMED_TOKEN_LIMIT
            self.saved_tokens += max(limit - sum(loop.seen_at for loop in cut) // BYTES_PER_TOKEN, 0)

    def trip(self, trip: Trip) -> None:
        loop = trip.loop
        self._trips.labels(loop.channel, loop.signal, trip.action).inc()
        if trip.action != "observe":
            self._wasted.inc(loop.seen_at - loop.keep)

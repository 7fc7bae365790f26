"""Prometheus metrics. Every label has a fixed set of values."""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from ...core.trip import Trip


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

    def trip(self, trip: Trip) -> None:
        loop = trip.loop
        self._trips.labels(loop.channel, loop.signal, trip.action).inc()
        if trip.action != "observe":
            self._wasted.inc(loop.seen_at - loop.keep)

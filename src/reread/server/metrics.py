"""Prometheus metrics. No label's value comes from a client, so their number is bounded."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from reread.models.profile import Profile
from reread.models.usage import Usage

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.1, 0.5, 1, 5, 15, 60, 180, 600, 1800, 3600)


class Metrics:
    def __init__(self, in_flight: Callable[[], int]) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"reread_{name}", meaning, labels, registry=registry)

        self._requests = counter("requests", "Chat requests that have ended.", "model", "route", "status")
        self._calls = counter("upstream_calls", "Upstream calls that used tokens, in any pass.", "upstream")
        self._tokens = counter("tokens", "Tokens of all passes.", "upstream", "kind")
        self._cost = counter("cost_usd", "US dollars of all passes, where the price is known.", "upstream")
        self.restored = counter("reasoning_restored", "Messages whose stripped reasoning was put back.")
        self.missed = counter("reasoning_missed", "Stripped reasoning and trace blocks that were not found.")
        self.store_errors = counter("store_errors", "Reads and writes that the store failed.")
        self._seconds = Histogram(
            "reread_request_seconds", "A chat request's time.", ["route"], buckets=_SECONDS, registry=registry
        )
        Gauge("reread_requests_in_flight", "Open chat requests.", registry=registry).set_function(in_flight)

    def ended(self, model: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(model, route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def spent(self, profile: Profile, usage: Usage) -> None:
        self._calls.labels(profile.name).inc()
        for kind in ("cached_input", "missed_input", "output"):
            self._tokens.labels(profile.name, kind).inc(getattr(usage, kind))
        if (cost := profile.cost(usage)) is not None:
            self._cost.labels(profile.name).inc(cost)

    def text(self) -> bytes:
        return generate_latest(self._registry)

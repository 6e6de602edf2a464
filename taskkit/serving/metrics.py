"""What a server counts, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 120, 300


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "taskkit_requests", "Requests to /predict, by status", ["status"], registry=registry
        )
        self.seconds = Histogram(
            "taskkit_request_seconds",
            "From a request's headers to its answer, for status 200",
            buckets=_SECONDS,
            registry=registry,
        )
        self.items = Counter(
            "taskkit_items", "Pages or samples answered", ["outcome"], registry=registry
        )
        self.held = Gauge("taskkit_requests_held", "Requests in the queue", registry=registry)
        self.working = Gauge("taskkit_requests_working", "Workers in use", registry=registry)

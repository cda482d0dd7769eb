"""What `/metrics` reports. No label's value comes from a request, so the series stay few and hold no user text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("tercet_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.seconds = Histogram("tercet_request_seconds", "Time to answer.", ["route"], registry=registry)
        self.rows = Counter("tercet_rows", "Texts or pairs computed.", registry=registry)
        self.truncated = Counter("tercet_truncated_rows", "Rows cut at the model's length limit.", registry=registry)
        self.queue = Gauge("tercet_queued_rows", "Rows accepted and not yet answered.", registry=registry)
        sizes = [2**power for power in range(4, 16)]
        self.batch_tokens = Histogram("tercet_batch_tokens", "Tokens in a pass.", buckets=sizes, registry=registry)

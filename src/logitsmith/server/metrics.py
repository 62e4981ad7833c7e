"""What is counted and logged about requests. Neither holds a prompt or a key."""

import logging
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from logitsmith.backends.backend import Backend, known_vocabulary
from logitsmith.cache import Cache
from logitsmith.server.http.admission import RequestRecord
from logitsmith.server.http.workers import Workers

_LOG = logging.getLogger("logitsmith.requests")
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_SPEEDS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


class Metrics(Collector):
    """What `/metrics` shows."""

    def __init__(self, backend: Backend, workers: Workers) -> None:
        self._backend = backend
        self._workers = workers
        registry = CollectorRegistry()
        self.registry = registry
        registry.register(self)
        ProcessCollector(registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"logitsmith_{name}", about, labels, registry=registry)

        def histogram(name: str, about: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"logitsmith_{name}", about, registry=registry, buckets=buckets)

        self._requests = counter("requests", "Requests answered.", "route", "status")
        self._prompt = counter("prompt_tokens", "Prompt tokens, cached or not.")
        self._cached = counter("prompt_cached_tokens", "Prompt tokens found in a slot's cache.")
        self._written = counter("completion_tokens", "Tokens kept in finished replies.")
        self._rewinds = counter("rewinds", "Rewinds in finished replies.")
        self._first = histogram("time_to_first_token_seconds", "Queueing included.", _SECONDS)
        self._speed = histogram("tokens_per_second", "Of a request, after its prompt.", _SPEEDS)

    def observe(self, record: RequestRecord) -> None:
        """Counts a finished request, and logs its line."""
        now = time.monotonic()
        job = record.job
        self._requests.labels(record.route, record.status).inc()
        line = f"{record.method} {record.route} {record.status} {now - record.began:.3f}s"
        if job and job.first_logits_at:
            written = sum(reply.completion_tokens for reply in record.replies.values())
            rewinds = sum(reply.rewinds for reply in record.replies.values())
            self._prompt.inc(job.prompt_tokens)
            self._cached.inc(job.cached_tokens)
            self._written.inc(written)
            self._rewinds.inc(rewinds)
            self._first.observe(job.first_logits_at - record.began)
            if written > 1:
                self._speed.observe((written - 1) / max(now - job.first_logits_at, 1e-6))
            line += f" prompt={job.prompt_tokens} cached={job.cached_tokens}"
            line += f" completion={written} rewinds={rewinds}"
        is_routine = record.method != "POST" and record.status < 400
        _LOG.log(logging.DEBUG if is_routine else logging.INFO, "%s", line)

    def collect(self) -> Iterator[Metric]:
        """Yields the metrics that are read from the backend at each scrape."""
        stats = self._backend.stats()
        vocabulary = known_vocabulary(self._backend)
        cache = Cache(0) if vocabulary is None else vocabulary.cache
        for name, about, level in (
            ("requests_preparing", "Requests being read or compiled.", self._workers.busy),
            ("requests_running", "Requests with a slot.", stats.running),
            ("requests_queued", "Requests waiting for a slot.", stats.queued),
            ("rules_cache_bytes", "Estimated size of the compiled rules.", cache.bytes),
            ("prompt_cache_bytes", "Checkpoints and swapped conversations.", stats.cache_bytes),
        ):
            yield GaugeMetricFamily(f"logitsmith_{name}", about, level)
        for name, about, count in (
            ("engine_steps", "Batches decoded.", stats.steps),
            ("engine_tokens", "Tokens decoded, rewound ones too.", stats.tokens_read),
            ("draft_tokens", "Guessed tokens that were decoded.", stats.drafted),
            ("draft_accepted_tokens", "Those of them that were right.", stats.accepted),
            ("rules_cache_hits", "Look-ups of compiled rules that hit.", cache.hits),
            ("rules_cache_misses", "Look-ups of compiled rules that missed.", cache.misses),
        ):
            yield CounterMetricFamily(f"logitsmith_{name}", about, count)

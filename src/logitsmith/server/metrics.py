"""What is counted and logged about requests. Neither holds a prompt or a key."""

import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import Scope

from logitsmith.backends.local.backend import Runtime
from logitsmith.backends.local.job import Job
from logitsmith.decoding.reply import Reply
from logitsmith.server.http.workers import Lanes

_LOG = logging.getLogger("logitsmith.requests")
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_SPEEDS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


@dataclass(slots=True)
class Record:
    """Filled in as a request goes along."""

    began: float = field(default_factory=time.monotonic)
    status: int = 0
    job: Job | None = None
    replies: Mapping[int, Reply] = field(default_factory=dict)


def record_of(scope: Scope) -> Record:
    record: Record = scope.setdefault("logitsmith.record", Record())
    return record


class Metrics:
    def __init__(self, runtime: Runtime, lanes: Lanes) -> None:
        self.registry = registry = CollectorRegistry()
        registry.register(_State(runtime, lanes))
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

    def observe(self, method: str, route: str, record: Record) -> None:
        now, job = time.monotonic(), record.job
        self._requests.labels(route, record.status).inc()
        line = f"{method} {route} {record.status} {now - record.began:.3f}s"
        if job and job.first_logits_at:
            written = sum(len(reply.token_ids) for reply in record.replies.values())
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
        _LOG.log(
            logging.DEBUG if method != "POST" and record.status < 400 else logging.INFO, "%s", line
        )


class _State(Collector):
    """Read from the runtime at each scrape."""

    def __init__(self, runtime: Runtime, lanes: Lanes) -> None:
        self._runtime, self._lanes = runtime, lanes

    def collect(self) -> Iterator[Metric]:
        scheduler, cache = self._runtime.scheduler, self._runtime.vocabulary.cache
        running, waiting = scheduler.load()
        for name, about, level in (
            ("requests_preparing", "Requests being read or compiled.", self._lanes.busy),
            ("requests_running", "Requests with a slot.", running),
            ("requests_queued", "Requests waiting for a slot.", waiting),
            ("rules_cache_bytes", "Estimated size of the compiled rules.", cache.bytes),
            ("prompt_cache_bytes", "Checkpoints and swapped conversations.", scheduler.cache_bytes),
        ):
            yield GaugeMetricFamily(f"logitsmith_{name}", about, level)
        for name, about, count in (
            ("engine_steps", "Batches decoded.", scheduler.counts.steps),
            ("engine_tokens", "Tokens decoded, rewound ones too.", scheduler.counts.tokens_read),
            ("rules_cache_hits", "Look-ups of compiled rules that hit.", cache.hits),
            ("rules_cache_misses", "Look-ups of compiled rules that missed.", cache.misses),
        ):
            yield CounterMetricFamily(f"logitsmith_{name}", about, count)

"""What is counted and logged about requests. Neither holds a prompt or a key."""

import logging
import time
from collections.abc import Iterator, Mapping

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from logitsmith.backends.backend import Backend, known_vocabulary
from logitsmith.cache import Cache
from logitsmith.server.audit.recorder import MatchKind
from logitsmith.server.audit.transcript import Transcript
from logitsmith.server.config import Config
from logitsmith.server.http.admission import RequestRecord
from logitsmith.server.http.workers import Workers

_LOG = logging.getLogger("logitsmith.requests")
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_SPEEDS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


class Metrics(Collector):
    """What `/metrics` shows."""

    def __init__(self, backend: Backend, config: Config, workers: Workers) -> None:
        self._policies = config.policies
        self._recorder = config.recorder
        self._backend = backend
        self._workers = workers
        registry = CollectorRegistry()
        self._registry = registry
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

    def exposition(self, with_shadow: bool) -> bytes:
        """Returns the text for Prometheus."""
        counts = self._recorder.counts().items()
        shown = {kind: count for kind, count in counts if with_shadow or not kind.is_shadow}
        return generate_latest(self._registry) + generate_latest(_MatchCounts(shown))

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
        if record.transcript:
            line += self._about_rules(record.transcript)
        is_routine = record.method != "POST" and record.status < 400
        _LOG.log(logging.DEBUG if is_routine else logging.INFO, "%s", line)

    def _about_rules(self, transcript: Transcript) -> str:
        """Returns the end of a request's line, which has nothing that a client chose."""
        about = ""
        if matches := sum(match.count for match in transcript.matches()):
            about += f" matches={matches}"
        if self._policies.current.is_from_file and transcript.policy.name:
            about += f" policy={transcript.policy.name}"
        return about

    def collect(self) -> Iterator[Metric]:
        """Yields the metrics that are read from elsewhere at each scrape."""
        log = self._recorder.log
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
            ("reloads", "Times that the rules were read again.", self._policies.reloads),
            ("reloads_failed", "Times that they were at fault.", self._policies.failed_reloads),
            ("audit_lines_lost", "Those that could not be written.", log.lost_lines if log else 0),
            (
                "shadow_skipped",
                "Requests that shadow rules did not judge.",
                self._recorder.unjudged,
            ),
        ):
            yield CounterMetricFamily(f"logitsmith_{name}", about, count)


class _MatchCounts(Collector):
    def __init__(self, counts: Mapping[MatchKind, int]) -> None:
        self._counts = counts

    def collect(self) -> Iterator[Metric]:
        about = "Matches that rules acted on, or that shadow rules would have."
        labels = ["policy", "rule", "action", "shadow"]
        family = CounterMetricFamily("logitsmith_rule_matches", about, labels=labels)
        for (policy, rule, action, is_shadow), count in self._counts.items():
            family.add_metric([policy, rule, action, "true" if is_shadow else "false"], count)
        yield family

"""Big requests at two sizes: their time, their memory, and how long they keep others waiting."""

import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import psutil

from benchmarks.peers import Setup, encoded, send_all
from benchmarks.rounds import row, seconds, spread

from support.servers import COMPLETE


def phrases(count: int) -> list[str]:
    """Of one length, so that ten times as many are ten times the input. New for each count."""
    return [f"phrase {number:06} of {count:06}" for number in range(count)]


def small_rules(count: int) -> list[dict[str, Any]]:
    return [{"action": "scale", "value": 0.5, "words": [text]} for text in phrases(count)]


# The larger size, and the request's fields for a size.
REQUESTS: dict[str, tuple[int, Callable[[int], dict[str, Any]]]] = {
    "biases": (49_000, lambda n: {"logit_bias": dict.fromkeys(range(n), 0.5)}),
    "banned phrases": (200_000, lambda n: {"bad_words": phrases(n)}),
    "boosted phrases": (
        10_000,
        lambda n: {"rules": [{"action": "add", "value": 1, "words": phrases(n)}]},
    ),
    "separate rules": (50_000, lambda n: {"rules": small_rules(n)}),
    "token patterns": (60, lambda n: {"rules": [{"action": "ban", "token_regex": phrases(n)}]}),
    "values of an enum": (20_000, lambda n: {"json_schema": {"enum": phrases(n)}}),
}


class Cost(NamedTuple):
    seconds: float
    memory: float  # the most MiB gained
    stall: float  # the longest that /health took meanwhile


def cost(server: Any, fields: dict[str, Any]) -> Cost:
    process, done = psutil.Process(server.process.pid), threading.Event()
    before, body = process.memory_info().rss, encoded(**{"prompt": "a", "max_tokens": 1, **fields})

    def watch() -> tuple[int, float]:
        peak, stall = before, 0.0
        while not done.is_set():
            stall = max(stall, seconds(lambda: server.get("/health")))
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        return (peak - before) >> 20, stall

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        try:
            elapsed = seconds(lambda: send_all(server, COMPLETE, [[body]]))
        finally:
            done.set()
    return Cost(elapsed, *watching.result())


def alone(setup: Setup, fields: Callable[[int], dict[str, Any]], count: int) -> Cost:
    """In a new server, so that no cache or freed memory helps."""
    with setup.ours() as server:
        cost(server, fields(10))
        return cost(server, fields(count))


def tenfold(setup: Setup) -> None:
    print()
    row("Request", "A tenth of it", "All of it", "Time ratio", "Longest wait for /health")
    for name, (size, fields) in REQUESTS.items():
        rounds = [
            [alone(setup, fields, count) for count in (size // 10, size)]
            for _ in range(min(setup.rounds, 5))
        ]
        medians = (
            Cost(*map(statistics.median, zip(*costs, strict=True)))
            for costs in zip(*rounds, strict=True)
        )
        cells = (f"{median.seconds:.2f} s, {median.memory:.0f} MiB" for median in medians)
        ratios = [large.seconds / small.seconds for small, large in rounds]
        stall = max(large.stall for _, large in rounds)
        row(f"{size:,} {name}", *cells, spread(ratios), f"{stall:.2f} s")

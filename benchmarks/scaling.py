"""Big requests at two sizes: their time, their memory, and how long they keep others waiting."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from benchmarks.peers import Setup, encoded, send_all
from benchmarks.rounds import row, seconds

from support.servers import COMPLETE


def phrases(count: int) -> list[str]:
    return [f"phrase {number} of {count}" for number in range(count)]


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
    "values of an enum": (20_000, lambda n: {"json_schema": {"enum": phrases(n)}}),
}


def cost(server: Any, fields: dict[str, Any], path: str = COMPLETE) -> tuple[float, int, float]:
    """Seconds, the most MiB gained, and the longest that /health took meanwhile."""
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
            elapsed = seconds(lambda: send_all(server, path, [[body]]))
        finally:
            done.set()
    return elapsed, *watching.result()


def tenfold(setup: Setup) -> None:
    print()
    row("Request", "A tenth of it", "All of it", "Longest wait for /health")
    for name, (size, fields) in REQUESTS.items():
        with setup.ours() as server:
            cost(server, fields(10))
            results = [cost(server, fields(count)) for count in (size // 10, size)]
        cells = (f"{elapsed:.2f} s, {memory} MiB" for elapsed, memory, _ in results)
        row(f"{size:,} {name}", *cells, f"{results[1][2]:.2f} s")

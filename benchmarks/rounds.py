"""Runs rivals in turns, because the machine's speed drifts, and prints medians with spread."""

import statistics
import time
from collections.abc import Callable


def in_turns(rounds: int, *rivals: Callable[[], float]) -> list[list[float]]:
    """Each rival's results, after a round to warm up. Who goes first rotates."""
    results: list[list[float]] = [[] for _ in rivals]
    for number in range(rounds + 1):
        for turn in range(len(rivals)):
            at = (number + turn) % len(rivals)
            results[at].append(rivals[at]())
    return [values[1:] for values in results]


def seconds(work: Callable[[], object], times: int = 1) -> float:
    began = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - began) / times


def compared(
    work: str, unit: str, ours: list[float], theirs: list[float], *, time: bool = False
) -> None:
    """The ratio is taken within each round. Above 1 is in our favour."""
    ratios = [b / a if time else a / b for a, b in zip(ours, theirs, strict=True)]
    medians = (f"{_rounded(statistics.median(values))} {unit}" for values in (ours, theirs))
    row(work, *medians, f"{spread(ratios)}")


def alone(work: str, unit: str, values: list[float]) -> None:
    row(work, f"{spread(values)} {unit}", "", "")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def spread(values: list[float]) -> str:
    low, middle, high = statistics.quantiles(values, method="inclusive")
    return f"{_rounded(middle)} ({_rounded(low)}–{_rounded(high)})"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"

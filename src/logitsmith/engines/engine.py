"""The seam between logitsmith and whatever runs the model."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from logitsmith.arrays import Ids, Logits
from logitsmith.errors import RequestError, quote, suggestion

BATCH_TOKENS = 512  # the most that one `decode` is given
BATCH_ROWS = 64  # the most rows of logits that it is asked for, unless there are more slots
DEFAULT_CONTEXT = 4096
ENGINES = ("llama.cpp", "transformers")


class Feed(NamedTuple):
    slot: int
    start: int  # how many tokens the slot holds already
    tokens: Ids
    rows: int  # logits are wanted after this many of the last tokens


class Engine(Protocol):
    """A model with `slots` caches of up to `context` tokens each. One thread uses it."""

    slots: int
    context: int
    width: int  # of a row of logits

    def decode(self, feeds: Sequence[Feed]) -> list[Logits]:
        """For each feed a (rows, width) array, which is valid until the next call."""

    def crop(self, slot: int, length: int) -> bool:
        """Keeps the first `length` tokens. False if it cannot, which is never so for 0."""

    def copy(self, source: int, target: int) -> None:
        """Makes the target slot hold what the source does."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Resources:
    parallel: int = 4
    context: int | None = None  # per slot
    threads: int | None = None
    gpu_layers: int = -1  # all
    engine: str | None = None

    def __post_init__(self) -> None:
        if self.engine not in (None, *ENGINES):
            message = f"There is no engine {quote(self.engine)}. {suggestion(self.engine, ENGINES)}"
            raise RequestError(message, param="engine")
        bounds = {
            "parallel": (1, 256),
            "context": (8, 1 << 24),
            "threads": (1, 512),
            "gpu_layers": (-1, 1 << 16),
        }
        for name, (low, high) in bounds.items():
            value = getattr(self, name)
            optional = value is None and name in ("context", "threads")
            if not optional and (type(value) is not int or not low <= value <= high):
                message = f"{name} must be a whole number from {low} to {high}, not {quote(value)}."
                raise RequestError(message, param=name)

    def context_for(self, trained: int) -> int:
        return self.context or min(trained, DEFAULT_CONTEXT)

    def thread_count(self) -> int:
        """Threads that spin at barriers crawl if there are more of them than cores to run on."""
        return self.threads or max(1, min(_physical_cores(), _cpu_quota()))


def _physical_cores() -> int:
    with suppress(AttributeError, OSError):
        siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        return len({Path(siblings.format(cpu)).read_text() for cpu in os.sched_getaffinity(0)})
    return (os.cpu_count() or 2) // 2


def _cpu_quota(root: Path = Path("/sys/fs/cgroup")) -> int:
    """A container's CPU limit, under cgroups 2 or 1."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
            if quota > 0:
                return quota // period
    return os.cpu_count() or 1

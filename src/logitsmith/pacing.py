"""Points in long work at which a server may pause it, or end it because its client has left."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from threading import Semaphore
from typing import TypeVar

T = TypeVar("T")

_WAIT_SECONDS = 0.01

# A pacer may block or raise, so no code that holds a lock may use `paced`.
PACER: ContextVar[Callable[[], None] | None] = ContextVar("pacer", default=None)


def paced(items: Iterable[T], every: int = 1) -> Iterable[T]:
    """Returns the same items, and calls this thread's pacer once for each `every` of them."""
    pacer = PACER.get()
    return items if pacer is None else _paced(items, every, pacer)


@contextmanager
def turn_of(places: Semaphore) -> Iterator[None]:
    """Holds one of a few places, for work that cannot be paced. Only the wait for it is paced."""
    for _ in paced(count()):
        if places.acquire(timeout=_WAIT_SECONDS):
            break
    try:
        yield
    finally:
        places.release()


def _paced(items: Iterable[T], every: int, pacer: Callable[[], None]) -> Iterator[T]:
    for number, item in enumerate(items):
        if number % every == 0:
            pacer()
        yield item

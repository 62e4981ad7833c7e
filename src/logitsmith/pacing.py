"""Points in long work at which a server may pause it, or end it because its client has left."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# It may block or raise. Nothing that holds a lock may reach it.
PACER: ContextVar[Callable[[], None] | None] = ContextVar("pacer", default=None)


def paced(items: Iterable[T], every: int = 1) -> Iterable[T]:
    """The same items, with a call of this thread's pacer before the first of `every` of them."""
    pacer = PACER.get()
    return items if pacer is None else _paced(items, every, pacer)


def _paced(items: Iterable[T], every: int, pacer: Callable[[], None]) -> Iterator[T]:
    for count, item in enumerate(items):
        if not count % every:
            pacer()
        yield item

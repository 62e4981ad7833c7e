"""Lets a thread that emits many events in a row wake their reader once, after the last.

A reader that is woken at the first takes the GIL, and is then woken again for each of the others.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Wake = Callable[[], None]


class _Waiting(threading.local):
    wakes: list[Wake] | None = None


_waiting = _Waiting()


def wake_soon(wake: Wake) -> None:
    """Calls a function at once, or inside `waking_once` at the end of that block."""
    if _waiting.wakes is None:
        wake()
    else:
        _waiting.wakes.append(wake)


@contextmanager
def waking_once() -> Iterator[None]:
    wakes: list[Wake] = []
    _waiting.wakes = wakes
    try:
        yield
    finally:
        _waiting.wakes = None
        for wake in wakes:
            wake()

"""Lets a thread that emits many events in a row wake their reader once, after the last.

A reader that is woken at the first takes the GIL, and is then woken again for each of the others.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Wake = Callable[[], None]


class _ThisThread(threading.local):
    defer: Callable[[Wake], object] | None = None


_this_thread = _ThisThread()


def wake_soon(wake: Wake) -> None:
    """Calls a function at once, unless this thread has a better time for it."""
    if _this_thread.defer is None:
        wake()
    else:
        _this_thread.defer(wake)


@contextmanager
def waking_once() -> Iterator[None]:
    """Keeps the wakes until the end of a block."""
    wakes: list[Wake] = []
    _this_thread.defer = wakes.append
    try:
        yield
    finally:
        _this_thread.defer = None
        for wake in wakes:
            wake()


def run_waking_once_a_turn(loop: asyncio.AbstractEventLoop) -> None:
    """Runs a loop until it is stopped. Its wakes wait for all the tasks that are ready."""
    _this_thread.defer = loop.call_soon
    try:
        loop.run_forever()
    finally:
        _this_thread.defer = None
        loop.run_until_complete(asyncio.sleep(0))  # for the wakes of the last turn

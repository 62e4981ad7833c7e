"""The threads on which requests are parsed and compiled, away from the event loop."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from logitsmith.pacing import PACER

T = TypeVar("T")

_BIG_BODY = 256 << 10
_QUICK_SECONDS = 0.1
_SLOW_AT_ONCE = 2  # with 1, a single slow request would hold up every other slow one


@dataclass(eq=False, slots=True)
class _WorkState:
    """The state of one piece of work."""

    is_big: bool
    began: float = 0.0  # by its thread's CPU clock
    is_in_line: bool = False
    is_abandoned: bool = False

    def is_slow(self) -> bool:
        """Whether the work must wait in line. Only its own thread may ask."""
        return self.is_big or time.thread_time() - self.began > _QUICK_SECONDS


class Workers:
    """Quick work runs at once. Slow work waits in line, which bounds its memory and CPU time."""

    def __init__(self, threads: int, check_open: Callable[[], None]) -> None:
        """`check_open` raises once no reply can be served any more."""
        self.busy = 0  # requests that are being received, or are at work here
        self._pool = ThreadPoolExecutor(threads, "logitsmith-read")
        self._check_open = check_open
        self._line: list[_WorkState] = []
        self._changed = threading.Condition()

    async def run(self, work: Callable[[], T], size: int, receive: Receive) -> T:
        """Runs the work for a body of `size` bytes. If the client leaves, the work is stopped."""
        loop = asyncio.get_running_loop()
        state = _WorkState(is_big=size > _BIG_BODY)
        result = loop.run_in_executor(self._pool, self._run_in_thread, work, state)
        leaving = loop.create_task(disconnected(receive))
        leaving.add_done_callback(lambda _: result.cancel())
        try:
            with self.counted():
                return await result
        except asyncio.CancelledError:
            with self._changed:
                state.is_abandoned = True
                self._changed.notify_all()
            if leaving.done():
                raise ClientDisconnect from None
            raise
        finally:
            leaving.cancel()

    @contextmanager
    def counted(self) -> Iterator[None]:
        """Counts a request as `busy` for the length of a block."""
        self.busy += 1
        try:
            yield
        finally:
            self.busy -= 1

    def _run_in_thread(self, work: Callable[[], T], state: _WorkState) -> T:
        state.began = time.thread_time()
        PACER.set(partial(self._pace, state))
        try:
            self._pace(state)
            return work()
        finally:
            if state.is_in_line:
                with self._changed:
                    self._line.remove(state)
                    self._changed.notify_all()

    def _pace(self, state: _WorkState) -> None:
        """Runs at each pacing point: queues work that turns out slow, and ends unwanted work."""
        if not state.is_in_line and state.is_slow():
            self._wait_in_line(state)
        if state.is_abandoned:
            raise ClientDisconnect
        self._check_open()

    def _wait_in_line(self, state: _WorkState) -> None:
        with self._changed:
            self._line.append(state)
            state.is_in_line = True
            self._changed.wait_for(
                lambda: state.is_abandoned or state in self._line[:_SLOW_AT_ONCE]
            )


async def disconnected(receive: Receive) -> None:
    """Returns when the client has left. Its body must have been read."""
    while (await receive())["type"] != "http.disconnect":
        pass

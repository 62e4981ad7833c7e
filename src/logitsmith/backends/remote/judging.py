"""Runs one request's judging so that it never holds up the event loop, which all replies share."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
A = TypeVar("A")
T = TypeVar("T")

_TURN_SECONDS = 0.002  # on the loop, after which other replies get their turn
_SLOW_SECONDS = 0.005  # for one step
_THREADS = ThreadPoolExecutor(256, "logitsmith-judge")


class Judging:
    """The choices of a request take turns here, so that many of them weigh no more than one.

    A step usually takes microseconds, far less than handing it to a thread would. So steps run on
    the loop until they prove slow: first by the wall clock, and then once more by the CPU's.
    """

    def __init__(self, *, may_be_slow: bool = False) -> None:
        self._is_slow = may_be_slow
        self._turn = asyncio.Lock()
        self._seconds = 0.0  # on the loop, in this turn
        self._clock: Callable[[], float] = time.perf_counter

    async def step(self, work: Callable[[A], T], argument: A) -> T:
        """Does the work for one token."""
        if self._is_slow:
            return await self.whole(work, argument)
        if self._seconds <= _TURN_SECONDS and not self._turn.locked():
            return self._timed(work, argument)
        async with self._turn:
            if self._seconds > _TURN_SECONDS:
                self._seconds = 0.0
                await asyncio.sleep(0)
            return self._timed(work, argument)

    async def whole(self, work: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        """Does the work for a whole text, on a thread."""
        async with self._turn:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(_THREADS, partial(work, *arguments, **options))

    def _timed(self, work: Callable[[A], T], argument: A) -> T:
        """The CPU's clock costs a system call, so it is read only once a step has seemed slow."""
        began = self._clock()
        result = work(argument)
        seconds = self._clock() - began
        self._seconds += seconds
        if seconds > _SLOW_SECONDS:
            self._is_slow = self._is_slow or self._clock is time.thread_time
            self._clock = time.thread_time
        return result

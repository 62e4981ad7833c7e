"""The threads on which requests are parsed and compiled, away from the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

T = TypeVar("T")

_BIG_BODY = 256 << 10


class Lanes:
    """Big bodies take turns in their own lane, which bounds their memory and lets others by."""

    def __init__(self) -> None:
        self._big = ThreadPoolExecutor(1, "logitsmith-big")
        self._usual = ThreadPoolExecutor(16, "logitsmith-read")

    async def run(self, work: Callable[[], T], size: int, receive: Receive) -> T:
        """Work whose client leaves before its turn is never begun."""
        loop = asyncio.get_running_loop()
        result = loop.run_in_executor(self._big if size > _BIG_BODY else self._usual, work)
        leaving = loop.create_task(disconnected(receive))
        leaving.add_done_callback(lambda _: result.cancel())
        try:
            return await result
        except asyncio.CancelledError:
            if leaving.done():
                raise ClientDisconnect from None
            raise
        finally:
            leaving.cancel()


async def disconnected(receive: Receive) -> None:
    """Returns when the client has left. Its body must have been read."""
    while (await receive())["type"] != "http.disconnect":
        pass

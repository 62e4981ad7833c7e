"""Runs a job for one HTTP request, and stops it when the client leaves."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from weakref import WeakKeyDictionary

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from logitsmith.api.replies import Delta
from logitsmith.backends.backend import Backend, Event, Job, Relayed
from logitsmith.errors import LogitsmithError
from logitsmith.server.http.admission import record_of
from logitsmith.server.http.conventions import Conventions, Encode, Framing
from logitsmith.server.http.encoding import to_json, to_json_in_parts
from logitsmith.server.http.errors import status_of
from logitsmith.server.http.workers import disconnected

_Queue = asyncio.Queue[Event | ClientDisconnect]
_FEW_LOGPROBS = 16


class _Mailbox:
    """Hands events to a loop from other threads. One wake-up serves all that have come by then."""

    def __init__(self) -> None:
        self._posted: deque[tuple[_Queue, Event]] = deque()
        self._is_woken = False

    def post(self, loop: asyncio.AbstractEventLoop, queue: _Queue, event: Event) -> None:
        self._posted.append((queue, event))
        if not self._is_woken:
            self._is_woken = True
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_woken = False  # first, so that an event that comes meanwhile is not left behind
        while self._posted:
            queue, event = self._posted.popleft()
            queue.put_nowait(event)


_MAILBOXES = WeakKeyDictionary[asyncio.AbstractEventLoop, _Mailbox]()


@contextmanager
def running(backend: Backend, job: Job, receive: Receive) -> Iterator[AsyncIterator[Delta]]:
    """Starts the job and gives its deltas. They queue here, so the engine waits for no reader."""
    loop = asyncio.get_running_loop()
    events = _Queue()

    async def watch() -> None:
        await disconnected(receive)
        job.cancel()
        events.put_nowait(ClientDisconnect())

    job.emit = partial(_MAILBOXES.setdefault(loop, _Mailbox()).post, loop, events)
    backend.start(job)
    watcher = loop.create_task(watch())
    try:
        yield _deltas(events)
    finally:
        job.cancel()
        watcher.cancel()


async def _deltas(events: _Queue) -> AsyncIterator[Delta]:
    while (event := await events.get()) is not None:
        if isinstance(event, Exception):
            raise event
        yield event


class EventStream(Response):
    """Runs a job, and sends the events that a route makes of its deltas, in a dialect's framing."""

    def __init__(
        self,
        backend: Backend,
        job: Job,
        framing: Framing,
        events: Callable[[Delta], Iterable[object]],
        last_events: Callable[[LogitsmithError | None], Iterable[object]],
    ) -> None:
        self.status_code = 200
        self.media_type = framing.media_type
        self.background = None
        self.init_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})
        self._backend = backend
        self._job = job
        self._frame = framing.frame
        self._events = events
        self._last_events = last_events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with running(self._backend, self._job, receive) as deltas:
            if self._job.may_be_refused:  # then the response has the upstream's status
                await anext(deltas, None)
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            failure = None
            try:
                async for delta in deltas:
                    body = await self._encode(delta)
                    await send({"type": "http.response.body", "body": body, "more_body": True})
            except LogitsmithError as error:
                record_of(scope).status = status_of(error)
                failure = error
            body = b"".join(self._frame(data, to_json) for data in self._last_events(failure))
            await send({"type": "http.response.body", "body": body})

    async def _encode(self, delta: Delta) -> bytes:
        def encoded(encode: Encode) -> bytes:
            return b"".join(self._frame(data, encode) for data in self._events(delta))

        # An echoed prompt's logprobs, or a whole reply's again at its end, would hold up the loop.
        if len((delta.reply or delta).logprobs or ()) > _FEW_LOGPROBS:
            return await asyncio.to_thread(encoded, to_json_in_parts)
        if delta.logprobs:
            await asyncio.sleep(0)  # with a backlog, nothing else here lets the loop go on
        return encoded(to_json)


class RelayedResponse(Response):
    """Runs a job that asks an upstream directly, and sends its response as it comes."""

    def __init__(self, backend: Backend, job: Relayed, conventions: Conventions) -> None:
        self.background = None
        self._backend = backend
        self._job = job
        self._conventions = conventions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with running(self._backend, self._job, receive) as deltas:
            await anext(deltas, None)
            self.init_headers({**self._job.headers, "X-Accel-Buffering": "no"})
            start = {"type": "http.response.start", "status": self._job.status}
            await send(start | {"headers": self.raw_headers})
            ending = b""
            try:
                async for delta in deltas:
                    body = delta.text.encode("latin-1")
                    await send({"type": "http.response.body", "body": body, "more_body": True})
            except LogitsmithError as error:  # only a stream fails so late
                record_of(scope).status = status_of(error)
                framing = self._conventions.framing
                ending = framing.terminator + framing.frame(
                    self._conventions.error_body(error), to_json
                )
            await send({"type": "http.response.body", "body": ending})

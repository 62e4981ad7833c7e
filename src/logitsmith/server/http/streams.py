"""Runs a job for one HTTP request, and stops it when the client leaves."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from logitsmith.backends.local.job import Event, Job
from logitsmith.backends.local.scheduler import Scheduler
from logitsmith.decoding.reply import Piece
from logitsmith.errors import LogitsmithError
from logitsmith.server.dialects.openai import Writer
from logitsmith.server.http.encoding import to_json, to_json_in_parts
from logitsmith.server.http.errors import error_body, status_of
from logitsmith.server.http.workers import disconnected
from logitsmith.server.metrics import record_of

_Queue = asyncio.Queue[Event | ClientDisconnect]
_FEW_LOGPROBS = 16


@contextmanager
def running(scheduler: Scheduler, job: Job, receive: Receive) -> Iterator[AsyncIterator[Piece]]:
    """The engine never waits for a reader: pieces queue here, up to the reply's own length."""
    loop, events = asyncio.get_running_loop(), _Queue()

    def emit(event: Event) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(events.put_nowait, event)

    async def watch() -> None:
        await disconnected(receive)
        job.cancel()
        events.put_nowait(ClientDisconnect())

    job.emit = emit
    scheduler.submit(job)
    watcher = loop.create_task(watch())
    try:
        yield _pieces(events)
    finally:
        job.cancel()
        watcher.cancel()


async def _pieces(events: _Queue) -> AsyncIterator[Piece]:
    while (event := await events.get()) is not None:
        if isinstance(event, Exception):
            raise event
        yield event


class EventStream(Response):
    media_type = "text/event-stream"

    def __init__(self, scheduler: Scheduler, job: Job, writer: Writer) -> None:
        self.status_code = 200
        self.background = None
        self.init_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})
        self._scheduler, self._job, self._writer = scheduler, job, writer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with running(self._scheduler, self._job, receive) as pieces:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            last = b"[DONE]"
            try:
                async for piece in pieces:
                    body = await self._events(piece)
                    await send({"type": "http.response.body", "body": body, "more_body": True})
            except LogitsmithError as error:
                record_of(scope).status = status_of(error)
                last = to_json(error_body(error))
            await send({"type": "http.response.body", "body": _event(last)})

    async def _events(self, piece: Piece) -> bytes:
        def encoded(encode: Callable[[object], bytes]) -> bytes:
            return b"".join(_event(encode(chunk)) for chunk in self._writer.chunks(piece))

        if len(piece.logprobs) > _FEW_LOGPROBS:  # an echoed prompt's, which would hold up the loop
            return await asyncio.to_thread(encoded, to_json_in_parts)
        if piece.logprobs:
            await asyncio.sleep(0)  # with a backlog, nothing else here lets the loop go on
        return encoded(to_json)


def _event(data: bytes) -> bytes:
    return b"data: " + data + b"\n\n"

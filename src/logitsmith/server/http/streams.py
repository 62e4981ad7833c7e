"""Runs a job for one HTTP request, and stops it when the client leaves."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from weakref import WeakKeyDictionary

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from logitsmith.api.replies import Delta
from logitsmith.backends.backend import Emit, Event, Job, Relayed
from logitsmith.backends.wakes import wake_soon
from logitsmith.errors import LogitsmithError
from logitsmith.server.http.admission import record_of
from logitsmith.server.http.conventions import Conventions, Encode, Framing
from logitsmith.server.http.encoding import to_json, to_json_in_parts, to_json_string
from logitsmith.server.http.errors import status_of
from logitsmith.server.http.workers import disconnected

Start = Callable[[Job, Emit], None]  # starts a job, whose events then go to the function
_PLACEHOLDER = secrets.token_hex()  # stands for the text in an event's template
_FEW_LOGPROBS = 16
KEEP_ALIVE_SECONDS = 10.0  # gateways end a connection that is silent for 30 or 60
_SILENCE = Delta(0, "", [])  # a tick of the clock, and no delta of the job's


class _Inbox:
    """One job's events, for the one task that reads them. asyncio's queue would cost more."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._events: deque[Event | ClientDisconnect] = deque()
        self._waiter: asyncio.Future[None] | None = None

    def put(self, event: Event | ClientDisconnect) -> None:
        self._events.append(event)
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def __aiter__(self) -> "_Inbox":
        return self

    async def __anext__(self) -> Delta:
        if not self._events:
            self._waiter = self._loop.create_future()
            await self._waiter
        event = self._events.popleft()
        if isinstance(event, Delta):
            return event
        self._events.appendleft(event)  # the end stays
        raise event or StopAsyncIteration


class _Mailbox:
    """Hands events to a loop from other threads. One wake-up serves all that have come by then."""

    def __init__(self) -> None:
        self._posted: deque[tuple[_Inbox, Event]] = deque()
        self._is_woken = False

    def post(self, loop: asyncio.AbstractEventLoop, inbox: _Inbox, event: Event) -> None:
        self._posted.append((inbox, event))
        if not self._is_woken:
            self._is_woken = True
            wake_soon(partial(self._wake, loop))

    def _wake(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_woken = False  # first, so that an event that comes meanwhile is not left behind
        while self._posted:
            inbox, event = self._posted.popleft()
            inbox.put(event)


_MAILBOXES = WeakKeyDictionary[asyncio.AbstractEventLoop, _Mailbox]()


@contextmanager
def running(
    start: Start, job: Job, receive: Receive, *, ticks: bool = False
) -> Iterator[AsyncIterator[Delta]]:
    """Starts the job and gives its deltas. They queue here, so the engine waits for no reader.

    If it `ticks`, `_SILENCE` comes among them every few seconds.
    """
    loop = asyncio.get_running_loop()
    inbox = _Inbox(loop)

    async def watch() -> None:
        await disconnected(receive)
        job.cancel()
        inbox.put(ClientDisconnect())

    async def tick() -> None:
        while ticks:
            await asyncio.sleep(KEEP_ALIVE_SECONDS / 2)
            inbox.put(_SILENCE)

    start(job, partial(_MAILBOXES.setdefault(loop, _Mailbox()).post, loop, inbox))
    tasks = [loop.create_task(watch()), loop.create_task(tick())]
    try:
        yield inbox
    finally:
        job.cancel()
        for task in tasks:
            task.cancel()


class EventStream(Response):
    """Runs a job, and sends the events that a route makes of its deltas, in a dialect's framing."""

    def __init__(
        self,
        start: Start,
        job: Job,
        framing: Framing,
        events: Callable[[Delta], Iterable[object]],
        last_events: Callable[[LogitsmithError | None], Iterable[object]],
        keep_alive_events: Callable[[], Iterable[object]],
        text_event: Callable[[Delta], object | None],
    ) -> None:
        self.status_code = 200
        self.media_type = framing.media_type
        self.background = None
        self._start = start
        self._job = job
        self._frame = framing.frame
        self._events = events
        self._last_events = last_events
        self._keep_alive_events = keep_alive_events
        self._text_event = text_event
        self._templates: dict[tuple[int, str], list[bytes]] = {}  # by choice and part
        self._keep_alive = framing.keep_alive

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with running(self._start, self._job, receive, ticks=True) as deltas:
            first = None
            if self._job.may_be_refused:  # then the response has the upstream's status
                first = await anext(deltas, None)
                if first is _SILENCE:
                    first = await anext(deltas, None)
            own = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            self.init_headers({**self._job.headers, **own})
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            failure = None
            try:
                if first is _SILENCE:
                    await send(_more(self._keep_alive_bytes()))
                # In a task of its own, so that a token need not resume every middleware's frame.
                await asyncio.create_task(self._send_all(deltas, send))
            except LogitsmithError as error:
                record_of(scope).status = status_of(error)
                failure = error
            body = b"".join(self._frame(data, to_json) for data in self._last_events(failure))
            await send({"type": "http.response.body", "body": body})

    async def _send_all(self, deltas: AsyncIterator[Delta], send: Send) -> None:
        """A tick becomes a keep-alive only if no text has come since the tick before it."""
        is_silent = False
        async for delta in deltas:
            if delta is _SILENCE:
                if is_silent:
                    await send(_more(self._keep_alive_bytes()))
                is_silent = True
                continue
            is_silent = is_silent and not delta.text
            await send(_more(self._from_template(delta) or await self._encode(delta)))

    def _keep_alive_bytes(self) -> bytes:
        events = [self._frame(data, to_json) for data in self._keep_alive_events()]
        return b"".join(events) or self._keep_alive

    def _from_template(self, delta: Delta) -> bytes | None:
        """Returns the event for a delta that is only text, if its bytes differ only in that."""
        if delta.logprobs or delta.reply or delta.calls or delta.extras or delta.notes:
            return None
        key = (delta.choice, delta.part)
        template = self._templates.get(key)
        if template is None and (event := self._text_event(delta._replace(text=_PLACEHOLDER))):
            template = self._frame(event, to_json).split(to_json(_PLACEHOLDER))
            self._templates[key] = template
        return to_json_string(delta.text).join(template) if template and delta.text else None

    async def _encode(self, delta: Delta) -> bytes:
        def encoded(encode: Encode) -> bytes:
            return b"".join(self._frame(data, encode) for data in self._events(delta))

        # An echoed prompt's logprobs, or a whole reply's again at its end, would hold up the loop.
        if len((delta.reply or delta).logprobs or ()) > _FEW_LOGPROBS:
            return await asyncio.to_thread(encoded, to_json_in_parts)
        if delta.logprobs:
            await asyncio.sleep(0)  # with a backlog, nothing else here lets the loop go on
        return encoded(to_json)


def _more(body: bytes) -> Message:
    return {"type": "http.response.body", "body": body, "more_body": True}


class RelayedResponse(Response):
    """Runs a job that asks an upstream directly, and sends its response as it comes."""

    def __init__(self, start: Start, job: Relayed, conventions: Conventions) -> None:
        self.background = None
        self._start = start
        self._job = job
        self._conventions = conventions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with running(self._start, self._job, receive) as deltas:
            await anext(deltas, None)
            self.init_headers({**self._job.headers, "X-Accel-Buffering": "no"})
            start = {"type": "http.response.start", "status": self._job.status}
            await send(start | {"headers": self.raw_headers})
            ending = b""
            try:
                async for delta in deltas:
                    await send(_more(delta.text.encode("latin-1")))
            except LogitsmithError as error:  # only a stream fails so late
                record_of(scope).status = status_of(error)
                framing = self._conventions.framing
                ending = framing.terminator + framing.frame(
                    self._conventions.error_body(error), to_json
                )
            await send({"type": "http.response.body", "body": ending})

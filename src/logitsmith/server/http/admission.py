"""What every request passes through: access, the queue's bound, errors and the log line."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from logitsmith.backends.backend import Job
from logitsmith.decoding.reply import Reply
from logitsmith.errors import LogitsmithError
from logitsmith.server.config import Config
from logitsmith.server.http.access import check_access
from logitsmith.server.http.errors import HttpError, error_response

_LOG = logging.getLogger("logitsmith")
_CLIENT_LEFT = 499


@dataclass(slots=True)
class Record:
    """What is known of one request, for the log and the metrics. It is filled in as it goes."""

    began: float = field(default_factory=time.monotonic)
    status: int = 0
    job: Job | None = None
    replies: Mapping[int, Reply] = field(default_factory=dict)


def record_of(scope: Scope) -> Record:
    record: Record = scope.setdefault("logitsmith.record", Record())
    return record


class Admission:
    """ASGI middleware. It lets in `room` POST requests at a time, and reports each to `observe`."""

    def __init__(
        self,
        app: ASGIApp,
        config: Config,
        observe: Callable[[str, str, Record], None],
        room: int,
        routes: Collection[str],
    ) -> None:
        self._app, self._config, self._observe, self._routes = app, config, observe, routes
        self._room = room

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        record = record_of(scope)

        async def noting_status(message: Message) -> None:
            if message["type"] == "http.response.start":
                record.status = message["status"]
            await send(message)

        try:
            await self._admit(scope, receive, noting_status)
        except ClientDisconnect:
            record.status = _CLIENT_LEFT
        except Exception as error:
            if not isinstance(error, LogitsmithError):
                _LOG.exception("A request failed")
                error = LogitsmithError("The server failed on this request; its log has the cause.")
            if not record.status:
                await error_response(error)(scope, receive, noting_status)
        finally:
            route = scope["path"] if scope["path"] in self._routes else "other"
            self._observe(scope["method"], route, record)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        check_access(self._config, scope["method"], scope["path"], Headers(scope=scope))
        does_work = scope["method"] == "POST"
        if does_work and not self._room:
            message = "The server's queue is full. Try again shortly, or raise --limit queue."
            raise HttpError(429, "queue_full", message)
        self._room -= does_work
        try:
            await self._app(scope, receive, send)
        finally:
            self._room += does_work

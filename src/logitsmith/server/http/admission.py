"""What every request passes through: access, the queue's bound, errors and the log line."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from logitsmith.api.replies import Reply
from logitsmith.backends.backend import Job
from logitsmith.errors import LogitsmithError
from logitsmith.server.audit.transcript import Transcript
from logitsmith.server.config import Config
from logitsmith.server.http.access import check_access
from logitsmith.server.http.conventions import Conventions
from logitsmith.server.http.errors import HttpError

_LOG = logging.getLogger("logitsmith")
_CLIENT_LEFT = 499


@dataclass(slots=True)
class RequestRecord:
    """What is known of one request, for the log and the metrics. It is filled in as it goes."""

    method: str
    route: str  # its path if that is a route's, and else "other"
    began: float = field(default_factory=time.monotonic)
    status: int = 0
    job: Job | None = None
    replies: Mapping[int, Reply] = field(default_factory=dict)
    transcript: Transcript | None = None  # once its key has picked a policy
    is_operators: bool = False  # as in `Access`


def record_of(scope: Scope) -> RequestRecord:
    record: RequestRecord = scope["logitsmith.record"]
    return record


@dataclass(eq=False)
class Admission:
    """ASGI middleware. It lets in `room` more POST requests, and shows each to the `observers`."""

    app: ASGIApp
    config: Config
    observers: Collection[Callable[[RequestRecord], None]]
    room: int
    routes: Collection[str]
    conventions_of: Callable[[str], Conventions]  # by a request's path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        route = scope["path"] if scope["path"] in self.routes else "other"
        record = RequestRecord(scope["method"], route)
        scope["logitsmith.record"] = record
        conventions = self.conventions_of(scope["path"])

        async def noting_status(message: Message) -> None:
            if message["type"] == "http.response.start":
                record.status = message["status"]
            await send(message)

        try:
            await self._admit(scope, receive, noting_status, conventions)
        except ClientDisconnect:
            record.status = _CLIENT_LEFT
        except Exception as error:
            if not isinstance(error, LogitsmithError):
                _LOG.exception("A request failed")
                error = LogitsmithError("The server failed on this request; its log has the cause.")
            if not record.status:
                await conventions.error_response(error)(scope, receive, noting_status)
        finally:
            for observe in self.observers:
                observe(record)

    async def _admit(
        self, scope: Scope, receive: Receive, send: Send, conventions: Conventions
    ) -> None:
        headers = Headers(scope=scope)
        access = check_access(
            self.config, scope["method"], scope["path"], headers, conventions.credentials
        )
        record = record_of(scope)
        record.transcript = Transcript(access.policy)
        record.is_operators = access.is_operators
        if scope["method"] != "POST":  # it does no work, so it takes no room
            await self.app(scope, receive, send)
            return
        if self.room == 0:
            message = "The server's queue is full. Try again shortly, or raise --limit queue."
            raise HttpError(429, "queue_full", message)
        self.room -= 1
        try:
            await self.app(scope, receive, send)
        finally:
            self.room += 1

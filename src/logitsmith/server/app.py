"""Assembles the ASGI application from the dialects and the server's own routes."""

import inspect
import time
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response

from logitsmith.backends.backend import Backend
from logitsmith.server.config import Config
from logitsmith.server.dialect import Dialect, Endpoint, PathIndex
from logitsmith.server.dialects import DIALECTS
from logitsmith.server.http.admission import Admission, RequestRecord
from logitsmith.server.http.conventions import Conventions
from logitsmith.server.http.errors import HttpError
from logitsmith.server.http.workers import Workers
from logitsmith.server.metrics import Metrics
from logitsmith.server.openapi.document import complete_document
from logitsmith.server.playground import routes as playground
from logitsmith.server.responder import Responder, Services
from logitsmith.server.routes import own_endpoints
from logitsmith.server.warning_log import WarningLog


class _App(FastAPI):
    """FastAPI's application, with the routes of some dialects."""

    def __init__(self, dialects: Sequence[Dialect], services: Services) -> None:
        super().__init__(
            title="logitsmith",
            version=version("logitsmith"),
            redoc_url=None,
            swagger_ui_oauth2_redirect_url=None,
        )
        self._dialects = dialects
        self._services = services
        for dialect in dialects:
            for endpoint in dialect.endpoints:
                self._add_endpoint(endpoint, dialect.conventions)

    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        complete_document(document, self._dialects)
        return document

    def _add_endpoint(self, endpoint: Endpoint, conventions: Conventions) -> None:
        async def handle(request: Request) -> Response:
            return await endpoint.handler(Responder(request, self._services, conventions))

        self.add_api_route(
            endpoint.path,
            handle,
            methods=[endpoint.method],
            name=endpoint.handler.__name__,
            description=inspect.getdoc(endpoint.handler),
            include_in_schema=endpoint.is_listed,
        )
        if endpoint.method == "GET":
            self.add_api_route(endpoint.path, handle, methods=["HEAD"], include_in_schema=False)


def create_app(backend: Backend, config: Config, dialects: Sequence[Dialect] = DIALECTS) -> FastAPI:
    """Returns the application, with its routes and middleware."""
    room = backend.parallel + config.limits.queue
    workers = Workers(room, backend.check_open)
    metrics = Metrics(backend, config, workers)
    # The server's own routes are served as a part of the first dialect.
    first, *others = dialects
    endpoints = [*first.endpoints, *own_endpoints(metrics.exposition), *playground.ENDPOINTS]
    dialects = [first._replace(endpoints=endpoints), *others]
    index = PathIndex(dialects)
    app = _App(dialects, Services(backend, config, workers, int(time.time())))
    playground.mount_page(app)
    app.exception_handler(HTTPException)(partial(_no_such_route, dialects, index))
    # By keyword, which is all that the Starlette of FastAPI 0.115 can pass on.
    app.add_middleware(
        Admission,
        config=config,
        observers=(partial(_record, config), metrics.observe, WarningLog().observe),
        room=room,
        routes=index.paths,
        conventions_of=index.conventions_of,
    )
    if config.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=config.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
        )
    return app


def _record(config: Config, record: RequestRecord) -> None:
    if record.method == "POST":
        about = {"route": record.route, "status": record.status}
        config.recorder.record_soon(record.transcript, about)


async def _no_such_route(
    dialects: Sequence[Dialect], index: PathIndex, request: Request, error: HTTPException
) -> Response:
    """Refuses an unknown path, or a method that a route does not take, and says what to do."""
    path = request.scope["path"]
    dialect = index.dialect_of(path)
    headers = error.headers or {}
    if allowed := headers.get("Allow"):
        fix = f"this one takes {allowed}"
    elif dialect.advice and (advice := dialect.advice(path, index.is_route)):
        fix = advice
    else:
        *titles, last = (spoken.title for spoken in dialects)
        fix = f"this server speaks {', '.join(titles)} and {last}, and no other"
    message = f"{error.detail}. /docs lists the routes; {fix}."
    refusal = HttpError(error.status_code, "no_such_route", message)
    response = dialect.conventions.error_response(refusal)
    response.headers.update(headers)
    return response

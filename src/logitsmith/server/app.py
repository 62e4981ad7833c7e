"""Assembles the ASGI application."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response

from logitsmith.backends.backend import Backend
from logitsmith.server.config import Config
from logitsmith.server.http.admission import Admission
from logitsmith.server.http.errors import HttpError, error_response
from logitsmith.server.http.workers import Workers
from logitsmith.server.metrics import Metrics
from logitsmith.server.openapi.replies import ERROR, reply_bodies
from logitsmith.server.openapi.requests import request_bodies
from logitsmith.server.playground.routes import mount_page
from logitsmith.server.routes import Routes
from logitsmith.server.warning_log import WarningLog


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The routes read their bodies themselves, so FastAPI cannot see the schemas."""
        document = super().openapi()
        for path, body in request_bodies().items():
            document["paths"][path]["post"]["requestBody"] = body
        for path, schema in reply_bodies().items():
            for operation in document["paths"][path].values():
                operation["responses"] = {
                    "200": _response("The whole reply, unless a stream was asked for.", schema),
                    "default": _response("An error, which names its cause and the fix.", ERROR),
                }
        document["components"] = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
        document["security"] = [{"key": []}, {}]  # needed with --api-key
        return document


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def create_app(backend: Backend, config: Config) -> FastAPI:
    """Returns the application, with its routes and middleware."""
    room = backend.parallel + config.limits.queue
    workers = Workers(room, backend.check_open)
    metrics = Metrics(backend, workers)
    routes = Routes(backend, config, metrics, workers)
    app = _App(
        title="logitsmith",
        version=version("logitsmith"),
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
    )
    posts = {
        "/v1/chat/completions": routes.chat,
        "/v1/completions": routes.complete,
        "/v1/responses": routes.respond,
        "/completion": routes.llama_complete,
        "/apply-template": routes.apply_template,
        "/v1/choose": routes.choose,
        "/v1/rules/explain": routes.explain,
        "/tokenize": routes.tokenize,
        "/detokenize": routes.detokenize,
        "/playground/trace": routes.trace,
        "/playground/list": routes.read_list,
        "/playground/save": routes.saved_rules,
        "/playground/violations": routes.violations,
    }
    gets: dict[str, Callable[..., Awaitable[Response]]] = {
        "/v1/models": routes.models,
        "/v1/models/{name:path}": routes.model,
        "/props": routes.properties,
        "/health": routes.health,
        "/metrics": routes.metrics,
    }
    for path, post in posts.items():
        app.post(path, include_in_schema=not path.startswith("/playground/"))(post)
    mount_page(app)
    for path, get in gets.items():
        app.get(path)(get)
        app.head(path, include_in_schema=False)(get)
    app.exception_handler(HTTPException)(_no_such_route)
    observers = metrics.observe, WarningLog().observe
    # By keyword, which is all that the Starlette of FastAPI 0.115 can pass on.
    app.add_middleware(
        Admission, config=config, observers=observers, room=room, routes={*posts, *gets}
    )
    if config.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=config.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
        )
    return app


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    path = request.scope["path"]
    fix = "this server speaks OpenAI's API and part of llama-server's, and no other"
    if any(route.path_regex.match(f"/v1{path}") for route in request.app.routes):
        fix = "OpenAI clients need /v1 in their base URL"
    if path.startswith("/v1/"):
        fix = "of OpenAI's, this server has responses, chat completions, completions and models"
    if path.startswith("/v1/responses/"):
        fix = "this server stores no responses"
    if allowed := (error.headers or {}).get("Allow"):
        fix = f"this one takes {allowed}"
    message = f"{error.detail}. /docs lists the routes; {fix}."
    response = error_response(HttpError(error.status_code, "no_such_route", message))
    response.headers.update(error.headers or {})
    return response

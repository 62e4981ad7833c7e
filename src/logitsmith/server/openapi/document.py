"""Adds to FastAPI's document what it cannot see, since the routes read their own requests."""

from collections.abc import Sequence
from typing import Any

from starlette.routing import compile_path

from logitsmith.server.dialect import Bodies, Dialect
from logitsmith.server.http.conventions import Conventions, Credential
from logitsmith.server.openapi.shapes import Schema


def complete_document(document: dict[str, Any], dialects: Sequence[Dialect]) -> None:
    """Adds each route's parameters and bodies, and the ways to send the key."""
    usual_security = _security(dialects[0].conventions)
    schemes = {}
    for dialect in dialects:
        for credential in dialect.conventions.credentials:
            schemes[credential.name] = _security_scheme(credential)
        security = _security(dialect.conventions)
        for endpoint in dialect.endpoints:
            if not endpoint.is_listed:
                continue
            _, path, parameters = compile_path(endpoint.path)
            operation = document["paths"][path][endpoint.method.lower()]
            if parameters:
                operation["parameters"] = [_path_parameter(name) for name in parameters]
            if endpoint.bodies:
                _add_bodies(operation, endpoint.bodies(), dialect.conventions.error_schema)
            if security != usual_security:
                operation["security"] = security
    document["components"] = {"securitySchemes": schemes}
    document["security"] = usual_security


def _add_bodies(operation: dict[str, Any], bodies: Bodies, error: Schema) -> None:
    if bodies.request is not None:
        content = {"schema": bodies.request}
        if bodies.example is not None:
            content["example"] = bodies.example
        operation["requestBody"] = {"required": True, "content": {"application/json": content}}
    operation["responses"] = {
        "200": _response("The whole reply, unless a stream was asked for.", bodies.reply),
        "default": _response("An error, which names its cause and the fix.", error),
    }


def _response(description: str, schema: Schema) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _path_parameter(name: str) -> dict[str, Any]:
    schema = {"type": "string", "title": name.title()}
    return {"name": name, "in": "path", "required": True, "schema": schema}


def _security(conventions: Conventions) -> list[Schema]:
    """Any of the credentials will do, and so will none unless the server has `--api-key`."""
    with_key: list[Schema] = [{credential.name: []} for credential in conventions.credentials]
    return [*with_key, {}]


def _security_scheme(credential: Credential) -> dict[str, str]:
    if credential.scheme:
        return {"type": "http", "scheme": credential.scheme.lower()}
    return {"type": "apiKey", "in": "header", "name": credential.header}

"""Anthropic's key header, streams and errors."""

from logitsmith.errors import LogitsmithError
from logitsmith.server.http.conventions import BEARER, SERVER_SENT_EVENTS, Conventions, Credential
from logitsmith.server.http.errors import status_of
from logitsmith.server.openapi.shapes import TEXT, TEXT_OR_NULL, all_of
from logitsmith.server.reader import Json

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_TOO_LONG = "prompt is too long"  # Claude Code shortens its history when a message begins so


def error_body(error: LogitsmithError) -> Json:
    status = status_of(error)
    kind = _TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    message = str(error)
    if error.code == "context_length_exceeded" and not message.startswith(_TOO_LONG):
        message = f"{_TOO_LONG}: {message}"
    about = {"type": kind, "message": message, "param": error.param, "code": error.code}
    return {"type": "error", "error": about}


CONVENTIONS = Conventions(
    credentials=[Credential("anthropic_key", "x-api-key"), BEARER],
    framing=SERVER_SENT_EVENTS,
    error_body=error_body,
    error_schema=all_of(
        type={"const": "error"},
        error=all_of(type=TEXT, message=TEXT, param=TEXT_OR_NULL, code=TEXT_OR_NULL),
    ),
)

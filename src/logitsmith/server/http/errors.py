"""Errors in OpenAI's shape."""

from typing import Any

from starlette.responses import Response

from logitsmith.errors import LogitsmithError, RequestError, UpstreamError
from logitsmith.server.http.encoding import to_json

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_UNAVAILABLE = ("closed", "engine_stopped")


class HttpError(LogitsmithError):
    """A refusal with a status other than 400."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message, code=code)
        self.status = status


def status_of(error: LogitsmithError) -> int:
    if isinstance(error, HttpError | UpstreamError):
        return error.status
    if isinstance(error, RequestError) or error.param:
        return 400
    return 503 if error.code in _UNAVAILABLE else 500


def error_body(error: LogitsmithError) -> dict[str, Any]:
    status = status_of(error)
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {
        "error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}
    }


def error_response(error: LogitsmithError) -> Response:
    status = status_of(error)
    headers = _HEADERS.get(status)
    if isinstance(error, UpstreamError):
        headers = {"Retry-After": error.retry_after} if error.retry_after else None
    return Response(to_json(error_body(error)), status, headers, "application/json")

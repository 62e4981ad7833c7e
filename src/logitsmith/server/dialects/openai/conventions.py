"""OpenAI's key header, streams and errors. llama-server has the same."""

from logitsmith.errors import LogitsmithError
from logitsmith.server.http.conventions import BEARER, SERVER_SENT_EVENTS, Conventions
from logitsmith.server.http.errors import status_of
from logitsmith.server.openapi.shapes import TEXT, TEXT_OR_NULL, all_of
from logitsmith.server.reader import Json

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(error: LogitsmithError) -> Json:
    status = status_of(error)
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {
        "error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}
    }


CONVENTIONS = Conventions(
    credentials=[BEARER],
    framing=SERVER_SENT_EVENTS,
    error_body=error_body,
    error_schema=all_of(
        error=all_of(message=TEXT, type=TEXT, param=TEXT_OR_NULL, code=TEXT_OR_NULL)
    ),
)

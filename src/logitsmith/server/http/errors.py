"""The HTTP status of an error. Its body is a dialect's matter."""

from logitsmith.errors import LogitsmithError, RequestError, UpstreamError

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

"""Reads what an upstream says went wrong. Each service wraps that in its own way."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from logitsmith.errors import UpstreamError

_MOST_WRAPPINGS = 6
_IDENTIFIER = re.compile(r"[\w.\[\]-]{1,64}", re.ASCII)
_TOO_LONG = re.compile(
    r"context_length|exceed_context|maximum context length|exceeds the context|prompt is too long"
)
# An error inside a stream has no status of its own.
_STATUSES = {
    "context_length_exceeded": 400,
    "rate_limit_exceeded": 429,
    "insufficient_quota": 429,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_REFUSED = (400, 403, 404, 405, 415, 422, 501)


class Failure(NamedTuple):
    """An upstream's error.

    Attributes:
        message: Its own words.
        code: Its name for the cause, by which clients choose what to do.
        param: The field that it blames.
        status: The one that its body names or implies.
    """

    message: str
    code: str | None = None
    param: str | None = None
    status: int | None = None


def read_failure(body: object) -> Failure:
    """Reads an error's JSON, or its text if it has none.

    >>> read_failure([{"error": {"code": 400, "message": "No.", "status": "INVALID_ARGUMENT"}}])
    Failure(message='No.', code='INVALID_ARGUMENT', param=None, status=400)
    """
    message = _message_in(body, _MOST_WRAPPINGS) or "it gave no reason"
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict) and isinstance(error.get("error"), dict):
        error = error["error"]
    fields = error if isinstance(error, dict) else {}
    code = _identifier(fields.get("code")) or _identifier(fields.get("status"))
    if _TOO_LONG.search(f"{code} {fields.get('type')} {message}"):
        code = "context_length_exceeded"  # clients shorten their history when they see this
    status = fields.get("code")
    if not (isinstance(status, int) and 400 <= status < 600):
        status = _STATUSES.get(code or str(fields.get("type")))
    return Failure(message, code, _identifier(fields.get("param")), status)


def is_refusal(error: UpstreamError) -> bool:
    """Whether an error is about the request's shape, so that another shape may be accepted."""
    return error.status in _REFUSED and error.code != "context_length_exceeded"


def is_down(error: UpstreamError) -> bool:
    return error.code == "upstream_unreachable"


def is_passing(error: UpstreamError) -> bool:
    """Whether an error says nothing about the request, as a rate limit or an outage does."""
    is_about_address = error.code in ("upstream_unreadable", "upstream_redirects")
    return error.status not in (*_REFUSED, 401, 500) and not is_about_address


def cut_off() -> UpstreamError:
    message = "The upstream broke off before the reply's end. Try again; its log may say why."
    return UpstreamError(message, code="upstream_cut_off")


def unreadable() -> UpstreamError:
    message = "The upstream's response is not in OpenAI's format. Check its address."
    return UpstreamError(message, code="upstream_unreadable")


def _message_in(found: object, depth: int) -> str:
    if not depth:
        return ""
    match found:
        case str(text):
            return text
        case [*several]:
            return "; ".join(filter(None, (_message_in(one, depth - 1) for one in several[:8])))
        case {"message": str(text), "metadata": {"raw": raw}}:  # OpenRouter quotes its provider
            return f"{text}: {_message_in(_parsed(raw), depth - 1)}"
        case {"msg": str(text), "loc": [*path]}:  # as pydantic reports a field
            return f"{'.'.join(map(str, path))}: {text}"
        case {"error": dict(error)}:
            return _message_in(error, depth - 1)
        case dict():
            inner = found.get("message") or found.get("error") or found.get("detail")
            return _message_in(inner, depth - 1)
    return ""


def _parsed(raw: object) -> object:
    if isinstance(raw, str):
        with suppress(ValueError, RecursionError):
            return json.loads(raw)
    return raw


def _identifier(value: object) -> str | None:
    return value if isinstance(value, str) and _IDENTIFIER.fullmatch(value) else None

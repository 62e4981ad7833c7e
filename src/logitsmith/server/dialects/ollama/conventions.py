"""Ollama's streams and errors. It has no key, but its clients can send one."""

from logitsmith.errors import LogitsmithError
from logitsmith.server.http.conventions import BEARER, Conventions, Encode, Framing
from logitsmith.server.openapi.shapes import TEXT, all_of
from logitsmith.server.reader import Json


def error_body(error: LogitsmithError) -> Json:
    return {"error": str(error)}


def _line(data: object, encode: Encode) -> bytes:
    return encode(data) + b"\n"


CONVENTIONS = Conventions(
    credentials=[BEARER],
    framing=Framing("application/x-ndjson", _line, terminator=b""),  # a blank line is an error
    error_body=error_body,
    error_schema=all_of(error=TEXT),
)

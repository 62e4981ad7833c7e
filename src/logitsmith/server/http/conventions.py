"""What all the routes of a wire format share: the key's header, a stream's framing, and errors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from starlette.datastructures import Headers
from starlette.responses import Response

from logitsmith.errors import LogitsmithError, UpstreamError
from logitsmith.server.http.encoding import to_json
from logitsmith.server.http.errors import status_of

Encode = Callable[[object], bytes]


class Credential(NamedTuple):
    """A header in which a client may send the API key.

    Attributes:
        name: Of its security scheme in the OpenAPI document.
        header: The header's name.
        scheme: The word before the key, such as "Bearer", if there is one.
    """

    name: str
    header: str
    scheme: str = ""

    def key_in(self, headers: Headers) -> str | None:
        """Returns the key that a request sends in this way, if it sends one."""
        value = headers.get(self.header)
        if value is None:
            return None
        if not self.scheme:
            return value.strip()
        scheme, _, key = value.partition(" ")
        return key.strip() if scheme.lower() == self.scheme.lower() else None

    def example(self) -> str:
        """Returns the header as a client should write it."""
        value = f"{self.scheme} KEY" if self.scheme else "KEY"
        return f"{self.header}: {value}"


class Framing(NamedTuple):
    """How the events of a stream are told apart.

    Attributes:
        media_type: The stream's.
        frame: Returns the bytes of one event, from its data and a function that encodes JSON.
        terminator: What ends an event that an upstream broke off, so that another can follow.
        keep_alive: What a silent stream sends that clients pass over, if there is such a thing.
    """

    media_type: str
    frame: Callable[[Any, Encode], bytes]
    terminator: bytes
    keep_alive: bytes = b""


class Conventions(NamedTuple):
    """How a dialect's routes take the key, frame their streams and report errors.

    Attributes:
        credentials: Any of them may hold the key. A refusal recommends the first.
        framing: Of its streams.
        error_body: Returns the JSON for an error. `status_of` gives its status.
        error_schema: Of that JSON, for the OpenAPI document.
    """

    credentials: Sequence[Credential]
    framing: Framing
    error_body: Callable[[LogitsmithError], dict[str, Any]]
    error_schema: dict[str, Any]

    def error_response(self, error: LogitsmithError) -> Response:
        """Returns the whole response for an error, with the headers that its status calls for."""
        status = status_of(error)
        headers = {}
        if isinstance(error, UpstreamError):
            headers = error.headers
        elif status == 429:
            headers["Retry-After"] = "1"
        elif status == 401 and self.credentials[0].scheme:
            headers["WWW-Authenticate"] = self.credentials[0].scheme
        return Response(to_json(self.error_body(error)), status, headers, "application/json")


def _server_sent_event(data: object, encode: Encode) -> bytes:
    """Bytes are sent as they are. An object's `type` is also the name of its event."""
    name = f"event: {data['type']}\n" if isinstance(data, dict) and "type" in data else ""
    encoded = data if isinstance(data, bytes) else encode(data)
    return name.encode() + b"data: " + encoded + b"\n\n"


BEARER = Credential("key", "Authorization", "Bearer")
SERVER_SENT_EVENTS = Framing(
    "text/event-stream", _server_sent_event, terminator=b"\n\n", keep_alive=b": keep-alive\n\n"
)

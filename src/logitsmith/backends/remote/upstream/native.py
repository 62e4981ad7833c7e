"""The routes on which an upstream is asked in the client's own dialect, and not as a chat."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from logitsmith.backends.remote.upstream import messages, responses
from logitsmith.backends.remote.upstream.chunks import ChunkReader
from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import RequestStyle, UpstreamRequest
from logitsmith.backends.remote.upstream.key import UpstreamKey


class NativeRoute(NamedTuple):
    """One such route.

    Attributes:
        body_for: Returns the client's own body, with the turns that we add.
        reader: Of its streams.
        trial_fields: Returns a body that asks a question, without its model and its limit.
        own_fields: A pattern for the names of those fields. A server that blames one has the route.
        echoes_request: Whether a response repeats the request's fields.
    """

    body_for: Callable[[UpstreamRequest, RequestStyle], Json]
    reader: type[ChunkReader]
    trial_fields: Callable[[str], Json]
    own_fields: str
    echoes_request: bool = False


NATIVE_ROUTES = {
    "/v1/responses": NativeRoute(
        responses.body_for,
        responses.ResponsesReader,
        responses.trial_fields,
        "max_output_tokens|stream|store",
        echoes_request=True,
    ),
    messages.PATH: NativeRoute(
        messages.body_for, messages.MessagesReader, messages.trial_fields, "max_tokens|stream"
    ),
}


def headers_for(
    path: str, key: UpstreamKey, clients: Mapping[str, str], style: RequestStyle
) -> Mapping[str, str]:
    """Returns those that a route needs beside the connection's own."""
    return messages.headers_for(key, clients, style) if path.startswith(messages.PATH) else {}

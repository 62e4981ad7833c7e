"""Anthropic's routes."""

from collections.abc import Callable, Mapping

from starlette.responses import Response

from logitsmith.backends.backend import Relayed
from logitsmith.errors import UpstreamError
from logitsmith.server.dialect import Dialect, Endpoint
from logitsmith.server.dialects.anthropic import schemas
from logitsmith.server.dialects.anthropic.conventions import CONVENTIONS
from logitsmith.server.dialects.anthropic.messages import MessagesExchange
from logitsmith.server.dialects.anthropic.relayed import read_message
from logitsmith.server.dialects.anthropic.requests import KNOWN, NAMES, PATH, as_chat, as_it_is
from logitsmith.server.fields import RULE_CONTROLS
from logitsmith.server.reader import Json, Reader, Relayable, extension
from logitsmith.server.responder import Responder

_COUNTING = f"{PATH}/count_tokens"


async def create_message(responder: Responder) -> Response:
    """Answers a conversation, as Anthropic's route does."""
    headers = _own_headers(responder)

    def open_exchange(reader: Reader, body: Json) -> MessagesExchange | Relayed:
        if not reader.is_native(PATH, body):
            return MessagesExchange(reader, as_chat(reader, body), is_native=False)
        if relayed := reader.relayed(PATH, body, Relayable(KNOWN, read_message, headers)):
            return relayed
        return MessagesExchange(reader, as_it_is(reader, body, headers), is_native=True)

    return await responder.generate(open_exchange)


async def count_tokens(responder: Responder) -> Response:
    """Counts the tokens in a conversation's prompt, as Anthropic's route does."""
    headers = _own_headers(responder)

    def count(reader: Reader, body: Json) -> Json:
        if reader.proxy and reader.is_native(PATH, body):
            sent = {name: value for name, value in body.items() if name not in RULE_CONTROLS}
            try:
                return reader.proxy.fetch(_COUNTING, sent, reader.rules, headers)
            except UpstreamError as error:
                if error.status != 404:  # Ollama has the one route without the other
                    raise
        request = as_chat(reader, body)
        with NAMES.in_errors():
            tokens, notices = reader.backend.count(request)
        return {"input_tokens": tokens} | extension([*request.notices, *notices])

    return await responder.answer(count)


def _own_headers(responder: Responder) -> Mapping[str, str]:
    """Returns those that say how the body is to be read. The client's key is never among them."""
    given = responder.request.headers
    names = ("anthropic-version", "anthropic-beta")
    return {name: ",".join(given.getlist(name)) for name in names if name in given}


def _advice(path: str, is_route: Callable[[str], bool]) -> str:
    if path.startswith("/v1/v1/"):
        return "Anthropic's clients need a base URL without /v1"
    return "of Anthropic's, this server has messages and their token counts"


ANTHROPIC = Dialect(
    title="Anthropic's",
    endpoints=[
        Endpoint("POST", PATH, create_message, schemas.messages),
        Endpoint("POST", _COUNTING, count_tokens, schemas.count_tokens),
    ],
    conventions=CONVENTIONS,
    prefixes=(PATH, f"/v1{PATH}"),
    advice=_advice,
)

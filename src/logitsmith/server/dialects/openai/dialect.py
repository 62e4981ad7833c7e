"""OpenAI's routes."""

from collections.abc import Callable

from starlette.responses import Response

from logitsmith.server.dialect import Dialect, Endpoint
from logitsmith.server.dialects.embeddings import embed
from logitsmith.server.dialects.openai import schemas
from logitsmith.server.dialects.openai.chat import ChatExchange
from logitsmith.server.dialects.openai.completions import CompletionsExchange
from logitsmith.server.dialects.openai.conventions import CONVENTIONS
from logitsmith.server.dialects.openai.relayed import read_choices
from logitsmith.server.dialects.openai.responses import open_responses
from logitsmith.server.reader import Json, Relayable
from logitsmith.server.responder import Responder, json_response


async def chat(responder: Responder) -> Response:
    """Answers a conversation, as OpenAI's route does."""
    return await responder.generate(ChatExchange, Relayable(ChatExchange.known, read_choices))


async def complete(responder: Responder) -> Response:
    """Continues one prompt or several, as OpenAI's route does."""
    return await responder.generate(
        CompletionsExchange, Relayable(CompletionsExchange.known, read_choices)
    )


async def respond(responder: Responder) -> Response:
    """Answers as OpenAI's Responses API does. It stores nothing, though an upstream may."""
    return await responder.generate(open_responses)


async def models(responder: Responder) -> Response:
    """The one loaded model, or those of an upstream."""
    reader = responder.reader
    if reader.proxy and reader.proxy.is_open_to_any_model:
        return responder.relay(reader.proxy.relay("/v1/models", None, reader.rules))
    return json_response({"object": "list", "data": [_model_entry(responder)]})


async def model(responder: Responder) -> Response:
    """The loaded model, whatever name is asked for."""
    entry = _model_entry(responder)
    proxy = responder.reader.proxy
    if proxy and proxy.is_open_to_any_model:
        entry["id"] = responder.request.path_params["name"]
    return json_response(entry)


def _model_entry(responder: Responder) -> Json:
    backend = responder.reader.backend
    return {
        "id": backend.name,
        "object": "model",
        "created": responder.started_at,
        "owned_by": "logitsmith",
        "max_model_len": backend.context,
    }


def _advice(path: str, is_route: Callable[[str], bool]) -> str | None:
    if path.startswith("/v1/responses/"):
        return "this server stores no responses"
    if path.startswith("/v1/"):
        return "of OpenAI's, it has responses, chat completions, completions, embeddings and models"
    if is_route(f"/v1{path}"):
        return "OpenAI clients need /v1 in their base URL"
    return None


OPENAI = Dialect(
    title="OpenAI's API",
    endpoints=[
        Endpoint("POST", "/v1/chat/completions", chat, schemas.chat),
        Endpoint("POST", "/v1/completions", complete, schemas.completions),
        Endpoint("POST", "/v1/responses", respond, schemas.responses),
        Endpoint("POST", "/v1/embeddings", embed),
        Endpoint("GET", "/v1/models", models, schemas.models),
        Endpoint("GET", "/v1/models/{name:path}", model, schemas.model),
    ],
    conventions=CONVENTIONS,
    prefixes=("/v1/",),
    advice=_advice,
)

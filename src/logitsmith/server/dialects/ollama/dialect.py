"""Ollama's routes."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from starlette.responses import Response

from logitsmith.backends.backend import Relayed
from logitsmith.server.dialect import Dialect, Endpoint
from logitsmith.server.dialects.documents import as_object, as_text
from logitsmith.server.dialects.embeddings import embed
from logitsmith.server.dialects.ollama import models, requests, schemas
from logitsmith.server.dialects.ollama.conventions import CONVENTIONS
from logitsmith.server.dialects.ollama.lines import (
    ChatLines,
    GenerateLines,
    LinesExchange,
    timestamp,
)
from logitsmith.server.dialects.ollama.relayed import read_lines
from logitsmith.server.exchange import Exchange
from logitsmith.server.reader import Json, Reader, Relayable, extension
from logitsmith.server.responder import Responder

_MANAGING = re.compile(r"/api/(?:blobs|copy|create|delete|pull|push)\b")


class _Route(NamedTuple):
    """One that generates text. `prompt` is the field without which it only loads the model."""

    path: str
    prompt: str
    known: tuple[str, ...]
    lines: type[LinesExchange]


_CHAT = _Route("/api/chat", "messages", requests.OF_CHAT, ChatLines)
_GENERATE = _Route("/api/generate", "prompt", requests.OF_GENERATE, GenerateLines)


async def ollama_chat(responder: Responder) -> Response:
    """Answers a conversation, as Ollama's route does. It streams unless it is told not to."""
    return await responder.generate(partial(_open, _CHAT))


async def ollama_generate(responder: Responder) -> Response:
    """Answers one prompt, or continues it if it is `raw`, as Ollama's route does."""
    return await responder.generate(partial(_open, _GENERATE))


async def tags(responder: Responder) -> Response:
    """The one loaded model, or those of an upstream, in Ollama's shape."""
    return await responder.compute(lambda: models.available(responder.reader, responder.started_at))


async def running(responder: Responder) -> Response:
    """The loaded models, in Ollama's shape."""
    return await responder.compute(lambda: models.loaded(responder.reader))


async def show(responder: Responder) -> Response:
    """The model's template, context and capabilities, in Ollama's shape."""
    return await responder.answer(models.described)


async def version(responder: Responder) -> Response:
    """The version of Ollama whose API this is."""
    return await responder.compute(lambda: models.version(responder.reader))


def _open(route: _Route, reader: Reader, body: Json) -> Exchange | Relayed | Json:
    is_ollama = models.is_ollama(reader)
    if not body.get(route.prompt):
        return _load(route, reader, body, is_ollama=is_ollama)
    if is_ollama and (relayed := _relayed(route, reader, body)):
        return relayed
    return route.lines(reader, requests.request_of(reader, body, route.known, is_ollama=is_ollama))


def _relayed(route: _Route, reader: Reader, body: Json) -> Relayed | None:
    """Under no rule, a request goes to Ollama as it is. A rule may stand among its options."""
    options = as_object(body.get("options"))
    if requests.has_our_options(options):
        return None
    reader.fields(options, route.known)  # it refuses a mistyped rule
    known = (*route.known, "options", "context", "template")
    return reader.relayed(route.path, body, Relayable(known, read_lines))


def _load(route: _Route, reader: Reader, body: Json, *, is_ollama: bool) -> Json:
    """Answers a request with no prompt. Only Ollama really loads or unloads its model for that."""
    if reader.proxy and is_ollama:
        # It reads names in any case, so no other field may reach it: `Prompt` would be a prompt.
        sent = {name: body[name] for name in body.keys() & {"model", "keep_alive", "options"}}
        return reader.proxy.fetch(route.path, sent | {"stream": False}, reader.rules)
    _, notices = reader.fields(requests.flattened(body), route.known, is_translated=True)
    reason = "unload" if requests.unloads(body) else "load"
    head = {"model": as_text(body.get("model")) or reader.backend.name, "created_at": timestamp()}
    return {**head, **route.lines.texts(), "done": True, "done_reason": reason} | extension(notices)


def _advice(path: str, is_route: Callable[[str], bool]) -> str:
    if _MANAGING.match(path):
        return "this server manages no models, so use one that /api/tags lists"
    if path.startswith("/v1/"):
        return "Ollama's clients need a host without /v1"
    return "of Ollama's, it has chat, generate, embed, tags, show, ps and version"


OLLAMA = Dialect(
    title="Ollama's",
    endpoints=[
        Endpoint("POST", _CHAT.path, ollama_chat, schemas.chat),
        Endpoint("POST", _GENERATE.path, ollama_generate, schemas.generate),
        Endpoint("POST", "/api/embed", embed),
        Endpoint("POST", "/api/embeddings", embed, is_listed=False),
        Endpoint("GET", "/api/tags", tags, schemas.models),
        Endpoint("GET", "/api/ps", running, schemas.models),
        Endpoint("POST", "/api/show", show, schemas.show),
        Endpoint("GET", "/api/version", version, schemas.version),
    ],
    conventions=CONVENTIONS,
    prefixes=("/api/", "/v1/api/"),
    advice=_advice,
)

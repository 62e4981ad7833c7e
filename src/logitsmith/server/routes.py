"""The server's own routes, which belong to no other program's API."""

import asyncio
from collections.abc import Callable
from typing import cast

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import Response

from logitsmith.api.replies import Decision
from logitsmith.server.dialect import Bodies, Endpoint
from logitsmith.server.http.errors import HttpError
from logitsmith.server.openapi import replies, requests
from logitsmith.server.openapi.shapes import (
    IDS,
    MESSAGES,
    NUMBER,
    TEXT,
    TEXTS,
    all_of,
    list_of,
    object_of,
    rule_fields,
)
from logitsmith.server.reader import Reader, decided
from logitsmith.server.responder import Responder, json_response


def own_endpoints(exposition: Callable[[bool], bytes]) -> list[Endpoint]:
    """Returns the routes. `exposition` gives the metrics: for true, with those of shadow rules."""

    async def metrics(responder: Responder) -> Response:
        """For Prometheus."""
        text = await asyncio.to_thread(exposition, responder.record.is_operators)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return [
        Endpoint("POST", "/v1/choose", choose, _choose_bodies),
        Endpoint("POST", "/v1/rules/explain", explain, _explain_bodies),
        Endpoint("GET", "/health", health, _health_bodies),
        Endpoint("GET", "/ready", ready, _health_bodies),
        Endpoint("GET", "/metrics", metrics),
    ]


async def choose(responder: Responder) -> Response:
    """Gives each option's probability as the whole answer."""
    job = await responder.read(Reader.choose)
    await responder.run(job)
    return json_response(decided(cast(Decision, job.decision)))


async def explain(responder: Responder) -> Response:
    """Says what each rule of a request selects, and generates nothing."""
    return await responder.answer(Reader.explain)


async def health(responder: Responder) -> Response:
    """200 while the engine runs, and 503 once it has stopped."""
    responder.reader.backend.check_open()
    return json_response({"status": "ok"})


async def ready(responder: Responder) -> Response:
    """Like `/health`, but a proxy also answers 503 while its upstream is not there."""
    proxy = responder.reader.proxy
    if proxy and (absence := await asyncio.wrap_future(proxy.absence())):
        raise HttpError(503, "upstream_unreachable", absence)
    return await health(responder)


def _choose_bodies() -> Bodies:
    fields = {
        "messages": MESSAGES,
        "prompt": {"anyOf": [TEXT, IDS]},
        "options": TEXTS,
        "repeatable": requests.generation_fields()["repeatable"],
    }
    return Bodies(
        request=object_of(fields, "options"),
        example={"prompt": requests.EXAMPLE_PROMPT, "options": ["Paris", "Lyon"]},
        reply=all_of(
            choice=TEXT,
            probabilities={"type": "object", "additionalProperties": NUMBER},
            coverage=NUMBER,
            logitsmith=replies.EXTENSION,
        ),
    )


def _explain_bodies() -> Bodies:
    return Bodies(
        request=object_of(rule_fields()),
        example={"rules": requests.EXAMPLE_RULES},
        reply=all_of(rules=list_of(replies.EXPLANATION), logitsmith=replies.EXTENSION),
    )


def _health_bodies() -> Bodies:
    return Bodies(reply=all_of(status={"const": "ok"}))

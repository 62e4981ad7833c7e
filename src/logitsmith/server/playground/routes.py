"""Serves the page, and answers what it asks about replies, lists and pasted texts."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

from fastapi import FastAPI
from pydantic import BaseModel
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.staticfiles import StaticFiles

from logitsmith.chat.fields import validated
from logitsmith.errors import blame
from logitsmith.rules.json_form import to_json
from logitsmith.rules.lists import documents, files
from logitsmith.rules.rules import Rules, rules_of
from logitsmith.rules.violations import soft_matches
from logitsmith.rules.violations import violations as violations_in
from logitsmith.server.dialect import Endpoint
from logitsmith.server.limits import Limits
from logitsmith.server.playground.tracing import TracedChat, TracedCompletions
from logitsmith.server.reader import Json, Reader
from logitsmith.server.responder import Responder

_STATIC = Path(__file__).with_name("static")
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_MOST_SHOWN = 1000  # violations
_SHOWN = ("start", "end", "entry", "replacement")


class Pasted(BaseModel):
    """A text to try rules on, and the user's message that it would answer."""

    text: str
    prompt: str = ""


def mount_page(app: FastAPI) -> None:
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})

    app.add_api_route("/", page, methods=["GET", "HEAD"], include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC))


async def trace(responder: Responder) -> Response:
    """Generates as OpenAI's routes do, and streams what happened at each token too."""
    is_raw = "raw" in responder.request.query_params
    return await responder.generate(TracedCompletions if is_raw else TracedChat)


async def describe(responder: Responder) -> Response:
    """Says what the page must know to offer only what works."""
    reader = responder.reader
    description = {"model": reader.backend.name, "is_proxy": reader.proxy is not None}
    return JSONResponse(description)


async def read_list(responder: Responder) -> Response:
    """Reads the rules in a file, whose bytes are the body."""
    data = await responder.body()
    query = responder.request.query_params
    name = query.get("name", "list")
    work = partial(_read_list, data, name, query.get("format"), responder.reader.limits)
    return await responder.compute(work, len(data))


async def save(responder: Responder) -> Response:
    """Gives a request's rules as a file's text."""
    return await responder.answer(_saved_rules)


async def violations(responder: Responder) -> Response:
    """Says where a pasted text breaks a request's rules."""
    return await responder.answer(_violations)


ENDPOINTS = (
    Endpoint("GET", "/playground/server", describe, is_listed=False),
    Endpoint("POST", "/playground/trace", trace, is_listed=False),
    Endpoint("POST", "/playground/list", read_list, is_listed=False),
    Endpoint("POST", "/playground/save", save, is_listed=False),
    Endpoint("POST", "/playground/violations", violations, is_listed=False),
)


def _read_list(data: bytes, name: str, format: str | None, limits: Limits) -> Json:
    with blame("file"):
        limits.check("entries", data.count(b"\n") + data.count(b","), "file", "lines and commas")
        reading = files.parse(data, name[:80], format or None)
    return {
        "rules": to_json(reading.rules),
        "summary": reading.summary,
        "warnings": reading.warnings,
    }


def _saved_rules(reader: Reader, body: Json) -> Json:
    """Returns the text that `Rules.save` would write, if this server would start with it."""
    rules = rules_of(_own_rules(body, reader.limits))
    hints = reader.backend.check(rules)
    return {"text": documents.saved_text(rules), "warnings": [asdict(hint) for hint in hints]}


def _violations(reader: Reader, body: Json) -> Json:
    """Judges a pasted text by the request's rules alone. `keep` is a match's chance to stay.

    The server's rules are left out: by trying guesses, a client could read a protected text.
    """
    pasted = validated(Pasted, body)
    reader.limits.check("pasted", len(pasted.text), "text", "characters")
    reader.limits.check("pasted", len(pasted.prompt), "prompt", "characters")
    with blame("text"):
        rules = rules_of(_own_rules(body, reader.limits))
        rules = rules.with_messages([{"role": "user", "content": pasted.prompt}])
        found = [(violation, 0.0) for violation in violations_in(rules, pasted.text)]
        found += soft_matches(rules, pasted.text)
    shown = [
        {name: getattr(violation, name) for name in _SHOWN} | {"keep": keep}
        for violation, keep in sorted(found)[:_MOST_SHOWN]
    ]
    return {"violations": shown, "count": len(found)}


def _own_rules(body: Json, limits: Limits) -> Rules:
    limits.check_rules(body)
    rules = Rules(body.get("rules") or [])
    limits.check_parsed(rules_of(rules))
    return rules

"""The page at `/`. Its own routes are not public API."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from logitsmith.decoding.trace import Step
from logitsmith.errors import blame
from logitsmith.rules import files
from logitsmith.rules.rule import to_json
from logitsmith.server.limits import Limits
from logitsmith.vocab.vocabulary import Vocabulary

_STATIC = Path(__file__).with_name("static")
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def mount_page(app: FastAPI) -> None:
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})

    app.get("/", include_in_schema=False)(page)
    app.mount("/static", StaticFiles(directory=_STATIC))


def read_list(data: bytes, name: str, format: str | None, limits: Limits) -> dict[str, Any]:
    with blame("file"):
        limits.check("entries", data.count(b"\n") + data.count(b","), "file", "lines and commas")
        reading = files.parse(data, name[:80], format or None)
    return reading._asdict() | {"rules": to_json(reading.rules)}


def shown(step: Step, vocabulary: Vocabulary) -> dict[str, Any]:
    return {
        "undone": [{"text": t, "cause": cause and cause._asdict()} for t, cause in step.undone],
        "token": step.token,
        "text": step.text,
        "ends": step.token in vocabulary.end_ids,
        "odds": [o._asdict() | {"bytes": list(vocabulary.pieces[o.id])} for o in step.odds],
    }

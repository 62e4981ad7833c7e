"""The page at `/`. Its own routes are not public API."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from logitsmith.errors import blame
from logitsmith.rules.lists import files
from logitsmith.rules.rule import to_json
from logitsmith.server.limits import Limits

_STATIC = Path(__file__).with_name("static")
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def mount_page(app: FastAPI) -> None:
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})

    app.add_api_route("/", page, methods=["GET", "HEAD"], include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC))


def read_list(data: bytes, name: str, format: str | None, limits: Limits) -> dict[str, Any]:
    with blame("file"):
        limits.check("entries", data.count(b"\n") + data.count(b","), "file", "lines and commas")
        reading = files.parse(data, name[:80], format or None)
    return reading._asdict() | {"rules": to_json(reading.rules)}

"""Passes a request on, and its response back, as they are."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

from logitsmith.api.replies import Delta
from logitsmith.backends.backend import Relayed
from logitsmith.backends.remote.job import RemoteJob
from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import RequestStyle
from logitsmith.backends.remote.upstream.native import headers_for

_LARGEST_BODY = 256 << 20
_STREAMS = ("text/event-stream", "application/x-ndjson")
_ERROR_EVENT = re.compile(rb'^error:|"error"\s*:\s*["{]|"(?:type|object)"\s*:\s*"error"')


@dataclass(eq=False, kw_only=True)
class RelayJob(RemoteJob, Relayed):
    """A request whose reply no rule concerns. The upstream's key is all that is cut from it."""

    async def run(self, path: str, body: Json | None, clients: Mapping[str, str]) -> None:
        """`clients` are the client's headers that go with the body."""
        connection = self.upstream.connection
        url = connection.url_of(path)
        headers = headers_for(path, connection.key, clients, RequestStyle())
        if self.rules.hidden():  # then a refusal is raised, so that its message is judged
            opened = connection.accepted(url, body, headers)
        else:
            data = None if body is None else json.dumps(body).encode()
            opened = connection.open(url, data, headers)
        async with opened as response:
            self.status = response.status
            self.headers = connection.headers_of(response)
            if response.content_type != "application/octet-stream":  # which stands for none
                self.headers |= {"content-type": connection.content_type_of(response)}
            if not (response.ok and response.content_type in _STREAMS):
                data = await connection.read(response, _LARGEST_BODY)
                self._pass_on([data], is_error=not response.ok)
                return
            self.accept()
            last = time.monotonic()
            async for lines in connection.lines(response):
                self._pass_on(lines)
                if not self.is_over:
                    last = time.monotonic()
                elif time.monotonic() - last > connection.timeout:
                    break  # the client has left, and the upstream has had its time to finish

    def _pass_on(self, parts: list[bytes], *, is_error: bool = False) -> None:
        key = self.upstream.connection.key
        cut = (
            key.cut_from_error(part)
            if is_error or _ERROR_EVENT.search(part)
            else key.cut_from(part)
            for part in parts
        )
        self.send(Delta(0, b"".join(cut).decode("latin-1"), []))

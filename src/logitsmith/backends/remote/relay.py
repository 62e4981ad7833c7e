"""Passes a request on, and its response back, as they are."""

import json
import time
from dataclasses import dataclass

from logitsmith.backends.backend import Relayed
from logitsmith.backends.remote.job import RemoteJob
from logitsmith.backends.remote.upstreams.connection import Json
from logitsmith.decoding.reply import Delta

_LARGEST_BODY = 256 << 20
_KEPT_HEADERS = ("Content-Type", "Retry-After")


@dataclass(eq=False, kw_only=True)
class RelayJob(RemoteJob, Relayed):
    """A request that no rule concerns."""

    async def run(self, path: str, body: Json | None) -> None:
        connection = self.upstream.connection
        base = connection.api if path.startswith("/v1/") else connection.root
        data = None if body is None else json.dumps(body).encode()
        async with connection.open(base + path.removeprefix("/v1"), data) as response:
            self.status = response.status
            self.headers = {k: response.headers[k] for k in _KEPT_HEADERS if k in response.headers}
            if not (response.ok and response.content_type == "text/event-stream"):
                text = (await connection.read(response, _LARGEST_BODY)).decode("latin-1")
                self.send(Delta(0, text if response.ok else connection.without_key(text), []))
                return
            self.accept()
            last = time.monotonic()
            async for chunk in response.content.iter_any():
                self.send(Delta(0, chunk.decode("latin-1"), []))
                if not self.is_over:
                    last = time.monotonic()
                elif time.monotonic() - last > connection.timeout:
                    break  # the client has left, and the upstream has had its time to finish

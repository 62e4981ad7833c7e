"""The ways in which a route can answer. They keep slow work off the event loop."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from logitsmith.api.replies import Delta
from logitsmith.backends.backend import Backend, Job, Relayed
from logitsmith.server.config import Config
from logitsmith.server.exchange import Exchange
from logitsmith.server.http.admission import record_of
from logitsmith.server.http.body import parse_body, read_body
from logitsmith.server.http.conventions import Conventions
from logitsmith.server.http.encoding import to_json, to_json_in_parts
from logitsmith.server.http.streams import EventStream, RelayedResponse, running
from logitsmith.server.http.workers import Workers
from logitsmith.server.reader import Json, Reader, Relayable

T = TypeVar("T")


class Services(NamedTuple):
    """What all requests to one server share."""

    backend: Backend
    config: Config
    workers: Workers
    started_at: int  # in seconds since the epoch


class Responder:
    """Answers one HTTP request, under the server's limits and its dialect's conventions."""

    def __init__(self, request: Request, services: Services, conventions: Conventions) -> None:
        self.request = request
        self.record = record_of(request.scope)
        assert self.record.transcript is not None  # the request has been let in
        self.reader = Reader(services.backend, services.config, self.record.transcript)
        self.started_at = services.started_at
        self._workers = services.workers
        self._conventions = conventions

    async def generate(
        self,
        open_exchange: Callable[[Reader, Json], Exchange | Relayed | Json],
        relayable: Relayable | None = None,
    ) -> Response:
        """Responds with generated text, whole or as a stream.

        Args:
            open_exchange: Reads the body. It is usually a subclass of `Exchange`. For a body that
                asks for no text, it may return the response itself.
            relayable: Given if an upstream has this route too.
        """

        def prepare(reader: Reader, body: Json) -> Exchange | Relayed | Json:
            if relayable and (job := reader.relayed(self.request.scope["path"], body, relayable)):
                return job
            return open_exchange(reader, body)

        exchange = await self.read(prepare)
        if isinstance(exchange, dict):
            return json_response(exchange)
        if isinstance(exchange, Relayed):
            return self.relay(exchange)
        self.record.job = exchange.job
        self.record.replies = exchange.replies
        self.reader.transcript.response_id = exchange.response_id
        if exchange.is_streamed:
            return EventStream(
                self.reader.start,
                exchange.job,
                self._conventions.framing,
                exchange.events,
                exchange.last_events,
                exchange.keep_alive_events,
                exchange.text_event,
            )
        deltas = await self.run(exchange.job)
        if exchange.is_large:
            response = await self.compute(lambda: exchange.whole(deltas))
        else:
            response = json_response(exchange.whole(deltas))
        response.headers.update(exchange.job.headers)
        return response

    async def answer(self, work: Callable[[Reader, Json], Json]) -> Response:
        """Responds with the JSON that the `work` makes of the body, on a worker thread."""
        return await self.read(lambda reader, body: _large_json_response(work(reader, body)))

    async def compute(self, work: Callable[[], object], size: int = 0) -> Response:
        """Responds with the JSON that the `work` makes of `size` bytes, on a worker thread."""
        receive = self.request.receive
        return await self._workers.run(lambda: _large_json_response(work()), size, receive)

    def relay(self, job: Relayed) -> Response:
        """Responds with whatever the upstream does."""
        return RelayedResponse(self.reader.start, job, self._conventions)

    async def read(self, work: Callable[[Reader, Json], T]) -> T:
        """Receives the body, and then parses it and does the `work` on a worker thread."""
        body = await self.body()
        self.reader.transcript.size += len(body)

        def parse_and_work() -> T:
            return work(self.reader, parse_body(body, self.reader.limits))

        return await self._workers.run(parse_and_work, len(body), self.request.receive)

    async def body(self) -> bytes:
        """Receives the body's bytes."""
        with self._workers.counted():
            return await read_body(self.request, self.reader.limits)

    async def run(self, job: Job) -> list[Delta]:
        """Runs a job to its end, unless the client leaves, and returns its deltas."""
        self.record.job = job
        with running(self.reader.start, job, self.request.receive) as deltas:
            return [delta async for delta in deltas]


def json_response(content: object) -> Response:
    """Encodes at once, so it is for small responses."""
    return Response(to_json(content), media_type="application/json")


def _large_json_response(content: object) -> Response:
    return Response(to_json_in_parts(content), media_type="application/json")

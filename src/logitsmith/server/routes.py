"""The routes. They read, hand over and answer; the work is elsewhere."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.requests import Request
from starlette.responses import Response

from logitsmith.backends.local.backend import Runtime
from logitsmith.server import playground
from logitsmith.server.config import Config
from logitsmith.server.dialects.openai import Writer, extension
from logitsmith.server.http.body import parse_body, read_body
from logitsmith.server.http.encoding import to_json, to_json_in_parts
from logitsmith.server.http.streams import EventStream, running
from logitsmith.server.http.workers import Lanes
from logitsmith.server.metrics import Metrics, record_of
from logitsmith.server.reader import Json, Reader

T = TypeVar("T")


class Routes:
    def __init__(self, runtime: Runtime, config: Config, metrics: Metrics, lanes: Lanes) -> None:
        self._runtime, self._config, self._metrics = runtime, config, metrics
        self._reader = Reader(runtime, config)
        self._started = int(time.time())
        self._lanes = lanes

    async def chat(self, request: Request) -> Response:
        """Answers a conversation, as OpenAI's route does."""
        return await self._generate(request, chat=True)

    async def complete(self, request: Request) -> Response:
        """Continues one prompt or several, as OpenAI's route does."""
        return await self._generate(request, chat=False)

    async def trace(self, request: Request) -> Response:
        return await self._generate(request, chat="raw" not in request.query_params, trace=True)

    async def read_list(self, request: Request) -> Response:
        limits, query = self._config.limits, request.query_params
        data = await self._body(request)
        details = data, query.get("name", "list"), query.get("format"), limits
        return await self._lanes.run(
            lambda: _big_json(playground.read_list(*details)), len(data), request.receive
        )

    async def choose(self, request: Request) -> Response:
        """Gives each option's probability as the whole answer."""
        ballot, notices = await self._read(request, self._reader.ballot)
        record_of(request.scope).job = ballot.job
        with running(self._runtime.scheduler, ballot.job, request.receive) as pieces:
            await anext(pieces, None)
        decision = ballot.decision()
        answer = {name: getattr(decision, name) for name in ("choice", "probabilities", "coverage")}
        return _json(answer | extension(notices + decision.warnings))

    async def explain(self, request: Request) -> Response:
        """Says what each rule of a request selects, and generates nothing."""

        def answer(body: Json) -> Response:
            explanations, notices = self._reader.explanations(body)
            return _big_json({"rules": explanations} | extension(notices))

        return await self._read(request, answer)

    async def tokenize(self, request: Request) -> Response:
        """Text to token ids, in llama.cpp's shape."""
        return await self._read(request, lambda b: _big_json({"tokens": self._reader.tokenize(b)}))

    async def detokenize(self, request: Request) -> Response:
        """Token ids to text, in llama.cpp's shape."""
        return await self._read(request, lambda b: _json({"content": self._reader.detokenize(b)}))

    async def models(self) -> Response:
        """The one loaded model."""
        return _json({"object": "list", "data": [self._model()]})

    async def model(self, name: str) -> Response:
        """The loaded model, whatever name is asked for."""
        return _json(self._model())

    async def health(self) -> Response:
        """200 while the engine runs, and 503 once it has stopped."""
        self._runtime.scheduler.check_open()
        return _json({"status": "ok"})

    async def metrics(self) -> Response:
        """For Prometheus."""
        return Response(
            generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4
        )

    def _model(self) -> dict[str, Any]:
        model = {"id": self._runtime.name, "object": "model", "created": self._started}
        return model | {"owned_by": "logitsmith", "max_model_len": self._runtime.context.size}

    async def _generate(self, request: Request, *, chat: bool, trace: bool = False) -> Response:
        generation = await self._read(
            request, partial(self._reader.generation, chat=chat, trace=trace)
        )
        scheduler, writer = self._runtime.scheduler, Writer(generation, self._runtime)
        record = record_of(request.scope)
        record.job, record.replies = generation.job, writer.replies
        if generation.stream:
            return EventStream(scheduler, generation.job, writer)
        with running(scheduler, generation.job, request.receive) as pieces:
            finished = [piece async for piece in pieces]
        if generation.with_logprobs:
            return await self._lanes.run(
                lambda: _big_json(writer.whole(finished)), 0, request.receive
            )
        return _json(writer.whole(finished))

    async def _body(self, request: Request) -> bytes:
        with self._lanes.counted():
            return await read_body(request, self._config.limits)

    async def _read(self, request: Request, work: Callable[[Json], T]) -> T:
        limits, body = self._config.limits, await self._body(request)
        return await self._lanes.run(
            lambda: work(parse_body(body, limits)), len(body), request.receive
        )


def _json(content: dict[str, Any]) -> Response:
    return Response(to_json(content), media_type="application/json")


def _big_json(content: dict[str, Any]) -> Response:
    return Response(to_json_in_parts(content), media_type="application/json")

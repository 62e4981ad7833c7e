"""The routes. They read, hand over and answer; the work is elsewhere."""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.requests import Request
from starlette.responses import Response

from logitsmith.api.replies import Decision
from logitsmith.backends.backend import Backend, Relayed, known_vocabulary
from logitsmith.server.config import Config
from logitsmith.server.dialects import llama_cpp
from logitsmith.server.dialects.chat import ChatDialect
from logitsmith.server.dialects.completions import CompletionsDialect
from logitsmith.server.dialects.dialect import Dialect
from logitsmith.server.dialects.responses import ResponsesDialect
from logitsmith.server.http.admission import record_of
from logitsmith.server.http.body import parse_body, read_body
from logitsmith.server.http.encoding import to_json, to_json_in_parts
from logitsmith.server.http.streams import EventStream, RelayedResponse, running
from logitsmith.server.http.workers import Workers
from logitsmith.server.metrics import Metrics
from logitsmith.server.playground import routes as playground
from logitsmith.server.reader import Json, Reader, decided

T = TypeVar("T")


class Routes:
    """One method for each route. Their docstrings are shown at `/docs`."""

    def __init__(
        self, backend: Backend, config: Config, metrics: Metrics, workers: Workers
    ) -> None:
        self._backend, self._config, self._metrics = backend, config, metrics
        self._reader = Reader(backend, config)
        self._started = int(time.time())
        self._workers = workers

    async def chat(self, request: Request) -> Response:
        """Answers a conversation, as OpenAI's route does."""
        return await self._generate(request, ChatDialect, ChatDialect.known)

    async def complete(self, request: Request) -> Response:
        """Continues one prompt or several, as OpenAI's route does."""
        return await self._generate(request, CompletionsDialect, CompletionsDialect.known)

    async def respond(self, request: Request) -> Response:
        """Answers as OpenAI's Responses API does, but stores nothing."""
        return await self._generate(request, ResponsesDialect)

    async def llama_complete(self, request: Request) -> Response:
        """Continues a prompt, as llama-server's own route does."""
        return await self._generate(request, llama_cpp.LlamaCppDialect)

    async def apply_template(self, request: Request) -> Response:
        """A conversation as the model's prompt, in llama.cpp's shape."""
        return await self._answer(request, partial(llama_cpp.apply_template, self._reader))

    async def properties(self, request: Request) -> Response:
        """The context size, the chat template and the defaults, in llama.cpp's shape."""
        return await self._write(request, lambda: llama_cpp.properties(self._reader))

    async def trace(self, request: Request) -> Response:
        dialect = CompletionsDialect if "raw" in request.query_params else ChatDialect
        return await self._generate(request, partial(dialect, trace=True))

    async def read_list(self, request: Request) -> Response:
        data, query = await self._body(request), request.query_params
        details = data, query.get("name", "list"), query.get("format"), self._config.limits
        return await self._write(request, lambda: playground.read_list(*details), len(data))

    async def saved_rules(self, request: Request) -> Response:
        return await self._answer(request, partial(playground.saved_rules, self._config.limits))

    async def violations(self, request: Request) -> Response:
        return await self._answer(request, partial(playground.violations, self._config.limits))

    async def choose(self, request: Request) -> Response:
        """Gives each option's probability as the whole answer."""
        job = record_of(request.scope).job = await self._read(request, self._reader.choose)
        with running(self._backend, job, request.receive) as deltas:
            _ = [delta async for delta in deltas]
        return _json(decided(cast(Decision, job.decision)))

    async def explain(self, request: Request) -> Response:
        """Says what each rule of a request selects, and generates nothing."""
        return await self._answer(request, self._reader.explain)

    async def tokenize(self, request: Request) -> Response:
        """Text to token ids, in llama.cpp's shape."""
        return await self._with_vocabulary(request, self._reader.tokenize)

    async def detokenize(self, request: Request) -> Response:
        """Token ids to text, in llama.cpp's shape."""
        return await self._with_vocabulary(request, self._reader.detokenize)

    async def models(self) -> Response:
        """The one loaded model, or those of an upstream."""
        if (proxy := self._reader.proxy) and proxy.is_open_to_any_model:
            return RelayedResponse(
                self._backend, proxy.relay("/v1/models", None, self._config.rules)
            )
        return _json({"object": "list", "data": [self._model()]})

    async def model(self, name: str) -> Response:
        """The loaded model, whatever name is asked for."""
        is_open = self._reader.proxy and self._reader.proxy.is_open_to_any_model
        return _json(self._model() | ({"id": name} if is_open else {}))

    async def health(self) -> Response:
        """200 while the engine runs, and 503 once it has stopped."""
        self._backend.check_open()
        return _json({"status": "ok"})

    async def metrics(self) -> Response:
        """For Prometheus."""
        text = generate_latest(self._metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def _model(self) -> Json:
        model = {"id": self._backend.name, "object": "model", "created": self._started}
        return model | {"owned_by": "logitsmith", "max_model_len": self._backend.context}

    async def _with_vocabulary(self, request: Request, work: Callable[[Json], Json]) -> Response:
        """Answers by the `work`. A proxy that has no vocabulary lets its upstream answer."""
        if (proxy := self._reader.proxy) and known_vocabulary(self._backend) is None:
            relay = partial(proxy.relay, request.scope["path"], rules=self._config.rules)
            job = await self._read(request, relay)
            return RelayedResponse(self._backend, job)
        return await self._answer(request, work)

    async def _generate(
        self,
        request: Request,
        parse: Callable[[Reader, Json], Dialect],
        relayable: tuple[str, ...] = (),
    ) -> Response:
        """If an upstream has this route too, `relayable` are the fields that it reads."""
        reader, path = self._reader, request.scope["path"]

        def prepare(body: Json) -> Dialect | Relayed:
            return (relayable and reader.relayed(path, body, relayable)) or parse(reader, body)

        if isinstance(dialect := await self._read(request, prepare), Relayed):
            return RelayedResponse(self._backend, dialect)
        record = record_of(request.scope)
        record.job, record.replies = dialect.job, dialect.replies
        if dialect.is_streamed:
            return EventStream(self._backend, dialect.job, dialect.events, dialect.last_events)
        with running(self._backend, dialect.job, request.receive) as deltas:
            finished = [delta async for delta in deltas]
        if dialect.is_large:
            return await self._write(request, lambda: dialect.whole(finished))
        return _json(dialect.whole(finished))

    async def _answer(self, request: Request, work: Callable[[Json], Json]) -> Response:
        """Responds with what the `work` makes of the body's fields."""
        return await self._read(request, lambda body: _big_json(work(body)))

    async def _write(self, request: Request, work: Callable[[], object], size: int = 0) -> Response:
        """Responds with the `work`'s result, which is made and encoded on a worker thread."""
        return await self._workers.run(lambda: _big_json(work()), size, request.receive)

    async def _body(self, request: Request) -> bytes:
        with self._workers.counted():
            return await read_body(request, self._config.limits)

    async def _read(self, request: Request, work: Callable[[Json], T]) -> T:
        """Receives the body, and then parses it and does the `work` on a worker thread."""
        limits, body = self._config.limits, await self._body(request)
        return await self._workers.run(
            lambda: work(parse_body(body, limits)), len(body), request.receive
        )


def _json(content: object) -> Response:
    return Response(to_json(content), media_type="application/json")


def _big_json(content: object) -> Response:
    return Response(to_json_in_parts(content), media_type="application/json")

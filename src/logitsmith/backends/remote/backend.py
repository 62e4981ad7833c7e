"""The backend for a model that another server runs. That server is called the upstream."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

from logitsmith.api.messages import Message
from logitsmith.backends.backend import (
    DEFAULT_TIMEOUT,
    Chat,
    Description,
    Job,
    Relayed,
    Request,
    Stats,
    reportable,
    with_messages_of,
)
from logitsmith.backends.remote.choose import Scoring
from logitsmith.backends.remote.job import Budget, Meter, RemoteJob, without_matches
from logitsmith.backends.remote.output import RemoteOutput
from logitsmith.backends.remote.plan import RemotePlan, matchers_for
from logitsmith.backends.remote.relay import RelayJob
from logitsmith.backends.remote.resuming import ResumingWriter
from logitsmith.backends.remote.retry import RetryWriter
from logitsmith.backends.remote.token_rules import NEEDS_VOCABULARY
from logitsmith.backends.remote.tries import Tries
from logitsmith.backends.remote.upstream import probe
from logitsmith.backends.remote.upstream.connection import Connection, Json
from logitsmith.backends.remote.upstream.thoughts import ThoughtMarkers
from logitsmith.cache import Cache
from logitsmith.decoding.options import parse_options
from logitsmith.errors import (
    GenerationError,
    ModelError,
    Notice,
    RequestError,
    UpstreamError,
    listed,
    quote,
)
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.forms import with_forms
from logitsmith.rules.masking import masked
from logitsmith.rules.reports.explain import Explanation, explain, explain_on_text
from logitsmith.rules.reports.warnings import slips_in
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.table import TokenTable

T = TypeVar("T")

DEFAULT_PARALLEL = 256
_UNKNOWN_CONTEXT = 8192
_LONGEST_NAME = 256
_LOG = logging.getLogger("logitsmith")


class RemoteBackend:
    """A `Backend` and a `Relay`, which describe its methods. Its thread runs one event loop."""

    def __init__(
        self,
        url: str,
        model: str | None = None,
        *,
        key: str | None = None,
        vocabulary: TokenTable | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        parallel: int = DEFAULT_PARALLEL,
        context: int | None = None,
        budget: Budget = Budget(),  # noqa: B008 (a tuple)
    ) -> None:
        """Connects, and with a `model` tries what the upstream can do for it."""
        if not (isinstance(timeout, int | float) and 0 < timeout < 1e9 and parallel > 0):
            raise RequestError("The upstream's timeout and parallel must be above 0. Raise them.")
        self._connection = Connection(url, key, timeout)
        self.is_open_to_any_model = model is None
        self.parallel = parallel
        self._vocabulary = vocabulary
        self._budget = budget
        self._abilities = Cache(1 << 20)  # by model; it only saves trying again
        self._trials: dict[str, asyncio.Task[probe.Abilities]] = {}
        self._slots = asyncio.Semaphore(parallel)
        self._jobs: dict[RemoteJob, int] = {}  # each with how many of its tasks have a slot
        self._requests = 0
        self._tokens = 0
        self._lock = threading.Lock()
        self._is_closed = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="logitsmith-upstream")
        self._thread.daemon = True
        self._thread.start()
        try:
            self._connect(model, context)
        except BaseException as error:
            self.close()
            if isinstance(error, UpstreamError):
                raise ModelError(f"{self._connection.root}: {error}", code=error.code) from None
            raise

    @property
    def vocabulary(self) -> TokenTable:
        if self._vocabulary is None:
            message = f"An upstream does not tell its tokens. {NEEDS_VOCABULARY}."
            raise RequestError(message, code="unsupported")
        return self._vocabulary

    def check(self, rules: RuleSet) -> list[Notice]:
        rules = with_forms(rules.with_messages(()))
        if self.is_open_to_any_model:
            matchers_for(rules)
        else:
            prompt = Chat([Message("user", "Hello")])
            self._plan(Request([prompt], parse_options({}), rules))
        return list(slips_in(rules, most_rules=len(rules)))

    def generate(self, request: Request) -> Job:
        plan = self._plan(request)
        job = self._job(plan)
        choices = range(len(plan.requests) * plan.options.n)
        job.work = [partial(_write, plan, job, choice) for choice in choices]
        return job

    def choose(self, request: Request, candidates: object) -> Job:
        (prompt,) = request.prompts
        if isinstance(prompt, Chat) and self._abilities_under(request).thinks:
            prompt = prompt._replace(fields={**prompt.fields, "reasoning_effort": "none"})
        plan = self._plan(request._replace(prompts=[prompt]))
        job = self._job(plan)
        job.work = [partial(Scoring(plan, candidates, request.rules).run, job)]
        return job

    def relay(self, path: str, body: Mapping[str, Any] | None, rules: RuleSet) -> Relayed:
        if body is not None:
            body = {**body, "model": self._model(body)}
        job = RelayJob(prompt_tokens=0, upstream=self._upstream, budget=self._budget)
        job.rules = rules
        job.sent = body
        job.work = [partial(job.run, path, body)]
        job.may_be_refused = True
        return job

    def explain(self, rules: RuleSet, first: int) -> list[Explanation]:
        if self._vocabulary is None:
            return explain_on_text(rules, first)
        return explain(Constraints(rules, self._vocabulary), None, first)

    def render(self, chat: Chat, rules: RuleSet) -> tuple[str, Sequence[Notice]]:
        rules = with_messages_of(chat, rules)
        with _judging_errors(rules, chat):
            (first,) = self._plan(Request([chat], parse_options({}), RuleSet())).requests
            prompt = self._wait(self._upstream.render(first))
        return masked(prompt, rules, chat) + ThoughtMarkers(prompt).spell(first.written), []

    def describe(self, rules: RuleSet) -> Description:
        with _judging_errors(rules):
            description = self._wait(self._upstream.describe())
        return Description(*(masked(text, rules) for text in description))

    def start(self, job: Job) -> None:
        self._submit(self._run(cast(RemoteJob, job)))

    def check_open(self) -> None:
        if self._is_closed:
            raise _closed()

    def stats(self) -> Stats:
        jobs = self._jobs.copy()
        running = sum(map(bool, jobs.values()))
        requests = self._requests + sum(job.requests for job in jobs)
        tokens = self._tokens + sum(job.tokens for job in jobs)
        return Stats(running, len(jobs) - running, requests, tokens, 0)

    def close(self) -> None:
        with self._lock:
            was_closed = self._is_closed
            self._is_closed = True
        if was_closed:
            return
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop)
        if threading.current_thread() is not self._thread:  # the garbage collector may run there
            self._thread.join()
            self._loop.close()

    def _connect(self, model: str | None, context: int | None) -> None:
        self._upstream, models = self._wait(probe.identify(self._connection))
        names = [entry["id"] for entry in models]
        self.name = self._checked(model) if model is not None else "".join(names[:1])
        entry = next((entry for entry in models if entry["id"] == self.name), {})
        self.context = context or _context_of(entry)
        if model is None:
            _LOG.info(
                "The upstream is %s. Each model is tried at its first use.", self._upstream.name
            )
            return
        try:
            self._abilities_for(model)
        except UpstreamError as error:
            if names and not entry and error.status in (400, 404):
                raise UpstreamError(f"{error} It lists {listed(names)}.") from None
            raise

    def _model(self, fields: Mapping[str, Any]) -> str:
        given = fields.get("model") if self.is_open_to_any_model else None
        return self._checked(given or self.name)

    @staticmethod
    def _checked(model: object) -> str:
        if not (isinstance(model, str) and 0 < len(model) <= _LONGEST_NAME):
            message = f"model: give the name of one of the upstream's, not {quote(model)}."
            raise RequestError(message, param="model")
        return model

    def _plan(self, request: Request) -> RemotePlan:
        model = self._model(request.passed)
        abilities = self._abilities_under(request)
        return RemotePlan(request, model, self._upstream, abilities, self._vocabulary)

    def _abilities_under(self, request: Request) -> probe.Abilities:
        with _judging_errors(request.rules.hidden(), request.passed):
            return self._abilities_for(self._model(request.passed))

    def _job(self, plan: RemotePlan) -> RemoteJob:
        job = RemoteJob(prompt_tokens=0, upstream=self._upstream, budget=self._budget)
        job.model = plan.requests[0].model
        job.may_be_refused = True
        job.rules = plan.rules
        job.sent = [(one.messages, one.prompt, one.written, one.fields) for one in plan.requests]
        return job

    def _abilities_for(self, model: str) -> probe.Abilities:
        return self._abilities.get(model, lambda: self._wait(self._try_out(model)), lambda _: 1024)

    async def _try_out(self, model: str) -> probe.Abilities:
        """Requests that come while a model is being tried wait for that one trial."""
        if trial := self._trials.get(model):
            return await trial
        trial = asyncio.create_task(probe.try_out(self._upstream, model))
        self._trials[model] = trial
        try:
            abilities = await trial
        finally:
            del self._trials[model]
        _LOG.info("For %s, %s %s.", quote(model), self._upstream.name, abilities.summary())
        return abilities

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if self._is_closed:
                work.close()
                raise _closed()
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return self._submit(work).result()
        except CancelledError:
            raise _closed() from None

    async def _run(self, job: RemoteJob) -> None:
        self._jobs[job] = 0
        tasks = [asyncio.create_task(self._in_slot(job, work)) for work in job.work]

        def interrupt() -> None:
            with suppress(RuntimeError):  # the loop has closed
                for task in tasks:
                    self._loop.call_soon_threadsafe(task.cancel)

        if not self._upstream.must_finish:  # there, the work stops after its current request
            job.interrupt = interrupt
        try:
            await asyncio.wait(tasks)
        finally:
            job.interrupt = lambda: None
            job.work = ()
            del self._jobs[job]
            self._requests += job.requests
            self._tokens += job.tokens
            job.end(_closed() if self._is_closed else None)

    async def _in_slot(self, job: RemoteJob, work: Callable[[], Awaitable[None]]) -> None:
        async with self._slots:
            if job.is_over:
                return
            self._jobs[job] += 1
            try:
                await work()
            except UpstreamError as error:
                job.end(await asyncio.to_thread(job.judged, error))
            except Exception as error:
                job.end(reportable(error))

    async def _shut_down(self) -> None:
        await asyncio.sleep(0)  # so that every job that was submitted has begun
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._connection.close()
        await self._loop.shutdown_asyncgens()
        self._loop.call_soon(self._loop.stop)


async def _write(plan: RemotePlan, job: RemoteJob, choice: int) -> None:
    request = plan.requests[choice // plan.options.n]
    meter = Meter(job, plan.route(), counts_prompt=not choice % plan.options.n)
    output = RemoteOutput(plan, job, choice, request)
    writer = ResumingWriter if plan.routing.resumes else RetryWriter
    reason = await writer(plan, job, request, meter, output, Tries(plan, choice)).write()
    output.finish(reason, meter.tokens)


@contextmanager
def _judging_errors(rules: RuleSet, sent: object = None) -> Iterator[None]:
    try:
        yield
    except UpstreamError as error:
        without_matches(error, rules, sent)
        raise


def _context_of(model: Json) -> int:
    """vLLM, OpenRouter and llama-server each list it in their own place."""
    meta = model.get("meta")
    sizes = [model.get("max_model_len"), model.get("context_length")]
    sizes.append(meta.get("n_ctx") if isinstance(meta, dict) else None)
    return next((size for size in sizes if isinstance(size, int) and size > 0), _UNKNOWN_CONTEXT)


def _closed() -> GenerationError:
    return GenerationError("The connection to the upstream has been closed.", code="closed")

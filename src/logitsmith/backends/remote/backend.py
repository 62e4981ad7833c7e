"""The backend for a model that another server runs. That server is called the upstream."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast, get_args

from logitsmith.api import notices
from logitsmith.api.messages import Message
from logitsmith.api.replies import FinishReason
from logitsmith.backends.backend import (
    DEFAULT_TIMEOUT,
    Chat,
    Description,
    Job,
    Method,
    Relayed,
    Request,
    Stats,
    reportable,
    with_messages_of,
)
from logitsmith.backends.loops import new_loop
from logitsmith.backends.remote.choose import Scoring
from logitsmith.backends.remote.job import Budget, RemoteJob, without_matches
from logitsmith.backends.remote.judging import Judging
from logitsmith.backends.remote.meter import Meter
from logitsmith.backends.remote.output import RemoteOutput
from logitsmith.backends.remote.plan import RemotePlan, matchers_for
from logitsmith.backends.remote.relay import RelayJob
from logitsmith.backends.remote.resuming import HandOverError, ResumingWriter
from logitsmith.backends.remote.retry import RetryWriter
from logitsmith.backends.remote.token_rules import NEEDS_VOCABULARY, acts_on_logits
from logitsmith.backends.remote.trials import Trials
from logitsmith.backends.remote.tries import Tries
from logitsmith.backends.remote.upstream.abilities import Findings
from logitsmith.backends.remote.upstream.connection import Connection, Json
from logitsmith.backends.remote.upstream.exchange import RequestStyle, UpstreamRequest
from logitsmith.backends.remote.upstream.native import headers_for
from logitsmith.backends.remote.upstream.ollama import Ollama
from logitsmith.backends.remote.upstream.openai import Upstream
from logitsmith.backends.remote.upstream.route import Routing
from logitsmith.backends.remote.upstream.thoughts import ThoughtMarkers
from logitsmith.backends.remote.usage import estimated_prompt
from logitsmith.backends.remote.whole import WholeWriter
from logitsmith.backends.wakes import run_waking_once_a_turn
from logitsmith.decoding.options import parse_options
from logitsmith.errors import (
    GenerationError,
    ModelError,
    Notice,
    RequestError,
    UpstreamError,
    listed,
    quote,
    suggestion,
)
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.forms import with_forms
from logitsmith.rules.masking import masked
from logitsmith.rules.reports.explain import Explanation, explain, explain_on_text
from logitsmith.rules.reports.warnings import all_slips_in
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.table import TokenTable

T = TypeVar("T")

DEFAULT_PARALLEL = 256
_UNKNOWN_CONTEXT = 8192
_LONGEST_NAME = 256
_START_SECONDS = 20  # for which a server that is starting waits for its trials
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
        method: Method | None = None,
        headers: Mapping[str, str] | None = None,
        outlives_upstream: bool = False,
    ) -> None:
        """Connects, and with a `model` tries what the upstream can do for it.

        A failure of that raises `ModelError`, or if it `outlives_upstream`, is only logged.
        """
        if method not in (None, *get_args(Method)):
            fix = suggestion(method, get_args(Method))
            raise RequestError(f"There is no method {quote(method)}. {fix}", param="method")
        if not (isinstance(timeout, int | float) and 0 < timeout < 1e9 and parallel > 0):
            raise RequestError("The upstream's timeout and parallel must be above 0. Raise them.")
        self._connection = Connection(url, key, timeout, headers)
        self._trials = Trials(self._connection, method)
        self._model_name = None if model is None else self._checked(model)
        self._context = context
        self.is_open_to_any_model = model is None
        self.parallel = parallel
        self._vocabulary = vocabulary
        self._budget = budget
        self._slots = asyncio.Semaphore(parallel)
        self._jobs: dict[RemoteJob, int] = {}  # each with how many of its tasks have a slot
        self._requests = 0
        self._tokens = 0
        self._lock = threading.Lock()
        self._is_closed = False
        self._loop = new_loop()
        self._thread = threading.Thread(
            target=run_waking_once_a_turn, args=[self._loop], name="logitsmith-upstream"
        )
        self._thread.daemon = True
        self._thread.start()
        try:
            if outlives_upstream:
                self._connect_if_possible()
            else:
                self._wait(self._connect())
        except BaseException as error:
            self.close()
            if isinstance(error, UpstreamError):
                raise ModelError(f"{self._connection.root}: {error}", code=error.code) from None
            raise

    @property
    def name(self) -> str:
        """The model's, or without one the first that the upstream lists, once that is known."""
        listed = [entry["id"] for entry in self._trials.models[:1]]
        return self._model_name or "".join(listed)

    @property
    def context(self) -> int:
        entry = next((entry for entry in self._trials.models if entry["id"] == self.name), {})
        loaded = self._trials.findings_for(self.name).abilities.context
        return self._context or loaded or _context_of(entry)

    @property
    def _upstream(self) -> Upstream:
        return self._trials.upstream

    @property
    def vocabulary(self) -> TokenTable:
        if self._vocabulary is None:
            message = f"An upstream does not tell its tokens. {NEEDS_VOCABULARY}."
            raise RequestError(message, code="unsupported")
        return self._vocabulary

    def check(self, rules: RuleSet) -> list[Notice]:
        rules = with_forms(rules.with_messages(()))
        matchers_for(rules)
        findings = self._trials.findings_for(self.name)
        # What an upstream lacks is a reason not to start only if that is known for sure.
        if self._model_name and not (findings.is_due or findings.abilities.doubt):
            prompt = Chat([Message("user", "Hello")])
            self._plan(Request([prompt], parse_options({}), rules))
        return list(all_slips_in(rules))

    def generate(self, request: Request) -> Job:
        plan = self._plan(request)
        job = self._job(plan)
        choices = range(len(plan.requests) * plan.options.n)
        job.work = [partial(_write, plan, job, choice) for choice in choices]
        return job

    def choose(self, request: Request, candidates: object) -> Job:
        (prompt,) = request.prompts
        if isinstance(prompt, Chat) and self._findings_under(request).abilities.thinks:
            prompt = prompt._replace(fields={**prompt.fields, "reasoning_effort": "none"})
        plan = self._plan(request._replace(prompts=[prompt]))
        job = self._job(plan)
        job.work = [partial(Scoring(plan, candidates, request.rules).run, job)]
        return job

    def relay(
        self,
        path: str,
        body: Mapping[str, Any] | None,
        rules: RuleSet,
        headers: Mapping[str, str] = {},
        *,
        keeps_model: bool = False,
    ) -> Relayed:
        sent = None if body is None else dict(body)
        if sent is not None and not (keeps_model and sent.get("model")):
            with _judging_errors(rules, body):
                sent["model"] = self._model(sent)
        job = RelayJob(prompt_tokens=0, upstream=self._upstream, budget=self._budget)
        job.rules = rules
        job.sent = body
        job.work = [partial(job.run, path, sent, headers)]
        job.may_be_refused = True
        return job

    def fetch(
        self,
        path: str,
        body: Mapping[str, Any] | None,
        rules: RuleSet,
        headers: Mapping[str, str] = {},
    ) -> Json:
        with _judging_errors(rules, body):
            sent = None if body is None else {**body, "model": self._model(body)}
            connection = self._connection
            headers = headers_for(path, connection.key, headers, RequestStyle())
            return self._wait(connection.json(connection.url_of(path), sent, headers))

    def is_ollama(self, rules: RuleSet) -> bool:
        with _judging_errors(rules):
            self._identify()
        return isinstance(self._upstream, Ollama)

    def takes_natively(self, path: str, body: Mapping[str, Any], rules: RuleSet) -> bool:
        with _judging_errors(rules, body):
            model = self._model(body)
            findings = self._findings_for(model)
            if findings.abilities.continues:
                return False
            if path not in findings.routes:
                self._wait(self._trials.try_route(model, path, findings))
            return findings.routes.get(path, False)

    def absence(self) -> Future[str | None]:
        return self._submit(self._trials.absence())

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

    def count(self, request: Request) -> tuple[int, Sequence[Notice]]:
        (chat,) = request.prompts
        with _judging_errors(with_messages_of(chat, request.rules), chat):
            (first,) = self._plan(request._replace(rules=RuleSet())).requests
            tokens = self._wait(self._upstream.count(first))
        if tokens is None:
            return estimated_prompt(first), [notices.TOKENS_ESTIMATED]
        return tokens, []

    def describe(self, rules: RuleSet) -> Description:
        with _judging_errors(rules):
            self._identify()
            description = self._wait(self._upstream.describe())
        return Description(
            masked(description.chat_template, rules),
            bos_token=masked(description.bos_token, rules),
            eos_token=masked(description.eos_token, rules),
            thinks=self._trials.findings_for(self.name).abilities.thinks,
        )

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

    async def _connect(self) -> None:
        """Raises if the upstream is down, refuses the key, or does not have the model."""
        trials = self._trials
        await trials.identify()
        model = self._model_name
        if model is None:
            if trials.refusal and trials.refusal.status == 401:
                raise trials.refusal
            _LOG.info(
                "The upstream is %s. Each model is tried at its first use.", self._upstream.name
            )
            return
        findings = trials.findings_for(model)
        if findings.method == "retry":
            _LOG.info("The upstream is %s. The method is retry.", self._upstream.name)
            return
        await trials.try_out(model, findings)
        names = [entry["id"] for entry in trials.models]
        failure = findings.failure
        if failure and failure.status in (400, 404) and names and model not in names:
            raise UpstreamError(f"{failure} It lists {listed(names)}.")

    def _connect_if_possible(self) -> None:
        try:
            self._submit(self._connect()).result(_START_SECONDS)
        except UpstreamError as error:
            _LOG.warning("%s: %s It is tried again at each request.", self._connection.root, error)
        except TimeoutError:
            _LOG.warning("The upstream is slow to answer. Requests wait for its trials.")

    def _identify(self) -> None:
        if not self._trials.is_identified:
            self._wait(self._trials.identify())

    def _model(self, fields: Mapping[str, Any]) -> str:
        self._identify()
        given = fields.get("model") if self.is_open_to_any_model else None
        return self._checked(given or self.name)

    @staticmethod
    def _checked(model: object) -> str:
        if not (isinstance(model, str) and 0 < len(model) <= _LONGEST_NAME):
            message = f"model: give the name of one of the upstream's, not {quote(model)}."
            raise RequestError(message, param="model")
        return model

    def _plan(self, request: Request) -> RemotePlan:
        findings = self._findings_under(request)
        model = self._model(request.passed)
        return RemotePlan(request, model, self._upstream, findings, self._vocabulary)

    def _findings_under(self, request: Request) -> Findings:
        # Some upstreams ignore a bias or logprobs without a word, so only a trial can tell.
        has_logits = request.options.alternatives is not None or request.rules.has(acts_on_logits)
        with _judging_errors(request.rules.hidden(), request.passed):
            return self._findings_for(self._model(request.passed), needs_trials=has_logits)

    def _findings_for(self, model: str, *, needs_trials: bool = False) -> Findings:
        findings = self._trials.findings_for(model)
        if findings.is_due and (needs_trials or findings.method != "retry"):
            self._wait(self._trials.try_out(model, findings))
        return findings

    def _job(self, plan: RemotePlan) -> RemoteJob:
        job = RemoteJob(prompt_tokens=0, upstream=self._upstream, budget=self._budget)
        job.model = plan.requests[0].model
        job.may_be_refused = True
        job.rules = plan.rules
        waits_for_detectors = any(matcher.asks for matcher in plan.matchers.values())
        has_patterns = plan.rules.visible().has(_has_patterns)
        job.judging = Judging(may_be_slow=waits_for_detectors or has_patterns)
        job.sent = [(one.messages, one.prompt, one.written, one.fields) for one in plan.requests]
        return job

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
    reason = await _written_by_best_method(plan, job, request, meter, output, Tries(plan, choice))
    meter.close(request)
    output.finish(reason, meter.tokens)


async def _written_by_best_method(
    plan: RemotePlan,
    job: RemoteJob,
    request: UpstreamRequest,
    meter: Meter,
    output: RemoteOutput,
    tries: Tries,
) -> FinishReason:
    if not plan.routing.resumes:
        writer = WholeWriter if plan.holds_answer or request.written.part else RetryWriter
        return await writer(plan, job, request, meter, output, tries).write()
    try:
        return await ResumingWriter(plan, job, request, meter, output, tries).write()
    except HandOverError as handed:
        dropped = handed.dropped
        if handed.is_belied:
            plan.findings.belie()
    meter.route = plan.route(Routing(frozenset(), plan.abilities.chat))
    request = request._replace(alternatives=plan.options.alternatives)
    return await RetryWriter(plan, job, request, meter, output, tries, dropped).write()


def _has_patterns(rule: Rule) -> bool:
    return bool(rule.regex)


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

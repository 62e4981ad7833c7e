"""A request on its way through an upstream, and what it may spend there."""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import NamedTuple

from logitsmith.api.replies import Delta
from logitsmith.backends.backend import Job
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    Finish,
    StreamHandle,
    TopLogprobs,
    UpstreamRequest,
)
from logitsmith.backends.remote.upstream.openai import Upstream
from logitsmith.backends.remote.upstream.route import Route
from logitsmith.errors import LogitsmithError, RequestError, UpstreamError
from logitsmith.rules.masking import MASK, masked
from logitsmith.rules.rule_set import RuleSet

_AFTER_HANG_UP = 8  # reads; an upstream that goes on longer has not noticed


class Budget(NamedTuple):
    """The most that one request may spend at the upstream, for all its choices and tries."""

    tokens: int = 131_072  # that are written
    requests: int = 2048


@dataclass(eq=False, kw_only=True)
class RemoteJob(Job):
    """Its `work` runs on the backend's event loop, each piece of it as a task of its own."""

    upstream: Upstream
    budget: Budget
    work: Sequence[Callable[[], Awaitable[None]]] = ()
    interrupt: Callable[[], None] = field(default=lambda: None)
    rules: RuleSet = field(default_factory=RuleSet)
    sent: object = None  # the texts of the client's request
    tokens: int = 0
    requests: int = 0
    _is_accepted: bool = False

    @property
    def is_spent(self) -> bool:
        return self.tokens >= self.budget.tokens or self.requests >= self.budget.requests

    def cancel(self) -> None:
        was_over = self.is_over
        self.is_over = True
        if not was_over:
            self.interrupt()

    def end(self, error: LogitsmithError | None = None) -> None:
        was_over = self.is_over
        super().end(error)
        if not was_over:
            self.interrupt()

    def send(self, delta: Delta) -> None:
        self.accept()
        if not self.is_over:
            self.emit(delta)

    def judged(self, error: UpstreamError) -> UpstreamError:
        """Masks the server's matches in an error, and the request's if it may quote the model."""
        may_quote_model = self._is_accepted or error.status >= 500
        return without_matches(
            error, self.rules if may_quote_model else self.rules.hidden(), self.sent
        )

    def accept(self) -> None:
        """Says that the upstream has not refused the request, so that a response can begin."""
        if self.may_be_refused and not (self._is_accepted or self.is_over):
            self._is_accepted = True
            self.emit(Delta(0, "", []))


def without_matches(error: UpstreamError, rules: RuleSet, sent: object) -> UpstreamError:
    """Masks what the rules keep out, unless the client `sent` it, where an error quotes it."""
    try:
        error.reword(masked(error.said, rules, sent))
    except RequestError:  # a pattern is too slow for that text
        error.reword(MASK)
    return error


class Meter:
    """Makes one reply's requests, and counts what they spend.

    Attributes:
        tokens: That the upstream wrote.
        unseen: How many of its last stream's tokens came with no piece, such as markers.
    """

    def __init__(self, job: RemoteJob, route: Route, *, counts_prompt: bool) -> None:
        self.tokens = 0
        self.unseen = 0
        self._handle = StreamHandle()
        self._job = job
        self._route = route
        self._counts_prompt = counts_prompt

    async def peek(self, request: UpstreamRequest) -> TopLogprobs | None:
        self._job.requests += 1
        self._spend(1)
        return await self._route.peek(request)

    async def read(
        self, request: UpstreamRequest, take: Callable[[Batch], Awaitable[bool]], given: int = 0
    ) -> None:
        """Makes a request, and gives `take` its batches until that returns False.

        `given` is how many of the prompt's tokens are the reply's own.
        """
        job = self._job
        job.requests += 1
        handle = StreamHandle()
        self._handle = handle
        before = self.tokens
        is_wanted = True
        spare = _AFTER_HANG_UP
        async with aclosing(self._while_alive(request._replace(handle=handle))) as batches:
            async for batch in batches:
                self._count(batch, before)
                if self._counts_prompt and handle.prompt_tokens:
                    self._count_prompt(handle, given)
                if is_wanted:
                    is_wanted = not job.is_over and await take(batch)
                if not is_wanted:
                    self.hang_up()
                    spare -= 1
                goes_on = is_wanted or job.upstream.must_finish or (handle.is_hung_up and spare)
                if job.tokens > job.budget.tokens or not goes_on:
                    break

    def hang_up(self) -> None:
        """Ends the current stream after the token that is being written, where that is possible."""
        if self._job.upstream.takes_hang_up:
            self._handle.hang_up()

    async def _while_alive(self, request: UpstreamRequest) -> AsyncGenerator[Batch]:
        """An upstream that hangs may still send comments, or chunks with nothing in them."""
        job = self._job
        connection = job.upstream.connection
        last = time.monotonic()
        try:
            async with aclosing(self._route.write(request)) as batches:
                async for batch in batches:
                    job.accept()
                    if batch:
                        last = time.monotonic()
                        job.first_logits_at = job.first_logits_at or last
                        yield batch
                    elif time.monotonic() - last > connection.timeout:
                        raise connection.silence()
        except UpstreamError as error:
            if not (self._handle.is_hung_up and error.code == "upstream_cut_off"):
                raise

    def _count(self, batch: Batch, before: int) -> None:
        for event in batch:
            if isinstance(event, Finish):
                seen = self.tokens - before
                self.unseen = 0 if event.tokens is None else event.tokens - seen
                self._spend(self.unseen)
            else:
                self._spend(event.tokens)

    def _spend(self, tokens: int) -> None:
        self.tokens += tokens
        self._job.tokens += tokens

    def _count_prompt(self, handle: StreamHandle, given: int) -> None:
        self._counts_prompt = False
        prompt = max(handle.prompt_tokens - given, 0)
        self._job.prompt_tokens += prompt
        self._job.cached_tokens += 0 if given else min(handle.cached_tokens, prompt)

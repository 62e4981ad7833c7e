"""Makes one reply's requests, and counts what they spend."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from logitsmith.backends.remote.job import RemoteJob
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    Finish,
    StreamHandle,
    TopLogprobs,
    UpstreamRequest,
)
from logitsmith.backends.remote.upstream.failures import is_refusal
from logitsmith.backends.remote.upstream.route import Route
from logitsmith.backends.remote.usage import add_usage, estimated_prompt
from logitsmith.errors import UpstreamError

_AFTER_HANG_UP = 8  # reads; an upstream that goes on longer has not noticed
# A stream tells its usage last. One that is no longer wanted is read on for so long, in case.
_SECONDS_FOR_USAGE = 0.25
_TOKENS_FOR_USAGE = 128

Take = Callable[[Batch], Awaitable[bool]]


class Meter:
    """Every request of a reply goes through here.

    Attributes:
        route: By which they are made.
        tokens: That the upstream wrote.
        unseen: How many of its last stream's tokens came with no piece, such as markers.
        handle: Of the last stream.
        was_accepted: Whether the upstream began to answer the last request.
    """

    def __init__(self, job: RemoteJob, route: Route, *, counts_prompt: bool) -> None:
        self.route = route
        self.tokens = 0
        self.unseen = 0
        self.handle = StreamHandle()
        self.was_accepted = False
        self._job = job
        self._counts_prompt = counts_prompt
        self._prompt_tokens = 0  # as the upstream first told them
        self._untold = 0  # requests whose usage it has not told

    async def peek(self, request: UpstreamRequest) -> TopLogprobs | None:
        """Returns the alternatives after a text, or None if the upstream will not tell them."""
        self._job.requests += 1
        self._spend(1)
        try:
            top = await self.route.peek(request)
        except UpstreamError as error:
            if not (is_refusal(error) and self._job.is_accepted):
                raise
            return None
        self._bill(StreamHandle(), 1)
        return top

    async def read(
        self,
        request: UpstreamRequest,
        take: Take,
        given: int = 0,
        wants_usage: Callable[[], bool] = lambda: True,
    ) -> None:
        """Makes a request, and gives `take` its batches until that returns False.

        Args:
            request: If the upstream refuses what the route has added to it, it is sent without.
            take: Returns whether the stream is still wanted.
            given: How many of the prompt's tokens are the reply's own.
            wants_usage: Says whether the end of a stream that is not is worth a short wait.
        """
        while True:
            self._job.requests += 1
            self.handle = StreamHandle()
            self.was_accepted = False
            before = self.tokens
            try:
                await self._read(request._replace(handle=self.handle), take, wants_usage)
                return
            except UpstreamError as error:
                if self.was_accepted or not self.route.gives_way(request, error):
                    raise
            finally:
                if self.was_accepted:
                    self._count_prompt(given)
                    self._bill(self.handle, self.tokens - before)

    def hang_up(self) -> None:
        """Ends the current stream after the token that is being written, where that is possible."""
        if self._job.upstream.takes_hang_up:
            self.handle.hang_up()

    def close(self, first: UpstreamRequest) -> None:
        """Counts the prompts that the upstream never told. Call it when the reply is over."""
        prompt = self._prompt_tokens or estimated_prompt(first)
        if self._counts_prompt:
            self._job.prompt_tokens += prompt
        if self._untold:
            untold = self._untold * prompt
            add_usage(self._job.billed, {"prompt_tokens": untold, "total_tokens": untold})

    async def _read(
        self, request: UpstreamRequest, take: Take, wants_usage: Callable[[], bool]
    ) -> None:
        job = self._job
        before = self.tokens
        async with aclosing(self._while_alive(request, before)) as batches:
            async for batch in batches:
                if job.is_over or not await take(batch) or job.tokens > job.budget.tokens:
                    break
            self.hang_up()
            if job.upstream.must_finish or self.handle.is_hung_up:
                await self._read_out(batches)
            elif not (job.is_over or self.handle.prompt_tokens) and wants_usage():
                await self._wait_for_usage(batches)

    async def _read_out(self, batches: AsyncGenerator[Batch]) -> None:
        """Reads the rest of a stream that must not be closed, or that has been told to stop."""
        job = self._job
        reads = 0
        while job.tokens <= job.budget.tokens and await anext(batches, None) is not None:
            reads += 1
            if reads >= _AFTER_HANG_UP and not job.upstream.must_finish:
                break

    async def _wait_for_usage(self, batches: AsyncGenerator[Batch]) -> None:
        job = self._job
        most = min(job.tokens + _TOKENS_FOR_USAGE, job.budget.tokens)
        try:
            async with asyncio.timeout(_SECONDS_FOR_USAGE):
                while job.tokens <= most and await anext(batches, None) is not None:
                    pass
        except (TimeoutError, UpstreamError):
            pass  # the reply needs nothing more of that stream

    async def _while_alive(self, request: UpstreamRequest, before: int) -> AsyncGenerator[Batch]:
        """An upstream that hangs may still send comments, or chunks with nothing in them."""
        job = self._job
        connection = job.upstream.connection
        last = time.monotonic()
        try:
            async with aclosing(self.route.write(request)) as batches:
                async for batch in batches:
                    self.was_accepted = True
                    job.headers = job.headers or self.handle.headers
                    job.accept()
                    if batch:
                        job.first_logits_at = job.first_logits_at or time.monotonic()
                        job.thought_field = self.handle.extras.thought_field
                        self._count(batch, before)
                        yield batch
                        last = time.monotonic()
                    elif time.monotonic() - last > connection.timeout:
                        raise connection.silence()
        except UpstreamError as error:
            if not (self.handle.is_hung_up and error.code == "upstream_cut_off"):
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

    def _count_prompt(self, given: int) -> None:
        handle = self.handle
        if self._prompt_tokens or not handle.prompt_tokens:
            return
        self._prompt_tokens = max(handle.prompt_tokens - given, 1)
        if self._counts_prompt and not given:
            self._job.cached_tokens += min(handle.cached_tokens, self._prompt_tokens)

    def _bill(self, handle: StreamHandle, written: int) -> None:
        """Adds a request to what a hosted upstream bills. Of the `written` tokens we saw each."""
        if self._job.upstream.is_local:
            return
        counted = {"completion_tokens": written, "total_tokens": handle.prompt_tokens + written}
        add_usage(self._job.billed, counted | dict(handle.usage))
        if not handle.prompt_tokens:
            self._untold += 1

"""What is known of an upstream and its models, and when that is found out again."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any

from logitsmith.backends.backend import Method
from logitsmith.backends.remote.upstream import probe
from logitsmith.backends.remote.upstream.abilities import Abilities, Findings
from logitsmith.backends.remote.upstream.connection import Connection, Json
from logitsmith.backends.remote.upstream.kinds import identify
from logitsmith.backends.remote.upstream.openai import Upstream
from logitsmith.cache import Cache
from logitsmith.errors import UpstreamError, quote

_LOG = logging.getLogger("logitsmith")
_PING_SECONDS = 5  # that an upstream has to say that it is there
_BETWEEN_PINGS = 1  # seconds


class Trials:
    """Only the backend's event loop may call its coroutines.

    Attributes:
        upstream: As its kind, or as any server with OpenAI's routes while that is not known.
        models: Those that it lists.
        is_identified: Whether it has answered the question for those.
        refusal: Its error, if it refused to list them.
    """

    def __init__(self, connection: Connection, method: Method | None) -> None:
        self.upstream = Upstream(connection)
        self.models: list[Json] = []
        self.is_identified = False
        self.refusal: UpstreamError | None = None
        self._connection = connection
        self._method = method
        self._findings = Cache(1 << 20)  # by model; it only saves trying again
        self._running: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._pinged_at = -float(_BETWEEN_PINGS)
        self._absence: str | None = None

    def findings_for(self, model: str) -> Findings:
        """Returns what is known so far. Any thread may ask."""
        return self._findings.get(model, lambda: Findings(self._method), lambda _: 1024)

    async def identify(self) -> None:
        """Finds out the upstream's kind, unless that is known."""
        if not self.is_identified:
            await self._once(("kind", ""), self._identify)

    async def try_out(self, model: str, findings: Findings) -> None:
        """Makes a model's trials. It raises only if the upstream is down or refuses the key."""

        async def work() -> None:
            if findings.is_belied:  # another server may have taken the address
                self.is_identified = False
            await self.identify()
            before = findings.abilities
            result = await probe.try_out(self.upstream, model)
            findings.record(result, self.upstream.continuations[0])
            if findings.abilities != before or not findings.abilities.doubt:
                self._log(model, findings.abilities)

        await self._once(("model", model), work)

    async def try_route(self, model: str, path: str, findings: Findings) -> None:
        """Finds out whether the upstream has a dialect's route for a model."""

        async def work() -> None:
            has_route = await probe.has_route(self.upstream, model, path)
            if has_route is not None:
                findings.routes[path] = has_route

        await self._once((path, model), work)

    async def absence(self) -> str | None:
        """Returns why the upstream is not there, or None if it is. It is asked once a second."""
        if time.monotonic() - self._pinged_at >= _BETWEEN_PINGS:
            await self._once(("ping", ""), self._ping)
        return self._absence

    async def _identify(self) -> None:
        found = await identify(self._connection)
        self.upstream = found.upstream
        self.models = found.models
        self.refusal = found.refusal
        self.is_identified = found.is_sure

    async def _ping(self) -> None:
        try:
            async with asyncio.timeout(_PING_SECONDS):
                async with self._connection.open(f"{self._connection.api}/models", None) as answer:
                    is_there = answer.status < 500 or answer.status == 501
                    self._absence = None if is_there else f"The upstream answers {answer.status}."
        except TimeoutError:
            self._absence = "The upstream does not answer."
        except UpstreamError as error:
            self._absence = str(error)
        self._pinged_at = time.monotonic()

    async def _once(
        self, name: tuple[str, str], work: Callable[[], Coroutine[Any, Any, None]]
    ) -> None:
        """Requests that come while some work is under way wait for that, and do not repeat it."""
        if name not in self._running:
            self._running[name] = asyncio.create_task(work())
            self._running[name].add_done_callback(lambda _: self._running.pop(name))
        await asyncio.shield(self._running[name])

    def _log(self, model: str, abilities: Abilities) -> None:
        name = self.upstream.name
        if abilities.doubt:
            message = "For %s, %s %s. A trial was answered with %d, so they will be made again."
            _LOG.info(message, quote(model), name, abilities.summary(), abilities.doubt)
        else:
            _LOG.info("For %s, %s %s.", quote(model), name, abilities.summary())

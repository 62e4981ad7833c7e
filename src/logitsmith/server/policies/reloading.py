"""Swaps in new policies when their files have changed, or when the operator asks."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Literal

from logitsmith.errors import LogitsmithError
from logitsmith.server.policies.checks import PolicyChecks
from logitsmith.server.policies.loading import PolicyLoader, state_of
from logitsmith.server.policies.policy import LivePolicies

_LOG = logging.getLogger("logitsmith")
_SECONDS_BETWEEN_LOOKS = 0.25
STILL_SECONDS = 1.0  # a file that has changed more recently may be half written


class Reloader:
    """Watches the files on a thread of its own, where new rules are also compiled."""

    def __init__(self, live: LivePolicies, loader: PolicyLoader, checks: PolicyChecks) -> None:
        """`live` has what the `loader` last loaded, which has passed the `checks`."""
        self._live = live
        self._loader = loader
        self._checks = checks
        self._orders = SimpleQueue[Literal["reload", "stop"]]()
        loader.accept()

    @contextmanager
    def watching(self) -> Iterator[None]:
        threading.Thread(target=self._watch, name="logitsmith-reload", daemon=True).start()
        try:
            yield
        finally:
            self._orders.put("stop")

    def reload_soon(self) -> None:
        """Has the files read again without delay. A signal's handler may call it."""
        self._orders.put("reload")

    def reload(self) -> None:
        """Puts what the files now say into force, or, if any of it is at fault, none of it."""
        try:
            policies = self._loader.load()
            self._checks.check(policies)
        except Exception as error:
            self._live.failed_reloads += 1
            is_unforeseen = not isinstance(error, LogitsmithError)
            _LOG.error(
                "Not reloaded, so the rules stay as they were. %s", error, exc_info=is_unforeseen
            )
            return
        self._loader.accept()
        self._live.current = policies
        self._live.reloads += 1
        _LOG.info("Reloaded the rules.")

    def _watch(self) -> None:
        last_states = self._loader.states
        changed_at = time.monotonic()
        while True:
            order = None
            with suppress(Empty):
                order = self._orders.get(timeout=_SECONDS_BETWEEN_LOOKS)
            if order == "stop":
                return
            states = {path: state_of(path) for path in self._loader.states}
            if states != last_states:
                last_states = states
                changed_at = time.monotonic()
            is_still = time.monotonic() - changed_at >= STILL_SECONDS
            if order == "reload" or (is_still and states != self._loader.states):
                self.reload()

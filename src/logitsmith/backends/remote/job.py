"""A request on its way through an upstream, and what it may spend there."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from logitsmith.api.replies import Delta
from logitsmith.backends.backend import Job
from logitsmith.backends.remote.judging import Judging
from logitsmith.backends.remote.upstream.openai import Upstream
from logitsmith.backends.remote.whole_values import has_match
from logitsmith.errors import LogitsmithError, RequestError, UpstreamError
from logitsmith.rules.masking import MASK, masked
from logitsmith.rules.rule_set import RuleSet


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
    judging: Judging = field(default_factory=Judging)
    tokens: int = 0
    requests: int = 0
    is_accepted: bool = False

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
        may_quote_model = self.is_accepted or error.status >= 500
        return without_matches(
            error, self.rules if may_quote_model else self.rules.hidden(), self.sent
        )

    def accept(self) -> None:
        """Says that the upstream has not refused the request, so that a response can begin."""
        if self.may_be_refused and not (self.is_accepted or self.is_over):
            self.is_accepted = True
            self.emit(Delta(0, "", []))


def without_matches(error: UpstreamError, rules: RuleSet, sent: object) -> UpstreamError:
    """Masks what the rules keep out, unless the client `sent` it, where an error quotes it."""
    try:
        error.reword(masked(error.said, rules, sent))
        if error.code and _is_withheld(error.code, rules.hidden(), sent):
            error.code = "upstream_error"
        if error.param and _is_withheld(error.param, rules.hidden(), sent):
            error.param = None
    except RequestError:  # a pattern is too slow for that text
        error.reword(MASK)
    return error


def _is_withheld(name: str, rules: RuleSet, sent: object) -> bool:
    """An error's message may have been cut short, but its code and its param are whole."""
    return masked(name, rules, sent) != name and has_match(name, rules)

"""What an upstream can do for one model, as its trials and its replies have shown."""

import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from logitsmith.backends.backend import Method
from logitsmith.backends.remote.upstream.exchange import RequestStyle
from logitsmith.errors import UpstreamError

_FIRST_PAUSE = 15  # seconds before trials are made again; each further pause is twice as long
_LONGEST_PAUSE = 3600


class RouteFeatures(NamedTuple):
    """What one route, of chats or of completions, has beside its text."""

    alternatives: int = 0  # the most for each token
    streams_them: bool = False
    takes_bias: bool = False


class Abilities(NamedTuple):
    """What an upstream did for one model. The defaults are what any upstream can do."""

    style: RequestStyle = RequestStyle()
    chat: RouteFeatures = RouteFeatures()
    completion: RouteFeatures = RouteFeatures()
    thinks: bool = False  # without being asked to
    continues_thought: bool = False  # in a chat
    renders: bool = False
    context: int | None = None  # if only a loaded model tells it
    doubt: int | None = None  # the status of a trial that may have failed for a passing cause

    @property
    def continues(self) -> bool:
        """Whether it can go on from the middle of a chat's answer, by one route or the other."""
        return self.style.continuation is not None or self.renders

    def summary(self) -> str:
        """Returns a sentence for the log."""
        is_chat = self.style.continuation is not None or not self.renders
        features = self.chat if is_chat else self.completion
        if not self.continues:
            can = "cannot continue a text, so after a match it is asked to go on in a new turn"
        elif features.alternatives:
            can = "continues a text and gives alternatives, so a match is rewound"
        else:
            can = "continues a text but gives no alternatives, so a match is asked for again"
        return f"{can}; it takes {'' if features.takes_bias else 'no '}logit_bias"


class TrialResult(NamedTuple):
    """What one round of trials found.

    Attributes:
        abilities: As far as they got.
        failure: The error that ended them early, if one did.
        is_interrupted: Whether that was for a passing cause, such as a rate limit.
    """

    abilities: Abilities
    failure: UpstreamError | None = None
    is_interrupted: bool = False


class Findings:
    """What is believed of one model. No belief is final: trials that are in doubt come due again.

    Attributes:
        abilities: As far as the operator's `method` lets them be used.
        method: The one that the operator named, if any.
        routes: Whether the upstream has each route, other than chats, that has been tried.
        failure: The error that ended the last trials early, if one did.
        is_belied: Whether a reply has shown since then that they were wrong.
    """

    def __init__(self, method: Method | None) -> None:
        self.abilities = Abilities()
        self.method = method
        self.routes: dict[str, bool] = {}
        self.failure: UpstreamError | None = None
        self.is_belied = False
        self._due_at = 0.0
        self._pause = 0.0

    @property
    def is_due(self) -> bool:
        """Whether the trials have yet to be made, or should be made again."""
        return time.monotonic() >= self._due_at

    def record(self, result: TrialResult, usual: Mapping[str, Any]) -> None:
        """Takes the result of the trials. One that is doubtful twice in the same way is kept.

        `usual` is how the upstream's kind is asked to continue, should the operator say it does.
        """
        found = result.abilities
        if self.method == "retry":
            style = found.style._replace(continuation=None)
            found = found._replace(style=style, continues_thought=False, renders=False)
        elif self.method and not found.continues:  # the operator knows better than one trial
            found = found._replace(style=found.style._replace(continuation=usual))
        is_settled = not result.is_interrupted and (not found.doubt or found == self.abilities)
        self.abilities = found
        self.failure = result.failure
        self.is_belied = False
        self._due_at = math.inf
        if not is_settled:
            self._pause = max(self._pause, _FIRST_PAUSE)
            self._schedule()

    def belie(self) -> None:
        """Is told that a reply was not continued. The first time, the trials are due at once."""
        if not self.is_belied:
            self.is_belied = True
            self.routes = {}
            self._schedule()

    def learn(self, style: RequestStyle) -> None:
        """Keeps a style in which a request was accepted, after it was refused in the known one."""
        kept = self.abilities.style._replace(
            limit=style.limit, tells_usage=style.tells_usage, takes_thoughts=style.takes_thoughts
        )
        self.abilities = self.abilities._replace(style=kept)

    def _schedule(self) -> None:
        self._due_at = min(self._due_at, time.monotonic() + self._pause)
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)

"""Makes each further request of one reply differ from those before."""

from collections.abc import Iterable, Sequence

import numpy as np

from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.upstream.exchange import UpstreamRequest
from logitsmith.decoding.events import MatchEvent

MAX_TRIES = 4  # of one whole part, the first among them
_MOST_NAMED = 40  # texts, in the advice to the model
_LONGEST_NAMED = 100  # characters
_AVOID = "Do not write any of these, anywhere"
_INCLUDE = "Your answer must contain each of these"


class Tries:
    """What one reply has learnt from its tries.

    Attributes:
        random: The reply's own, from the request's seed.
        denied: The matches for which a whole text was asked for again.
    """

    def __init__(self, plan: RemotePlan, choice: int) -> None:
        seed = plan.options.seed
        self._seed = None if seed is None or seed == -1 else seed + choice % plan.options.n
        self.random = np.random.default_rng(None if self._seed is None else self._seed % 2**64)
        self.denied: list[MatchEvent] = []
        self._is_first = True
        self._avoided: dict[str, None] = {}
        self._wanted: dict[str, None] = {}

    def seeded(self, request: UpstreamRequest) -> UpstreamRequest:
        """The first request has the client's seed, so a reply that breaks no rule is the same."""
        is_first = self._is_first
        self._is_first = False
        if self._seed is None:
            return request
        seed = self._seed if is_first else int(self.random.integers(2**31))
        return request._replace(fields={**request.fields, "seed": seed})

    def unwanted(self, reviews: Iterable[Review]) -> list[MatchEvent]:
        """Returns the thinned matches that a draw does not let stay."""
        thinned = (event for review in reviews for event in review.thinned)
        return [event for event in thinned if self.random.random() >= event.entry.effect.keep]

    def advised(
        self, request: UpstreamRequest, avoid: Sequence[MatchEvent], want: Iterable[str] = ()
    ) -> UpstreamRequest:
        """Returns a first request, with all the advice so far after its last message."""
        self.denied += [event for event in avoid if event.entry.effect.is_ban]
        self._avoided |= dict.fromkeys(e.text.strip()[:_LONGEST_NAMED] or e.text for e in avoid)
        self._wanted |= dict.fromkeys(want)
        if not request.messages:
            return request
        sentences = ((_AVOID, list(self._avoided)), (_INCLUDE, list(self._wanted)))
        note = " ".join(f"{lead}: {_named(texts)}." for lead, texts in sentences if texts)
        *earlier, last = request.messages
        content = last.get("content")
        if last["role"] == "user" and isinstance(content, str):
            return request._replace(
                messages=[*earlier, {**last, "content": f"{content}\n\n{note}"}]
            )
        if last["role"] == "user" and isinstance(content, list):
            parts = [*content, {"type": "text", "text": note}]
            return request._replace(messages=[*earlier, {**last, "content": parts}])
        return request._replace(messages=[*request.messages, {"role": "user", "content": note}])


def warmer(request: UpstreamRequest, plan: RemotePlan, failures: int) -> UpstreamRequest:
    """A cold model would say the same again, so each failure raises its temperature."""
    temperature = plan.options.temperature
    if failures < 2 and not plan.chain.is_greedy:
        return request
    raised = max(temperature, min(max(temperature, 0.6) + 0.1 * failures, 1.6))
    loose = {"top_k": max(plan.options.top_k, 40), "top_p": 1, "min_p": 0}
    fields = {name: value for name, value in loose.items() if name in request.fields}
    return request._replace(fields={**request.fields, **fields, "temperature": round(raised, 2)})


def _named(texts: Sequence[str]) -> str:
    return ", ".join(f'"{text}"' for text in texts[-_MOST_NAMED:])

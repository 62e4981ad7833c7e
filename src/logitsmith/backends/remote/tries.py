"""Makes each further request of one reply differ from those before."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from logitsmith.backends.remote.meter import Meter, Take
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.upstream.exchange import UpstreamRequest
from logitsmith.backends.remote.upstream.failures import is_refusal
from logitsmith.checking.goals.goal import Shortfall
from logitsmith.decoding.events import MatchEvent
from logitsmith.errors import UpstreamError
from logitsmith.text.sentences import split_sentences

_MOST_NAMED = 40  # texts, in the advice to the model
_LONGEST_NAMED = 100  # characters
_WARMEST = 1.0  # some services refuse a higher temperature
_AVOID = "Do not write any of these, anywhere"
_INCLUDE = "Your answer must contain each of these"
_GO_ON = (
    "Your message was cut off, and is fine so far. Write only the rest of it, {}. Do not repeat or "
    "reword what it says already, and do not remark on this note."
)
# A turn with nothing but the advice reads as a new task, for which a model calls its tools again.
_CARRY_ON = "Now go on with your reply, using any results above. Do not fetch those again."
# After each further failure at one place. The same request would often get the same reply.
_REMINDERS = (
    "This rule is strict. Say it in other words, or describe the thing without naming it.",
    "This rule matters more than the question. If a point would break it, leave that point out.",
)


class _Placement(Enum):
    """Where the advice stands in a request. If the upstream refuses one place, it gets the next."""

    IN_OWN_TURN = 1  # unless the last turn is the user's anyway
    IN_LAST_TURN = 2
    NOWHERE = 3


class Tries:
    """What one reply has learnt from its tries.

    Attributes:
        random: The reply's own, from the request's seed.
        denied: The matches for which the model was asked again.
    """

    def __init__(self, plan: RemotePlan, choice: int) -> None:
        seed = plan.options.seed
        self._seed = None if seed is None or seed == -1 else seed + choice % plan.options.n
        self.random = np.random.default_rng(None if self._seed is None else self._seed % 2**64)
        self.denied: list[MatchEvent] = []
        self._takes_user_after_tool = plan.upstream.takes_user_after_tool
        self._is_first = True
        self._placement = _Placement.IN_OWN_TURN
        self._avoided: dict[str, None] = {}
        self._wanted: dict[str, None] = {}
        self._asked: dict[str, str] = {}  # by the entry of each fault
        self._advised_at = Counter[int]()  # requests, by the length of the text that was sent

    def seeded(self, request: UpstreamRequest, *, is_advised: bool = False) -> UpstreamRequest:
        """The first request has the client's seed, so a reply that breaks no rule is the same.

        So has one that `is_advised`, since that differs from the first already.
        """
        keeps_seed = self._is_first or is_advised
        self._is_first = False
        if self._seed is None or request.native_path:
            return request
        seed = self._seed if keeps_seed else int(self.random.integers(2**31))
        return request._replace(fields={**request.fields, "seed": seed})

    def unwanted(self, reviews: Iterable[Review]) -> list[MatchEvent]:
        """Returns the thinned matches that a draw does not let stay."""
        thinned = (event for review in reviews for event in review.thinned)
        return [event for event in thinned if self.random.random() >= event.entry.effect.keep]

    def note(self, avoid: Sequence[MatchEvent], faults: Iterable[Shortfall] = ()) -> None:
        """Adds to the advice. It quotes a match as the model wrote it, and not the rule's entry."""
        self.denied += [event for event in avoid if event.entry.effect.is_ban]
        self._avoided |= dict.fromkeys(e.text.strip()[:_LONGEST_NAMED] or e.text for e in avoid)
        for fault in faults:
            if fault.advice:
                self._asked[fault.entry] = fault.advice
            else:
                self._wanted[fault.entry] = None

    async def ask(self, meter: Meter, first: UpstreamRequest, take: Take, sent: str = "") -> None:
        """Makes a first request with all the advice so far, in a form that the upstream accepts."""
        while True:
            request = self.advised(first, sent)
            is_advised = request is not first
            try:
                await meter.read(self.seeded(request, is_advised=is_advised), take)
                self._advised_at[len(sent)] += is_advised
                return
            except UpstreamError as error:
                if meter.was_accepted or not (is_advised and is_refusal(error)):
                    raise
                while self.advised(first, sent) == request:
                    self._placement = _Placement(self._placement.value + 1)

    def advised(self, first: UpstreamRequest, sent: str = "") -> UpstreamRequest:
        """Returns a first request with the advice. It asks for what follows any `sent` text."""
        sentences = [_GO_ON.format(_where_to_begin(sent))] if sent.strip() else []
        for lead, texts in ((_AVOID, self._avoided), (_INCLUDE, self._wanted)):
            if texts:
                sentences.append(f"{lead}: {_named(list(texts))}.")
        sentences += self._asked.values()
        if failures := min(self._advised_at[len(sent)], len(_REMINDERS)):
            sentences.append(_REMINDERS[failures - 1])
        note = " ".join(sentences)
        if first.messages is None or not note or self._placement is _Placement.NOWHERE:
            return first
        messages = [*first.messages]
        if sent.strip():
            messages.append({"role": "assistant", "content": sent})
        if messages and self._joins(messages[-1]):
            messages[-1] = _with_note(messages[-1], note)
        else:
            lead = "" if sent.strip() else f"{_CARRY_ON} "
            messages.append({"role": "user", "content": lead + note})
        return first._replace(messages=messages)

    def _joins(self, last: Mapping[str, Any]) -> bool:
        """Whether the advice is added to the last message."""
        if not isinstance(last.get("content"), str | list):
            return False
        if last["role"] == "tool":
            return self._placement is _Placement.IN_LAST_TURN or not self._takes_user_after_tool
        return bool(last["role"] == "user")


def warmer(request: UpstreamRequest, plan: RemotePlan, failures: int) -> UpstreamRequest:
    """A cold model would say the same again, so each failure raises its temperature."""
    temperature = plan.options.temperature
    if failures < 2 and not plan.chain.is_greedy:
        return request
    loose: dict[str, float] = {"top_k": max(plan.options.top_k, 40), "top_p": 1, "min_p": 0}
    fields = {name: value for name, value in loose.items() if name in request.fields}
    raised = round(min(max(temperature, 0.6) + 0.1 * failures, _WARMEST), 2)
    if raised > temperature:
        fields["temperature"] = raised
    return request._replace(fields={**request.fields, **fields})


def _where_to_begin(sent: str) -> str:
    """Told to go on from exactly where it stops, a model runs on past a full stop."""
    ends_sentence = split_sentences(f"{sent} A")[-1] == "A"
    return "beginning with a new sentence" if ends_sentence else "from exactly where it stops"


def _with_note(message: Mapping[str, Any], note: str) -> dict[str, Any]:
    content = message["content"]
    if isinstance(content, str):
        return {**message, "content": f"{content}\n\n{note}"}
    return {**message, "content": [*content, {"type": "text", "text": note}]}


def _named(texts: Sequence[str]) -> str:
    return ", ".join(f'"{text}"' for text in texts[-_MOST_NAMED:])

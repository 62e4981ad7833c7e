"""For parts that are written again whole: judging calls, and telling the model what went wrong."""

import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from logitsmith.api.replies import ToolCall
from logitsmith.backends.remote.json_format import JsonFormat, is_valid_json
from logitsmith.backends.remote.plan import Plan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.upstream.exchange import Ask, Ending

MAX_TRIES = 4  # of one whole part, the first among them
_MOST_NAMED, _LONGEST_NAMED = 40, 100
_CALL_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)


@dataclass(slots=True)
class ReviewedCalls:
    """The calls of one try. They may be sent only if no review has a ban or a halt."""

    calls: list[ToolCall] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    is_cut: bool = False  # whether the reply ended inside another one


def review_calls(plan: Plan, ending: Ending) -> ReviewedCalls:
    made = ReviewedCalls()
    reviewer = plan.reviewer("tools")
    for call in ending.calls:
        if ending.reason != "stop" and not is_valid_json(call.arguments):
            made.is_cut = True
            continue
        name = Review(call.name) if call.name in plan.tools else reviewer.review(call.name)
        schema = plan.tools.get(call.name) or JsonFormat()
        arguments = reviewer._replace(json=schema).review(call.arguments or "{}")
        # Some upstreams want their own ids back. No rule on characters is meant for those.
        is_free = _CALL_ID.fullmatch(call.id) and not reviewer.matcher.scan(call.id).matches
        own = call.id if is_free else f"call_{secrets.token_hex(12)}"
        made.calls.append(ToolCall(name.text, arguments.text, own))
        made.reviews += [name, arguments]
    return made


class Retries:
    """Makes each further request of one reply differ from those before."""

    def __init__(self, plan: Plan, choice: int) -> None:
        seed = plan.options.seed
        self._seed = None if seed is None or seed == -1 else seed + choice % plan.options.n
        self.random = np.random.default_rng(None if self._seed is None else self._seed % 2**64)
        self._is_first = True
        self._avoided: dict[str, None] = {}
        self._wanted: dict[str, None] = {}

    def seeded(self, ask: Ask) -> Ask:
        """The first request has the client's seed, so a reply that breaks no rule is the same."""
        is_first, self._is_first = self._is_first, False
        if self._seed is None:
            return ask
        seed = self._seed if is_first else int(self.random.integers(2**31))
        return ask._replace(fields={**ask.fields, "seed": seed})

    def advised(self, ask: Ask, avoid: Iterable[str], want: Iterable[str] = ()) -> Ask:
        """Returns a first request, with all the advice so far after its last message."""
        self._avoided |= dict.fromkeys(text.strip()[:_LONGEST_NAMED] or text for text in avoid)
        self._wanted |= dict.fromkeys(want)
        if not ask.messages:
            return ask
        advice = [
            f"{lead}: {_named([*texts])}."
            for lead, texts in (
                ("Do not write any of these, anywhere", self._avoided),
                ("Your answer must contain each of these", self._wanted),
            )
            if texts
        ]
        *earlier, last = ask.messages
        content, note = last.get("content"), " ".join(advice)
        if last["role"] == "user" and isinstance(content, str):
            return ask._replace(messages=[*earlier, {**last, "content": f"{content}\n\n{note}"}])
        if last["role"] == "user" and isinstance(content, list):
            parts = [*content, {"type": "text", "text": note}]
            return ask._replace(messages=[*earlier, {**last, "content": parts}])
        return ask._replace(messages=[*ask.messages, {"role": "user", "content": note}])


def warmer(ask: Ask, plan: Plan, failures: int) -> Ask:
    """A cold model would say the same again, so each failure raises its temperature."""
    temperature = plan.options.temperature
    if failures < 2 and not plan.chain.is_greedy:
        return ask
    raised = max(temperature, min(max(temperature, 0.6) + 0.1 * failures, 1.6))
    loose = {"top_k": max(plan.options.top_k, 40), "top_p": 1, "min_p": 0}
    fields = {name: value for name, value in loose.items() if name in ask.fields}
    return ask._replace(fields={**ask.fields, **fields, "temperature": round(raised, 2)})


def _named(texts: Sequence[str]) -> str:
    return ", ".join(f'"{text}"' for text in texts[-_MOST_NAMED:])

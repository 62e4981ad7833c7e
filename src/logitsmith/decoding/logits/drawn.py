"""A token that was drawn from logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from logitsmith.api.replies import Logprob
from logitsmith.checking.goals.goal import Debt
from logitsmith.decoding.sequence import Proposal, TokenSequence


class BegunMatch(NamedTuple):
    """A match of a debt's pattern, which the reply is held to from a position on."""

    debt: Debt
    position: int


@dataclass(slots=True, kw_only=True)
class DrawnToken(Proposal):
    """What was learnt in drawing it.

    Attributes:
        mu: Mirostat's state after it.
        coin: XTC's draw for it.
        logprob: If the request wants those.
        shift_as_text: If it was spared as a marker, what is due if it turns out to be text.
        closing_rest: The tokens that must follow it, while a thought is being closed.
        begun: The match that it is part of, if it was steered to one.
        is_written_in: Whether it begins a match for which the model was left no choice.
    """

    mu: float
    coin: float | None
    closing_rest: Sequence[int]
    logprob: Logprob | None = None
    shift_as_text: float = 0.0
    begun: BegunMatch | None = None
    is_written_in: bool = False


DrawnSequence = TokenSequence[DrawnToken]

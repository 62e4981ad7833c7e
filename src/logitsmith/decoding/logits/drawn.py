"""A token that was drawn from logits."""

from collections.abc import Sequence
from dataclasses import dataclass

from logitsmith.api.replies import Logprob
from logitsmith.decoding.sequence import Proposal, TokenSequence


@dataclass(slots=True, kw_only=True)
class DrawnToken(Proposal):
    """What was learnt in drawing it.

    Attributes:
        mu: Mirostat's state after it.
        coin: XTC's draw for it.
        logprob: If the request wants those.
        shift_as_text: If it was spared as a marker, what is due if it turns out to be text.
        closing_rest: The tokens that must follow it, while a thought is being closed.
    """

    mu: float
    coin: float | None
    logprob: Logprob | None
    shift_as_text: float
    closing_rest: Sequence[int]


DrawnSequence = TokenSequence[DrawnToken]

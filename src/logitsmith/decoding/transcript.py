"""The tokens of a reply so far, with enough kept at each position to draw there again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.decoding.reply import Logprob
from logitsmith.decoding.trace import Odds


class Proposal(NamedTuple):
    """A drawn token, and what was learnt in drawing it."""

    token: int
    mu: float  # mirostat's state after it
    coin: float | None  # XTC's
    is_narrow: bool  # whether a grammar left only a few tokens to draw from
    logprob: Logprob | None
    odds: Sequence[Odds]  # when tracing
    is_end: bool  # whether it ends the reply; the same token may be a marker elsewhere
    as_text: float  # if it was spared as a marker, the shift that is due if it turns out to be text
    then: Sequence[int]  # the tokens that must follow it, while a thought is being closed


class Transcript:
    """Position n is where the reply's token n is drawn. Only the decoder changes a transcript.

    Attributes:
        settled: The first position that a rewind may return to. The text before it breaks no ban.
        logits: The model's, for each position from `settled` on. A rewind costs no step to draw.
        forbidden: For some of those positions, the tokens that each rewind has ruled out there.
    """

    def __init__(self, prompt: list[int]) -> None:
        self.prompt_length = len(prompt)
        self.tokens: list[int] = []
        self.proposals: list[Proposal] = []
        self.settled = 0
        self.logits: dict[int, Logits] = {}
        self.forbidden: dict[int, list[Ids]] = {}
        self._sequence = np.array([*prompt, 0], np.intp)

    def __len__(self) -> int:
        return len(self.tokens)

    def sequence(self, position: int) -> Ids:
        """Returns the prompt and the tokens before a position."""
        return self._sequence[: self.prompt_length + position]

    def push(self, proposal: Proposal) -> None:
        if (end := self.prompt_length + len(self)) == len(self._sequence):
            self._sequence = np.concatenate([self._sequence, self._sequence])
        self._sequence[end] = proposal.token
        self.tokens.append(proposal.token)
        self.proposals.append(proposal)

    def forbid(self, position: int, others: Ids) -> None:
        """Keeps the token at a position from being drawn there again, and some others too."""
        self.forbidden.setdefault(position, []).append(np.append(others, self.tokens[position]))

    def rollback(self, position: int) -> None:
        """Takes back the tokens from a position on."""
        self._forget(range(position + 1, len(self) + 1))
        del self.tokens[position:], self.proposals[position:]

    def settle(self, position: int) -> None:
        self._forget(range(self.settled, position))
        self.settled = position

    def _forget(self, positions: range) -> None:
        for position in positions:
            self.logits.pop(position, None)
            self.forbidden.pop(position, None)

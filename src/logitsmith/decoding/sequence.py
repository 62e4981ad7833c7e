"""The tokens of a reply so far, with enough kept at each position to draw there again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from logitsmith.api.replies import Logprob
from logitsmith.arrays import Ids, Logits
from logitsmith.decoding.trace import Odds

_FIRST_ROWS = 20  # positions after the settled ones that keep their logits, as a match begins there
_LAST_ROWS = 48  # and those at the end, for the short matches inside a long hold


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
    is_dictated: bool = False  # whether a rule wrote it
    owed: bytes = b""  # the rest of what a rule is writing
    is_changed: bool = False  # when tracing: whether the same draw without rules gives another


@dataclass(slots=True)
class Fork:
    """What is known about the token that follows one particular text.

    Attributes:
        logits: The model's. With them, drawing here again costs no step. The middle of a long hold
            has none.
        top: Behind a proxy, the upstream's alternatives stand in for them.
        forbidden: The tokens that each rewind has ruled out here.
        lowered: Tokens that often lead to a ban, each with the log of the share that does not.
        retries: How often the reply has come back here with lowered odds.
        following: The forks after the tokens that were drawn here, and may be again.
    """

    logits: Logits | None = None
    top: Any = None
    forbidden: list[Ids] = field(default_factory=list)
    lowered: dict[int, float] = field(default_factory=dict)
    retries: int = 0
    following: dict[int, "Fork"] = field(default_factory=dict)


class Transcript:
    """Position n is where the reply's token n is drawn. Only the decoder changes a transcript.

    Attributes:
        settled: The first position that a rewind may return to. The text before it breaks no ban.
        forks: For each position from `settled` on.
        dictated: A text that a rule is about to write. It lasts for one try.
    """

    def __init__(self, prompt: list[int]) -> None:
        self.prompt_length = len(prompt)
        self.tokens: list[int] = []
        self.proposals: list[Proposal] = []
        self.settled = 0
        self.forks = {0: Fork()}
        self.dictated = b""
        self._sequence = np.array([*prompt, 0], np.intp)

    def __len__(self) -> int:
        return len(self.tokens)

    def sequence(self, position: int) -> Ids:
        """Returns the prompt and the tokens before a position."""
        return self._sequence[: self.prompt_length + position]

    def owed(self, position: int) -> bytes:
        """Returns the text that a rule has yet to write from a position on."""
        if self.dictated and position == len(self.tokens):
            return self.dictated
        return self.proposals[position - 1].owed if position else b""

    def push(self, proposal: Proposal) -> None:
        position, token = len(self), proposal.token
        if (end := self.prompt_length + position) == len(self._sequence):
            self._sequence = np.concatenate([self._sequence, self._sequence])
        self._sequence[end], self.dictated = token, b""
        self.tokens.append(token)
        self.proposals.append(proposal)
        self.forks[position + 1] = self.forks[position].following.setdefault(token, Fork())

    def keep_logits(self, position: int, logits: Logits) -> None:
        """Copies a position's logits, since the engine reuses its buffer, and frees older ones."""
        self.forks[position].logits = logits.copy()
        if (old := position - _LAST_ROWS) >= self.settled + _FIRST_ROWS:
            self.forks[old].logits = None

    def forbid(self, position: int, others: Ids) -> None:
        """Keeps the token at a position from being drawn there again, and some others too."""
        fork, drawn = self.forks[position], np.array(self.tokens[position : position + 1], np.intp)
        fork.forbidden.append(np.append(others, drawn))
        for token in drawn.tolist():
            del fork.following[token]

    def rule_out(self, position: int, shifts: Sequence[float], others: Ids) -> None:
        """Lowers each token from a position on by one of the `shifts`, and forbids the next."""
        self.forbid(position + len(shifts), others)
        self.forks[position].retries += bool(shifts)
        for at, shift in enumerate(shifts, position):
            lowered, token = self.forks[at].lowered, self.tokens[at]
            lowered[token] = lowered.get(token, 0.0) + shift

    def rollback(self, position: int) -> None:
        """Takes back the tokens from a position on."""
        self._forget(range(position + 1, len(self) + 1))
        del self.tokens[position:], self.proposals[position:]
        self.dictated = b""

    def settle(self, position: int) -> None:
        self._forget(range(self.settled, position))
        self.settled = position

    def _forget(self, positions: range) -> None:
        for position in positions:
            self.forks.pop(position, None)

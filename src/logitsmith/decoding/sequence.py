"""The tokens of a reply so far, with enough kept at each position to draw there again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from logitsmith.api.replies import FinishReason
from logitsmith.arrays import Ids


class Odds(NamedTuple):
    """How likely one token was at a position."""

    id: int
    before: float  # the model's probability
    after: float  # that under the rules


@dataclass(slots=True, kw_only=True)
class Proposal:
    """A token that a source offers. A source adds what else it needs to know in a subclass.

    Attributes:
        token: Its id, in the source's numbering.
        data: Its text. One that ends the reply has none.
        ends: Set if it stands for the reply's end, to the reason for that.
        is_dictated: Whether a rule chose it, and not the model.
        is_favoured: Whether the rule did that by a bias, and so left the model some say.
        is_steered: Whether it is part of a match that a quota has brought about.
        is_bent: Whether rules or a grammar may have kept the model from its first choice. A source
            need not tell while little text is held.
        unwritten: The rest of the text that a rule is writing.
        is_narrow: Whether a grammar left only a few tokens to choose from.
        odds: Its own and its rivals', if an observer wants them.
        is_changed: If so, whether the same draw without rules would have given another token.
    """

    token: int
    data: bytes
    ends: FinishReason | None = None
    is_dictated: bool = False
    is_favoured: bool = False
    is_steered: bool = False
    is_bent: bool = False
    unwritten: bytes = b""
    is_narrow: bool = False
    odds: Sequence[Odds] = ()
    is_changed: bool = False


@dataclass(slots=True)
class Fork:
    """What is known about the token that follows one particular text.

    Attributes:
        scores: What the model said of it, if the source has kept that: logits, or alternatives.
        forbidden: The tokens that each rewind has ruled out here.
        lowered: Tokens that often lead to a ban, each with the log of the share that does not.
        retries: How often the reply has come back here with lowered odds.
        following: The forks after the tokens that were drawn here, and may be again.
    """

    scores: Any = None
    forbidden: list[Ids] = field(default_factory=list)
    lowered: dict[int, float] = field(default_factory=dict)
    retries: int = 0
    following: dict[int, "Fork"] = field(default_factory=dict)


P = TypeVar("P", bound=Proposal)


class TokenSequence(Generic[P]):
    """Position n is where the reply's token n is drawn. Only the decoder adds or removes tokens.

    Attributes:
        tokens: The reply's.
        proposals: One for each of those.
        settled: The first position that a rewind may return to. The text before it breaks no ban.
        forks: For each position from `settled` on.
        dictated: A text that a rule is about to write. It lasts for one try.
    """

    def __init__(self, prompt: Sequence[int] = ()) -> None:
        self.prompt_length = len(prompt)
        self.tokens: list[int] = []
        self.proposals: list[P] = []
        self.settled = 0
        self.forks = {0: Fork()}
        self.dictated = b""
        self._buffer = np.array([*prompt, 0], np.intp)

    def __len__(self) -> int:
        return len(self.tokens)

    def with_prompt(self, position: int) -> Ids:
        """Returns the prompt and the tokens before a position."""
        return self._buffer[: self.prompt_length + position]

    def with_next(self, token: int) -> Ids:
        """Returns the prompt, the reply, and a token that has not been added yet."""
        end = self.prompt_length + len(self.tokens)
        self._put(end, token)
        return self._buffer[: end + 1]

    def unwritten(self, position: int) -> bytes:
        """Returns the text that a rule has yet to write from a position on."""
        if self.dictated and position == len(self.tokens):
            return self.dictated
        return self.proposals[position - 1].unwritten if position else b""

    def push(self, proposal: P) -> None:
        position = len(self.tokens)
        self._put(self.prompt_length + position, proposal.token)
        self.dictated = b""
        self.tokens.append(proposal.token)
        self.proposals.append(proposal)
        self.forks[position + 1] = self.forks[position].following.setdefault(proposal.token, Fork())

    def rule_out(self, position: int, shifts: Sequence[float], others: Ids) -> None:
        """Lowers each token from a position on by one of the `shifts`, and forbids the next.

        The `others` are forbidden along with that one.
        """
        culprit = position + len(shifts)
        fork = self.forks[culprit]
        drawn = self.tokens[culprit : culprit + 1]
        fork.forbidden.append(np.append(others, np.array(drawn, np.intp)))
        for token in drawn:
            del fork.following[token]
        if shifts:
            self.forks[position].retries += 1
        for at, shift in enumerate(shifts, position):
            lowered = self.forks[at].lowered
            token = self.tokens[at]
            lowered[token] = lowered.get(token, 0.0) + shift

    def rollback(self, position: int) -> None:
        """Takes back the tokens from a position on."""
        self._forget(range(position + 1, len(self.tokens) + 1))
        del self.tokens[position:]
        del self.proposals[position:]
        self.dictated = b""

    def settle(self, position: int) -> None:
        """Makes the tokens before a position final."""
        self._forget(range(self.settled, position))
        self.settled = position

    def _put(self, index: int, token: int) -> None:
        if index == len(self._buffer):
            self._buffer = np.concatenate([self._buffer, self._buffer])
        self._buffer[index] = token

    def _forget(self, positions: range) -> None:
        for position in positions:
            self.forks.pop(position, None)

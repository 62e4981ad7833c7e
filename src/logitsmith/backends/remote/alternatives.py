"""Draws a token here, among the upstream's alternatives. This is what the method *rewind* adds."""

import math
from typing import cast

import numpy as np

from logitsmith.api.parts import Part
from logitsmith.arrays import NO_IDS
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.tokens import END_TOKEN, Lexicon, UpstreamSequence
from logitsmith.backends.remote.upstream.exchange import Piece
from logitsmith.backends.remote.upstream.top import alternatives_in, candidates
from logitsmith.checking.goals.goals import Goals
from logitsmith.decoding.sequence import Odds
from logitsmith.decoding.source import FULL_STOPS
from logitsmith.sampling.history import History
from logitsmith.vocab.table import TokenTable

_RIVALS = 5


class Alternatives:
    """What else could stand at each position of one text, as far as the upstream has told."""

    def __init__(
        self,
        plan: RemotePlan,
        part: Part,
        sequence: UpstreamSequence,
        lexicon: Lexicon,
        goals: Goals,
        random: np.random.Generator,
    ) -> None:
        self._plan = plan
        self._part = part
        self._sequence = sequence
        self._lexicon = lexicon
        self._goals = goals
        self._random = random
        self._temperature = 1.0 if plan.chain.is_greedy else plan.options.temperature

    def draw(self, position: int) -> Piece | None:
        """Returns a token for a position, or None if none is known. The end token has no text."""
        logits = self._ruled(position)
        if not logits:
            return None
        # These samplers never look at the vocabulary.
        history = History(NO_IDS, 0, cast(TokenTable, None), self._random, 0.0)
        index = self._plan.chain.sample(np.array([*logits.values()], np.float32), history)
        text = list(logits)[index or 0]
        top = self._sequence.forks[position].scores
        logprob, token = candidates(top, self._part)[text]
        return Piece(text, self._part, tokens=1 if text else 0, logprob=logprob, top=top, id=token)

    def others(self, position: int) -> set[int]:
        """Returns the tokens that could be drawn at a position instead of the one that was."""
        known = set(map(self._lexicon.id_of, self._ruled(position)))
        return known - {self._sequence.tokens[position]}

    def may_end(self, position: int) -> bool:
        """Whether the end token may stand at a position."""
        is_endless = self._part == "answer" and self._plan.options.ignore_eos
        return not is_endless and self._goals.may_end(position)

    def full_stop(self, position: int) -> tuple[str, float]:
        logits = self._ruled(position)
        marks = [(logit, text.rstrip()) for text, logit in logits.items()]
        marks = [(logit, mark) for logit, mark in marks if len(mark) == 1 and mark in FULL_STOPS]
        if not marks:
            return "", 0.0
        logit, mark = max(marks)
        return mark, math.exp(logit - max(logits.values()))

    def probability(self, position: int) -> float:
        shares = self._shares(position, self._ruled(position), self._temperature)
        return shares.get(self._text_at(position), 1.0)

    def still_wins(self, position: int, shift: float) -> bool:
        logits = self._ruled(position)
        own = logits.pop(self._text_at(position), None)
        if own is None:
            return self._random.random() < math.exp(shift)
        return own + shift >= max(logits.values(), default=-math.inf)

    def odds(self, position: int, text: str) -> list[Odds]:
        """Returns the odds of a text that is about to be kept, and of its rivals."""
        known = candidates(self._sequence.forks[position].scores, self._part)
        before = {other: math.exp(logprob) for other, (logprob, _) in known.items()}
        after = self._shares(position, self._ruled(position), 1.0)
        return [
            Odds(self._lexicon.id_of(other), before[other], after.get(other, 0.0))
            for other in dict.fromkeys([*_likeliest(before), *_likeliest(after), text])
            if other in before and (other in after or not other.isspace())  # idle, not banned
        ]

    def _text_at(self, position: int) -> str:
        return self._sequence.proposals[position].piece.text

    def _ruled(self, position: int) -> dict[str, float]:
        """Returns the logits that the rules on tokens and the rewinds leave at a position."""
        shifts = self._plan.tokens.shifts
        if shifts is None:
            return {}
        fork = self._sequence.forks[position]
        forbidden = {token for tried in fork.forbidden for token in tried.tolist()}
        if not self.may_end(position):
            forbidden.add(END_TOKEN)
        logits = {}
        for text, (logprob, _) in candidates(fork.scores, self._part).items():
            token = self._lexicon.id_of(text)
            shift = shifts.get(text, self._plan.tokens.others)
            # A prefill is cut before its last space, so a lone one would change nothing.
            is_idle = bool(forbidden and text) and not text.strip(" ")
            if token not in forbidden and shift > -math.inf and not is_idle:
                logits[text] = logprob + shift + fork.lowered.get(token, 0.0) * self._temperature
        return logits

    def _shares(
        self, position: int, logits: dict[str, float], temperature: float
    ) -> dict[str, float]:
        """The tokens beyond the alternatives keep their mass, unless a low temperature takes it."""
        known = alternatives_in(self._sequence.forks[position].scores)
        beyond = 1 - sum(math.exp(logprob) for _, logprob, _ in known)
        values = [logit / temperature for logit in logits.values()]
        rest = [math.log(beyond)] if beyond > 0 and temperature >= 1 else []
        total = np.logaddexp.reduce([*values, *rest], initial=-np.inf)
        return {text: math.exp(value - total) for text, value in zip(logits, values, strict=True)}


def _likeliest(odds: dict[str, float]) -> list[str]:
    return sorted(odds, key=odds.__getitem__, reverse=True)[:_RIVALS]

"""Draws a token here, among the upstream's alternatives. It is the rewind policy's `Choices`."""

import math
from typing import cast

import numpy as np

from logitsmith.api.parts import Part
from logitsmith.arrays import NO_IDS, Ids
from logitsmith.backends.remote.extent import Extent
from logitsmith.backends.remote.plan import Plan
from logitsmith.backends.remote.upstream.exchange import Piece
from logitsmith.backends.remote.upstream.top import alternatives_in, candidates
from logitsmith.decoding.sequence import Transcript
from logitsmith.decoding.trace import Odds
from logitsmith.sampling.history import History
from logitsmith.vocab.table import TokenTable

END_TOKEN = 0
_UNKNOWN_TOKEN = 1  # whatever the upstream writes when it is asked again
_ASKED_AGAIN = 2  # times at one position, before a reply goes further back
_RIVALS = 5


class Lexicon:
    """Numbers the texts that one passage meets, so that they can stand for a vocabulary."""

    end_ids = frozenset({END_TOKEN})

    def __init__(self) -> None:
        self.pieces = [b"", b"\xfe"]
        self._ids = {"": END_TOKEN}

    def id_of(self, text: str) -> int:
        if (token := self._ids.setdefault(text, len(self.pieces))) == len(self.pieces):
            self.pieces.append(text.encode())
        return token

    def starting_with(self, prefix: bytes) -> Ids:
        return np.array([i for i, p in enumerate(self.pieces) if p.startswith(prefix)], np.intp)


class Alternatives:
    """What else could stand at each position of one passage.

    Attributes:
        furthest: The last position at which the upstream may be asked to write again. After a
            match's first token it would only finish the match.
        is_spent: Whether the passage must stop trying.
    """

    def __init__(
        self,
        plan: Plan,
        part: Part,
        transcript: Transcript,
        random: np.random.Generator,
        extent: Extent,
    ) -> None:
        self.vocabulary = Lexicon()
        self.furthest, self.is_spent = 0, False
        self._plan, self._part, self._transcript = plan, part, transcript
        self._random, self._extent = random, extent
        self._temperature = 1.0 if plan.chain.is_greedy else plan.options.temperature

    def draw(self, position: int) -> Piece | None:
        """Returns a token for a position, or None if none is known. The end token has no text."""
        if not (logits := self._ruled(position)):
            return None
        # These samplers never look at the vocabulary.
        history = History(NO_IDS, 0, cast(TokenTable, None), self._random, 0.0)
        index = self._plan.chain.sample(np.array([*logits.values()], np.float32), history)
        text, top = [*logits][index or 0], self._transcript.forks[position].top
        logprob, token = candidates(top, self._part)[text]
        return Piece(text, self._part, int(bool(text)), logprob, top, token)

    def alternatives(self, position: int) -> Ids:
        transcript = self._transcript
        if self.is_spent or not self._extent.has_room(position):
            return NO_IDS
        others = {*map(self.vocabulary.id_of, self._ruled(position))}
        others.discard(transcript.tokens[position])
        is_worn = len(transcript.forks[position].forbidden) >= _ASKED_AGAIN
        if (
            not others
            and position <= self.furthest
            and (position == transcript.settled or not is_worn)
        ):
            others = {_UNKNOWN_TOKEN}
        return np.array(sorted(others), np.intp)

    def probability(self, position: int) -> float:
        logits, text = self._ruled(position), self._text_at(position)
        return self._shares(position, logits, self._temperature).get(text, 1.0)

    def still_wins(self, position: int, shift: float) -> bool:
        logits = self._ruled(position)
        if (own := logits.pop(self._text_at(position), None)) is None:
            return self._random.random() < math.exp(shift)
        return own + shift >= max(logits.values(), default=-math.inf)

    def bias_thinned_phrases(self) -> None:
        """There is no bias to fall back on, so from now on they stay."""

    def odds(self, position: int, text: str) -> list[Odds]:
        """For the playground: the odds of a text that is about to be kept, and of its rivals."""
        known = candidates(self._transcript.forks[position].top, self._part)
        before = {other: math.exp(logprob) for other, (logprob, _) in known.items()}
        after = self._shares(position, self._ruled(position), 1.0)
        rivals = [
            sorted(odds, key=odds.__getitem__, reverse=True)[:_RIVALS] for odds in (before, after)
        ]
        return [
            Odds(self.vocabulary.id_of(other), before[other], after.get(other, 0.0))
            for other in dict.fromkeys([*rivals[0], *rivals[1], text])
            if other in before
        ]

    def _text_at(self, position: int) -> str:
        return self.vocabulary.pieces[self._transcript.tokens[position]].decode()

    def _ruled(self, position: int) -> dict[str, float]:
        """Returns the logits that the rules on tokens and the rewinds leave at a position."""
        fork, (_, shifts, others) = self._transcript.forks[position], self._plan.tokens
        if shifts is None:
            return {}
        forbidden = {token for tried in fork.forbidden for token in tried.tolist()}
        if not self._extent.may_end(position):
            forbidden.add(END_TOKEN)
        logits = {}
        for text, (logprob, _) in candidates(fork.top, self._part).items():
            token, shift = self.vocabulary.id_of(text), shifts.get(text, others)
            # A prefill is cut before its last space, so a lone one would change nothing.
            if (
                token not in forbidden
                and shift > -math.inf
                and (text.strip(" ") or not text or not forbidden)
            ):
                logits[text] = logprob + shift + fork.lowered.get(token, 0.0) * self._temperature
        return logits

    def _shares(
        self, position: int, logits: dict[str, float], temperature: float
    ) -> dict[str, float]:
        """The tokens beyond the alternatives keep their mass, unless a low temperature takes it."""
        known = alternatives_in(self._transcript.forks[position].top)
        beyond = 1 - sum(math.exp(logprob) for _, logprob, _ in known)
        values = [logit / temperature for logit in logits.values()]
        rest = [math.log(beyond)] if beyond > 0 and temperature >= 1 else []
        total = np.logaddexp.reduce([*values, *rest], initial=-np.inf)
        return {text: math.exp(value - total) for text, value in zip(logits, values, strict=True)}

"""An upstream's pieces as tokens. It has no vocabulary to give, so texts are numbered as met."""

from dataclasses import dataclass

import numpy as np

from logitsmith.arrays import Ids
from logitsmith.backends.remote.upstream.exchange import Piece
from logitsmith.decoding.sequence import Proposal, TokenSequence

END_TOKEN = 0
UNKNOWN_TOKEN = 1  # whatever the upstream writes when it is asked again
_BYTES_PER_TOKEN = 5


@dataclass(slots=True, kw_only=True)
class UpstreamToken(Proposal):
    """One piece of a text.

    Attributes:
        piece: As the upstream, a draw or a rule gave it.
        total: How many of the model's tokens the text has with it.
        is_drawn: Whether it was drawn here, among the upstream's alternatives.
    """

    piece: Piece
    total: int
    is_drawn: bool = False


UpstreamSequence = TokenSequence[UpstreamToken]


def tokens_before(sequence: UpstreamSequence, position: int) -> int:
    """Returns how many of the model's tokens the pieces before a position have."""
    return sequence.proposals[position - 1].total if position else 0


def estimated_tokens(text: str) -> int:
    """Guesses how many tokens a text takes."""
    return -(-len(text.encode()) // _BYTES_PER_TOKEN)


class Lexicon:
    """Numbers the texts that one source meets, so that they can stand for a vocabulary."""

    def __init__(self) -> None:
        self.pieces = [b"", b"\xfe"]  # no text has that byte
        self._ids = {"": END_TOKEN}

    def id_of(self, text: str) -> int:
        if text not in self._ids:
            self._ids[text] = len(self.pieces)
            self.pieces.append(text.encode())
        return self._ids[text]

    def starting_with(self, prefix: bytes) -> Ids:
        return np.array([i for i, p in enumerate(self.pieces) if p.startswith(prefix)], np.intp)

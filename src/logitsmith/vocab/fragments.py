"""The characters of each token. Many tokens begin or end in the middle of one."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Mask
from logitsmith.text.utf8 import code_points, split
from logitsmith.vocab.table import TokenTable, per_vocabulary

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Fragment(NamedTuple):
    """A token that is not whole characters."""

    id: int
    head: bytes  # continues a character that an earlier token began
    body: str
    tail: bytes  # begins a character that a later token must finish


class TokenCharacters:
    """Each token of a vocabulary, split into whole characters and the bytes around them."""

    def __init__(self, vocabulary: TokenTable) -> None:
        self.bodies = [""] * len(vocabulary)  # each token's whole characters
        self.fragments: list[Fragment] = []
        self.malformed: list[int] = []  # tokens that can be part of no valid text
        for token, piece in enumerate(vocabulary.pieces):
            try:
                self.bodies[token] = piece.decode()
            except UnicodeDecodeError:
                self._add_fragment(token, piece)
        for token in vocabulary.end_ids:
            self.bodies[token] = ""  # never part of the text

    def holding(self, chosen: Mask) -> Mask:
        """Returns the tokens that hold a whole character from the `chosen` code points."""
        codes, owners = self._codes_and_owners
        tokens = np.zeros(len(self.bodies), np.bool_)
        tokens[owners[chosen[codes]]] = True
        return tokens

    @cached_property
    def _codes_and_owners(self) -> tuple[Ids, Ids]:
        """The code points of all the bodies in one array, and the token that each belongs to."""
        lengths = np.fromiter(map(len, self.bodies), np.intp, len(self.bodies))
        codes = code_points("".join(self.bodies)).astype(np.intp)
        return codes, np.repeat(np.arange(len(lengths)), lengths)

    def _add_fragment(self, token: int, piece: bytes) -> None:
        rest = piece.lstrip(_CONTINUATION_BYTES)
        head = piece[: len(piece) - len(rest)]
        try:
            body, tail = split(rest)
        except UnicodeDecodeError:
            self.malformed.append(token)
        else:
            self.bodies[token] = body
            self.fragments.append(Fragment(token, head, body, tail))


characters_of = per_vocabulary(TokenCharacters)

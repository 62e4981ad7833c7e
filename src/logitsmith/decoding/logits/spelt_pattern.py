"""A debt's patterns for one vocabulary: the tokens with which a match begins, goes on and ends."""

import numpy as np

from logitsmith.arrays import NO_IDS, Ids, Logits, Mask
from logitsmith.checking.goals.goal import Debt
from logitsmith.grammar.grammar import Grammar
from logitsmith.grammar.patterns import grammar_for
from logitsmith.sampling.candidates import top_positions
from logitsmith.vocab.table import TokenTable, per_vocabulary

_TRIED = 24  # of the likeliest tokens, whether they end a match


class SpeltPattern:
    """It is shared by a request's choices. Each follows its match with a `PatternWriter`."""

    def __init__(self, debt: Debt, vocabulary: TokenTable) -> None:
        self.debt = debt
        self.grammar = grammar_for(debt.patterns, vocabulary)
        self._spaced = NO_IDS
        self._bare = NO_IDS
        if self.grammar:
            first = self.grammar.copy().allowed([]) & _has_text(vocabulary)
            is_spaced = np.zeros_like(first)
            is_spaced[vocabulary.starting_with(b" ")] = True
            self._spaced = np.flatnonzero(first & is_spaced)
            self._bare = np.flatnonzero(first & ~is_spaced)

    def openings(self, *, is_spaced: bool) -> Ids:
        """Returns the tokens that begin a match: those after a space of their own, or the rest."""
        return self._spaced if is_spaced else self._bare


class PatternWriter:
    """Holds one reply to a pattern, from the token at which it has begun a match."""

    def __init__(self, debt: Debt, grammar: Grammar, vocabulary: TokenTable) -> None:
        self._debt = debt
        self._grammar = grammar.copy()
        self._vocabulary = vocabulary
        self._read: list[int] = []

    def allowed(self, begun: list[int]) -> Mask | None:
        """Returns the tokens that may follow a match's first ones, or None if it is whole."""
        shared = 0
        while shared < min(len(begun), len(self._read)) and begun[shared] == self._read[shared]:
            shared += 1
        if shared < min(len(begun), len(self._read)):
            self._grammar.allowed(begun[:shared])
        self._read = list(begun)
        allowed = self._grammar.allowed(begun)
        return allowed if allowed.any() and not allowed[self._vocabulary.ends].any() else None

    def closers(self, begun: list[int], logits: Logits) -> list[int]:
        """Returns those of the likeliest tokens, and of the marks, that complete the match."""
        vocabulary = self._vocabulary
        text = vocabulary.decode(begun).lstrip(" ")
        marks = _marks(vocabulary)
        tried = {*top_positions(logits, _TRIED).tolist(), *marks[logits[marks] > -np.inf].tolist()}
        ways = ((token, text + vocabulary[token].text) for token in tried)
        closing = [token for token, way in ways if self._debt.is_in(way)]
        if closing:
            return closing
        # The first of two marks, as of ">>".
        doubled = ((token, text + 2 * vocabulary[token].text) for token in tried)
        return [token for token, way in doubled if self._debt.is_in(way)]


@per_vocabulary
def _has_text(vocabulary: TokenTable) -> Mask:
    has_text = np.array([bool(piece.strip()) for piece in vocabulary.pieces])
    has_text[[*vocabulary.control_ids, *vocabulary.end_ids]] = False
    return has_text


@per_vocabulary
def _marks(vocabulary: TokenTable) -> Ids:
    """Returns the tokens of a single mark of ASCII, and of a line break."""
    marks = [bytes([byte]) for byte in (10, *range(33, 127)) if not chr(byte).isalnum()]
    return np.array([token for mark in marks for token in vocabulary.ids_of(mark)], np.intp)

"""A debt for one vocabulary: the tokens in which a model would write its phrases."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids
from logitsmith.checking.goals.goal import Debt
from logitsmith.checking.views.json_view import escaped
from logitsmith.decoding.urgency import FAVOURED
from logitsmith.grammar.contents import Contents
from logitsmith.text.folding import in_word
from logitsmith.vocab.table import TokenTable, per_vocabulary

_BEFORE_SENTENCE = '.!?\n"“*'
_OPENERS = "\"“'‘([*"  # a word follows these without a space


class _Spelling(NamedTuple):
    ids: list[int]
    is_as_typed: bool  # and not capitalised to begin a sentence


class SpeltDebt:
    """One of some phrases, which the answer must have.

    Attributes:
        debt: That it spells.
        phrases: Those that are favoured, the shortest first.
        cost: The tokens that it takes to write one in, with what parts it from its neighbour.
    """

    def __init__(self, debt: Debt, vocabulary: TokenTable, *, in_json: bool) -> None:
        self.debt = debt
        self._vocabulary = vocabulary

        def spell(text: str) -> list[int]:
            return vocabulary.encode(escaped(text) if in_json else text)

        def cost(phrase: str) -> int:
            return max(len(spell(phrase)), len(spell(f" {phrase}")))

        self.phrases = sorted(debt.phrases[:FAVOURED], key=cost)
        self.cost = cost(self.phrases[0]) + 1
        cases = (case for p in self.phrases for case in (p, p[:1].upper() + p[1:]))
        fitting = [case for case in dict.fromkeys(cases) if debt.is_in(case)]
        self._spaced = [_Spelling(spell(f" {text}"), text in self.phrases) for text in fitting]
        self._bare = [_Spelling(spell(text), text in self.phrases) for text in fitting]

    def may_fit(self, contents: Contents) -> bool:
        """Whether a schema's values could hold one of the phrases."""
        return (
            min(map(len, self.phrases)) <= contents.longest_string
            or (contents.has_numbers and any(not p.strip("0123456789.-") for p in self.phrases))
            or self.debt.is_in("\n".join(contents.fixed))
        )

    def openings(self, tokens: list[int], previous: str, room: int) -> Iterator[tuple[int, bytes]]:
        """Yields each token that begins or continues a phrase, with the bytes that would be left.

        Args:
            tokens: The last ones of the reply.
            previous: Its last character.
            room: How many tokens a phrase may take.
        """
        is_unspaced = previous.isalpha() and not in_word(previous)
        is_bare = not previous.strip() or previous in _OPENERS or is_unspaced
        for spellings, is_due in ((self._spaced, previous.strip()), (self._bare, is_bare)):
            for ids, is_as_typed in spellings:
                done = _overlap(tokens, ids)
                may_begin = is_due and (is_as_typed or previous in _BEFORE_SENTENCE)
                if (done or may_begin) and len(ids) - done < room:
                    yield ids[done], self._vocabulary.join(ids[done + 1 :])


def tokens_for(debts: Sequence[SpeltDebt]) -> int:
    """Returns the room that it takes to write in a phrase of each."""
    return max(sum(debt.cost for debt in debts) - 1, 0)


@per_vocabulary
def word_tokens(vocabulary: TokenTable) -> Ids:
    """Returns the tokens that would go on with a word."""
    firsts = (piece.decode(errors="replace")[:1] for piece in vocabulary.pieces)
    goes_on = np.array([bool(first) and in_word(first) for first in firsts])
    goes_on[vocabulary.ends] = False
    return np.flatnonzero(goes_on)


def tokens_with(vocabulary: TokenTable, letter: str) -> list[int]:
    """Returns the tokens that have a small letter in either case, and begin a word."""

    def build() -> list[int]:
        spaced = vocabulary.starting_with(b" ").tolist()
        return [token for token in spaced if letter in vocabulary[token].text.lower()]

    return vocabulary.cache.get((tokens_with, letter), build, lambda tokens: 40 * len(tokens))


def _overlap(tokens: list[int], ids: Sequence[int]) -> int:
    """Returns how many of a spelling's first `ids`, but not all, the tokens end with."""
    lengths = range(min(len(ids) - 1, len(tokens)), 0, -1)
    return next((n for n in lengths if ids[n - 1] == tokens[-1] and tokens[-n:] == ids[:n]), 0)

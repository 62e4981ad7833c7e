"""Which tokens are syntax at a place in JSON, and which would make a number too long."""

import json
import re
import sys
from collections.abc import Sequence

import numpy as np

from logitsmith.arrays import NO_IDS, Ids, Mask
from logitsmith.checking.views.json_view import JsonCursor, keys_from
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.token_rules import TokenRules
from logitsmith.text import utf8
from logitsmith.vocab.fragments import characters_of
from logitsmith.vocab.table import TokenTable, per_vocabulary

MAX_DIGITS = 20  # before a number's point, and after it
MAX_EXPONENT_DIGITS = 2  # and one more if it is negative; 1e999 is too large for a float

_OPEN_DIGITS = re.compile(r"(\d[eE][-+]?)?(\d*)\Z")
_JUDGED_OUTSIDE_STRINGS = "0123456789+-. \t\r\n"


class SyntaxTokens:
    """Finds the tokens that the rules on characters must leave alone, since they spell syntax.

    Such a token may hold a judged character too, as in `"a`. The checker catches that.

    Attributes:
        rules: What applies to them instead.
    """

    def __init__(self, constraints: Constraints, rules: TokenRules) -> None:
        self.rules = rules
        self._vocabulary = constraints.vocabulary
        characters = constraints.matcher.characters
        tokens = characters_of(constraints.vocabulary)
        ruled = np.zeros(utf8.CODE_POINTS, np.bool_)
        ruled[[ord(c) for c in _JUDGED_OUTSIDE_STRINGS if characters.bears_on(c)]] = True
        self._outside = _structural(self._vocabulary) & ~tokens.holding(ruled)
        self._closing = np.zeros_like(self._outside)
        for token, before in _with_closing_quote(self._vocabulary).items():
            self._closing[token] = not any(map(characters.bears_on, before))

    def at(self, cursor: JsonCursor, pending: bytes, keys: Sequence[str]) -> Mask:
        """Returns them for the place after a cursor, and any bytes of an unfinished character."""
        if not cursor.in_string:
            return self._outside
        if cursor.key is None:
            return self._closing
        syntax = self._closing.copy()
        for key in keys_from(keys, cursor.key):
            rest = json.dumps(key[len(cursor.key) :], ensure_ascii=False).encode()[1:]
            for end in range(len(pending) + 1, min(len(rest), self._vocabulary.longest_piece) + 1):
                syntax[list(self._vocabulary.ids_of(rest[len(pending) : end]))] = True
        return syntax


def overlong(text: str, cursor: JsonCursor, vocabulary: TokenTable) -> Ids:
    """Returns the tokens that would give the open number, if there is one, too many digits."""
    if cursor.in_string or cursor.start is None:
        return NO_IDS
    exponent, digits = _OPEN_DIGITS.findall(text, cursor.start, cursor.at)[0]
    most = MAX_DIGITS
    if exponent:
        most = MAX_EXPONENT_DIGITS + 1 if "-" in exponent else MAX_EXPONENT_DIGITS
    room = most - len(digits)
    number = text[cursor.start : cursor.at]
    if "." in number and number.endswith("999"):
        room = sys.float_info.dig + 1 - len(number)  # or it is read as 1, where less than 1 is due
    ids, lengths = _digit_tokens(vocabulary)
    return ids[lengths > room]


@per_vocabulary
def string_closers(vocabulary: TokenTable) -> Ids:
    """Returns the tokens that can end a string."""
    return np.array([*_with_closing_quote(vocabulary)], np.intp)


@per_vocabulary
def _structural(vocabulary: TokenTable) -> Mask:
    """The tokens that can stand outside strings, and hold no more of one than its quote."""
    fits = re.compile(rb'[][{}:,\s\dtruefalsnE.+-]*"?').fullmatch
    return np.array([bool(fits(piece)) for piece in vocabulary.pieces])


@per_vocabulary
def _with_closing_quote(vocabulary: TokenTable) -> dict[int, str]:
    """The tokens that can end a string, each with the text that it adds to it."""
    fits = re.compile(r'([^"\\]*)"[][{}:,\s"]*').fullmatch
    bodies = enumerate(characters_of(vocabulary).bodies)
    return {token: found[1] for token, body in bodies if '"' in body and (found := fits(body))}


@per_vocabulary
def _digit_tokens(vocabulary: TokenTable) -> tuple[Ids, Ids]:
    """The tokens that begin with digits, and how many each has."""
    lengths = np.array([len(p) - len(p.lstrip(b"0123456789")) for p in vocabulary.pieces])
    return np.flatnonzero(lengths), lengths[lengths > 0]

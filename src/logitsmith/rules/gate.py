"""Which tokens the character rules allow, given the bytes of an unfinished character."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Logits, Mask
from logitsmith.cache import Cache
from logitsmith.rules import characters, utf8
from logitsmith.rules.utf8 import Fragment
from logitsmith.vocab.table import TokenTable

_KNOWN_BYTES = 512 << 10


class Limit(NamedTuple):
    allowed: Mask  # by code point
    exempt: Mask | None = None  # by token: those that the same `only` rule allows outright


class Bias(NamedTuple):
    bounds: list[int]  # the code points at which the rule's set starts and stops, in turn
    value: float
    counted: frozenset[int]  # fragments that have this rule's bias for another reason


class Continuations(NamedTuple):
    """The tokens that may follow an unfinished character."""

    ids: Ids
    bias: Logits
    banned: frozenset[int]  # those that would make it a banned character


class Gate:
    """With no limits it still keeps the output valid UTF-8."""

    def __init__(
        self, vocabulary: TokenTable, limits: Sequence[Limit] = (), biases: Sequence[Bias] = ()
    ) -> None:
        self._layout = layout = utf8.layout_of(vocabulary)
        self._ends = sorted(vocabulary.end_ids)
        self.limits = [Limit(allowed & characters.assigned(), exempt) for allowed, exempt in limits]
        self._biases = biases
        self.sound = np.ones(len(vocabulary), np.bool_)  # apart from a token's head
        self.sound[layout.malformed] = False
        for allowed, exempt in self.limits:
            spoilt = layout.holding(~allowed)
            self.sound &= ~spoilt if exempt is None else ~spoilt | exempt
        for token, _, _, tail in layout.fragments:
            if tail and not self._can_become_allowed(tail, token):
                self.sound[token] = False
        self.between_characters: Mask = self.sound.copy()
        self.between_characters[[f.id for f in layout.fragments if f.head]] = False
        # Not lru_cache on the method: that cycle would keep an evicted gate's tables alive.
        self._known = Cache(_KNOWN_BYTES)

    def inside(self, pending: bytes) -> Continuations:
        return self._known.get(pending, lambda: self._inside(pending), lambda c: 50 * len(c.ids))

    def allows(self, character: str) -> bool:
        return all(limit.allowed[ord(character)] for limit in self.limits)

    def _inside(self, pending: bytes) -> Continuations:
        fits = [f for f in self._layout.fragments if self.sound[f.id] and _fits(pending, f)]
        banned = [f.id for f in fits if not self._can_become_allowed(pending + f.head, f.id)]
        bias = [self._completion_bias(pending + f.head, f.id) for f in fits]
        return Continuations(
            np.array([f.id for f in fits] + self._ends, np.intp),
            np.array(bias + [0.0] * len(self._ends), np.float32),
            frozenset(banned),
        )

    def _can_become_allowed(self, prefix: bytes, token: int) -> bool:
        span = utf8.completions(prefix)
        return utf8.is_encodable(span) and all(
            (exempt is not None and exempt[token]) or allowed[span].any()
            for allowed, exempt in self.limits
        )

    def _completion_bias(self, prefix: bytes, token: int) -> float:
        if not self._biases or utf8.missing(prefix):
            return 0.0
        code = utf8.completions(prefix).start
        due = (bias for bias in self._biases if token not in bias.counted)
        return sum(bias.value for bias in due if bisect_right(bias.bounds, code) % 2)


def _fits(pending: bytes, fragment: Fragment) -> bool:
    room = utf8.missing(pending) - len(fragment.head)
    if not fragment.head or room < 0 or (room and (fragment.body or fragment.tail)):
        return False
    return utf8.is_encodable(utf8.completions(pending + fragment.head))

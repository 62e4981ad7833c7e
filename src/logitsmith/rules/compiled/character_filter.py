"""Which tokens the character rules allow, given the bytes of an unfinished character."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from logitsmith import utf8
from logitsmith.arrays import Ids, Logits, Mask
from logitsmith.cache import Cache
from logitsmith.matching import characters
from logitsmith.matching.character_bias import CharacterBias, Runs
from logitsmith.utf8 import Fragment
from logitsmith.vocab.table import TokenTable

_KNOWN_BYTES = 512 << 10


class Limit(NamedTuple):
    allowed: Mask  # by code point
    exempt: Mask | None = None  # by token: those that the same `only` rule allows outright


class Bias(NamedTuple):
    characters: CharacterBias
    counted: Mapping[int, Sequence[Runs]]  # by fragment: the rules that bias it already

    def settled(self, prefix: bytes, token: int) -> float:
        """A rule counts once for a token, also if that holds a whole character and part of one."""
        return self.characters.settled(prefix, self.counted.get(token, ()))


class Continuations(NamedTuple):
    """The tokens that may follow an unfinished character."""

    ids: Ids
    bias: Logits
    banned: frozenset[int]  # those that would make it a banned character


class Gate:
    """With no limits it still keeps the output valid UTF-8."""

    def __init__(
        self,
        vocabulary: TokenTable,
        limits: Sequence[Limit] = (),
        bias: Bias | None = None,
        named: str = "",
    ) -> None:
        """`named` are the characters that `only` rules list one by one."""
        self._layout = layout = utf8.layout_of(vocabulary)
        self.limits = [Limit(allowed & characters.assigned(), exempt) for allowed, exempt in limits]
        self.bias = bias
        self._named = np.unique(characters.code_points(named))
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

    def add_bias_of_beginnings(self, logits: Logits) -> None:
        """For the tokens that end inside a character: what their last bytes settle."""
        if self.bias is None:
            return
        for token, _, _, tail in self._layout.fragments:
            if tail:
                logits[token] += self.bias.settled(tail, token)

    def allows(self, character: str) -> bool:
        return all(limit.allowed[ord(character)] for limit in self.limits)

    def odds_of(self, character: str) -> float:
        """What is left of them under the rules: from 0 for a ban to 1."""
        if not self.allows(character):
            return 0.0
        data = character.encode(errors="surrogatepass")
        return math.exp(min(self.bias.characters.settled(data), 0)) if self.bias else 1.0

    def _inside(self, pending: bytes) -> Continuations:
        fits = [f for f in self._layout.fragments if self.sound[f.id] and _fits(pending, f)]
        banned = {f.id for f in fits if not self._can_become_allowed(pending + f.head, f.id)}
        if self._leads_only_to_named(pending):  # then being forced to go on makes no junk
            fits, banned = [f for f in fits if f.id not in banned], set()
        biases = [self._newly_settled(pending, fragment) for fragment in fits]
        return Continuations(
            np.array([f.id for f in fits], np.intp), np.array(biases, np.float32), frozenset(banned)
        )

    def _newly_settled(self, pending: bytes, fragment: Fragment) -> float:
        if self.bias is None:
            return 0.0
        settled, token = self.bias.settled, fragment.id
        return settled(pending + fragment.head, token) - settled(pending, token)

    def _leads_only_to_named(self, pending: bytes) -> bool:
        if not len(self._named):
            return False
        span = utf8.completions(pending)
        allowed = np.logical_and.reduce([limit.allowed[span] for limit in self.limits])
        return bool(np.isin(span.start + np.flatnonzero(allowed), self._named).all())

    def _can_become_allowed(self, prefix: bytes, token: int) -> bool:
        span = utf8.completions(prefix)
        return utf8.is_encodable(span) and all(
            (exempt is not None and exempt[token]) or allowed[span].any()
            for allowed, exempt in self.limits
        )


def _fits(pending: bytes, fragment: Fragment) -> bool:
    room = utf8.missing(pending) - len(fragment.head)
    if not fragment.head or room < 0 or (room and (fragment.body or fragment.tail)):
        return False
    return utf8.is_encodable(utf8.completions(pending + fragment.head))

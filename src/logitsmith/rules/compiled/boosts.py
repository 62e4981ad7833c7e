"""Positive phrase biases past their first token: each only after those before it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from logitsmith.cache import Cache

_MOST_PAUSED = 64
_KNOWN_BYTES = 1 << 20


class Boost(NamedTuple):
    """One rule's."""

    value: float
    spellings: list[list[int]]
    skipped: frozenset[int]  # tokens that have its bias already, or must never have it


class Boosts:
    """While a spelling is under way its rule's first tokens lose their boost.

    Otherwise a strong boost on "Zebra" would as soon start again as go on, and write "ZZZZ". Nor
    may it go round again from within, or "202" would as soon become "2020" as "2025".
    """

    def __init__(self, boosts: Sequence[Boost]) -> None:
        self._rules = [
            (value, frozenset(ids[0] for ids in spellings) - skipped, skipped)
            for value, spellings, skipped in boosts
        ]
        # Sorted, so that the spellings with one start are neighbours. Each has its rule's number.
        self._spellings = sorted(
            (tuple(ids), number)
            for number, boost in enumerate(boosts)
            for ids in boost.spellings
            if len(ids) > 1
        )
        self._starts = {ids[0] for ids, _ in self._spellings}
        self._longest = max((len(ids) - 1 for ids, _ in self._spellings), default=0)
        self._known = Cache(_KNOWN_BYTES)

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def footprint(self) -> int:
        sets = sum(500 + 60 * (len(firsts) + len(skipped)) for _, firsts, skipped in self._rules)
        spellings = sum(150 + 40 * len(ids) for ids, _ in self._spellings)
        return sets + spellings + _KNOWN_BYTES * bool(self)

    def due(self, generated: Sequence[int]) -> dict[int, float]:
        """What to add to the biases of every step."""
        following: dict[int, set[int]] = defaultdict(set)  # by rule
        longest: dict[int, tuple[int, ...]] = {}
        for length in range(min(self._longest, len(generated)), 0, -1):
            if generated[-length] in self._starts:
                start = tuple(generated[-length:])
                find = partial(self._following, start)
                for number, token in self._known.get(start, find, lambda found: 100 * len(found)):
                    if longest.setdefault(number, start) is start or token not in longest[number]:
                        following[number].add(token)
        biases: dict[int, float] = {}
        for number, tokens in following.items():
            value, firsts, skipped = self._rules[number]
            paused = firsts if len(firsts) <= _MOST_PAUSED else firsts & {longest[number][0]}
            for changed, amount in ((tokens - firsts - skipped, value), (paused - tokens, -value)):
                biases |= {token: biases.get(token, 0.0) + amount for token in changed}
        return biases

    def _following(self, start: tuple[int, ...]) -> set[tuple[int, int]]:
        """Each token that can come next, after the number of a rule that raises it."""
        first = bisect_left(self._spellings, ((*start, 0),))
        end = bisect_left(self._spellings, ((*start[:-1], start[-1] + 1),), first)
        return {(number, ids[len(start)]) for ids, number in self._spellings[first:end]}

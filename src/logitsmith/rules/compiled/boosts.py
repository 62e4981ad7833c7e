"""Boosted phrases. A phrase's later tokens get the bias only after the tokens before them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from logitsmith.cache import Cache

_MOST_PAUSED = 64  # of a rule with more first tokens, only the one in use is paused
_KNOWN_BYTES = 1 << 20


class Boost(NamedTuple):
    """The phrases that one rule boosts by `value`, each spelt as a list of tokens."""

    value: float
    spellings: list[list[int]]
    skipped: frozenset[int]  # tokens that have its bias already, or must never have it


class _BoostedRule(NamedTuple):
    """What `Boosts` keeps of a `Boost`, beside its spellings."""

    value: float
    first_tokens: frozenset[int]
    skipped: frozenset[int]


class Boosts:
    """Finds the biases that continue a boosted phrase. First tokens have theirs at every step.

    While a phrase is under way, its rule's first tokens lose their boost. Otherwise a strong boost
    on "Zebra" would restart as readily as go on, and write "ZZZZ". Nor does a phrase restart from
    inside itself, or "202" would become "2020" as readily as "2025".
    """

    def __init__(self, boosts: Sequence[Boost]) -> None:
        self._rules = [
            _BoostedRule(value, frozenset(ids[0] for ids in spellings) - skipped, skipped)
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
        sets = sum(500 + 60 * (len(firsts) + len(skipped)) for _, firsts, skipped in self._rules)
        spellings = sum(150 + 40 * len(ids) for ids, _ in self._spellings)
        self.nbytes = sets + spellings + (_KNOWN_BYTES if self else 0)

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def due(self, generated: Sequence[int]) -> dict[int, float]:
        """Returns what to add to some tokens' logits, after the `generated` ones."""
        following: dict[int, set[int]] = defaultdict(set)  # by rule
        longest: dict[int, tuple[int, ...]] = {}  # by rule, the longest start that is under way
        for length in range(min(self._longest, len(generated)), 0, -1):
            if generated[-length] not in self._starts:
                continue
            start = tuple(generated[-length:])
            find = partial(self._following, start)
            for number, token in self._known.get(start, find, lambda found: 100 * len(found)):
                under_way = longest.setdefault(number, start)
                if under_way is start or token not in under_way:
                    following[number].add(token)
        biases: dict[int, float] = {}
        for number, tokens in following.items():
            rule = self._rules[number]
            paused = rule.first_tokens
            if len(paused) > _MOST_PAUSED:
                paused &= {longest[number][0]}
            for token in tokens - rule.first_tokens - rule.skipped:
                biases[token] = biases.get(token, 0.0) + rule.value
            for token in paused - tokens:
                biases[token] = biases.get(token, 0.0) - rule.value
        return biases

    def _following(self, start: tuple[int, ...]) -> set[tuple[int, int]]:
        """Returns a rule's number and a token, for each phrase that continues `start`."""
        first = bisect_left(self._spellings, ((*start, 0),))
        end = bisect_left(self._spellings, ((*start[:-1], start[-1] + 1),), first)
        return {(number, ids[len(start)]) for ids, number in self._spellings[first:end]}

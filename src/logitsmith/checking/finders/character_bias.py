"""The sum of the biases on each character, and how much of it a character's first bytes settle."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Mask
from logitsmith.text import characters, utf8

_DECIMALS = 9  # so that biases which cancel out come to exactly 0


class Runs(NamedTuple):
    """The characters that one rule biases, as runs of code points.

    Counting only the assigned code points, a run begins at each even one of `edges` and ends at
    the next.
    """

    shift: float
    edges: Ids

    @staticmethod
    def of(shift: float, chosen: Mask) -> "Runs":
        return Runs(shift, np.flatnonzero(np.diff(chosen[_assigned()], prepend=False)))


class CharacterBias:
    """The sum of several rules' biases, for each code point."""

    def __init__(self, rules: Sequence[Runs]) -> None:
        edges = np.concatenate([[0], *(rule.edges for rule in rules)])
        changes = [np.resize([shift, -shift], len(at)) for shift, at in rules]
        self._starts, runs = np.unique(edges, return_inverse=True)
        self._values = np.bincount(runs, np.concatenate([[0.0], *changes])).cumsum()
        self.nbytes = edges.nbytes + self._starts.nbytes + self._values.nbytes

    def settled(self, prefix: bytes, without: Sequence[Runs] = ()) -> float:
        """Returns the part of the bias that all characters with these first bytes have in common.

        That is the bias nearest to 0 among them, leaving out the rules in `without`.
        """
        span = utf8.completions(prefix)
        first, end = _assigned().searchsorted([span.start, span.stop])
        if first >= end:  # no character begins so; such bytes must not dodge the bias
            return self.settled(prefix[:-1], without) if len(prefix) > 1 else 0.0
        after, last = self._starts.searchsorted([first, end - 1], "right")
        starts = self._starts[after - 1 : last]
        values = self._values[after - 1 : last]
        for shift, edges in without:
            values = values - shift * (edges.searchsorted(starts, "right") % 2)
        return round(float(np.clip(0, values.min(), values.max())), _DECIMALS)


@cache
def _assigned() -> Ids:
    return np.flatnonzero(characters.assigned())

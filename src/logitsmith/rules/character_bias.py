"""The sum of the biases on each character, and how much of it a character's first bytes settle."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from logitsmith.arrays import Ids
from logitsmith.rules import characters, utf8


class CharacterBias:
    def __init__(self, totals: NDArray[np.float32]) -> None:
        """`totals` is by code point. It is kept as runs of equal values among the assigned ones."""
        values = totals[_assigned()]
        self._starts = np.flatnonzero(np.diff(values, prepend=np.nan))
        self._values = values[self._starts]
        self.nbytes = self._starts.nbytes + self._values.nbytes

    def settled(self, prefix: bytes) -> float:
        """The bias that every character with these first bytes has at least, up or down."""
        span = utf8.completions(prefix)
        first, end = _assigned().searchsorted([span.start, span.stop])
        if first >= end:  # leading nowhere must be no way out of a bias
            return self.settled(prefix[:-1]) if len(prefix) > 1 else 0.0
        runs = self._starts.searchsorted([first, end - 1], "right")
        values = self._values[runs[0] - 1 : runs[1]]
        return float(np.clip(0, values.min(), values.max()))


@cache
def _assigned() -> Ids:
    return np.flatnonzero(characters.assigned())

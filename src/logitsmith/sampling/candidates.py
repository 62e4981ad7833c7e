"""The tokens still in the running, and fast ways to narrow them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from logitsmith.arrays import Ids, Logits, Mask

_LEAST_COLUMNS = 1024  # into which `_contenders` folds a long row of logits
_LOWEST = float(np.finfo(np.float32).min)


@dataclass(slots=True)
class Candidates:
    """Tokens and their logits, of which at least one is finite. A sampler may edit the array."""

    logits: Logits
    ids: Ids | None = None  # None while a position is still the token's id
    ranked: bool = False  # best first, and none banned
    floor: float = -math.inf  # if they are from a shortlist, the most that another token has

    def __len__(self) -> int:
        return len(self.logits)

    def id_at(self, position: int) -> int:
        return position if self.ids is None else int(self.ids[position])

    def take(self, positions: Ids) -> "Candidates":
        """Returns the candidates at these positions, with their logits copied."""
        ids = positions if self.ids is None else self.ids[positions]
        return Candidates(self.logits[positions], ids)

    def where(self, keep: Mask) -> "Candidates":
        return self.take(keep.nonzero()[0])

    def finite(self) -> "Candidates":
        """Returns the candidates that are not banned."""
        return self if self.ranked else self.where(self.logits > -np.inf)

    def best(self) -> "Candidates":
        if self.ranked:
            return self.top(1)
        return self.take(np.array([self.logits.argmax()]))

    def top(self, count: int) -> "Candidates":
        """Returns the likeliest `count`, best first, without any that are banned."""
        if self.ranked and self.ids is not None:
            return Candidates(self.logits[:count], self.ids[:count], ranked=True)
        best = self.take(top_positions(self.logits, count))
        best.ranked = True
        return best

    def peak(self) -> float:
        """Returns the largest logit."""
        position = 0 if self.ranked else self.logits.argmax()
        return float(self.logits[position])

    def at_least(self, threshold: float, min_keep: int) -> "Candidates":
        """Returns those whose logit reaches a threshold, or the best `min_keep` if that is more."""
        reaches = self.logits >= max(threshold, _LOWEST)  # which keeps the banned out
        least = max(min_keep, 1)
        if self.ranked:
            return self.top(max(int(np.count_nonzero(reaches)), least))
        kept = self.where(reaches)
        return kept if len(kept) >= least else self.top(least)

    def subtract(self, ids: Ids, amounts: NDArray[np.floating]) -> None:
        """Lowers the logits of some tokens. `ids` are sorted and distinct."""
        positions, found = self.locate(ids)
        self.ranked = False
        self.logits[positions] -= amounts[found]

    def locate(self, ids: Ids) -> tuple[Ids, Ids]:
        """Returns the positions, here and in `ids`, of those `ids` that are still candidates."""
        if self.ids is None:
            return ids, np.arange(len(ids))
        _, positions, found = np.intersect1d(self.ids, ids, assume_unique=True, return_indices=True)
        return positions, found

    def log_probabilities(self) -> NDArray[np.float64]:
        return self.logits.astype(np.float64) - log_sum_exp(self.logits)


def top_positions(logits: Logits, count: int) -> Ids:
    """Returns the positions of the `count` largest finite logits, best first, ties by position."""
    positions = _contenders(logits, count)
    best_first = (-logits[positions]).argsort(kind="stable")
    return positions[best_first[:count]]


def log_sum_exp(logits: Logits) -> float:
    """Returns the logarithm of softmax's denominator, without overflow."""
    peak = logits[logits.argmax()]
    weights = logits - peak
    return float(peak) + float(np.log(np.exp(weights, out=weights).sum()))


def _contenders(logits: Logits, count: int) -> Ids:
    """Returns ascending positions that include the `count` largest, and not many more."""
    columns = max(_LEAST_COLUMNS, 4 * count)
    peaks = logits
    if len(logits) >= 8 * columns:
        # The k-th largest of the columns' maxima cannot be above the k-th largest of all.
        in_whole_rows = len(logits) // columns * columns
        peaks = logits[:in_whole_rows].reshape(-1, columns).max(axis=0)
    cutoff = np.partition(peaks, -count)[-count] if len(peaks) > count else -np.inf
    if cutoff > -np.inf:
        return (logits >= cutoff).nonzero()[0]
    return (logits > -np.inf).nonzero()[0]

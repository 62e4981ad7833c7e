"""The tokens still in the running, and fast ways to narrow them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from logitsmith.arrays import Ids, Logits, Mask

_STRIDE = 256


@dataclass(slots=True)
class Candidates:
    """At least one logit is finite. Steps own the array and may edit it in place."""

    logits: Logits
    ids: Ids | None = None  # None while a position is still the token's id

    def __len__(self) -> int:
        return len(self.logits)

    def id_at(self, position: int) -> int:
        return position if self.ids is None else int(self.ids[position])

    def take(self, positions: Ids) -> "Candidates":
        ids = positions if self.ids is None else self.ids[positions]
        return Candidates(self.logits[positions], ids)

    def where(self, keep: Mask) -> "Candidates":
        return self.take(np.flatnonzero(keep))

    def finite(self) -> "Candidates":
        return self.where(self.logits > -np.inf)

    def best(self) -> "Candidates":
        return self.take(np.array([self.logits.argmax()]))

    def top(self, count: int) -> "Candidates":
        """The most likely `count`, best first, without any that are banned."""
        return self.take(top_positions(self.logits, count))

    def at_least(self, threshold: float, min_keep: int) -> "Candidates":
        kept = self.where(self.logits >= max(threshold, float(np.finfo(np.float32).min)))
        return kept if len(kept) >= max(min_keep, 1) else self.top(max(min_keep, 1))

    def subtract(self, ids: Ids, amounts: NDArray[np.floating]) -> None:
        """`ids` are sorted and distinct."""
        positions, found = self.locate(ids)
        self.logits[positions] -= amounts[found]

    def locate(self, ids: Ids) -> tuple[Ids, Ids]:
        """For the `ids` still among the candidates: their positions here, and in `ids`."""
        if self.ids is None:
            return ids, np.arange(len(ids))
        _, positions, found = np.intersect1d(self.ids, ids, True, return_indices=True)
        return positions, found

    def log_probabilities(self) -> NDArray[np.float64]:
        return self.logits.astype(np.float64) - log_sum_exp(self.logits)


def top_positions(logits: Logits, count: int) -> Ids:
    """The positions of the `count` largest finite logits, best first; ties by position."""
    floor = _floor(logits, count)
    positions = np.flatnonzero(logits >= floor if floor > -np.inf else logits > -np.inf)
    return positions[np.argsort(-logits[positions], kind="stable")[:count]]


def log_sum_exp(logits: Logits) -> float:
    peak = logits.max()
    weights = logits - peak
    return float(peak) + float(np.log(np.exp(weights, out=weights).sum()))


def _floor(logits: Logits, count: int) -> np.float32:
    """A value that at least `count` logits reach, and not many more."""
    blocks = max(_STRIDE, 4 * count)
    if len(logits) >= 8 * blocks:
        # The k-th largest of the block maxima cannot be above the k-th largest of all.
        logits = logits[: len(logits) // blocks * blocks].reshape(-1, blocks).max(axis=0)
    elif len(logits) <= max(count, _STRIDE):
        return np.float32(-np.inf)
    return np.float32(np.partition(logits, -count)[-count])

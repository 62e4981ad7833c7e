"""The tokens still in the running, and fast ways to narrow them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from logitsmith.arrays import Ids, Logits, Mask

_STRIDE = 1024


@dataclass(slots=True)
class Candidates:
    """Tokens and their logits, of which at least one is finite. A sampler may edit the array."""

    logits: Logits
    ids: Ids | None = None  # None while a position is still the token's id
    ranked: bool = False  # best first, and none banned

    def __len__(self) -> int:
        return len(self.logits)

    def id_at(self, position: int) -> int:
        return position if self.ids is None else int(self.ids[position])

    def take(self, positions: Ids) -> "Candidates":
        ids = positions if self.ids is None else self.ids[positions]
        return Candidates(self.logits[positions], ids)

    def where(self, keep: Mask) -> "Candidates":
        return self.take(keep.nonzero()[0])

    def finite(self) -> "Candidates":
        return self if self.ranked else self.where(self.logits > -np.inf)

    def best(self) -> "Candidates":
        return self.take(np.array([self.logits.argmax()]))

    def top(self, count: int) -> "Candidates":
        """The most likely `count`, best first, without any that are banned."""
        if self.ranked and self.ids is not None:
            return Candidates(self.logits[:count], self.ids[:count], ranked=True)
        best = self.take(top_positions(self.logits, count))
        best.ranked = True
        return best

    def peak(self) -> float:
        return float(self.logits[0 if self.ranked else self.logits.argmax()])

    def at_least(self, threshold: float, min_keep: int) -> "Candidates":
        """Those whose logit reaches a threshold; if they are too few, the best `min_keep`."""
        kept = self.where(self.logits >= max(threshold, float(np.finfo(np.float32).min)))
        return kept if len(kept) >= max(min_keep, 1) else self.top(max(min_keep, 1))

    def subtract(self, ids: Ids, amounts: NDArray[np.floating]) -> None:
        """Lowers the logits of some tokens. `ids` are sorted and distinct."""
        positions, found = self.locate(ids)
        self.ranked = False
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
    positions = _contenders(logits, count)
    return positions[(-logits[positions]).argsort(kind="stable")[:count]]


def log_sum_exp(logits: Logits) -> float:
    peak = logits[logits.argmax()]
    weights = logits - peak
    return float(peak) + float(np.log(np.exp(weights, out=weights).sum()))


def _contenders(logits: Logits, count: int) -> Ids:
    """Ascending positions that include the `count` largest, and not many more."""
    columns = max(_STRIDE, 4 * count)
    peaks = logits
    if len(logits) >= 8 * columns:
        # The k-th largest of the columns' maxima cannot be above the k-th largest of all.
        peaks = logits[: len(logits) // columns * columns].reshape(-1, columns).max(axis=0)
    cutoff = np.partition(peaks, -count)[-count] if len(peaks) > count else -np.inf
    return (logits >= cutoff if cutoff > -np.inf else logits > -np.inf).nonzero()[0]

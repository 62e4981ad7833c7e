"""The likeliest tokens of a row of logits, which is all that most samplers ever look at."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Logits

FOLDS = 128  # a long row is folded into so many, whose columns' maxima give the floor
_COARSE_FOLDS = 8  # folding takes two rounds, and the second folds the first one's maxima so often


class Shortlist(NamedTuple):
    """Tokens with their logits, the best first and ties by id. No other is above the `floor`."""

    ids: Ids
    logits: Logits
    floor: float


def likeliest(row: Logits, size: int) -> Shortlist | None:
    """Returns about `size` tokens or more, in one pass over the row. It is None for NaN or +inf.

    >>> best = likeliest(np.array([1, 5, 3, 4], np.float32), 2)
    >>> best.ids.tolist(), best.floor
    ([1, 3], 3.0)
    """
    if not is_worth_folding(len(row), size):
        floor = _floor_of(row.copy(), size)
        return None if floor is None else _ranked(row, (row > floor).nonzero()[0], floor)
    peaks = np.empty(len(row) // FOLDS * _COARSE_FOLDS, np.float32)
    fold(row, peaks)
    floor = _floor_of(np.maximum.reduce(peaks.reshape(_COARSE_FOLDS, -1)), size)
    if floor is None:
        return None
    ids = ((peaks > floor).nonzero()[0] + _fold_starts(len(row), len(peaks))).ravel()
    if len(row) % FOLDS:
        ids = ids[ids < len(row)]
    return _ranked(row, ids[row.take(ids) > floor], floor)


def is_worth_folding(length: int, size: int) -> bool:
    """Whether a row that is folded `FOLDS` times has far more columns than tokens are wanted."""
    return length // FOLDS >= max(4 * size, FOLDS)


def fold(row: Logits, peaks: Logits) -> None:
    """Cuts a row into folds as long as `peaks`, and writes there the maximum of each column."""
    folds, rest = divmod(len(row), len(peaks))
    np.maximum.reduce(row[: len(row) - rest].reshape(folds, len(peaks)), out=peaks)
    if rest:
        np.maximum(peaks[:rest], row[-rest:], out=peaks[:rest])


def of_tokens(row: Logits, ids: Ids) -> Shortlist | None:
    """Returns just some tokens, for a place where no other can come. The `ids` are ascending."""
    shortlist = _ranked(row, ids, -math.inf)
    return shortlist if np.isfinite(shortlist.logits).all() else None


def _floor_of(values: Logits, size: int) -> float | None:
    """Returns the largest value after the first `size`, and reorders the array."""
    rank = max(len(values) - size - 1, 0)
    values.partition(rank)  # NaN goes to the end
    return float(values[rank]) if np.maximum.reduce(values[rank:]) < math.inf else None


def _ranked(row: Logits, ids: Ids, floor: float) -> Shortlist:
    logits = row.take(ids)
    order = (-logits).argsort(kind="stable")
    return Shortlist(ids.take(order), logits.take(order), floor)


@lru_cache(maxsize=8)
def _fold_starts(length: int, columns: int) -> Ids:
    """Returns where each fold begins, as a column."""
    return np.arange(0, length, columns)[:, None]

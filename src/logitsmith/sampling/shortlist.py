"""The likeliest tokens of a row of logits, which is all that most samplers ever look at."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Logits

_FOLDS = 16  # a long row is folded into so many, whose columns' maxima show where to look
_COARSE_FOLDS = 8  # and those maxima again, to find the floor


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
    if len(row) < 4 * size * _FOLDS * _COARSE_FOLDS:
        floor = _floor_of(row.copy(), size)
        return None if floor is None else _ranked(row, (row > floor).nonzero()[0], floor)
    columns = len(row) // (_FOLDS * _COARSE_FOLDS) * _COARSE_FOLDS
    peaks = np.maximum.reduce(row[: _FOLDS * columns].reshape(_FOLDS, columns))
    floor = _floor_of(np.maximum.reduce(peaks.reshape(_COARSE_FOLDS, -1)), size)
    if floor is None:
        return None
    offsets, rest = _places(len(row), columns)
    ids = ((peaks > floor).nonzero()[0] + offsets).ravel()
    if len(rest):
        if not np.maximum.reduce(row[_FOLDS * columns :]) < math.inf:
            return None
        ids = np.concatenate((ids, rest))
    return _ranked(row, ids[row.take(ids) > floor], floor)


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
def _places(length: int, columns: int) -> tuple[Ids, Ids]:
    """Returns where each fold begins, as a column, and the ids after the last fold."""
    return columns * np.arange(_FOLDS)[:, None], np.arange(_FOLDS * columns, length)

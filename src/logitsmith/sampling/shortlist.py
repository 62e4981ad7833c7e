"""The likeliest tokens of a row of logits, which is all that most samplers ever look at."""

import math
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Logits

FOLDS = 16  # equal parts of a long row, which are laid on top of each other
_COARSE_FOLDS = 8  # the maxima of those columns are folded so often again, to find the floor
_FEWEST_COLUMNS = 128


class Shortlist(NamedTuple):
    """Tokens with their logits, the best first and ties by id. No other is above the `floor`."""

    ids: Ids
    logits: Logits
    floor: float


class Columns(NamedTuple):
    """The columns of a folded row that have a logit above a floor.

    Attributes:
        numbers: Ascending. Each is also the id of its first token.
        logits: A line for each fold.
        floor: About as many logits as were wanted are above it.
    """

    numbers: Ids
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
    columns = best_columns(row, size)
    if columns is None:
        return None
    folds, places = (columns.logits > columns.floor).nonzero()
    return _ranked(row, folds * fold_length(len(row)) + columns.numbers[places], columns.floor)


def is_worth_folding(length: int, size: int) -> bool:
    """Whether a row that is folded twice still has far more columns than tokens are wanted."""
    return length // (FOLDS * _COARSE_FOLDS) >= max(4 * size, _FEWEST_COLUMNS)


def fold_length(length: int) -> int:
    """Returns the length of each fold of a row. The last one may lack a few logits."""
    return math.ceil(length / (FOLDS * _COARSE_FOLDS)) * _COARSE_FOLDS


def best_columns(row: Logits, size: int) -> Columns | None:
    """Does all the work on a long row while that is in the CPU's cache. None is for NaN or +inf."""
    length = fold_length(len(row))
    whole, rest = divmod(len(row), length)
    folds = row[: len(row) - rest].reshape(whole, length)
    peaks = np.maximum.reduce(folds)
    if rest:
        last_fold = np.full((1, length), -np.inf, np.float32)
        last_fold[0, :rest] = row[-rest:]
        np.maximum(peaks, last_fold[0], out=peaks)
    floor = _floor_of(np.maximum.reduce(peaks.reshape(_COARSE_FOLDS, -1)), size)
    if floor is None:
        return None
    numbers = (peaks > floor).nonzero()[0]
    logits = folds.take(numbers, axis=1)
    if rest:
        logits = np.concatenate([logits, last_fold.take(numbers, axis=1)])
    return Columns(numbers, logits, floor)


def of_tokens(row: Logits, ids: Ids) -> Shortlist | None:
    """Returns just some tokens, for a place where no other can come. The `ids` are ascending."""
    shortlist = _ranked(row, ids, -math.inf)
    return shortlist if np.isfinite(shortlist.logits).all() else None


def _floor_of(values: Logits, size: int) -> float | None:
    """Returns the largest value after the first `size`, and reorders the array."""
    rank = max(len(values) - size - 1, 0)
    values.partition(rank)  # NaN goes to the end
    best = values[rank:]
    peak = best[best.argmax()]  # NaN, if there is one
    return best.item(0) if peak < math.inf else None


def _ranked(row: Logits, ids: Ids, floor: float) -> Shortlist:
    logits = row.take(ids)
    order = (-logits).argsort(kind="stable")
    return Shortlist(ids.take(order), logits.take(order), floor)

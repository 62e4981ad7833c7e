"""Finds the shortlists of several rows of logits."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.sampling.shortlist import FOLDS, Shortlist, fold, is_worth_folding, likeliest
from logitsmith.sampling.together import FEWEST_ROWS

_COARSE_FOLDS = 16  # more than for one row, since by now the rows have left the nearest cache


def shortlists(rows: Sequence[Logits], size: int) -> list[Shortlist | None]:
    """Returns just what `likeliest` would for each of some rows that are equally long."""
    length = len(rows[0])
    if len(rows) < FEWEST_ROWS or not is_worth_folding(length, size):
        return [likeliest(row, size) for row in rows]
    columns = length // FOLDS * _COARSE_FOLDS
    peaks = np.empty((len(rows), columns), np.float32)
    for row, own in zip(rows, peaks, strict=True):
        fold(row, own)
    floors = _floors(peaks, size)

    # A column whose peak is above its row's floor gives a line of ids, one from each fold.
    numbers, found = np.divmod(np.flatnonzero(peaks > floors[:, None]), columns)
    ids = found[:, None] + np.arange(0, length, columns)
    lines = zip(rows, _spans(numbers, len(rows)), strict=True)
    logits = np.concatenate([row.take(ids[span], mode="clip") for row, span in lines])
    above = np.flatnonzero((logits > floors[numbers, None]) & (ids < length))

    numbers = numbers.take(above // ids.shape[1])
    order = above.take(np.lexsort((ids.take(above), -logits.take(above), numbers)))
    ids = ids.take(order)
    logits = logits.take(order)
    return [
        Shortlist(ids[span], logits[span], floor) if floor < math.inf else None
        for span, floor in zip(_spans(numbers, len(rows)), floors.tolist(), strict=True)
    ]


def _floors(peaks: Logits, size: int) -> Logits:
    """Returns for each row a value that about `size` are above, or +inf if it has NaN or +inf."""
    coarse = np.maximum.reduce(peaks.reshape(len(peaks), _COARSE_FOLDS, -1), axis=1)
    rank = coarse.shape[1] - size - 1
    coarse.partition(rank)  # NaN goes to the end
    is_sound = np.maximum.reduce(coarse[:, rank:], axis=1) < np.inf
    return np.where(is_sound, coarse[:, rank], np.float32(np.inf))


def _spans(numbers: Ids, count: int) -> list[slice]:
    """Returns where each number below `count` stands in an ascending array."""
    starts = numbers.searchsorted(np.arange(count + 1)).tolist()
    return [slice(start, end) for start, end in pairwise(starts)]

"""Finds the shortlists of several rows of logits."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from logitsmith.arrays import Logits
from logitsmith.sampling.shortlist import (
    Columns,
    Shortlist,
    best_columns,
    fold_length,
    is_worth_folding,
    likeliest,
)
from logitsmith.sampling.together import FEWEST_ROWS


def shortlists(rows: Sequence[Logits], size: int) -> Sequence[Shortlist | None]:
    """Returns just what `likeliest` would for each of some rows that are equally long."""
    length = len(rows[0])
    if len(rows) >= FEWEST_ROWS and is_worth_folding(length, size):
        found = [columns for row in rows if (columns := best_columns(row, size))]
        if len(found) == len(rows):
            return _ranked_together(found, length)
    return [likeliest(row, size) for row in rows]


def _ranked_together(found: Sequence[Columns], length: int) -> list[Shortlist]:
    """Sets all rows' columns side by side, and sorts what is above the floors by row and logit."""
    numbers = np.concatenate([columns.numbers for columns in found])
    logits = np.concatenate([columns.logits for columns in found], axis=1)
    floors = [columns.floor for columns in found]
    counts = [len(columns.numbers) for columns in found]
    owners = np.arange(len(found), dtype=np.uint16).repeat(counts)  # a small type sorts quickest

    above = np.flatnonzero(logits > np.array(floors, np.float32).take(owners))
    folds, places = np.divmod(above, len(numbers))
    ids = folds * fold_length(length) + numbers.take(places)
    logits = logits.take(above)
    owners = owners.take(places)

    order = np.lexsort((-logits, owners))  # it is stable, and a row's ids are ascending so far
    ids = ids.take(order)
    logits = logits.take(order)
    starts = owners.take(order).searchsorted(np.arange(len(found) + 1)).tolist()
    return [
        Shortlist(ids[start:end], logits[start:end], floor)
        for (start, end), floor in zip(pairwise(starts), floors, strict=True)
    ]

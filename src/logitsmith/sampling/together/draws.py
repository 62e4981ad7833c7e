"""Draws a token for each of several rows, under the samplers that most requests use."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitsmith.arrays import Ids, Logits, Mask
from logitsmith.sampling.candidates import Candidates
from logitsmith.sampling.draw import BLOCK, uniforms_for, waits_from


class Cuts(NamedTuple):
    """Top-k, top-p, min-p and a temperature, in that order. The defaults have no effect."""

    top_k: float = math.inf
    top_p: float = math.inf
    log_min_p: float = -math.inf
    scale: float = 1.0  # one over the temperature


class Entrant(NamedTuple):
    """A row's ranked candidates, among which is every token that its cuts could keep."""

    candidates: Candidates
    cuts: Cuts
    random: np.random.Generator


def draws(entrants: Sequence[Entrant], vocabulary_size: int) -> list[int]:
    """Returns the token that each one's own chain would draw."""
    given = [entrant.candidates for entrant in entrants]
    lengths = np.array([len(candidates.logits) for candidates in given])
    ranks = np.arange(lengths.max())
    is_given = ranks < lengths[:, None]
    logits = np.full(is_given.shape, -np.inf, np.float32)
    logits[is_given] = np.concatenate([candidates.logits for candidates in given])
    ids = np.zeros(is_given.shape, np.intp)
    ids[is_given] = np.concatenate([candidates.ids for candidates in given])

    cuts = np.array([entrant.cuts for entrant in entrants])
    top_k, top_p, log_min_p, scale = cuts.T[:, :, None]  # a column each
    logits[ranks >= top_k] = -np.inf
    is_kept = _in_nucleus(logits, top_p)
    is_kept &= logits >= (logits[:, :1] + log_min_p).astype(np.float32)
    logits *= scale.astype(np.float32)
    weights = np.exp(logits - logits[:, :1]) * is_kept

    uniforms = np.empty((len(entrants), uniforms_for(vocabulary_size)))
    for entrant, own in zip(entrants, uniforms, strict=True):
        entrant.random.random(out=own)
    most_kept = np.count_nonzero(weights.any(axis=0))  # the cuts keep the beginning of each row
    return _winners(ids[:, :most_kept], weights[:, :most_kept], uniforms)


def _in_nucleus(logits: Logits, top_p: NDArray[np.float64]) -> Mask:
    """A token is in it if those before it have less than `top_p` of the mass."""
    mass = np.exp(logits - logits[:, :1], dtype=np.float64).cumsum(axis=1)
    is_kept = np.ones(logits.shape, np.bool_)
    is_kept[:, 1:] = mass[:, :-1] < top_p * mass[:, -1:]
    return is_kept


def _winners(ids: Ids, weights: Logits, uniforms: NDArray[np.float64]) -> list[int]:
    """Runs the two races of `draw` in each row."""
    rows = np.arange(len(ids))
    starts = uniforms.shape[1] * rows[:, None]
    blocks, places = np.divmod(ids, BLOCK)
    keys = (starts + BLOCK + blocks).ravel()  # where a block's number is
    sums = np.bincount(keys, weights.ravel())
    speeds = (sums.take(keys) / waits_from(uniforms.take(keys))).reshape(ids.shape)
    weights[blocks != blocks[rows, speeds.argmax(axis=1), None]] = 0
    speeds = weights / waits_from(uniforms.take(starts + places))
    winners: list[int] = ids[rows, speeds.argmax(axis=1)].tolist()
    return winners

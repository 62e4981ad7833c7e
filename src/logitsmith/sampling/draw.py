"""Draws one token in proportion to its probability."""

import numpy as np
from numpy.typing import NDArray

from logitsmith.arrays import Logits

_BLOCK = 256


def draw(logits: Logits, random: np.random.Generator, vocabulary_size: int) -> int:
    """A position in `logits`. An exponential race picks a block, and another picks within it.

    That is exact, needs no cumulative sum, and unlike one it seldom changes its pick when
    batching perturbs the logits.
    """
    # The same amount at every step, so that a seed's later draws do not depend on the survivors.
    clocks = random.standard_exponential(_BLOCK + vocabulary_size // _BLOCK + 1)
    if len(logits) == 1:
        return 0
    clocks += 1e-300
    start = _BLOCK * _winning_block(logits, clocks[_BLOCK:]) if len(logits) > _BLOCK else 0
    block = logits[start : start + _BLOCK]
    return start + int((np.exp(block - block[block.argmax()]) / clocks[: len(block)]).argmax())


def _winning_block(logits: Logits, clocks: NDArray[np.float64]) -> int:
    """Sums only the blocks that could win: a sum is 1 to `_BLOCK` times its largest term."""
    count = len(logits) // _BLOCK
    blocks, rest = logits[: count * _BLOCK].reshape(count, _BLOCK), logits[count * _BLOCK :]
    peaks = blocks.max(axis=1)
    peak = rest.max(initial=peaks.max())
    least = np.exp(peaks - peak) / clocks[:count]
    (rivals,) = (least * _BLOCK >= least.max()).nonzero()
    scores = np.exp(blocks[rivals] - peak).sum(axis=1) / clocks[rivals]
    if np.exp(rest - peak).sum() / clocks[count] > scores.max():
        return count
    return int(rivals[scores.argmax()])

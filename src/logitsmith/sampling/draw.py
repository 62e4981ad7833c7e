"""Draws one token in proportion to its probability."""

import numpy as np
from numpy.typing import NDArray

from logitsmith.arrays import Logits
from logitsmith.sampling.candidates import Candidates

BLOCK = 256  # ids
_LEAST_WAIT = 1e-300  # so that none is 0


def draw(candidates: Candidates, random: np.random.Generator, vocabulary_size: int) -> int:
    """Returns a position among the candidates, drawn by an exponential race.

    Each contestant waits a random time, divided by its weight, and the first to finish wins. One
    race picks a block of ids, and another picks within it. That is exact, needs no cumulative sum,
    and unlike one it seldom changes its pick when batching perturbs the logits. The times go by
    id, so the pick is the same from a whole row and from a shortlist.
    """
    uniforms = random.random(uniforms_for(vocabulary_size))
    logits = candidates.logits
    if len(logits) == 1:
        return 0
    waits = waits_from(uniforms)
    if candidates.ids is not None:
        weights = np.exp(logits - np.float32(candidates.peak()))
        blocks, places = np.divmod(candidates.ids, BLOCK)
        sums = np.bincount(blocks, weights)
        winner = (sums / waits[BLOCK : BLOCK + len(sums)]).argmax()
        weights[blocks != winner] = 0
        return int((weights / waits.take(places)).argmax())
    start = 0
    if len(logits) > BLOCK:
        start = BLOCK * _winning_block(logits, waits[BLOCK:])
    block = logits[start : start + BLOCK]
    weights = np.exp(block - block[block.argmax()])
    return start + int((weights / waits[: len(block)]).argmax())


def waits_from(uniforms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Turns uniform numbers into exponential ones. Those cost more, so a batch makes only a few."""
    return _LEAST_WAIT - np.log(1 - uniforms)


def uniforms_for(vocabulary_size: int) -> int:
    """Returns how many random numbers a draw takes: one for each place in a block, and each block.

    It is the same at every step, so that a seed's later draws do not depend on the survivors.
    """
    return BLOCK + vocabulary_size // BLOCK + 1


def _winning_block(logits: Logits, waits: NDArray[np.float64]) -> int:
    """Returns the index of the block that wins the race. The last block may be short.

    Only the blocks that could win are summed: a sum is 1 to `BLOCK` times its largest term.
    """
    count = len(logits) // BLOCK
    blocks = logits[: count * BLOCK].reshape(count, BLOCK)
    rest = logits[count * BLOCK :]
    peaks = blocks.max(axis=1)
    peak = rest.max(initial=peaks.max())
    least_scores = np.exp(peaks - peak) / waits[:count]
    rivals = (least_scores * BLOCK >= least_scores.max()).nonzero()[0]
    scores = np.exp(blocks[rivals] - peak).sum(axis=1) / waits[rivals]
    if np.exp(rest - peak).sum() / waits[count] > scores.max():
        return count
    return int(rivals[scores.argmax()])

"""Draws one token in proportion to its probability."""

import numpy as np

from logitsmith.sampling.candidates import Candidates

_BLOCK = 512


def draw(c: Candidates, random: np.random.Generator, vocabulary_size: int) -> tuple[int, float]:
    """The token and its probability. The candidates' logits are used up.

    An exponential race picks a block, and another picks within it. That is exact, needs no
    cumulative sum, and unlike one it seldom changes its pick when batching perturbs the logits.
    """
    # The same amount at every step, so that a seed's later draws do not depend on the survivors.
    clocks = random.standard_exponential(_BLOCK + vocabulary_size // _BLOCK + 1) + 1e-300
    if len(c) == 1:
        return c.id_at(0), 1.0
    weights = c.logits
    weights -= weights.max()
    np.exp(weights, out=weights)
    whole = len(weights) - len(weights) % _BLOCK
    if not whole:
        position = int((weights / clocks[: len(weights)]).argmax())
        return c.id_at(position), float(weights[position] / weights.sum())
    sums = np.append(np.einsum("ij->i", weights[:whole].reshape(-1, _BLOCK)), weights[whole:].sum())
    start = _BLOCK * int((sums / clocks[_BLOCK : _BLOCK + len(sums)]).argmax())
    block = weights[start : start + _BLOCK]
    position = start + int((block / clocks[: len(block)]).argmax())
    return c.id_at(position), float(weights[position] / sums.sum())

"""Finds the tokens that would extend a repetition, for the DRY sampler."""

import numpy as np

from logitsmith.arrays import Ids
from logitsmith.vocab.table import TokenTable


def repeat_lengths(
    tokens: Ids, breakers: list[bytes], vocabulary: TokenTable, longest: int
) -> dict[int, int]:
    """For each token, the longest suffix of `tokens` that it has followed before."""
    lengths: dict[int, int] = {}
    followers = np.arange(1, len(tokens))  # the positions at which the suffix ended before
    for length in range(1, min(longest, len(tokens) - 1) + 1):
        followers = followers[followers >= length]
        followers = followers[tokens[followers - length] == tokens[-length]]
        if not len(followers) or _ends_breaker(
            tokens[: len(tokens) - length + 1], breakers, vocabulary
        ):
            break
        lengths.update(dict.fromkeys(tokens[followers].tolist(), length))
    pieces = vocabulary.pieces
    return {i: n for i, n in lengths.items() if not any(b in pieces[i] for b in breakers)}


def _ends_breaker(tokens: Ids, breakers: list[bytes], vocabulary: TokenTable) -> bool:
    """Whether a breaker ends within the last token. It may have begun in earlier ones."""
    last = len(vocabulary.pieces[tokens[-1]])
    text = vocabulary.join(tokens[-max(map(len, breakers), default=1) :].tolist())
    return any(breaker in text[-(last + len(breaker) - 1) :] for breaker in breakers)

"""Finds the tokens that would extend a repetition, for the DRY sampler."""

import re
from bisect import bisect_left
from itertools import accumulate

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from logitsmith.arrays import Ids
from logitsmith.vocab.table import TokenTable

_MOST_OCCURRENCES = 4096  # of the last token; the latest are compared


def repeat_lengths(
    tokens: Ids, breakers: list[bytes], vocabulary: TokenTable, longest: int
) -> dict[int, int]:
    """For each token, the longest suffix of `tokens` that it has followed before."""
    ends = np.flatnonzero(tokens[:-1] == tokens[-1:])[-_MOST_OCCURRENCES:]
    if not len(ends) or not (longest := _since_breaker(tokens, breakers, vocabulary, longest)):
        return {}
    # Row n is the tokens up to position n, latest first, and then -1 for what came before.
    padded = np.concatenate([tokens[::-1], np.full(longest - 1, -1)], dtype=np.int32)
    rows = sliding_window_view(padded, longest)[::-1]
    differs = rows[ends] != rows[-1]
    lengths = np.where(differs.any(axis=1), differs.argmax(axis=1), longest)
    order = lengths.argsort()  # so that a token's longest comes last
    found = dict(zip(tokens[ends + 1][order].tolist(), lengths[order].tolist(), strict=True))
    holds_breaker = re.compile(b"|".join(map(re.escape, breakers)) or b"(?!)").search
    return {i: n for i, n in found.items() if not holds_breaker(vocabulary.pieces[i])}


def _since_breaker(tokens: Ids, breakers: list[bytes], vocabulary: TokenTable, most: int) -> int:
    """How many tokens follow the one in which the last breaker ends, up to `most`."""
    recent = tokens[-(most + max(map(len, breakers), default=0)) :].tolist()
    pieces = [vocabulary.pieces[token] for token in recent]
    text = b"".join(pieces)
    ends = [at + len(breaker) for breaker in breakers if (at := text.rfind(breaker)) >= 0]
    last = bisect_left(list(accumulate(map(len, pieces))), max(ends)) if ends else -1
    return min(most, len(recent) - 1 - last)

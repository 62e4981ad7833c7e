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
    """Returns for each token the length of the longest suffix of `tokens` that it has followed.

    A suffix has at most `longest` tokens, and does not reach back past a breaker.
    """
    # An earlier copy of a suffix ends where the last token occurred before.
    ends = np.flatnonzero(tokens[:-1] == tokens[-1:])[-_MOST_OCCURRENCES:]
    if len(ends) == 0:
        return {}
    longest = _since_breaker(tokens, breakers, vocabulary, longest)
    if longest == 0:
        return {}
    # Row n is the tokens up to position n, latest first, and then -1 for what came before.
    padded = np.concatenate([tokens[::-1], np.full(longest - 1, -1)], dtype=np.int32)
    rows = sliding_window_view(padded, longest)[::-1]
    differs = rows[ends] != rows[-1]
    lengths = np.where(differs.any(axis=1), differs.argmax(axis=1), longest)
    order = lengths.argsort()  # so that a token's longest comes last
    followers = tokens[ends + 1][order].tolist()
    found = dict(zip(followers, lengths[order].tolist(), strict=True))
    any_breaker = re.compile(b"|".join(map(re.escape, breakers)) or b"(?!)")
    return {
        token: length
        for token, length in found.items()
        if not any_breaker.search(vocabulary.pieces[token])
    }


def _since_breaker(tokens: Ids, breakers: list[bytes], vocabulary: TokenTable, most: int) -> int:
    """Returns how many tokens follow the one in which the last breaker ends, up to `most`."""
    longest_breaker = max(map(len, breakers), default=0)
    recent = tokens[-(most + longest_breaker) :].tolist()
    pieces = [vocabulary.pieces[token] for token in recent]
    text = b"".join(pieces)
    breaker_ends = []
    for breaker in breakers:
        start = text.rfind(breaker)
        if start >= 0:
            breaker_ends.append(start + len(breaker))
    if not breaker_ends:
        return min(most, len(recent))
    token_ends = list(accumulate(map(len, pieces)))
    breaking_token = bisect_left(token_ends, max(breaker_ends))
    return min(most, len(recent) - 1 - breaking_token)

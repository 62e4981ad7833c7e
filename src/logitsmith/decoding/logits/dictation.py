"""Chooses the tokens for a text that a rule writes."""

from collections.abc import Container

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.checking.rewrite import END
from logitsmith.vocab.table import TokenTable

_AHEAD = 64  # bytes that are enough to tell how the tokenizer would begin a text


def is_firm(unwritten: bytes) -> bool:
    """Whether the bytes that a rule has yet to write are text.

    A last space or the end only narrow the model's own choice.
    """
    return bool(unwritten.rstrip(b" " + END))


def next_tokens(
    unwritten: bytes, logits: Logits, markers: Container[int], table: TokenTable
) -> Ids:
    """Returns the tokens that may go on with the `unwritten` bytes, of those that `logits` leave.

    A text gets one: as the tokenizer would cut it, or failing that the longest. A space at its end
    is left to the model's next token, since models write a space together with the word after it.
    """
    if not is_firm(unwritten):
        ids = table.ends if unwritten.endswith(END) else table.starting_with(b" ")
        return ids[logits[ids] > -np.inf]
    text = unwritten.rstrip(b" " + END)[: max(_AHEAD, table.longest_piece)]
    fitting = [
        token
        for length in range(len(text), 0, -1)
        for token in table.ids_of(text[:length])
        if logits[token] > -np.inf and (token in markers or token not in table.end_ids)
    ]
    usual = table.encode(text.decode(errors="ignore"))[:1]
    fitting.sort(key=lambda token: (token not in table.control_ids, token not in usual))
    return np.array(fitting[:1], np.intp)

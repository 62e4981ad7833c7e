"""Log-probabilities of generated tokens and of an echoed prompt."""

from collections.abc import Sequence
from dataclasses import replace

from logitsmith.api.replies import Logprob
from logitsmith.arrays import Logits
from logitsmith.decoding.screen import Filter
from logitsmith.sampling.candidates import log_sum_exp, top_positions
from logitsmith.text import utf8
from logitsmith.vocab.table import TokenTable


def measure(
    logits: Logits, token: int, alternatives: int, vocabulary: TokenTable, offset: int
) -> Logprob:
    """Returns the token's log-probability, with that many of the likeliest `alternatives`."""
    total = log_sum_exp(logits)
    pieces = vocabulary.pieces

    def value(i: int) -> float:
        return min(0.0, float(logits[i]) - total)

    best = top_positions(logits[: len(pieces)], alternatives).tolist() if alternatives else []
    top = tuple(Logprob(i, pieces[i], value(i), offset=offset) for i in best)
    return Logprob(token, pieces[token], value(token), top, offset)


def screened(logprob: Logprob, may_show: Filter) -> Logprob:
    """Returns it without the alternatives that a client may not see. The token itself stays."""
    shown = (o for o in logprob.top if o.bytes == logprob.bytes or may_show(o.bytes, o.id))
    return replace(logprob, top=tuple(shown))


def offsets(ids: Sequence[int], text: str, vocabulary: TokenTable) -> list[int]:
    """Where each token begins in `text`, which lacks any BOS or dummy prefix that they have."""
    starts = []
    length = 0
    pending = b""
    for token in ids:
        starts.append(length)
        whole, pending = utf8.split(pending + vocabulary.pieces[token], "replace")
        length += len(whole)
    surplus = max(0, length - len(text))
    return [max(0, start - surplus) for start in starts]

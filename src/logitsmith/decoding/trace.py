"""What the playground shows of a reply: each token's rivals, and what was taken back before it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from logitsmith.arrays import Logits
from logitsmith.matching.match import Entry
from logitsmith.sampling.candidates import log_sum_exp, top_positions

_RIVALS = 5


class Odds(NamedTuple):
    id: int
    before: float  # the model's probability
    after: float  # that under the rules


class Undone(NamedTuple):
    text: str
    cause: Entry | None  # None for a dead end


@dataclass(slots=True)
class Step:
    """One place of a reply."""

    undone: list[Undone] = field(default_factory=list)
    token: int | None = None
    text: str = ""  # the characters that the token finished
    odds: list[Odds] = field(default_factory=list)


def odds_of(token: int, raw: Logits, ruled: Logits) -> list[Odds]:
    """For the token, and the likeliest ones before and after the rules."""
    rivals = [top_positions(logits[: len(ruled)], _RIVALS).tolist() for logits in (raw, ruled)]
    raw_total, ruled_total = log_sum_exp(raw), log_sum_exp(ruled)
    return [
        Odds(i, math.exp(float(raw[i]) - raw_total), math.exp(float(ruled[i]) - ruled_total))
        for i in dict.fromkeys([*rivals[0], *rivals[1], token])
    ]

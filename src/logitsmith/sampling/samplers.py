"""Every sampler: its fields, its step, and its place in the default order.

To add one, give it fields in `Settings`, a function, and a line in `STEPS`.
"""

import math
from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from logitsmith.sampling.candidates import Candidates, log_sum_exp
from logitsmith.sampling.history import History
from logitsmith.sampling.repeats import repeat_lengths

GREEDY_BELOW = 1e-6  # a temperature; smaller ones would overflow float32

Fraction = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, le=100)]
Count = Annotated[int, Field(ge=-1, le=1 << 31)]
Breaker = Annotated[str, Field(max_length=64)]


class Settings(BaseModel):
    """The samplers' fields. The defaults are OpenAI's: temperature 1 and everything else off."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    temperature: Amount = 1
    dynatemp_range: Amount = 0
    dynatemp_exponent: Amount = 1
    top_k: Count = 0
    top_p: Fraction = 1
    min_p: Fraction = 0
    top_a: Fraction = 0
    typical_p: Fraction = 1
    tfs_z: Fraction = 1
    top_n_sigma: float = Field(0, ge=-1, le=100)
    xtc_probability: Fraction = 0
    xtc_threshold: Fraction = 0.1
    smoothing_factor: Amount = 0
    smoothing_curve: float = Field(1, ge=1, le=10)
    adaptive_target: float = Field(-1, ge=-1, le=1)  # off while it is negative
    adaptive_decay: float = Field(0.9, ge=0, le=0.99)
    min_keep: int = Field(0, ge=0, le=1 << 31)
    repeat_penalty: float = Field(1, ge=0.01, le=100)
    repeat_last_n: Count = 64
    frequency_penalty: float = Field(0, ge=-2, le=2)
    presence_penalty: float = Field(0, ge=-2, le=2)
    dry_multiplier: Amount = 0
    dry_base: float = Field(1.75, ge=1, le=100)
    dry_allowed_length: int = Field(2, ge=0, le=256)
    dry_penalty_last_n: Count = -1
    dry_sequence_breakers: tuple[Breaker, ...] = Field(("\n", ":", '"', "*"), max_length=256)
    mirostat: int = Field(0, ge=0, le=2)
    mirostat_tau: Amount = 5
    mirostat_eta: Fraction = 0.1


def penalties(c: Candidates, s: Settings, history: History) -> Candidates:
    """Lowers tokens that were used before: CTRL's repeat penalty, and OpenAI's two penalties."""
    if s.repeat_penalty != 1:
        seen, _ = c.locate(np.unique(history.last(s.repeat_last_n)))
        z = c.logits[seen]
        c.ranked = False
        c.logits[seen] = np.where(z > 0, z / s.repeat_penalty, z * s.repeat_penalty)
    if s.frequency_penalty or s.presence_penalty:
        ids, counts = np.unique(history.generated, return_counts=True)
        c.subtract(ids, counts * s.frequency_penalty + s.presence_penalty)
    return c


def dry(c: Candidates, s: Settings, history: History) -> Candidates:
    """Lowers tokens that would extend a repetition, the more the longer it is ("DRY")."""
    steepest = int(min(512, math.log(1e30) / math.log(s.dry_base + 1e-9)))  # stays within float32
    breakers = [breaker.encode() for breaker in s.dry_sequence_breakers if breaker]
    tokens = history.last(s.dry_penalty_last_n)
    lengths = repeat_lengths(tokens, breakers, history.vocabulary, s.dry_allowed_length + steepest)
    ids = sorted(token for token, length in lengths.items() if length >= s.dry_allowed_length)
    excess = np.array([lengths[token] - s.dry_allowed_length for token in ids], np.float64)
    c.subtract(np.array(ids, np.intp), s.dry_multiplier * s.dry_base**excess)
    return c


def top_n_sigma(c: Candidates, s: Settings, history: History) -> Candidates:
    """Keeps the logits within `top_n_sigma` standard deviations of the best."""
    z = c.logits[c.logits > -np.inf]
    return c.at_least(float(z.max()) - s.top_n_sigma * float(z.std(dtype=np.float64)), s.min_keep)


def top_k(c: Candidates, s: Settings, history: History) -> Candidates:
    """Keeps the `top_k` likeliest tokens."""
    return c.top(max(s.top_k, s.min_keep))


def tfs_z(c: Candidates, s: Settings, history: History) -> Candidates:
    """Cuts the tail where the sorted probabilities flatten out (tail-free sampling)."""
    ranked = -np.sort(-np.exp(c.finite().log_probabilities()))
    curvature = np.abs(np.diff(ranked, 2))
    if not curvature.any():
        return c
    count = np.searchsorted(np.cumsum(curvature), s.tfs_z * curvature.sum(), side="right")
    return c.top(max(int(count), s.min_keep, 1))


def typical_p(c: Candidates, s: Settings, history: History) -> Candidates:
    """Keeps `typical_p` of the mass, of the tokens whose surprise is nearest to the entropy."""
    c = c.finite()
    log_p = c.log_probabilities()
    p = np.exp(log_p)
    order = np.argsort(np.abs(-log_p + (p * log_p).sum()))
    count = np.searchsorted(np.cumsum(p[order]), s.typical_p, side="right") + 1
    return c.take(np.sort(order[: max(int(count), s.min_keep)]))


def top_p(c: Candidates, s: Settings, history: History) -> Candidates:
    """Keeps the likeliest tokens that make up `top_p` of the mass (nucleus sampling)."""
    head = c if c.ranked else c.top(max(256, s.min_keep))
    mass = np.exp(head.logits - head.logits[0], dtype=np.float64).cumsum()
    total = mass[-1] if head is c else math.exp(log_sum_exp(c.logits) - head.peak())
    if mass[-1] >= s.top_p * total or len(head) == len(c):
        return head.top(max(int(mass.searchsorted(s.top_p * total)) + 1, s.min_keep))
    ranked = np.sort(c.logits)[::-1]  # a flat distribution: sorting values alone is far cheaper
    last = np.searchsorted(np.cumsum(np.exp(ranked - ranked[0]), dtype=np.float64), s.top_p * total)
    return c.at_least(float(ranked[min(int(last), len(ranked) - 1)]), s.min_keep)


def min_p(c: Candidates, s: Settings, history: History) -> Candidates:
    """Keeps the tokens that are at least `min_p` times as likely as the best."""
    return c.at_least(c.peak() + math.log(s.min_p), s.min_keep)


def top_a(c: Candidates, s: Settings, history: History) -> Candidates:
    """Keeps the tokens whose probability is at least `top_a` times the square of the best's."""
    log_best = min(0.0, c.peak() - log_sum_exp(c.logits))
    return c.at_least(c.peak() + log_best + math.log(s.top_a), s.min_keep)


def xtc(c: Candidates, s: Settings, history: History) -> Candidates:
    """Excludes top choices: at times, all tokens above `xtc_threshold` but the least likely."""
    if history.coin is None:
        history.coin = history.random.random()
    if history.coin >= s.xtc_probability:
        return c
    c = c.finite()
    likely = np.flatnonzero(np.exp(c.log_probabilities()) >= s.xtc_threshold)
    dropped = likely[np.argsort(-c.logits[likely], kind="stable")[:-1]]
    kept = np.delete(np.arange(len(c)), dropped)
    return c if len(kept) < s.min_keep else c.take(kept)


def temperature(c: Candidates, s: Settings, history: History) -> Candidates:
    """Divides the logits. With `dynatemp_range`, the divisor grows with the entropy."""
    value = s.temperature
    if s.dynatemp_range and len(c := c.finite()) > 1:
        low, high = max(0, value - s.dynatemp_range), value + s.dynatemp_range
        log_p = c.log_probabilities()
        entropy = max(0.0, -float((np.exp(log_p) * log_p).sum()))
        value = low + (high - low) * min(1, entropy / math.log(len(c))) ** s.dynatemp_exponent
    if value < GREEDY_BELOW:
        return c.best()
    if value < 0.01:  # the product could overflow
        c = c.at_least(c.peak() - 2, 1)
        c.logits -= c.peak()
    c.logits *= 1 / value
    return c


def smoothing(c: Candidates, s: Settings, history: History) -> Candidates:
    """Brings near rivals closer to the best, and pushes the rest away (quadratic sampling).

    A logit's gap to the best becomes `smoothing_factor` times its square. `smoothing_curve` trades
    some of the square for the cube, by text-generation-webui's formula.
    """
    peak = c.peak()
    c = c.at_least(peak - 1e4, 1)  # the cube of a wider gap could overflow
    gap, cubic = peak - c.logits, (s.smoothing_curve - 1) / 2
    c.logits = peak - s.smoothing_factor * gap * gap * (1 - cubic + cubic * gap)
    return c


def adaptive_p(c: Candidates, s: Settings, history: History) -> Candidates:
    """Favours the tokens whose probability is near `adaptive_target`, as llama.cpp's does.

    `history.mu` is the running mean of the probabilities of the tokens drawn. Where it is above the
    target, the aim is that much below. The result has the positions of `c`, which is unchanged.
    """
    aim = min(max(2 * s.adaptive_target - history.mu, 0), 1)
    distance = np.abs(np.exp(c.log_probabilities()) - aim) / 0.3
    logits = np.where(c.logits > -np.inf, -10 * distance**2 / (1 + distance), -np.inf)
    return Candidates(logits.astype(np.float32), c.ids)


def mirostat(c: Candidates, s: Settings, history: History) -> Candidates:
    """Cuts the tokens whose surprise is above `history.mu`. Version 1 estimates their number."""
    if s.mirostat == 2:
        return c.at_least(log_sum_exp(c.logits) - history.mu * math.log(2), s.min_keep)
    head = c.top(100).logits.astype(np.float64)
    if len(head) < 2 or head[0] == head[-1]:
        return c
    spacing = np.diff(np.log(np.arange(1, len(head) + 1)))
    zipf = float((spacing * -np.diff(head)).sum() / (spacing**2).sum())
    excess, log_size = zipf - 1, math.log(len(history.vocabulary))
    scale = excess / -math.expm1(-excess * log_size) if excess else 1 / log_size
    log_k = (math.log(scale) + history.mu * math.log(2)) / zipf
    return c if log_k >= log_size else c.top(max(int(math.exp(log_k)), s.min_keep, 1))


Apply = Callable[[Candidates, Settings, History], Candidates]


class Step(NamedTuple):
    """A sampler, and the test of whether a request's settings turn it on."""

    apply: Apply
    is_on: Callable[[Settings], object]
    truncates: bool = True  # mirostat replaces these
    follows: str | None = None  # if `samplers` lists that step but not this one, it runs there


STEPS = {
    "penalties": Step(
        penalties,
        lambda s: s.repeat_penalty != 1 or s.frequency_penalty or s.presence_penalty,
        truncates=False,
    ),
    "dry": Step(dry, lambda s: s.dry_multiplier, truncates=False),
    "top_n_sigma": Step(top_n_sigma, lambda s: s.top_n_sigma > 0),
    "top_k": Step(top_k, lambda s: s.top_k > 0),
    "tfs_z": Step(tfs_z, lambda s: s.tfs_z < 1),
    "typical_p": Step(typical_p, lambda s: s.typical_p < 1),
    "top_p": Step(top_p, lambda s: s.top_p < 1),
    "min_p": Step(min_p, lambda s: s.min_p),
    "top_a": Step(top_a, lambda s: s.top_a, follows="min_p"),
    "xtc": Step(xtc, lambda s: s.xtc_probability),
    "temperature": Step(
        temperature, lambda s: s.temperature != 1 or s.dynatemp_range, truncates=False
    ),
    "smoothing": Step(
        smoothing, lambda s: s.smoothing_factor, truncates=False, follows="temperature"
    ),
    "adaptive_p": Step(adaptive_p, lambda s: s.adaptive_target >= 0),
}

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
COLD = 0.01  # a temperature; below it, dividing a large logit could overflow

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


def penalties(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Lowers tokens that were used before: CTRL's repeat penalty, and OpenAI's two penalties."""
    if settings.repeat_penalty != 1:
        seen, _ = candidates.locate(np.unique(history.last(settings.repeat_last_n)))
        logits = candidates.logits[seen]
        candidates.ranked = False
        penalty = settings.repeat_penalty
        candidates.logits[seen] = np.where(logits > 0, logits / penalty, logits * penalty)
    if settings.frequency_penalty or settings.presence_penalty:
        ids, counts = np.unique(history.generated, return_counts=True)
        candidates.subtract(ids, counts * settings.frequency_penalty + settings.presence_penalty)
    return candidates


def dry(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Lowers tokens that would extend a repetition, the more the longer it is ("DRY")."""
    # With a larger exponent, the penalty would overflow float32.
    most_excess = int(min(512, math.log(1e30) / math.log(settings.dry_base + 1e-9)))
    allowed = settings.dry_allowed_length
    breakers = [breaker.encode() for breaker in settings.dry_sequence_breakers if breaker]
    tokens = history.last(settings.dry_penalty_last_n)
    lengths = repeat_lengths(tokens, breakers, history.vocabulary, allowed + most_excess)
    ids = sorted(token for token, length in lengths.items() if length >= allowed)
    excess = np.array([lengths[token] - allowed for token in ids], np.float64)
    candidates.subtract(np.array(ids, np.intp), settings.dry_multiplier * settings.dry_base**excess)
    return candidates


def top_n_sigma(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Keeps the logits within `top_n_sigma` standard deviations of the best."""
    logits = candidates.logits[candidates.logits > -np.inf]
    deviation = float(logits.std(dtype=np.float64))
    threshold = float(logits.max()) - settings.top_n_sigma * deviation
    return candidates.at_least(threshold, settings.min_keep)


def top_k(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Keeps the `top_k` likeliest tokens."""
    return candidates.top(max(settings.top_k, settings.min_keep))


def tfs_z(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Cuts the tail where the sorted probabilities flatten out (tail-free sampling)."""
    probabilities = np.exp(candidates.finite().log_probabilities())
    ranked = -np.sort(-probabilities)  # the largest first
    curvature = np.abs(np.diff(ranked, 2))
    if not curvature.any():
        return candidates
    count = np.searchsorted(np.cumsum(curvature), settings.tfs_z * curvature.sum(), side="right")
    return candidates.top(max(int(count), settings.min_keep, 1))


def typical_p(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Keeps `typical_p` of the mass, of the tokens whose surprise is nearest to the entropy."""
    candidates = candidates.finite()
    log_p = candidates.log_probabilities()
    probabilities = np.exp(log_p)
    entropy = -(probabilities * log_p).sum()
    order = np.argsort(np.abs(-log_p - entropy))
    count = np.searchsorted(np.cumsum(probabilities[order]), settings.typical_p, side="right") + 1
    return candidates.take(np.sort(order[: max(int(count), settings.min_keep)]))


def top_p(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Keeps the likeliest tokens that make up `top_p` of the mass (nucleus sampling)."""
    # The best few hundred nearly always have enough of the mass, so only they are sorted.
    head = candidates if candidates.ranked else candidates.top(max(256, settings.min_keep))
    mass = np.exp(head.logits - head.logits[0], dtype=np.float64).cumsum()
    total = mass[-1]
    if head is not candidates:
        total = math.exp(log_sum_exp(candidates.logits) - head.peak())
    wanted = settings.top_p * total
    if mass[-1] >= wanted or len(head) == len(candidates):
        count = int(mass.searchsorted(wanted)) + 1
        return head.top(max(count, settings.min_keep))
    # The distribution is flat. Sorting its values alone, without their ids, is far cheaper.
    ranked = np.sort(candidates.logits)[::-1]
    mass = np.cumsum(np.exp(ranked - ranked[0]), dtype=np.float64)
    last = min(int(mass.searchsorted(wanted)), len(ranked) - 1)
    return candidates.at_least(float(ranked[last]), settings.min_keep)


def min_p(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Keeps the tokens that are at least `min_p` times as likely as the best."""
    return candidates.at_least(candidates.peak() + math.log(settings.min_p), settings.min_keep)


def top_a(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Keeps the tokens whose probability is at least `top_a` times the square of the best's."""
    log_best = min(0.0, candidates.peak() - log_sum_exp(candidates.logits))
    threshold = candidates.peak() + log_best + math.log(settings.top_a)
    return candidates.at_least(threshold, settings.min_keep)


def xtc(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Excludes top choices: at times, all tokens above `xtc_threshold` but the least likely."""
    if history.coin is None:
        history.coin = history.random.random()
    if history.coin >= settings.xtc_probability:
        return candidates
    candidates = candidates.finite()
    likely = np.flatnonzero(np.exp(candidates.log_probabilities()) >= settings.xtc_threshold)
    dropped = likely[np.argsort(-candidates.logits[likely], kind="stable")[:-1]]
    kept = np.delete(np.arange(len(candidates)), dropped)
    return candidates if len(kept) < settings.min_keep else candidates.take(kept)


def temperature(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Divides the logits. With `dynatemp_range`, the divisor grows with the entropy."""
    value = settings.temperature
    if settings.dynatemp_range:
        candidates = candidates.finite()
        if len(candidates) > 1:
            value = _dynamic_temperature(candidates, settings)
    if value < GREEDY_BELOW:
        return candidates.best()
    if value < COLD:
        candidates = candidates.at_least(candidates.peak() - 2, 1)
        candidates.logits -= candidates.peak()
    candidates.logits *= 1 / value
    return candidates


def _dynamic_temperature(candidates: Candidates, settings: Settings) -> float:
    """Returns a temperature within the range, by the entropy as a share of the most possible."""
    low = max(0, settings.temperature - settings.dynatemp_range)
    high = settings.temperature + settings.dynatemp_range
    log_p = candidates.log_probabilities()
    entropy = max(0.0, -float((np.exp(log_p) * log_p).sum()))
    share = min(1, entropy / math.log(len(candidates)))
    return low + (high - low) * float(share**settings.dynatemp_exponent)


def smoothing(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Brings near rivals closer to the best, and pushes the rest away (quadratic sampling).

    A logit's gap to the best becomes `smoothing_factor` times its square. `smoothing_curve` trades
    some of the square for the cube, by text-generation-webui's formula.
    """
    peak = candidates.peak()
    candidates = candidates.at_least(peak - 1e4, 1)  # the cube of a wider gap could overflow
    gap = peak - candidates.logits
    cubic = (settings.smoothing_curve - 1) / 2
    candidates.logits = peak - settings.smoothing_factor * gap * gap * (1 - cubic + cubic * gap)
    return candidates


def adaptive_p(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Favours the tokens whose probability is near `adaptive_target`, as llama.cpp's does.

    `history.mu` is the running mean of the probabilities of the tokens drawn. Where it is above the
    target, the aim is that much below. The result has the same positions as the candidates, which
    are left unchanged.
    """
    aim = min(max(2 * settings.adaptive_target - history.mu, 0), 1)
    distance = np.abs(np.exp(candidates.log_probabilities()) - aim) / 0.3
    logits = np.where(candidates.logits > -np.inf, -10 * distance**2 / (1 + distance), -np.inf)
    return Candidates(logits.astype(np.float32), candidates.ids)


def mirostat(candidates: Candidates, settings: Settings, history: History) -> Candidates:
    """Cuts the tokens whose surprise is above `history.mu`. Version 1 estimates their number."""
    if settings.mirostat == 2:
        threshold = log_sum_exp(candidates.logits) - history.mu * math.log(2)
        return candidates.at_least(threshold, settings.min_keep)
    head = candidates.top(100).logits.astype(np.float64)
    if len(head) < 2 or head[0] == head[-1]:
        return candidates
    # As in the Mirostat paper (Basu and others, 2021): fit the exponent of Zipf's law to the best
    # tokens, and from it find the k for which top-k sampling has the surprise `mu`.
    spacing = np.diff(np.log(np.arange(1, len(head) + 1)))
    zipf = float((spacing * -np.diff(head)).sum() / (spacing**2).sum())
    excess = zipf - 1
    log_size = math.log(len(history.vocabulary))
    scale = excess / -math.expm1(-excess * log_size) if excess else 1 / log_size
    log_k = (math.log(scale) + history.mu * math.log(2)) / zipf
    if log_k >= log_size:
        return candidates
    return candidates.top(max(int(math.exp(log_k)), settings.min_keep, 1))


Apply = Callable[[Candidates, Settings, History], Candidates]


class SamplerStep(NamedTuple):
    """A sampler, and the test of whether a request's settings turn it on."""

    apply: Apply
    is_on: Callable[[Settings], object]
    truncates: bool = True  # mirostat replaces these
    follows: str | None = None  # if `samplers` lists that step but not this one, it runs there


STEPS = {
    "penalties": SamplerStep(
        penalties,
        lambda settings: (
            settings.repeat_penalty != 1 or settings.frequency_penalty or settings.presence_penalty
        ),
        truncates=False,
    ),
    "dry": SamplerStep(dry, lambda settings: settings.dry_multiplier, truncates=False),
    "top_n_sigma": SamplerStep(top_n_sigma, lambda settings: settings.top_n_sigma > 0),
    "top_k": SamplerStep(top_k, lambda settings: settings.top_k > 0),
    "tfs_z": SamplerStep(tfs_z, lambda settings: settings.tfs_z < 1),
    "typical_p": SamplerStep(typical_p, lambda settings: settings.typical_p < 1),
    "top_p": SamplerStep(top_p, lambda settings: settings.top_p < 1),
    "min_p": SamplerStep(min_p, lambda settings: settings.min_p),
    "top_a": SamplerStep(top_a, lambda settings: settings.top_a, follows="min_p"),
    "xtc": SamplerStep(xtc, lambda settings: settings.xtc_probability),
    "temperature": SamplerStep(
        temperature,
        lambda settings: settings.temperature != 1 or settings.dynatemp_range,
        truncates=False,
    ),
    "smoothing": SamplerStep(
        smoothing,
        lambda settings: settings.smoothing_factor,
        truncates=False,
        follows="temperature",
    ),
    "adaptive_p": SamplerStep(adaptive_p, lambda settings: settings.adaptive_target >= 0),
}

"""Puts the sampler steps in order and runs them."""

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np

from logitsmith.arrays import Logits
from logitsmith.errors import GenerationError, Notice, RequestError, quote, suggestion
from logitsmith.sampling import samplers
from logitsmith.sampling.candidates import Candidates
from logitsmith.sampling.draw import draw
from logitsmith.sampling.history import History, Processor, run_processor
from logitsmith.sampling.samplers import GREEDY_BELOW, STEPS, Apply, Settings
from logitsmith.sampling.together.draws import Cuts

_CUTS = [samplers.top_k, samplers.top_p, samplers.min_p, samplers.temperature]
_FOR_MIN_P = 64  # tokens
_KEEP_THE_BEST = frozenset(
    STEPS[name].apply for name in ("top_n_sigma", "top_k", "tfs_z", "top_p", "min_p", "top_a")
)


class ShortlistError(Exception):
    """The samplers need more tokens than a shortlist has. Nothing has been drawn."""


class Chain:
    """The samplers that a request turns on, in order.

    It holds no state of a reply, so choices share it and a rewind need not restore it.

    Attributes:
        first_mu: `History.mu` at the start of a reply.
        is_greedy: Whether the temperature leaves only the likeliest token.
        head: How many of the likeliest tokens it needs as a rule, or 0 if it needs them all.
        cuts: Its steps, if they are of the kind that several rows can take together.
        notices: The samplers that are set but have no effect.
    """

    def __init__(self, settings: Settings, order: Sequence[str | Processor] | None = None) -> None:
        self._settings = settings
        order = list(STEPS) if order is None else _with_followers(order)
        if twice := [name for name in STEPS if order.count(name) > 1]:
            raise RequestError(f"samplers lists {twice[0]} twice. Remove one.", param="samplers")
        self._steps: list[Apply] = []
        for item in order:
            if step := self._step_for(item):
                self._steps.append(step)
        if settings.mirostat:
            self._steps.append(samplers.mirostat)
        self._is_adaptive = samplers.adaptive_p in self._steps
        self.first_mu = settings.adaptive_target if self._is_adaptive else 2 * settings.mirostat_tau
        self.is_greedy = (
            samplers.temperature in self._steps
            and settings.temperature + settings.dynatemp_range < GREEDY_BELOW
        )
        self.notices = list(self._unused_notices(order))
        if self._is_adaptive:  # it runs last, wherever it is listed
            self._steps.remove(samplers.adaptive_p)
        self._lowering = len(list(takewhile(self._only_lowers, self._steps)))
        self.head = self._head()
        self.cuts = self._cuts()

    def narrow(self, candidates: Candidates, history: History) -> Candidates | None:
        """Runs the samplers. Returns None if a user's own step left no token.

        Raises:
            ShortlistError: A token below the candidates' floor could have survived.
        """
        survivors = self._survivors(candidates, history)
        return None if survivors is None else self._adapted(survivors, history)

    def sample(self, logits: Logits, history: History) -> int | None:
        """Runs the samplers and draws a token. It overwrites `logits`, and updates `history.mu`."""
        return self.sample_among(Candidates(logits), history, len(logits))

    def sample_among(self, given: Candidates, history: History, size: int) -> int | None:
        """The same for some tokens of a vocabulary of that `size`. It raises as `narrow` does."""
        candidates = self._survivors(given, history)
        if candidates is None:
            return None
        adapted = self._adapted(candidates, history)
        position = draw(adapted, history.random, size)
        if not math.isfinite(candidates.logits[position]):  # a NaN may stand where a ban did
            raise GenerationError("A logit is not finite. The model's weights may be damaged.")
        settings = self._settings
        if settings.mirostat:
            surprise = -float(candidates.log_probabilities()[position]) / math.log(2)
            history.mu -= settings.mirostat_eta * (surprise - settings.mirostat_tau)
        elif self._is_adaptive:
            probability = math.exp(candidates.log_probabilities()[position])
            history.mu += (1 - settings.adaptive_decay) * (probability - history.mu)
        return candidates.id_at(position)

    def can_cut(self, candidates: Candidates) -> bool:
        """Whether its `cuts` would give among these candidates what it would among all tokens."""
        if not (self.cuts and candidates.ranked):
            return False
        return candidates.floor == -math.inf or self._are_enough(candidates, candidates.floor)

    def _survivors(self, candidates: Candidates, history: History) -> Candidates | None:
        """Runs all steps but `adaptive_p`, whose state follows the probabilities before it."""
        floor = candidates.floor
        if floor > -math.inf and not self.head:
            raise ShortlistError
        if candidates.ids is not None and (self._lowering or not candidates.ranked):
            candidates = candidates.take(candidates.ids.argsort())  # ties then break as in a row
        for number, step in enumerate(self._steps):
            is_due = number == self._lowering and floor > -math.inf
            if is_due and not self._are_enough(candidates, floor):
                raise ShortlistError
            candidates = step(candidates, self._settings, history)
            if len(candidates) == 0:
                return None
        return candidates

    def _only_lowers(self, step: Apply) -> bool:
        settings = self._settings
        if step is samplers.penalties:
            least = min(settings.frequency_penalty, settings.presence_penalty)
            return settings.repeat_penalty >= 1 and least >= 0
        return step is samplers.dry

    def _head(self) -> int:
        settings = self._settings
        steps = self._steps[self._lowering :]
        if steps[:1] == [samplers.top_k]:
            return max(settings.top_k, settings.min_keep)
        if self.is_greedy and _KEEP_THE_BEST.issuperset(steps[: steps.index(samplers.temperature)]):
            return 1
        return max(_FOR_MIN_P, settings.min_keep) if steps[:1] == [samplers.min_p] else 0

    def _cuts(self) -> Cuts | None:
        settings = self._settings
        is_usual = self._steps == [step for step in _CUTS if step in self._steps]
        has_more = self._is_adaptive or settings.dynatemp_range or settings.min_keep > 1
        if has_more or not (is_usual and self.head):
            return None
        if self.is_greedy:
            return Cuts(top_k=1)
        cuts = Cuts()
        if samplers.top_k in self._steps:
            cuts = cuts._replace(top_k=settings.top_k)
        if samplers.top_p in self._steps:
            cuts = cuts._replace(top_p=settings.top_p)
        if samplers.min_p in self._steps:
            cuts = cuts._replace(log_min_p=math.log(settings.min_p))
        if samplers.temperature in self._steps:
            cuts = cuts._replace(scale=1 / settings.temperature)
        return cuts if cuts.scale <= 1 / samplers.COLD else None

    def _are_enough(self, candidates: Candidates, floor: float) -> bool:
        """Whether the first step that truncates would keep nothing below a floor."""
        logits = candidates.logits
        above = len(logits) if candidates.ranked else int(np.count_nonzero(logits > floor))
        if self._steps[self._lowering] is not samplers.min_p or self.head == 1:
            return above >= self.head
        threshold = candidates.peak() + math.log(self._settings.min_p)
        return bool(np.float32(threshold) > floor) and above >= self._settings.min_keep

    def _adapted(self, candidates: Candidates, history: History) -> Candidates:
        """Runs `adaptive_p`, if it is on."""
        if not self._is_adaptive:
            return candidates
        return samplers.adaptive_p(candidates, self._settings, history)

    def _step_for(self, item: str | Processor) -> Apply | None:
        """Returns the function for an item of the order, or None if that sampler is off."""
        if callable(item):
            return _as_step(item)
        if item not in STEPS:
            message = f"samplers: there is no step {quote(item)}. {suggestion(item, STEPS)}"
            raise RequestError(message, param="samplers")
        step = STEPS[item]
        if step.truncates and self._settings.mirostat:
            return None
        return step.apply if step.is_on(self._settings) else None

    def _unused_notices(self, order: Sequence[str | Processor]) -> Iterator[Notice]:
        """Yields a warning for each sampler that is set but does not run."""
        settings = self._settings
        for name, step in STEPS.items():
            if step.is_on(settings) and step.apply not in self._steps:
                if name in order:
                    param = "mirostat"
                    cause = "mirostat replaces it"
                else:
                    param = "samplers"
                    cause = "samplers does not list it"
                yield Notice("sampler_unused", param, f"{name} is set but has no effect: {cause}.")
        windows = {
            "repeat_last_n": settings.repeat_penalty != 1,
            "dry_penalty_last_n": settings.dry_multiplier != 0,
        }
        for window, is_on in windows.items():
            if is_on and not getattr(settings, window):
                message = f"{window} is 0, which turns its penalty off. Use -1 for the whole text."
                yield Notice("sampler_unused", window, message)


def _with_followers(order: Sequence[str | Processor]) -> list[str | Processor]:
    """Adds the steps that llama.cpp lacks, since a list that was made for it cannot name them."""
    full = list(order)
    for name, step in STEPS.items():
        if step.follows and step.follows in full and name not in full:
            full.insert(full.index(step.follows) + 1, name)
    return full


def _as_step(processor: Processor) -> Apply:
    """Wraps a user's processor, which wants a logit for every token, as a step of the chain."""

    def step(candidates: Candidates, _: Settings, history: History) -> Candidates:
        survivors = candidates.finite()
        logits = np.full(len(history.vocabulary), -np.inf, np.float32)
        logits[survivors.ids] = survivors.logits
        run_processor(processor, logits, history.generated)
        # Reading back only the survivors keeps the step from lifting a ban.
        return Candidates(logits[survivors.ids], survivors.ids).finite()

    return step

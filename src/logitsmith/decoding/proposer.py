"""Chooses a token at a place: biases, processors, bans, grammar, then the sampler chain."""

import math
import threading

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.decoding import logprobs, trace
from logitsmith.decoding.plan import Plan
from logitsmith.decoding.transcript import Draft
from logitsmith.errors import GenerationError
from logitsmith.sampling.history import History, run_processor

_NARROW = 512  # tokens; inside a JSON string a grammar allows nearly all of them
_SAMPLE_STRIDE = 4099
_buffers = threading.local()


class Picker:
    def __init__(self, plan: Plan, draft: Draft, random: np.random.Generator) -> None:
        self.soft_as_bias = False
        self._plan = plan
        self._draft = draft
        self._random = random
        self._grammar = plan.grammar and plan.grammar.copy()

    def draw(self, offset: int) -> tuple[int, float] | None:
        """The next token and mirostat's state after it, or None if no token is left."""
        plan, here, place = self._plan, self._draft.here, len(self._draft.tokens)
        if (logits := self._ruled(place)) is None:
            return None
        alternatives, by_rules = plan.options.alternatives, plan.options.logprobs_mode == "rules"
        ruled = logits.copy() if plan.trace or (by_rules and alternatives is not None) else logits
        history = self._history(place)
        if (token := plan.chain.sample(logits, history)) is None:
            return None
        if alternatives is not None and here.logits is not None:
            details = (token, alternatives, plan.vocabulary, offset + here.chars)
            here.logprob = logprobs.measure(ruled if by_rules else here.logits, *details)
        if plan.trace and here.logits is not None:
            here.step = here.step or trace.Step()
            here.step.token, here.step.odds = token, trace.odds_of(token, here.logits, ruled)
        return token, history.mu

    def others(self, place: int) -> Ids:
        """The tokens that could be drawn at an earlier place instead of the one that was."""
        if (logits := self._ruled(place)) is None:
            return np.empty(0, np.intp)
        logits[self._draft.tokens[place]] = -np.inf
        return np.flatnonzero(logits > -np.inf)

    def still_wins(self, place: int, keep: float) -> bool:
        """Whether a greedy draw picks the same token when its odds are multiplied by `keep`."""
        token = self._draft.tokens[place]
        if (logits := self._ruled(place)) is None:
            return True
        logits[token] += math.log(keep)
        survivors = self._plan.chain.narrow(logits, self._history(place))
        return survivors is None or survivors.best().id_at(0) == token

    def is_complete(self) -> bool:
        """Whether the grammar, if there is one, lets the text end where it is."""
        grammar = self._grammar
        return not grammar or bool(grammar.allowed(self._draft.tokens)[self._plan.ends].any())

    def _history(self, place: int) -> History:
        draft = self._draft
        sequence, mu = draft.sequence(place), draft.places[place].mu
        return History(sequence, draft.prompt_length, self._plan.vocabulary, self._random, mu)

    def _ruled(self, place: int) -> Logits | None:
        plan, draft, state = self._plan, self._draft, self._draft.places[place]
        generated = draft.tokens if place == len(draft.tokens) else draft.tokens[:place]
        raw, logits = _fitted(state.logits, len(plan.vocabulary))
        controls, processors = plan.controls, plan.options.processors
        apply = controls.apply_biases if processors else controls.apply
        apply(raw, logits, generated, state.pending)
        if self.soft_as_bias and controls.soft_bias is not None:
            logits += controls.soft_bias
        if processors:
            for processor in processors:
                run_processor(processor, logits, draft.sequence(place)[draft.prompt_length :])
            controls.apply_bans(logits, state.pending)
        logits[plan.never] = -np.inf
        if state.forbidden:
            logits[list(state.forbidden)] = -np.inf
            if state.pending:  # the lead byte had no alternative, so this character must be written
                logits[list(controls.gate.inside(state.pending).banned)] = -np.inf
        if self._grammar:
            allowed = self._grammar.allowed(generated)
            np.putmask(logits, ~allowed, -np.inf)
            state.narrow = bool(np.count_nonzero(allowed) <= _NARROW)
        if place < plan.options.min_tokens:
            _hold_off(plan.ends, logits)
        elif place == 0 and plan.controls.has_allow_list:
            _hold_off(plan.controls.spared_ends, logits)
        return logits if _any_left(logits) else None


def _fitted(raw: Logits | None, size: int) -> tuple[Logits, Logits]:
    """The model's logits, cut or padded to the vocabulary's size, and a reused buffer of it."""
    assert raw is not None, "a place at or above the floor has its logits"
    buffer: Logits | None = getattr(_buffers, "logits", None)
    if buffer is None or len(buffer) != size:
        buffer = _buffers.logits = np.empty(size, np.float32)
    if len(raw) < size:
        raw = np.pad(raw, (0, size - len(raw)), constant_values=-np.inf)
    return raw[:size], buffer


def _hold_off(ends: Ids, logits: Logits) -> None:
    """Bans the end tokens, unless nothing else is allowed."""
    before = logits[ends]
    logits[ends] = -np.inf
    if not _any_left(logits):
        logits[ends] = before


def _any_left(logits: Logits) -> bool:
    """A sample nearly always answers. When a model breaks, all of its logits do."""
    for part in (logits[::_SAMPLE_STRIDE], logits):
        if not (peak := part[part.argmax()]) < math.inf:
            raise GenerationError("The model's logits are not finite. Its weights may be damaged.")
        if peak > -math.inf:
            return True
    return False

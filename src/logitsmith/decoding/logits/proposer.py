"""Draws a token: biases, processors, bans, the grammar, and then the sampler chain.

In decoding, this is the only file that edits logits.
"""

import math
import threading
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from logitsmith.api.parts import Part
from logitsmith.arrays import NO_IDS, Ids, Logits, Mask
from logitsmith.decoding import logprobs, trace
from logitsmith.decoding.logits import dictation
from logitsmith.decoding.logits.guide import Guide
from logitsmith.decoding.logits.markers import Onward
from logitsmith.decoding.logits.plan import Plan
from logitsmith.decoding.logits.requirements import Requirements
from logitsmith.decoding.sequence import Proposal, Transcript
from logitsmith.errors import GenerationError
from logitsmith.rules.compiled.token_rules import TokenRules
from logitsmith.sampling.candidates import log_sum_exp
from logitsmith.sampling.history import History, run_processor

_NARROW = 512  # tokens; inside a JSON string a grammar allows nearly all of them
_SAMPLE_STRIDE = 4099
_buffers = threading.local()


class _Ruled(NamedTuple):
    """What the sampler chain gets at a position, and what was learnt on the way."""

    logits: Logits  # in a buffer that the next call reuses
    is_narrow: bool = False  # whether a grammar left only a few tokens
    spared: Mapping[int, float] = {}  # the tokens of markers, each with its `Proposal.as_text`
    forced: Sequence[int] = ()  # the tokens that close the thought, if that is due
    favoured: Mapping[int, bytes] = {}  # the tokens of required phrases, each with the rest of one


class Proposer:
    """Draws one reply's tokens, and says what else could have been drawn at an earlier position."""

    def __init__(
        self,
        plan: Plan,
        transcript: Transcript,
        guide: Guide,
        requirements: Requirements,
        random: np.random.Generator,
    ) -> None:
        self._plan, self._transcript, self._guide, self._random = plan, transcript, guide, random
        self._requirements = requirements
        # A greedy reply has no odds of its own, so it goes by the model's.
        self._temperature = 1.0 if plan.chain.is_greedy else plan.options.temperature or 1.0
        self._soft_biases: dict[Part | None, Logits | float] = {}

    def propose(self, offset: int) -> Proposal | None:
        """Draws the next token, if any is left. `offset` is where its text will begin."""
        plan, position = self._plan, len(self._transcript)
        if (ruled := self._ruled(position)) is None:
            return None
        logits, is_narrow, spared, forced, favoured = ruled
        alternatives, by_rules = plan.options.alternatives, plan.options.logprobs_mode == "rules"
        kept = logits.copy() if plan.trace or (by_rules and alternatives is not None) else logits
        history, raw, logprob = self._history(position), self._raw(position), None
        unruled = self._without_rules(position) if plan.trace and not forced else None
        if (token := plan.chain.sample(logits, history)) is None:
            return None
        is_changed = unruled not in (None, token)
        is_end = not forced and token not in spared and self._guide.is_end(position, token)
        if is_end and (forced := self._guide.closing(position)):  # an answer is still due
            token, is_end = forced[0], False
        if alternatives is not None:
            measured = kept if by_rules else raw
            logprob = logprobs.measure(measured, token, alternatives, plan.vocabulary, offset)
        odds = trace.odds_of(token, raw, kept) if plan.trace else ()
        due = self._transcript.owed(position)
        owed = due[len(plan.vocabulary.pieces[token]) :] if dictation.is_firm(due) else b""
        is_dictated = dictation.is_firm(due) or token in favoured
        details = is_end, spared.get(token, 0.0), forced[1:], is_dictated, favoured.get(token, owed)
        return Proposal(
            token, history.mu, history.coin, is_narrow, logprob, odds, *details, is_changed
        )

    def alternatives(self, position: int) -> Ids:
        """Returns the tokens that could be drawn at a position instead of the one that was."""
        if (ruled := self._ruled(position)) is None:
            return NO_IDS
        ruled.logits[self._transcript.tokens[position]] = -np.inf
        return np.flatnonzero(ruled.logits > -np.inf)

    def probability(self, position: int) -> float:
        """Returns that of the token at a position, at the request's temperature."""
        if not self._has_logits(position) or (ruled := self._ruled(position)) is None:
            return 1.0
        logits = ruled.logits / np.float32(self._temperature)
        return math.exp(float(logits[self._transcript.tokens[position]]) - log_sum_exp(logits))

    def still_wins(self, position: int, shift: float) -> bool:
        """Whether a greedy draw picks the same token there when `shift` is added to its logit."""
        token = self._transcript.tokens[position]
        if not self._has_logits(position) or (ruled := self._ruled(position)) is None:
            return True
        ruled.logits[token] += shift
        history = self._history(position)
        history.coin = self._transcript.proposals[position].coin
        survivors = self._plan.chain.narrow(ruled.logits, history)
        return survivors is None or survivors.best().id_at(0) == token

    def bias_thinned_phrases(self) -> None:
        """From now on, the thinned phrases that are one token act as a bias on it."""
        self._soft_biases = {part: rules.soft_bias() for part, rules in self._plan.parts.items()}

    def _without_rules(self, position: int) -> int | None:
        """Returns the token that the coming draw would give without rules, where it is text."""
        plan, guide = self._plan, self._guide
        state, onward = guide.boundaries[position].place.state, guide.onward(position)
        if not state.part or onward.is_forced:
            return None
        raw, _ = _fitted(self._raw(position), len(plan.vocabulary))
        logits, history = raw.copy(), self._history(position)
        logits[plan.suppressed_in_calls if state.in_call else plan.suppressed] = -np.inf
        if (allowed := guide.allowed(position)) is not None:
            np.putmask(logits, ~allowed, -np.inf)
        if not state.in_call:
            logits[onward.ids] = raw[onward.ids]
        history.random = deepcopy(self._random)
        return plan.chain.sample(logits, history) if _any_left(logits) else None

    def _has_logits(self, position: int) -> bool:
        return self._transcript.forks[position].logits is not None

    def _raw(self, position: int) -> Logits:
        """Where the logits were not kept, level ones still show which tokens the rules leave."""
        logits = self._transcript.forks[position].logits
        return np.zeros(len(self._plan.vocabulary), np.float32) if logits is None else logits

    def _history(self, position: int) -> History:
        plan, transcript = self._plan, self._transcript
        mu = transcript.proposals[position - 1].mu if position else plan.chain.first_mu
        sequence = transcript.sequence(position)
        return History(sequence, transcript.prompt_length, plan.vocabulary, self._random, mu)

    def _ruled(self, position: int) -> _Ruled | None:
        """Applies all that comes before the sampler chain. Returns None if no token is left."""
        plan, guide = self._plan, self._guide
        raw, logits = _fitted(self._raw(position), len(plan.vocabulary))
        if dictation.is_firm(owed := self._transcript.owed(position)):
            raw = np.zeros_like(raw)  # the model has no say, but the rules and the grammar do
        elif forced := guide.forced(position):
            logits.fill(-np.inf)
            logits[forced[0]] = 0
            self._forbid(position, logits)
            return _Ruled(logits, forced=forced) if logits[forced[0]] == 0 else None
        state, onward = guide.boundaries[position].place.state, guide.onward(position)
        by_processors = self._apply_rules(position, raw, logits, onward.ids)
        logits[plan.suppressed_in_calls if state.in_call else plan.suppressed] = -np.inf
        allowed = guide.allowed(position)
        if allowed is not None:
            np.putmask(logits, ~allowed, -np.inf)
        spared = {}
        if len(onward.ids) or onward.is_forced:
            marked = raw[onward.ids] + plan.marker_bias[onward.ids] + by_processors
            if allowed is not None and state.in_call:  # there, the grammar knows of the markers
                marked[~allowed[onward.ids]] = -np.inf
            spared = self._spare(position, raw, logits, onward, marked)
        if allowed is not None and state.in_call and allowed[ends := plan.vocabulary.ends].any():
            # A model that wants to go on in words is done with calling.
            left = ends[logits[ends] > -np.inf]
            logits[left[:1]] = np.maximum(
                logits[left[:1]], raw.max(where=~allowed, initial=-np.inf)
            )
        if not (self._transcript.dictated and dictation.is_firm(owed)):
            self._forbid(position, logits)
        for tokens in guide.unwanted(position):
            _hold_off(tokens, logits)
        is_narrow = allowed is not None and bool(np.count_nonzero(allowed) <= _NARROW)
        favoured = self._favour(position, logits, is_narrow) if self._requirements else {}
        if owed:
            ids = dictation.next_tokens(owed, logits, spared, plan.vocabulary)
            if len(ids) or dictation.is_firm(owed):
                _keep_only(ids, logits)
        return _Ruled(logits, is_narrow, spared, (), favoured) if _any_left(logits) else None

    def _favour(self, position: int, logits: Logits, is_narrow: bool) -> dict[int, bytes]:
        """Biases the required phrases. Returns the tokens that commit the reply to one.

        The model's own first choice does not: it may be on its way to other words.
        """
        if dictation.is_firm(self._transcript.owed(position)):
            return {}
        for tokens in self._requirements.unwanted(position):
            _hold_off(tokens, logits)
        if not (favour := self._requirements.favour(position, is_narrow=is_narrow)):
            return {}
        best = logits.argmax()
        logits[list(favour.rests)] += favour.bias
        return {token: rest for token, rest in favour.rests.items() if token != best}

    def _apply_rules(self, position: int, raw: Logits, logits: Logits, ids: Ids) -> Logits | float:
        """Writes the logits under the biases, processors and bans of the part that is open.

        Returns what the processors added to the tokens `ids`.
        """
        plan, transcript = self._plan, self._transcript
        _, pending, place, *_, cursor = self._guide.boundaries[position]
        part, tokens = place.state.part, transcript.tokens
        rules, syntax = plan.parts[part].tokens, plan.syntax.get(part) if cursor else None
        generated = tokens if position == len(tokens) or not rules.boosts else tokens[:position]
        processors = plan.options.processors
        if processors and dictation.is_firm(transcript.owed(position)):
            processors = ()
        in_one_pass = not (pending or processors or syntax)
        add_biases(rules, raw, logits, generated, pending, with_bans=in_one_pass)
        left = unbanned(rules, pending)
        if syntax and cursor and place.state.json:
            is_syntax, spared = syntax.at(cursor, pending, place.state.json.keys), logits.copy()
            add_biases(syntax.rules, raw, spared, generated, pending)
            np.copyto(logits, spared, where=is_syntax)
            left = np.where(is_syntax, unbanned(syntax.rules, pending), left)
        if self._soft_biases:
            logits += self._soft_biases[part]
        added: Logits | float = 0.0
        for processor in processors:
            before = np.nan_to_num(logits[ids], neginf=0)
            written = transcript.sequence(position)[transcript.prompt_length :]
            run_processor(processor, logits, written)
            added += logits[ids] - before
        if not in_one_pass:
            np.putmask(logits, ~left, -np.inf)
        return added

    def _spare(
        self, position: int, raw: Logits, logits: Logits, onward: Onward, marked: Logits
    ) -> dict[int, float]:
        """Gives the tokens of markers their `marked` logits, and returns what each gained by it."""
        place, ids, as_text = self._guide.boundaries[position].place, onward.ids, logits[onward.ids]
        if onward.is_forced:
            ends = logits[self._plan.vocabulary.ends]
            logits.fill(-np.inf)
            logits[self._plan.vocabulary.ends] = ends if self._guide.may_end(position) else -np.inf
            as_text = marked
        elif place.state.part == "answer" and place.start == place.hold:
            # Whether to answer at all is the model's choice. What the rules do to the best way of
            # beginning an answer is done to the markers too, so that its odds stay as they were.
            others = raw.copy()
            logits[ids] = others[ids] = others[self._plan.suppressed] = -np.inf
            if (best := logits.max()) > -np.inf:
                marked = marked + (best - others.max())
        logits[ids] = marked = np.maximum(marked, as_text)
        with np.errstate(invalid="ignore"):
            return dict(zip(ids.tolist(), (as_text - marked).tolist(), strict=True))

    def _forbid(self, position: int, logits: Logits) -> None:
        """Applies what rewinds have ruled out at a position, or made less likely."""
        fork = self._transcript.forks[position]
        for token, shift in fork.lowered.items():
            logits[token] += shift * self._temperature
        if tries := fork.forbidden:
            logits[np.concatenate(tries)] = -np.inf
            _, pending, place, *_, cursor = self._guide.boundaries[position]
            if pending and not (cursor and cursor.key is not None):
                # The first byte had no alternative, so this character must be finished.
                characters = self._plan.parts[place.state.part].tokens.characters
                logits[list(characters.continuations(pending).banned)] = -np.inf


def add_biases(
    rules: TokenRules,
    raw: Logits,
    logits: Logits,
    generated: Sequence[int],
    pending: bytes,
    with_bans: bool = False,
) -> None:
    """Writes the model's `raw` logits, under the rules' biases, to `logits`.

    Where no bytes are `pending`, `with_bans` applies `unbanned` in the same pass.
    """
    bias = rules.masked_bias if with_bans else rules.bias
    np.add(raw, bias, out=logits)
    if len(rules.fixed_ids):
        logits[rules.fixed_ids] = rules.fixed_values + bias[rules.fixed_ids]
    if rules.boosts:
        for token, value in rules.boosts.due(generated).items():
            logits[token] += value
    if pending:  # a negative bias is left to `CharacterFilter.effect_on_split`
        ids, due, _ = rules.characters.continuations(pending)
        logits[ids] += np.maximum(due, 0)


def unbanned(rules: TokenRules, pending: bytes) -> Mask:
    """Inside a character, tokens that make it a banned one stay: drawing one causes a rewind."""
    if not pending:
        return rules.mask
    continues = np.zeros_like(rules.allowed)
    continues[rules.characters.continuations(pending).ids] = True
    return continues & rules.allowed


def _fitted(raw: Logits, size: int) -> tuple[Logits, Logits]:
    """The model's logits, cut or padded to the vocabulary's size, and a reused buffer of it."""
    buffer: Logits | None = getattr(_buffers, "logits", None)
    if buffer is None or len(buffer) != size:
        buffer = _buffers.logits = np.empty(size, np.float32)
    if len(raw) < size:
        raw = np.pad(raw, (0, size - len(raw)), constant_values=-np.inf)
    return raw[:size], buffer


def _keep_only(tokens: Ids, logits: Logits) -> None:
    kept = logits[tokens]
    logits.fill(-np.inf)
    logits[tokens] = kept


def _hold_off(tokens: Ids, logits: Logits) -> None:
    """Bans the tokens, unless nothing else is allowed."""
    before = logits[tokens]
    logits[tokens] = -np.inf
    if not _any_left(logits):
        logits[tokens] = before


def _any_left(logits: Logits) -> bool:
    """Looks at a few logits first, which nearly always settles it. Raises if they are NaN."""
    for part in (logits[::_SAMPLE_STRIDE], logits):
        if not (peak := part[part.argmax()]) < math.inf:
            raise GenerationError("The model's logits are not finite. Its weights may be damaged.")
        if peak > -math.inf:
            return True
    return False

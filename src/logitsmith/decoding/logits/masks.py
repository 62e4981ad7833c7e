"""Applies to a row of logits all that comes before the sampler chain.

That is biases, processors, bans, the grammar, markers, rewinds and the text that a rule writes.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Logits, Mask
from logitsmith.checking.boundary import Boundary
from logitsmith.checking.checker import Checker
from logitsmith.checking.copying import may_go_on_with_copy
from logitsmith.checking.goals.goals import Goals
from logitsmith.decoding.logits import dictation
from logitsmith.decoding.logits.biases import (
    add_biases,
    any_left,
    fitted,
    hold_off,
    keep_allowed,
    keep_only,
    scratch_row,
    unbanned,
)
from logitsmith.decoding.logits.drawn import DrawnSequence
from logitsmith.decoding.logits.favours import NOTHING_FAVOURED, Favoured, Favours
from logitsmith.decoding.logits.guide import Guide
from logitsmith.decoding.logits.markers import Onward
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.logits.steering import Steering
from logitsmith.sampling.history import run_processor
from logitsmith.text import utf8

NARROW = 512  # tokens; inside a JSON string a grammar allows nearly all of them


class Ruled(NamedTuple):
    """What the sampler chain gets at a position, and what was learnt on the way.

    Attributes:
        logits: In a buffer that the next call reuses.
        is_narrow: Whether a grammar left only a few tokens.
        spared: The tokens of markers, each with its `DrawnToken.shift_as_text`.
        forced: The tokens that close the thought, if that is due.
        favoured: The tokens that commit the reply to a debt, each with the rest of its phrase.
        for_quotas: Those that commit it to a match that a quota asks for.
    """

    logits: Logits
    is_narrow: bool = False
    spared: Mapping[int, float] = {}
    forced: Sequence[int] = ()
    favoured: Mapping[int, bytes] = {}
    for_quotas: Favoured = NOTHING_FAVOURED


class Masks:
    """Answers for any position of one reply that is not settled.

    Attributes:
        temperature: At which odds are weighed. A greedy reply has none, and goes by the model's.
        biases_thinned_phrases: Whether `bias_thinned_phrases` has been called.
    """

    def __init__(
        self,
        plan: LocalPlan,
        sequence: DrawnSequence,
        checker: Checker,
        guide: Guide,
        goals: Goals,
        steering: Steering | None,
        favours: Favours | None,
    ) -> None:
        self.temperature = 1.0 if plan.chain.is_greedy else plan.options.temperature or 1.0
        self._plan = plan
        self._sequence = sequence
        self._checker = checker
        self._guide = guide
        self._goals = goals
        self._steering = steering
        self._favours = favours
        self.biases_thinned_phrases = False

    def bias_thinned_phrases(self) -> None:
        """From now on, the thinned phrases that are one token act as a bias on it."""
        self.biases_thinned_phrases = True

    def with_rules(self, position: int, raw: Logits) -> Ruled | None:
        """Returns the model's `raw` logits as they are ruled there, or None if no token is left."""
        plan = self._plan
        guide = self._guide
        raw = fitted(raw, len(plan.vocabulary))
        logits = scratch_row(len(raw))
        unwritten = self._sequence.unwritten(position)
        is_dictated = dictation.is_firm(unwritten)
        if is_dictated:
            raw = np.zeros_like(raw)  # the model has no say, but the rules and the grammar do
        elif forced := guide.forced(position):
            return self._only(position, logits, forced)
        boundary = self._checker.after(position)
        in_call = boundary.state.in_call
        onward = guide.onward(position)
        by_processors = self._apply_rules(position, raw, logits, onward.ids)
        if plan.may_copy_banned_characters and not unwritten:
            self._spare_copy(position, raw, logits)
        logits[plan.suppressed_in_calls if in_call else plan.suppressed] = -np.inf
        allowed = guide.allowed(position)
        if allowed is not None:
            keep_allowed(allowed, logits)
        spared = {}
        if len(onward.ids) or onward.is_forced:
            marked = raw[onward.ids] + plan.marker_bias[onward.ids] + by_processors
            if allowed is not None and in_call:  # there, the grammar knows of the markers
                marked[~allowed[onward.ids]] = -np.inf
            spared = self._spare(position, raw, logits, onward, marked)
        if allowed is not None and in_call:
            self._let_calls_end(raw, logits, allowed)
        if not (self._sequence.dictated and is_dictated):
            self._forbid(position, logits)
        if boundary.state.part == "answer" and not self._goals.may_end(position):
            hold_off(plan.vocabulary.ends, logits)
        for tokens in guide.unwanted(position):
            hold_off(tokens, logits)
        is_narrow = allowed is not None and bool(np.count_nonzero(allowed) <= NARROW)
        favoured = {}
        if self._steering and not is_dictated:
            favoured = self._steer(self._steering, position, logits, is_narrow)
        for_quotas = NOTHING_FAVOURED
        if self._favours and not is_dictated and boundary.state.part == "answer":
            for_quotas = self._favours.apply(position, logits)
            favoured |= for_quotas.rests
        if unwritten:
            due = guide.as_drawn(position, unwritten)
            ids = dictation.next_tokens(due, logits, spared, plan.vocabulary)
            if len(ids) or is_dictated:
                keep_only(ids, logits)
        if not any_left(logits):
            return None
        return Ruled(logits, is_narrow, spared, (), favoured, for_quotas)

    def without_rules(self, position: int, raw: Logits) -> Logits | None:
        """Returns the logits under the reply's format alone, or None where no text can come."""
        plan = self._plan
        state = self._checker.after(position).state
        onward = self._guide.onward(position)
        if not state.part or onward.is_forced:
            return None
        raw = fitted(raw, len(plan.vocabulary))
        logits = raw.copy()
        logits[plan.suppressed_in_calls if state.in_call else plan.suppressed] = -np.inf
        allowed = self._guide.allowed(position)
        if allowed is not None:
            keep_allowed(allowed, logits)
        if not state.in_call:
            logits[onward.ids] = raw[onward.ids]
        return logits if any_left(logits) else None

    def _only(self, position: int, logits: Logits, forced: Sequence[int]) -> Ruled | None:
        logits.fill(-np.inf)
        logits[forced[0]] = 0
        self._forbid(position, logits)
        return Ruled(logits, forced=forced) if logits[forced[0]] == 0 else None

    def _spare_copy(self, position: int, raw: Logits, logits: Logits) -> None:
        """Unmasks the model's first choice, if it has a banned character and may go on with a copy.

        The checker then finds that character, and either ends the reply or takes the token back.
        """
        plan = self._plan
        checker = self._checker
        boundary = checker.after(position)
        part = boundary.state.part
        token = int(raw.argmax())
        if logits[token] > -np.inf or part == "reasoning":
            return
        if not plan.parts[part].without_characters().allowed[token]:
            return
        _, text, _ = checker.context_after(position)
        piece = boundary.pending + plan.vocabulary.pieces[token]
        if not utf8.is_valid(piece):
            return
        is_prose = checker.region_after(position) == "prose"
        if may_go_on_with_copy(text, piece, plan.sources, is_prose=is_prose):
            logits[token] = raw[token]

    def _let_calls_end(self, raw: Logits, logits: Logits, allowed: Mask) -> None:
        """A model that wants to go on in words is done with calling, so an end takes their odds."""
        ends = self._plan.vocabulary.ends
        if allowed[ends].any():
            end = ends[logits[ends] > -np.inf][:1]
            logits[end] = np.maximum(logits[end], raw.max(where=~allowed, initial=-np.inf))

    def _steer(
        self, steering: Steering, position: int, logits: Logits, is_narrow: bool
    ) -> dict[int, bytes]:
        """Biases the answer's debts. Returns the tokens that commit the reply to one.

        The model's own first choice does not: it may be on its way to other words.
        """
        for tokens in steering.unwanted(position):
            hold_off(tokens, logits)
        favour = steering.favour(position, is_narrow=is_narrow)
        if not favour:
            return {}
        best = logits.argmax()
        logits[list(favour.rests)] += favour.bias
        return {token: rest for token, rest in favour.rests.items() if token != best}

    def _apply_rules(self, position: int, raw: Logits, logits: Logits, ids: Ids) -> Logits | float:
        """Writes the logits under the biases, processors and bans of the part that is open.

        Returns what the processors added to the tokens `ids`.
        """
        plan = self._plan
        sequence = self._sequence
        boundary = self._checker.after(position)
        pending = boundary.pending
        part = boundary.state.part
        rules = plan.parts[part].tokens
        syntax = plan.syntax.get(part) if boundary.state.json and boundary.cursor else None
        generated = sequence.tokens
        if rules.boosts and position < len(generated):
            generated = generated[:position]
        processors = plan.options.processors
        if processors and dictation.is_firm(sequence.unwritten(position)):
            processors = ()
        in_one_pass = not (pending or processors or syntax)
        add_biases(rules, raw, logits, generated, pending, with_bans=in_one_pass)
        left = unbanned(rules, pending)
        if syntax and boundary.state.json:
            is_syntax = syntax.at(boundary.cursor, pending, boundary.state.json.keys)
            spared = logits.copy()
            add_biases(syntax.rules, raw, spared, generated, pending)
            np.copyto(logits, spared, where=is_syntax)
            left = np.where(is_syntax, unbanned(syntax.rules, pending), left)
        if self.biases_thinned_phrases:
            logits += plan.parts[part].soft_bias(part, self._checker.region_after(position))
        added: Logits | float = 0.0
        for processor in processors:
            before = np.nan_to_num(logits[ids], neginf=0)
            written = sequence.with_prompt(position)[sequence.prompt_length :]
            run_processor(processor, logits, written)
            added += logits[ids] - before
        if not in_one_pass:
            np.putmask(logits, ~left, -np.inf)
        return added

    def _spare(
        self, position: int, raw: Logits, logits: Logits, onward: Onward, marked: Logits
    ) -> dict[int, float]:
        """Gives the tokens of markers their `marked` logits, and returns what each gained by it."""
        plan = self._plan
        place = self._checker.after(position).place
        ids = onward.ids
        as_text = logits[ids]
        if onward.is_forced:
            ends = logits[plan.vocabulary.ends]
            logits.fill(-np.inf)
            logits[plan.vocabulary.ends] = ends if self._guide.may_end(position) else -np.inf
            as_text = marked
        elif place.state.part == "answer" and place.start == place.hold:
            # Whether to answer at all is the model's choice. What the rules do to the best way of
            # beginning an answer is done to the markers too, so that its odds stay as they were.
            others = raw.copy()
            others[ids] = -np.inf
            others[plan.suppressed] = -np.inf
            logits[ids] = -np.inf
            best = logits.max()
            if best > -np.inf:
                marked = marked + (best - others.max())
        marked = np.maximum(marked, as_text)
        logits[ids] = marked
        with np.errstate(invalid="ignore"):
            return dict(zip(ids.tolist(), (as_text - marked).tolist(), strict=True))

    def _forbid(self, position: int, logits: Logits) -> None:
        """Applies what rewinds have ruled out at a position, or made less likely."""
        fork = self._sequence.forks[position]
        for token, shift in fork.lowered.items():
            logits[token] += shift * self.temperature
        if not fork.forbidden:
            return
        logits[np.concatenate(fork.forbidden)] = -np.inf
        boundary = self._checker.after(position)
        if boundary.pending and not is_in_known_key(boundary):
            # The first byte had no alternative, so this character must be finished.
            characters = self._plan.parts[boundary.state.part].tokens.characters
            logits[list(characters.continuations(boundary.pending).banned)] = -np.inf


def is_in_known_key(boundary: Boundary) -> bool:
    """Whether a JSON key is open that could still be one of the schema's, which no rule judges."""
    return bool(boundary.state.json and boundary.cursor and boundary.cursor.key is not None)

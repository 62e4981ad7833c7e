"""Draws a token: biases, processors, bans, the grammar, and then the sampler chain.

In decoding, this is the only file that edits logits.
"""

import math
import threading
from collections.abc import Sequence

import numpy as np

from logitsmith.arrays import NO_IDS, Ids, Logits, Mask
from logitsmith.decoding import logprobs, trace
from logitsmith.decoding.checker import Checker
from logitsmith.decoding.json_tokens import overlong
from logitsmith.decoding.plan import Plan
from logitsmith.decoding.transcript import Proposal, Transcript
from logitsmith.errors import GenerationError
from logitsmith.rules.compiled.token_rules import TokenRules
from logitsmith.sampling.history import History, run_processor

_NARROW = 512  # tokens; inside a JSON string a grammar allows nearly all of them
_SAMPLE_STRIDE = 4099
_buffers = threading.local()


class Proposer:
    """Draws one reply's tokens, and says what else could have been drawn at an earlier position."""

    def __init__(
        self, plan: Plan, transcript: Transcript, checker: Checker, random: np.random.Generator
    ) -> None:
        self._plan, self._transcript, self._checker = plan, transcript, checker
        self._random = random
        self._grammar = plan.grammar and plan.grammar.copy()
        self._soft_bias: Logits | float | None = None
        self._is_narrow = False  # at the position that was last ruled on

    def propose(self, offset: int) -> Proposal | None:
        """Draws the next token, if any is left. `offset` is where its text will begin."""
        plan, position = self._plan, len(self._transcript)
        if (logits := self._ruled(position)) is None:
            return None
        alternatives, by_rules = plan.options.alternatives, plan.options.logprobs_mode == "rules"
        ruled = logits.copy() if plan.trace or (by_rules and alternatives is not None) else logits
        history, raw, logprob = self._history(position), self._transcript.logits[position], None
        if (token := plan.chain.sample(logits, history)) is None:
            return None
        if alternatives is not None:
            measured = ruled if by_rules else raw
            logprob = logprobs.measure(measured, token, alternatives, plan.vocabulary, offset)
        odds = trace.odds_of(token, raw, ruled) if plan.trace else ()
        return Proposal(token, history.mu, history.coin, self._is_narrow, logprob, odds)

    def alternatives(self, position: int) -> Ids:
        """Returns the tokens that could be drawn at a position instead of the one that was."""
        if (logits := self._ruled(position)) is None:
            return NO_IDS
        logits[self._transcript.tokens[position]] = -np.inf
        return np.flatnonzero(logits > -np.inf)

    def still_wins(self, position: int, shift: float) -> bool:
        """Whether a greedy draw picks the same token there when `shift` is added to its logit."""
        token = self._transcript.tokens[position]
        if (logits := self._ruled(position)) is None:
            return True
        logits[token] += shift
        history = self._history(position)
        history.coin = self._transcript.proposals[position].coin
        survivors = self._plan.chain.narrow(logits, history)
        return survivors is None or survivors.best().id_at(0) == token

    def may_end(self) -> bool:
        """Whether the grammar, if there is one, lets the text end where it is."""
        grammar, ends = self._grammar, self._plan.vocabulary.ends
        return not grammar or bool(grammar.allowed(self._transcript.tokens)[ends].any())

    def bias_thinned_phrases(self) -> None:
        """From now on, the thinned phrases that are one token act as a bias on it."""
        self._soft_bias = self._plan.constraints.soft_bias()

    def _history(self, position: int) -> History:
        plan, transcript = self._plan, self._transcript
        mu = transcript.proposals[position - 1].mu if position else plan.chain.first_mu
        sequence = transcript.sequence(position)
        return History(sequence, transcript.prompt_length, plan.vocabulary, self._random, mu)

    def _ruled(self, position: int) -> Logits | None:
        """Returns the logits that the sampler chain gets, in a buffer; None if all are banned."""
        plan, transcript, rules = self._plan, self._transcript, self._plan.constraints.tokens
        tokens, (_, pending, *_, cursor) = transcript.tokens, self._checker.boundaries[position]
        generated = tokens if position == len(tokens) else tokens[:position]
        raw, logits = _fitted(transcript.logits[position], len(plan.vocabulary))
        in_one_pass = not (pending or plan.options.processors or plan.syntax)
        add_biases(rules, raw, logits, generated, pending, with_bans=in_one_pass)
        left = unbanned(rules, pending)
        if plan.syntax and cursor:
            is_syntax, spared = plan.syntax.at(cursor, pending), np.empty_like(logits)
            add_biases(plan.syntax.rules, raw, spared, generated, pending)
            np.copyto(logits, spared, where=is_syntax)
            left = np.where(is_syntax, unbanned(plan.syntax.rules, pending), left)
        if self._soft_bias is not None:
            logits += self._soft_bias
        for processor in plan.options.processors:
            run_processor(
                processor, logits, transcript.sequence(position)[transcript.prompt_length :]
            )
        if not in_one_pass:
            np.putmask(logits, ~left, -np.inf)
        logits[plan.suppressed] = -np.inf
        if tries := transcript.forbidden.get(position):
            logits[np.concatenate(tries)] = -np.inf
            if pending and not (cursor and cursor.key is not None):
                # The first byte had no alternative, so this character must be finished.
                logits[list(rules.characters.continuations(pending).banned)] = -np.inf
        if self._grammar:
            allowed = self._grammar.allowed(generated)
            np.putmask(logits, ~allowed, -np.inf)
            self._is_narrow = bool(np.count_nonzero(allowed) <= _NARROW)
        if cursor:
            _hold_off(overlong(self._checker.text, cursor, plan.vocabulary), logits)
        if position < plan.options.min_tokens:
            _hold_off(plan.vocabulary.ends, logits)
        elif position == 0 and rules.has_allow_list:
            _hold_off(rules.spared_ends, logits)
        return logits if _any_left(logits) else None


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

"""Sees to it that an answer meets its quotas: the matches that it owes some more times.

Nothing is done until the model has tried to end, or room is short. Then each match has a *turn* of
some tokens, in which a bias on its first tokens rises, so that it comes where it fits best. One
that is still missing after its turn is written in. A pattern that has been begun so is finished
under llguidance.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import NO_IDS, Ids, Logits
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.goal import Debt, Quota
from logitsmith.checking.goals.goals import Goals
from logitsmith.decoding.logits.biases import any_left, hold_off, keep_only
from logitsmith.decoding.logits.drawn import BegunMatch, DrawnSequence
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.logits.spelt_debt import tokens_with, word_tokens
from logitsmith.decoding.logits.spelt_pattern import PatternWriter
from logitsmith.decoding.urgency import MOST_BIAS, share_of_turn
from logitsmith.text.folding import in_word

_BIAS_IN_SENTENCE = 9.0  # at the end of a turn. At a sentence's start more can follow well
_OVERDUE = 1.5  # turns, after which a match is written in at a sentence's start; at twice, anywhere
_CLOSING_BIAS = 1.0  # for each token of a match so far, on those that complete it
_LONGEST_MATCH = 64  # tokens
_RECENT = 64  # tokens, in which a begun phrase is looked for
_OPENERS = "\"“'‘(["  # a word follows these without a space


class Favoured(NamedTuple):
    """The tokens that would commit a reply to a match.

    Attributes:
        rests: For those that begin a phrase, the rest of it.
        openings: Those that begin a pattern or go on with one, with the match.
        is_forced: Whether no other token was left.
    """

    rests: Mapping[int, bytes] = {}
    openings: tuple[tuple[Ids, BegunMatch], ...] = ()
    is_forced: bool = False

    def match_of(self, token: int) -> BegunMatch | None:
        return next((match for tokens, match in self.openings if token in tokens), None)


NOTHING_FAVOURED = Favoured()


class Favours:
    """Steers one reply."""

    def __init__(
        self, plan: LocalPlan, sequence: DrawnSequence, checker: Checker, goals: Goals, room: int
    ) -> None:
        """`room` is how many tokens the reply may have."""
        self._plan = plan
        self._sequence = sequence
        self._checker = checker
        self._goals = goals
        self._room = room
        self._writers: dict[int, PatternWriter] = {}  # by the id of their debt

    def apply(self, position: int, logits: Logits) -> Favoured:
        """Edits the logits at a position."""
        last = self._sequence.proposals[position - 1] if position else None
        if last and last.begun and (going_on := self._go_on(last.begun, position, logits)):
            return going_on
        if last and last.is_steered and self._is_unsure(position):
            hold_off(word_tokens(self._plan.vocabulary), logits)  # they would undo the match
        if self._sequence.unwritten(position) or self._checker.after(position).pending:
            return NOTHING_FAVOURED
        quotas = self._goals.quotas(position)
        if not quotas:
            return NOTHING_FAVOURED
        room = self._goals.room(position, self._room - position)
        best = int(logits.argmax())
        rests: dict[int, bytes] = {}
        openings: list[tuple[Ids, BegunMatch]] = []
        for quota in quotas:
            share = share_of_turn(quota, quotas, position, room, self._goals.reply.overtime)
            if not (quota.debt and share):
                continue
            own = self._openings(quota, quota.debt, position)
            tokens = _tokens_of(own)
            if self._is_overdue(quota, share, position) and (logits[tokens] > -np.inf).any():
                keep_only(tokens, logits)
                return own._replace(is_forced=not quota.is_due and best not in tokens)
            logits[tokens] += self._bias(quota, share, position)
            rests |= own.rests
            openings += own.openings
        rests.pop(best, None)  # the model's first choice may be on its way to other words
        return Favoured(rests, tuple((ids[ids != best], match) for ids, match in openings))

    def _bias(self, quota: Quota, share: float, position: int) -> float:
        if quota.opener:  # it has waited for its place
            return MOST_BIAS
        is_fresh = self._begins_sentence(position)
        return min(share, 1) * (MOST_BIAS if is_fresh else _BIAS_IN_SENTENCE)

    def _is_overdue(self, quota: Quota, share: float, position: int) -> bool:
        if quota.is_due or share >= 2 * _OVERDUE:
            return True
        return share >= (1 if quota.opener else _OVERDUE) and self._begins_sentence(position)

    def _openings(self, quota: Quota, debt: Debt, position: int) -> Favoured:
        """Returns the tokens with which a debt's match can begin at a position."""
        plan = self._plan
        previous = self._text_before(position)[-1:]
        if quota.opener and not self._begins_line(position, quota):
            return NOTHING_FAVOURED
        rests: dict[int, bytes] = {}
        if letters := [text for text in debt.phrases if len(text) == 1 and text.isalpha()]:
            for letter in letters:
                rests |= dict.fromkeys(tokens_with(plan.vocabulary, letter.lower()), b"")
        elif debt.phrases:
            tokens = self._sequence.tokens[max(position - _RECENT, 0) : position]
            rests |= plan.spelt(debt).openings(tokens, previous, self._room - position + 1)
        if not debt.patterns:
            return Favoured(rests)
        is_unspaced = previous.isalpha() and not in_word(previous)
        is_spaced = bool(previous.strip()) and previous not in _OPENERS and not is_unspaced
        ids = plan.spelt_pattern(debt).openings(is_spaced=is_spaced)
        return Favoured(rests, ((ids, BegunMatch(debt, position)),))

    def _go_on(self, begun: BegunMatch, position: int, logits: Logits) -> Favoured | None:
        """Holds the logits to a match that has been begun, unless it is whole or cannot be."""
        tokens = self._sequence.tokens[begun.position : position]
        writer = self._writer_for(begun.debt)
        allowed = writer.allowed(tokens) if writer and len(tokens) < _LONGEST_MATCH else None
        if writer is None or allowed is None:
            return None
        ruled = np.where(allowed, logits, np.float32(-np.inf))
        if not any_left(ruled):
            return None
        logits[:] = ruled
        logits[writer.closers(tokens, logits)] += _CLOSING_BIAS * len(tokens)
        return Favoured(openings=((np.flatnonzero(allowed), begun),))

    def _writer_for(self, debt: Debt) -> PatternWriter | None:
        grammar = self._plan.spelt_pattern(debt).grammar
        if grammar and id(debt) not in self._writers:
            self._writers[id(debt)] = PatternWriter(debt, grammar, self._plan.vocabulary)
        return self._writers.get(id(debt))

    def _is_unsure(self, position: int) -> bool:
        return any(payment.match is None for payment in self._goals.payments(position))

    def _begins_line(self, position: int, quota: Quota) -> bool:
        """What stands on a line of its own must also follow a word since the last one."""
        before = self._text_before(position)
        since = self._checker.text[self._checker.length_after(quota.last_paid) :]
        return before.endswith("\n") and any(map(str.isalpha, since))

    def _begins_sentence(self, position: int) -> bool:
        before = self._text_before(position).rstrip(" \"”’')*")
        return not before or before[-1] in ".!?\n。！？"

    def _text_before(self, position: int) -> str:
        boundary = self._checker.after(position)
        return self._checker.text[max(boundary.place.start, boundary.chars - 8) : boundary.chars]


def _tokens_of(favoured: Favoured) -> Ids:
    phrases = np.fromiter(favoured.rests, np.intp, len(favoured.rests))
    return np.unique(np.concatenate([NO_IDS, phrases, *(ids for ids, _ in favoured.openings)]))

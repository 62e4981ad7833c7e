"""The rewind policy: when a reply goes back, how far, and when it stops trying.

The model writes freely. When the text completes a banned match, the reply returns to the token in
which the match began. Forbidding that token would also forbid every innocent text that starts with
it: "a dog" along with "a testament". So the policy first tries something truer to the model:

1. It forbids the token at which the match became likely, there: "testament" after "a".
2. It lowers each earlier token's odds by the share that this removes, and draws again from the
   match's first token, or from `lookback` tokens before it.
3. After a few such tries it forbids the first token after all. Without that bound, replies loop.

A thinned match has its first token forbidden, unless a draw lets it stay. Tokens are *settled* once
no match can reach back to them; only settled text is sent, and no rewind goes past it.

A *secret* is a match that would still be readable with its end changed, such as a key. It is always
taken back from its first token. So is a detector's match, unless `mending.py` can lead it back to a
source.

Three bounds keep a stubborn model from rewinding for ever. Past any of them the policy is
*strict*: each token must break no ban by itself, and only a secret takes earlier ones back. A ban
is never lifted. If no token will do, the reply ends.
"""

import math
from itertools import chain
from typing import Any

import numpy as np

from logitsmith.arrays import NO_IDS, Ids
from logitsmith.checking.checker import Checker
from logitsmith.checking.excerpts import is_secret
from logitsmith.checking.match import RECENT, Entry, Match
from logitsmith.decoding.mending import Departure, departure_of, mended
from logitsmith.decoding.policy import Policy
from logitsmith.decoding.sequence import TokenSequence
from logitsmith.decoding.source import Rewind, TokenSource

LIKELY = 0.75  # a match has become likely once the rest of it has this probability
RETRIES = 3  # with lowered odds, to one position; and as many again for each token of lookback
MAX_REWINDS = 16  # to one position, before the policy is strict there
MAX_REDRAWS = 64  # further draws at that position, which cost no model step
SPARE_REDRAWS = 4096  # beyond those, for the whole reply; then it ends
# The model steps that a reply may take before the policy is strict.
STEPS_PER_TOKEN = 4
SPARE_STEPS = 64
EXCUSED_SECRETS = 16  # that a reply may take back without their steps counting
EXCUSED_MENDINGS = 64  # the same for the links and quotations that it may mend
# The steps that thinned phrases may throw away.
SOFT_STEPS_PER_TOKEN = 0.5
SPARE_SOFT_STEPS = 32
# Of those, how many may go before the policy stops waiting for a word's end.
PATIENT_STEPS_PER_TOKEN = 1 / 32
SPARE_PATIENT_STEPS = 1
LEAST_HASTY_KEEP = 0.25  # the share that a longer word then keeps, at worst
_HELD_FOR_GRAMMAR = 24  # tokens
_LONGEST_PATH = 64  # tokens, which no single token can spell again


class RewindPolicy(Policy):
    """Makes the decisions for one text. `Policy` describes the methods."""

    def __init__(
        self,
        sequence: TokenSequence[Any],
        checker: Checker,
        source: TokenSource,
        lookback: int,
        random: np.random.Generator,
    ) -> None:
        self._sequence = sequence
        self._checker = checker
        self._source = source
        self._lookback = lookback
        self._random = random
        self._soft_steps = 0
        self._spare_redraws = 0
        self._excuses = EXCUSED_SECRETS
        self._mendings = EXCUSED_MENDINGS
        self._excused_steps = 0
        self._accepted = 0  # the tokens up to the last that a strict policy let pass
        self._is_stalled = False  # whether a long text cannot settle, as it could end nowhere
        # By position, so that a thinned match gets the same answer each time that it is found.
        self._chances: dict[int, float] = {}
        self._wins: dict[int, dict[tuple[int, float], bool]] = {}

    def is_strict(self) -> bool:
        position = len(self._sequence.tokens)
        steps = self._source.steps - self._excused_steps
        return (
            self._tries(position) >= MAX_REWINDS
            or self._is_stalled
            or steps >= STEPS_PER_TOKEN * position + SPARE_STEPS
        )

    def is_exhausted(self) -> bool:
        return self._spare_redraws > SPARE_REDRAWS

    def hasty_matches(self) -> list[Match]:
        """A word nearly always ends with its token, so waiting is given up once it proves costly.

        The price is that "moon|less" is thinned along with "moon", though never by much. A word
        that passes here is judged again, by the same draw, once it is certain.
        """
        if self._soft_steps <= PATIENT_STEPS_PER_TOKEN * len(self._sequence) + SPARE_PATIENT_STEPS:
            return []
        return [
            match.keeping(max(match.entry.effect.keep, LEAST_HASTY_KEEP))
            for match in self._checker.unfinished_words()
        ]

    def weighs(self, match: Match, strict: bool) -> bool:
        if strict or (self.soft_budget_spent and _has_budget(match.entry)):
            return False
        return self._position_of(match.start) >= self._earliest

    def mends_at(self, match: Match) -> int | None:
        departure = self._departure_of(match)
        return departure.position if departure else None

    def after_match(self, match: Match, strict: bool) -> Rewind | None:
        if match.entry.effect.is_ban:
            return self._after_ban(match, strict)
        return self._after_thinned(match)

    def after_replacement(self, match: Match, position: int) -> None:
        if self._is_secret(match) or len(self._checker.text) - match.start > RECENT:
            self._excuse(position)

    def after_revision(self, position: int) -> None:
        self._accepted = min(self._accepted, position)
        self._excuse_steps(position)

    def to_ask_again(self) -> Rewind:
        return Rewind(self._sequence.settled)

    def after_clean_token(self, strict: bool) -> int:
        checker = self._checker
        last = checker.last
        is_open = last.hold < last.chars or last.pending or self._sequence.proposals[-1].unwritten
        keeps_more = strict or self._lookback or self._source.may_run_into_ban
        if last.clean and not (is_open or keeps_more):  # nearly always
            self._is_stalled = False
            return checker.count
        # A token that is drawn again may complete a match that began before it.
        position = checker.piece_at(checker.after(checker.piece_at(last.hold)).hold)
        if strict:
            judged = len(self._sequence)
            if last.may_be_in_marker:
                judged = checker.piece_at(last.place.hold)
            self._accepted = self.last_clean(judged)
        else:
            position = self._before_dictation(position - self._lookback)
            if self._source.may_run_into_ban:
                position = self._before_fixed_text(position)
        clean = self.last_clean(position)
        unsettled = checker.length_after(max(position, clean)) - checker.length_after(clean)
        self._is_stalled = unsettled >= RECENT and self._accepted <= clean
        return clean

    def after_dead_end(self) -> Rewind:
        """Where the text could end, it does."""
        sequence = self._sequence
        position = len(sequence)
        if sequence.dictated:  # the model gets to choose instead
            return Rewind(position)
        if sequence.unwritten(position):
            start = self._before_dictation(position)
            if start < position:
                return Rewind(start)
        here = self._checker.last
        could_end = here.clean and not here.pending and self._source.may_end(position)
        if not (could_end or self.is_strict()) and position > self._earliest:
            way_out = self._way_out(position - 1, position - 1, earlier=True)
            if way_out is not None:
                return Rewind(way_out)
        return Rewind(self.last_clean(position), gives_up=True)

    def last_clean(self, position: int) -> int:
        settled = self._sequence.settled
        while position > settled and not self._checker.after(position).clean:
            position -= 1
        return max(position, settled)

    def rollback(self, position: int) -> None:
        self._accepted = min(self._accepted, position)
        for later in range(position + 1, len(self._sequence) + 1):
            self._chances.pop(later, None)
            self._wins.pop(later, None)

    @property
    def _earliest(self) -> int:
        """The first position to which anything but a secret makes the reply return."""
        return max(self._sequence.settled, self._accepted)

    def _position_of(self, character: int) -> int:
        return min(self._checker.piece_at(character), len(self._sequence) - 1)

    def _tries(self, position: int) -> int:
        return len(self._sequence.forks[position].forbidden)

    def _after_thinned(self, match: Match) -> Rewind | None:
        first = self._position_of(match.start)
        if self._keeps(first, match.entry):
            return None
        position = self._way_out(first, first, earlier=False)
        if position is None:
            return None
        if _has_budget(match.entry):
            self._soft_steps += len(self._sequence) - position - 1
            if self._soft_steps > SOFT_STEPS_PER_TOKEN * position + SPARE_SOFT_STEPS:
                self.soft_budget_spent = True
                self._source.bias_thinned_phrases()
        return Rewind(position)

    def _after_ban(self, match: Match, strict: bool) -> Rewind:
        sequence = self._sequence
        newest = len(sequence) - 1
        start = self._position_of(match.start)
        departure = self._departure_of(match)
        if departure and (rewind := mended(departure, self._checker, self._source)):
            if self._mendings:
                self._mendings -= 1
                self._excuse_steps(rewind.position)
            return rewind
        if start < newest and self._is_secret(match):
            return self._before_secret(max(start, sequence.settled), strict)
        begun = max(start, self._earliest)
        first = begun
        # Where a rule's text completed the match, the choice that led to that text is at fault.
        for position in range(first, self._position_of(match.end - 1) + 1):
            if sequence.proposals[position].is_dictated:
                first = position
                break
        if not strict and (gentle := self._with_lower_odds(match, first, begun)):
            return gentle
        way_out = self._way_out(first, begun, earlier=True)
        if way_out is None:
            return Rewind(self.last_clean(first), gives_up=True)
        if strict and way_out == newest:
            if self._tries(newest) >= MAX_REWINDS + MAX_REDRAWS:
                self._spare_redraws += 1
            return Rewind(newest, also_forbidden=self._beginning_alike())
        return Rewind(way_out)

    def _departure_of(self, match: Match) -> Departure | None:
        if not match.mending or self.is_strict():
            return None
        departure = departure_of(match, self._checker, self._sequence)
        if not departure or departure.position < self._earliest:
            return None
        return departure if self._tries(departure.position) < RETRIES else None

    def _is_secret(self, match: Match) -> bool:
        matched = self._checker.text[match.start : match.end]
        return is_secret(match.entry, matched, self._checker.sources)

    def _before_secret(self, first: int, strict: bool) -> Rewind:
        """Goes back to a secret's `first` token or further, and never to a place inside it."""
        position = None
        if self._excuses or not strict:
            self._accepted = min(self._accepted, first)
            position = self._way_out(first, first, earlier=True, later=False)
        if position is None:
            return Rewind(self.last_clean(first), gives_up=True)
        self._excuse(position)
        return Rewind(position)

    def _excuse(self, position: int) -> None:
        """A long match shows only after many steps. Those are no sign of a stubborn model."""
        if self._excuses:
            self._excuses -= 1
            self._excuse_steps(position)

    def _excuse_steps(self, position: int) -> None:
        undone = len(self._sequence) - position
        self._excused_steps = min(self._excused_steps + undone, self._source.steps)

    def _with_lower_odds(self, match: Match, first: int, begun: int) -> Rewind | None:
        """Returns the rewind of steps 1 and 2, or None where the `first` token must be forbidden.

        The match has `begun` at that position or before it.
        """
        sequence = self._sequence
        probability = self._source.probability
        culprit = self._position_of(match.end - 1)
        start = max(first - self._lookback, self._earliest)
        for position in range(start, culprit + 1):
            if sequence.proposals[position].is_dictated or sequence.unwritten(position):
                start = position + 1
        is_no_phrase = match.entry.is_character or match.entry.is_schema_fault or match.is_surplus
        if start > first or culprit <= start or is_no_phrase:
            return None
        if sequence.forks[start].retries >= RETRIES * (1 + self._lookback):
            return None
        removed = probability(culprit)
        rest = removed
        while culprit > first and rest >= LIKELY:
            culprit -= 1
            removed = probability(culprit)
            rest *= removed
        if culprit == start or not self._has_other_text(culprit, begun):
            return None
        shifts: list[float] = []
        for position in reversed(range(start, culprit)):
            shifts.insert(0, math.log(max(1 - removed, 1e-9)))
            if position > start:
                removed *= probability(position)
        return Rewind(start, shifts=shifts)

    def _before_dictation(self, position: int) -> int:
        """Returns where the text begins that a rule is writing at a position, if it is."""
        while position > self._sequence.settled and self._sequence.unwritten(position):
            position -= 1
        return max(position, self._sequence.settled)

    def _before_fixed_text(self, position: int) -> int:
        """Text that a grammar fixes may run into a ban, so the choice before it must stay open."""
        sequence = self._sequence
        oldest = max(sequence.settled, len(sequence) - _HELD_FOR_GRAMMAR)
        while position > oldest and sequence.proposals[position - 1].is_narrow:
            position -= 1
        return position

    def _beginning_alike(self) -> Ids:
        """Returns the tokens that begin as the last one does, up to where a ban was certain."""
        banned = self._checker.banned_beginning()
        return self._source.starting_with(banned.encode()) if banned else NO_IDS

    def _keeps(self, first: int, entry: Entry) -> bool:
        """Whether a thinned match that began at `first` stays.

        It does with the entry's probability. A greedy reply has no chance in it, so there it stays
        if its first token would have won with the odds lowered as much.
        """
        if self._source.is_greedy:
            wins = self._wins.setdefault(first, {})
            key = (self._sequence.tokens[first], entry.effect.keep)
            if key not in wins:
                wins[key] = self._source.still_wins(first, entry.effect.shift)
            return wins[key]
        if first not in self._chances:
            self._chances[first] = self._random.random()
        return self._chances[first] < entry.effect.keep

    def _way_out(self, first: int, begun: int, *, earlier: bool, later: bool = True) -> int | None:
        """Returns the position at which the text can go another way: nearly always `first`.

        When a grammar leaves only other spellings of the same text there ("N", "Ne", "New"), it is
        the next position with a real alternative if it may be `later`, or if it may be `earlier`,
        the last one before `first`. The match has `begun` at that position or before it.
        """
        onward = range(first, len(self._sequence) if later else first + 1)
        before = range(first - 1, self._earliest - 1, -1) if earlier else ()
        respelling = None
        for position in chain(onward, before):
            others = self._source.alternatives(position, is_in_match=position > begun)
            if self._differ(position, others):
                return position
            if respelling is None and position >= first and len(others):
                respelling = position  # "Y" may yet lead to "Yale" rather than "York"
        return respelling if earlier else None

    def _has_other_text(self, position: int, begun: int) -> bool:
        others = self._source.alternatives(position, is_in_match=position > begun)
        return self._differ(position, others)

    def _differ(self, position: int, others: Ids) -> bool:
        """Whether any of some tokens would be more than another spelling of the text there."""
        spelling = self._source.spelling
        path = b"".join(map(spelling, self._sequence.tokens[position : position + _LONGEST_PATH]))
        spelt = (spelling(int(token)) for token in others)
        return any(not (path.startswith(other) or other.startswith(path)) for other in spelt)


def _has_budget(entry: Entry) -> bool:
    """A phrase can fall back on a bias on its token. For a character in bytes, that makes junk."""
    return not entry.is_character

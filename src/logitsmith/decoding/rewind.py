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
taken back from its first token.

Three bounds keep a stubborn model from rewinding for ever. Past any of them the policy is
*strict*: each token must break no ban by itself, and only a secret takes earlier ones back. A ban
is never lifted. If no token will do, the reply ends.

The policy only decides. The decoder carries its decisions out.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import NO_IDS, Ids
from logitsmith.checking.checker import Checker
from logitsmith.checking.excerpts import is_secret
from logitsmith.checking.match import RECENT, Entry, Match
from logitsmith.checking.rewrite import END
from logitsmith.decoding.choices import Choices, Format, Setting
from logitsmith.decoding.sequence import Transcript

LIKELY = 0.75  # a match has become likely once the rest of it has this probability
RETRIES = 3  # with lowered odds, to one position; and as many again for each token of lookback
MAX_REWINDS = 16  # to one position, before the policy is strict there
MAX_REDRAWS = 64  # further draws at that position, which cost no model step
SPARE_REDRAWS = 4096  # beyond those, for the whole reply; then it ends
STEPS_PER_TOKEN, SPARE_STEPS = 4, 64  # model steps, before the policy is strict
EXCUSED_SECRETS = 16  # that a reply may take back without their steps counting
SOFT_STEPS_PER_TOKEN, SPARE_SOFT_STEPS = 0.5, 32  # that thinned phrases may throw away
PATIENT_STEPS_PER_TOKEN, SPARE_PATIENT_STEPS = 1 / 32, 1  # of those, before it stops waiting
LEAST_HASTY_KEEP = 0.25  # the share that a longer word then keeps, at worst
_HELD_FOR_GRAMMAR = 24  # tokens
_LONGEST_PATH = 64  # tokens, which no single token can spell again


class Rewind(NamedTuple):
    """Return to a position. Then draw another token there or, if `gives_up`, end the reply."""

    position: int
    gives_up: bool = False
    also_forbidden: Ids = NO_IDS  # tokens that would fail there just as the drawn one did
    # The tokens from the position on that are only made less likely, each by the logarithm of the
    # share that it keeps. The one after them is forbidden.
    shifts: Sequence[float] = ()


class RewindPolicy:
    """Makes the decisions for one reply.

    Attributes:
        steps: The model steps so far, which the decoder counts.
        soft_budget_spent: Whether thinned phrases have stopped causing rewinds.
    """

    def __init__(
        self,
        plan: Setting,
        transcript: Transcript,
        checker: Checker,
        guide: Format,
        proposer: Choices,
        random: np.random.Generator,
    ) -> None:
        self.steps = 0
        self.soft_budget_spent = False
        self._plan, self._transcript, self._checker = plan, transcript, checker
        self._guide, self._proposer, self._random = guide, proposer, random
        self._soft_steps = self._spare_redraws = 0
        self._excuses = EXCUSED_SECRETS
        self._accepted = 0  # the tokens up to the last that a strict policy let pass
        self._is_stalled = False  # whether a long text cannot settle, as it could end nowhere
        # By position, so that a thinned match gets the same answer each time that it is found.
        self._chances: dict[int, float] = {}
        self._wins: dict[int, dict[tuple[int, float], bool]] = {}

    def is_strict(self) -> bool:
        """Whether a bound is passed: on rewinds to one position, on unsettled text, or on steps."""
        position = len(self._transcript)
        return (
            self._tries(position) >= MAX_REWINDS
            or self._is_stalled
            or self.steps >= STEPS_PER_TOKEN * position + SPARE_STEPS
        )

    def is_exhausted(self) -> bool:
        """Whether too many tokens have been tried, though some may be left."""
        return self._spare_redraws > SPARE_REDRAWS

    def after_clean_token(self, strict: bool) -> int:
        """Returns the position up to which the reply is now settled."""
        transcript, checker = self._transcript, self._checker
        last = checker.last
        # A token that is drawn again may complete a match that began before it.
        position = checker.piece_at(checker.boundaries[checker.piece_at(last.hold)].hold)
        if strict:  # what may yet be a marker has not been judged
            judged = checker.piece_at(last.place.hold) if last.held else len(transcript)
            self._accepted = self.last_clean(judged)
        else:
            position = self._before_dictation(position - self._plan.options.lookback)
        if not strict and self._plan.may_fail_in_grammar:
            # Text that a grammar fixes may run into a ban; the choice before it must stay open.
            oldest = max(transcript.settled, len(transcript) - _HELD_FOR_GRAMMAR)
            while position > oldest and transcript.proposals[position - 1].is_narrow:
                position -= 1
        clean = self.last_clean(position)
        unsettled = checker.boundaries[max(position, clean)].chars - checker.boundaries[clean].chars
        self._is_stalled = unsettled >= RECENT and self._accepted <= clean
        return clean

    def after_match(self, match: Match, strict: bool) -> Rewind | None:
        """Returns what to do about a match, or None if it is a thinned one that stays."""
        transcript, is_ban = self._transcript, match.entry.effect.is_ban
        first = min(self._checker.piece_at(match.start), len(transcript) - 1)
        if not is_ban and (strict or first < self._earliest or self._keeps(first, match.entry)):
            return None
        if is_ban and first < len(transcript) - 1 and self._is_secret(match):
            return self._before_secret(max(first, transcript.settled), strict)
        first = max(first, self._earliest)
        if is_ban:  # where a rule's text completed the match, the choice that led to it is at fault
            last = min(self._checker.piece_at(match.end - 1), len(transcript) - 1)
            dictated = (at for at in range(first, last + 1) if transcript.proposals[at].is_dictated)
            first = next(dictated, first)
        if is_ban and not strict and (gentle := self._with_lower_odds(match, first)):
            return gentle
        if (position := self._way_out(first, earlier=is_ban)) is None:
            return Rewind(self.last_clean(first), gives_up=True) if is_ban else None
        if not is_ban and _has_budget(match.entry):
            self._soft_steps += len(transcript) - position - 1
            if self._soft_steps > SOFT_STEPS_PER_TOKEN * position + SPARE_SOFT_STEPS:
                self.soft_budget_spent = True
                self._proposer.bias_thinned_phrases()
        if strict and is_ban and position == len(transcript) - 1:
            self._spare_redraws += self._tries(position) >= MAX_REWINDS + MAX_REDRAWS
            return Rewind(position, also_forbidden=self._beginning_alike())
        return Rewind(position)

    def after_replacement(self, match: Match, position: int) -> None:
        """Is told that the reply is about to return to a position, to replace a match."""
        if self._is_secret(match) or len(self._checker.text) - match.start > RECENT:
            self._excuse(position)

    def hasty_matches(self) -> list[Match]:
        """Returns the thinned words to be judged now, without a step to see whether they end.

        A word nearly always ends with its token, so waiting is given up once it has proved costly.
        The price is that "moon|less" is thinned along with "moon", though never by much. A word
        that passes here is judged again, by the same draw, once it is certain.
        """
        patience = PATIENT_STEPS_PER_TOKEN * len(self._transcript) + SPARE_PATIENT_STEPS
        return [
            match.keeping(max(match.entry.effect.keep, LEAST_HASTY_KEEP))
            for match in (self._checker.unfinished_words() if self._soft_steps > patience else ())
        ]

    def after_dead_end(self) -> Rewind:
        """Returns what to do when no token can be drawn. Where the text could end, it does."""
        last, here = len(self._transcript) - 1, self._checker.last
        if self._transcript.dictated:  # the model gets to choose instead
            return Rewind(last + 1)
        if self._transcript.owed(last + 1) and (start := self._before_dictation(last + 1)) <= last:
            return Rewind(start)
        could_end = here.clean and not here.pending and self._guide.may_end(last + 1)
        may_go_back = not (could_end or self.is_strict()) and last >= self._earliest
        if may_go_back and (position := self._way_out(last, earlier=True)) is not None:
            return Rewind(position)
        return Rewind(self.last_clean(last + 1), gives_up=True)

    def last_clean(self, position: int) -> int:
        """Returns the last position, up to this one, at which the text could end."""
        settled = self._transcript.settled
        while position > settled and not self._checker.boundaries[position].clean:
            position -= 1
        return max(position, settled)

    def rollback(self, position: int) -> None:
        """Forgets the answers for thinned matches in the text that is being taken back."""
        self._accepted = min(self._accepted, position)
        for later in range(position + 1, len(self._transcript) + 1):
            self._chances.pop(later, None)
            self._wins.pop(later, None)

    @property
    def _earliest(self) -> int:
        """The first position to which anything but a secret makes the reply return."""
        return max(self._transcript.settled, self._accepted)

    def _is_secret(self, match: Match) -> bool:
        return is_secret(match, self._checker.text[match.start : match.end])

    def _before_secret(self, first: int, strict: bool) -> Rewind:
        """Goes back to a secret's `first` token or further, and never to a place inside it."""
        position = None
        if self._excuses or not strict:
            self._accepted = min(self._accepted, first)
            position = self._way_out(first, earlier=True, later=False)
        if position is None:
            return Rewind(self.last_clean(first), gives_up=True)
        self._excuse(position)
        return Rewind(position)

    def _excuse(self, position: int) -> None:
        """A long match shows only after many steps. Those are no sign of a stubborn model."""
        if self._excuses:
            self._excuses -= 1
            self.steps = max(self.steps - (len(self._transcript) - position), 0)

    def _tries(self, position: int) -> int:
        return len(self._transcript.forks[position].forbidden)

    def _with_lower_odds(self, match: Match, first: int) -> Rewind | None:
        """Returns the rewind of steps 1 and 2, or None where the first token must be forbidden."""
        transcript, lookback = self._transcript, self._plan.options.lookback
        culprit = min(self._checker.piece_at(match.end - 1), len(transcript) - 1)
        start = max(first - lookback, self._earliest)
        for position in range(start, culprit + 1):
            if transcript.proposals[position].is_dictated or transcript.owed(position):
                start = position + 1
        if start > first or culprit <= start or match.entry.selector in ("chars", "schema"):
            return None
        if transcript.forks[start].retries >= RETRIES * (1 + lookback):
            return None
        removed = rest = self._proposer.probability(culprit)
        while culprit > first and rest >= LIKELY:
            removed = self._proposer.probability(culprit := culprit - 1)
            rest *= removed
        if culprit == start or self._way_out(culprit, earlier=False) != culprit:
            return None
        shifts: list[float] = []
        for position in reversed(range(start, culprit)):
            shifts.insert(0, math.log(max(1 - removed, 1e-9)))
            removed *= self._proposer.probability(position) if position > start else 0
        return Rewind(start, shifts=shifts)

    def _before_dictation(self, position: int) -> int:
        """Returns where the text begins that a rule is writing at a position, if it is."""
        while position > self._transcript.settled and self._transcript.owed(position):
            position -= 1
        return max(position, self._transcript.settled)

    def _beginning_alike(self) -> Ids:
        """Returns the tokens that begin as the last one does, up to where a ban was certain."""
        banned = self._checker.banned_beginning()
        return self._plan.vocabulary.starting_with(banned.encode()) if banned else NO_IDS

    def _keeps(self, first: int, entry: Entry) -> bool:
        """Whether a thinned match that began at `first` stays.

        It does with the entry's probability. A greedy reply has no chance in it, so there it stays
        if its first token would have won with the odds lowered as much.
        """
        if self.soft_budget_spent and _has_budget(entry):
            return True
        if self._plan.chain.is_greedy:
            wins = self._wins.setdefault(first, {})
            if (key := (self._transcript.tokens[first], entry.effect.keep)) not in wins:
                wins[key] = self._proposer.still_wins(first, entry.effect.shift)
            return wins[key]
        if first not in self._chances:
            self._chances[first] = self._random.random()
        return self._chances[first] < entry.effect.keep

    def _way_out(self, first: int, *, earlier: bool, later: bool = True) -> int | None:
        """Returns the position at which the text can go another way: nearly always `first`.

        When a grammar leaves only other spellings of the same text there ("N", "Ne", "New"), it is
        the next position with a real alternative if it may be `later`, or if it may be `earlier`,
        the last one before `first`.
        """
        transcript, respelling = self._transcript, None
        onward = range(first, len(transcript) if later else first + 1)
        before = range(first - 1, self._earliest - 1, -1) if earlier else ()
        for position in chain(onward, before):
            others = self._proposer.alternatives(position)
            path = b"".join(
                map(self._spelling, transcript.tokens[position : position + _LONGEST_PATH])
            )
            spellings = (self._spelling(int(token)) for token in others)
            if any(not (path.startswith(other) or other.startswith(path)) for other in spellings):
                return position
            if respelling is None and position >= first and len(others):
                respelling = position  # "Y" may yet lead to "Yale" rather than "York"
        return respelling if earlier else None

    def _spelling(self, token: int) -> bytes:
        if token in self._plan.vocabulary.end_ids:
            return END
        piece = self._plan.vocabulary.pieces[token]
        return b"".join(piece.split()) if self._plan.has_grammar else piece  # spacing is no way out


def _has_budget(entry: Entry) -> bool:
    """A phrase can fall back on a bias on its token. For a character in bytes, that makes junk."""
    return entry.selector != "chars"

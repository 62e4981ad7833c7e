"""Sees to it that an answer pays its debts: that it says the phrases that its goals ask for.

The model is left alone at first. Then the missing phrases get a bias, which rises as room runs out,
so that one is said at the first place where it fits well enough. If that fails it is written in, at
the last *chance*: a position where the room and the format allowed it.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from logitsmith.arrays import Ids, Logits
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.goals import Goals
from logitsmith.checking.views.json_view import escaped
from logitsmith.decoding.logits.drawn import DrawnSequence
from logitsmith.decoding.logits.guide import Guide
from logitsmith.decoding.logits.json_tokens import string_closers
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.logits.spelt_debt import SpeltDebt, tokens_for, word_tokens
from logitsmith.decoding.source import Rewind
from logitsmith.decoding.urgency import EXTRA_ROOM, MOST_BIAS, REST, bias_for_debts
from logitsmith.text.folding import in_word

_OVERTIME = 16  # tokens after the deadline, before the last resort
_MOST_HELD = 192  # characters since the last chance
_MOST_RETURNS = 8  # to one chance
_RECENT = 64  # tokens, in which a begun phrase is looked for
_SEPARATORS = (" ", "\n", " - ")  # a ban may cover one of them together with its neighbours
_MOST_TRIES = 3 * len(_SEPARATORS)  # to write the phrases in at one position


class Favour(NamedTuple):
    """A bias on some tokens, each with the rest of the phrase that it would go on with."""

    bias: float
    rests: Mapping[int, bytes]


class Steering:
    """Steers one reply."""

    def __init__(
        self,
        plan: LocalPlan,
        sequence: DrawnSequence,
        checker: Checker,
        guide: Guide,
        goals: Goals,
        room: int,
    ) -> None:
        """`room` is how many tokens the reply may have."""
        self._plan = plan
        self._sequence = sequence
        self._checker = checker
        self._guide = guide
        self._goals = goals
        self._room = room
        self._chances: list[int] = []
        self._deadline: int | None = None  # set once the model would rather end
        self._written_at: int | None = None
        self._is_returning = False  # whether the reply is on its way back to the last chance
        self._insists = False  # on saying it in the JSON string that is open

    @property
    def has_written_in(self) -> bool:
        return self._written_at is not None

    def rollback(self, position: int) -> None:
        while self._chances and self._chances[-1] > position:
            self._chances.pop()
        if self._written_at is not None and self._written_at >= position:
            self._written_at = None

    def before_step(self) -> None:
        """Just after `way_back`, dictates the last resort. A JSON string first gets to go on."""
        if not self._is_returning:
            return
        self._is_returning = False
        position = len(self._sequence)
        if self._checker.last.cursor and not self._insists and self._spare_room(position) > REST:
            self._insists = True
            self._deadline = position + EXTRA_ROOM * len(self._missing(position))
        else:
            self._write_in()

    def before_draw(self, logits: Logits) -> None:
        """Notes how things stand at the next position, and dictates the last resort if due."""
        position = len(self._sequence)
        missing = self._missing(position)
        in_answer = self._checker.last.state.part == "answer"
        if not (missing and in_answer) or self._sequence.unwritten(position):
            return
        if self._deadline is None and self._would_rather_end(logits):
            self._deadline = position + EXTRA_ROOM * len(missing)
        spare = self._spare_room(position)
        if spare < 0 or not self._last_resort(position):
            return
        if self._chances[-1:] != [position]:
            self._chances.append(position)
        is_late = self._deadline is not None and position >= self._deadline + _OVERTIME
        if spare == 0 or is_late:
            self._write_in()

    def favour(self, position: int, *, is_narrow: bool) -> Favour | None:
        """Returns the bias at a position. Where a grammar `is_narrow`, a phrase fits or cannot."""
        missing = self._missing(position)
        boundary = self._checker.after(position)
        if not missing or boundary.state.part != "answer" or not self._is_in_value(position):
            return None
        if is_narrow and self._plan.has_free_strings:  # it must not decide an enum
            return None
        spare = self._spare_room(position)
        previous = self._checker.text[
            max(boundary.place.start, boundary.chars - 1) : boundary.chars
        ]
        tokens = self._sequence.tokens[max(position - _RECENT, 0) : position]
        pieces = self._plan.vocabulary.pieces
        rests = {}
        for debt in missing:
            for token, rest in debt.openings(tokens, previous, debt.cost + spare):
                if not is_narrow or self._guide.accepts(position, pieces[token] + rest):
                    rests[token] = rest
        if is_narrow:
            return Favour(MOST_BIAS, rests)
        ahead = spare if self._deadline is None else min(spare, self._deadline - position)
        start = self._checker.first_piece(position)
        return Favour(bias_for_debts(self._goals, position, ahead, start), rests)

    def unwanted(self, position: int) -> Iterator[Ids]:
        """Yields groups of tokens that may come there only if no other can."""
        vocabulary = self._plan.vocabulary
        boundary = self._checker.after(position)
        if boundary.state.part != "answer":
            return
        in_string = boundary.cursor and boundary.cursor.in_string
        if self._insists and in_string and self._missing(position) and self._is_in_value(position):
            yield string_closers(vocabulary)
        is_unsure = any(payment.match is None for payment in self._goals.payments(position))
        if is_unsure and self._sequence.proposals[position - 1].is_dictated:
            yield word_tokens(vocabulary)  # they would make another word of it

    def hold(self, position: int) -> int:
        """Returns how far the reply may be settled, so that the last chance stays open."""
        is_sure = all(payment.match for payment in self._goals.payments(position))
        if (is_sure and not self._missing(position)) or self._checker.last.state.in_call:
            return position
        return next((at for at in reversed(self._chances) if at <= position), position)

    def way_back(self, *, is_ending: bool) -> Rewind | None:
        """Returns to the last chance, if the reply is about to lose it with a phrase missing."""
        sequence = self._sequence
        if not (self._chances and self._missing(len(sequence))):
            return None
        chance = self._chances[-1]
        if chance < sequence.settled or chance == self._written_at:
            return None
        is_far = len(self._checker.text) - self._checker.length_after(chance) > _MOST_HELD
        is_due = is_ending or (is_far and not sequence.unwritten(len(sequence)))
        if not is_due or len(sequence.forks[chance].forbidden) >= _MOST_RETURNS:
            return None
        self._is_returning = True
        return Rewind(chance)

    def _missing(self, position: int) -> list[SpeltDebt]:
        return [self._plan.spelt(debt) for debt in self._goals.debts(position)]

    def _would_rather_end(self, logits: Logits) -> bool:
        is_overtime = self._goals.reply.overtime is not None
        return is_overtime or logits.argmax() in self._plan.vocabulary.end_ids

    def _write_in(self) -> None:
        position = len(self._sequence)
        self._sequence.dictated = self._last_resort(position)
        if self._sequence.dictated and self._written_at is None:
            self._written_at = position

    def _last_resort(self, position: int) -> bytes:
        """Returns the missing phrases as the format takes them there: all, or one, or none."""
        boundary = self._checker.after(position)
        cursor = boundary.cursor
        tries = len(self._sequence.forks[position].forbidden)
        is_in_stop_string = boundary.stop_hold < boundary.place.hold
        if boundary.pending or is_in_stop_string or tries >= _MOST_TRIES:
            return b""
        if not self._is_in_value(position):
            return b""
        turn, separator = divmod(tries, len(_SEPARATORS))
        phrases = [debt.phrases[turn % len(debt.phrases)] for debt in self._missing(position)]
        start = boundary.place.start
        if cursor and cursor.start is not None:
            start += cursor.start + 1
        last = self._checker.text[max(start, boundary.chars - 1) : boundary.chars]
        is_apart = not last.strip() or (last.isalpha() and not in_word(last))
        lead = "" if is_apart and not separator else _SEPARATORS[separator]
        following = b" " if self._plan.has_free_strings else b""
        for text in (lead + ", ".join(phrases), *(lead + phrase for phrase in phrases)):
            data = (escaped(text) if cursor else text).encode()
            if self._guide.accepts(position, data + following):
                return data
        return b""

    def _spare_room(self, position: int) -> int:
        needed = tokens_for(self._missing(position))
        tokens = self._room - position
        return min(tokens - needed, int(max(self._goals.room(position, tokens) - needed, 0)))

    def _is_in_value(self, position: int) -> bool:
        """In JSON, a phrase belongs in a string that is no key, if the schema has free ones."""
        boundary = self._checker.after(position)
        cursor = boundary.cursor
        if not (cursor and (cursor.in_string or self._plan.has_free_strings)):
            return True
        is_all_read = cursor.at == boundary.chars - boundary.place.start
        return bool(cursor.in_string and is_all_read and cursor.container.step is not None)

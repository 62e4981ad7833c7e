"""Sees to it that an answer says what the `require` rules ask for.

The model is left alone at first. Then the missing phrases get a bias, which rises as room runs out,
so that one is said at the first place where it fits well enough. If that fails it is written in, at
the last *chance*: a position where the room and the format allowed it.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from logitsmith.arrays import Ids, Logits
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.progress import EXTRA_ROOM, MOST_BIAS, REST, Progress
from logitsmith.checking.rewrite import escaped
from logitsmith.decoding.logits.guide import Guide
from logitsmith.decoding.logits.json_tokens import string_closers
from logitsmith.decoding.logits.plan import Plan
from logitsmith.decoding.logits.wanted import Wanted, tokens_for, word_tokens
from logitsmith.decoding.sequence import Transcript
from logitsmith.text.folding import in_word

_OVERTIME = 16  # tokens after the deadline, before the last resort
_MOST_HELD = 192  # characters since the last chance
_SEPARATORS = (" ", "\n", " - ")  # a ban may cover one of them together with its neighbours


class Favour(NamedTuple):
    """A bias on some tokens, each with the rest of the phrase that it would go on with."""

    bias: float
    rests: Mapping[int, bytes]


class Requirements(Progress[Wanted]):
    """The state of one reply's `require` rules."""

    def __init__(
        self, plan: Plan, transcript: Transcript, checker: Checker, guide: Guide, room: int
    ) -> None:
        """`room` is how many tokens the reply may have."""
        super().__init__(plan.wanted, plan.turn.prefill, plan.layout.start)
        self._plan, self._transcript, self._checker = plan, transcript, checker
        self._guide, self._room = guide, room
        self._chances: list[int] = []
        self._deadline: int | None = None  # set once the model would rather end
        self._written_at: int | None = None
        self._insists = False  # on saying it in the JSON string that is open

    @property
    def was_written_in(self) -> bool:
        return self._written_at is not None

    def missing(self, position: int) -> list[Wanted]:
        """Returns what would be missing if the reply ended there. A tool call waives it all."""
        in_call = self._checker.boundaries[position].place.state.in_call
        return [] if in_call else super().missing(position)

    def rollback(self, position: int) -> None:
        super().rollback(position)
        while self._chances and self._chances[-1] > position:
            self._chances.pop()
        if self._written_at is not None and self._written_at >= position:
            self._written_at = None

    def before_draw(self, logits: Logits) -> bytes:
        """Notes how things stand at the next position. Returns the last resort, if it is due."""
        position = len(self._transcript)
        missing, (chars, _, place, *_) = self.missing(position), self._checker.last
        if not missing or place.state.part != "answer" or self._transcript.owed(position):
            return b""
        if self._deadline is None and (
            logits.argmax() in self._plan.vocabulary.end_ids
            or self._plan.stops.scan(self._checker.text, max(place.start, chars - 64)).reached
        ):
            self._deadline = position + EXTRA_ROOM * len(missing)
        spare = self._spare_room(position)
        if spare < 0 or not self._debt(position):
            return b""
        if self._chances[-1:] != [position]:
            self._chances.append(position)
        is_late = self._deadline is not None and position >= self._deadline + _OVERTIME
        return self.last_resort() if spare == 0 or is_late else b""

    def favour(self, position: int, *, is_narrow: bool) -> Favour | None:
        """Returns the bias at a position. Where a grammar `is_narrow`, a phrase fits or cannot."""
        missing, (chars, _, place, *_) = self.missing(position), self._checker.boundaries[position]
        if not missing or place.state.part != "answer" or not self._is_in_value(position):
            return None
        if is_narrow and self._plan.has_free_strings:  # it must not decide an enum
            return None
        spare = self._spare_room(position)
        ahead = spare if self._deadline is None else min(spare, self._deadline - position)
        bias = self.bias(position, ahead, self._checker.first_piece(position))
        previous = self._checker.text[place.start : chars][-1:]
        tokens = self._transcript.tokens[max(0, position - 64) : position]
        rests = {
            token: rest
            for wanted in missing
            for token, rest in wanted.openings(tokens, previous, wanted.cost + spare)
            if not is_narrow or self._guide.accepts(position, self._piece(token) + rest)
        }
        return Favour(MOST_BIAS if is_narrow else bias, rests)

    def unwanted(self, position: int) -> Iterator[Ids]:
        """Yields groups of tokens that may come there only if no other can."""
        vocabulary, boundary = self._plan.vocabulary, self._checker.boundaries[position]
        if boundary.place.state.part != "answer":
            return
        if self.missing(position):
            yield vocabulary.ends
            if (
                self._insists
                and boundary.json
                and boundary.json.in_string
                and self._is_in_value(position)
            ):
                yield string_closers(vocabulary)
        is_open = (s.is_met(position) and not s.is_certain(position) for s in self._searches)
        if any(is_open) and self._transcript.proposals[position - 1].is_dictated:
            yield word_tokens(vocabulary)  # they would make another word of it

    def hold(self, position: int) -> int:
        """Returns how far the reply may be settled, so that the last chance stays open."""
        if all(search.is_certain(position) for search in self._searches):
            return position
        if self._checker.last.place.state.in_call:
            return position
        return next((at for at in reversed(self._chances) if at <= position), position)

    def way_back(self, *, is_ending: bool) -> int | None:
        """Returns the last chance, if the reply is about to lose it with a phrase missing."""
        transcript, checker = self._transcript, self._checker
        if not (self._chances and self.missing(len(transcript))):
            return None
        if (chance := self._chances[-1]) < transcript.settled or chance == self._written_at:
            return None
        is_far = len(checker.text) - checker.boundaries[chance].chars > _MOST_HELD
        is_due = is_ending or (is_far and not transcript.owed(len(transcript)))
        return chance if is_due and len(transcript.forks[chance].forbidden) < 8 else None

    def on_return(self) -> bytes:
        """Returns the last resort after `way_back`. A JSON string first gets to go on by itself."""
        position = len(self._transcript)
        if self._checker.last.json and not self._insists and self._spare_room(position) > REST:
            self._insists = True
            self._deadline = position + EXTRA_ROOM * len(self.missing(position))
            return b""
        return self.last_resort()

    def last_resort(self) -> bytes:
        """Returns the text to write in at the next position, and notes that it was."""
        if debt := self._debt(position := len(self._transcript)):
            self._written_at = position if self._written_at is None else self._written_at
        return debt

    def _debt(self, position: int) -> bytes:
        """Returns the missing phrases as the format takes them there: all, or one, or none."""
        chars, pending, place, *_, cursor = self._checker.boundaries[position]
        tries = len(self._transcript.forks[position].forbidden)
        if pending or not self._is_in_value(position) or tries >= 3 * len(_SEPARATORS):
            return b""
        turn, separator = divmod(tries, len(_SEPARATORS))
        phrases = [one.phrases[turn % len(one.phrases)] for one in self.missing(position)]
        start = cursor.start + 1 if cursor and cursor.start is not None else place.start
        last = self._checker.text[start:chars][-1:]
        is_apart = not last.strip() or (last.isalpha() and not in_word(last))
        lead = "" if is_apart and not separator else _SEPARATORS[separator]
        for text in (lead + ", ".join(phrases), *(lead + phrase for phrase in phrases)):
            data = (escaped(text) if cursor else text).encode()
            if self._guide.accepts(position, data + b" " * self._plan.has_free_strings):
                return data
        return b""

    def _spare_room(self, position: int) -> int:
        return self._room - position - tokens_for(self.missing(position))

    def _is_in_value(self, position: int) -> bool:
        """In JSON, a phrase belongs in a string that is no key, if the schema has free ones."""
        chars, *_, cursor = self._checker.boundaries[position]
        if not (cursor and (cursor.in_string or self._plan.has_free_strings)):
            return True
        return cursor.in_string and cursor.at == chars and cursor.container.step is not None

    def _piece(self, token: int) -> bytes:
        return self._plan.vocabulary.pieces[token]

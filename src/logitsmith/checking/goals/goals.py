"""All the goals of one reply, and what they make of a finished text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from logitsmith.api.replies import FinishReason
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.goal import (
    Debt,
    Excess,
    Goal,
    GoalFactory,
    Payment,
    Quota,
    Shortfall,
)
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.checking.match import Entry

_LAST_SENTENCE = 24  # tokens, which go if the answer must end after a whole sentence


class Faults(NamedTuple):
    """What is wrong with a finished answer."""

    excesses: Sequence[Excess]
    shortfalls: Sequence[Shortfall]

    def shortfalls_of(self, cause: Entry | None) -> list[Shortfall]:
        return [shortfall for shortfall in self.shortfalls if shortfall.cause == cause]

    def all(self) -> list[Shortfall]:
        """Returns each as it is reported, once."""
        return list(dict.fromkeys([*(excess.fault for excess in self.excesses), *self.shortfalls]))


class Goals:
    """`Goal` describes the questions.

    A reply that calls a tool has no answer to judge, so there it lacks nothing.

    Attributes:
        shaping: Those that shape the answer.
        banning: Those that may have text drawn again.
        judges_answer: Whether any has more to say than how many tokens the reply may have.
    """

    def __init__(self, factories: Iterable[GoalFactory], reply: ReplySoFar) -> None:
        self.reply = reply
        self._checker = reply.checker
        self._keep([(factory, factory(reply)) for factory in factories])
        self.has_debts = any(goal.debts(0) for goal in self._goals)
        self.judges_answer = bool(self.banning or self.shortfalls(0))

    def consume(self, piece: bytes, *, is_last: bool, strict: bool = False) -> None:
        for goal in self._goals:
            goal.consume(piece, is_last=is_last, strict=strict)

    def rollback(self, count: int) -> None:
        for goal in self._goals:
            goal.rollback(count)

    def waive(self, count: int) -> None:
        """Drops the goals that shape or are not met there, since the reply goes on with a call."""
        made = zip(self._factories, self._goals, strict=True)
        self._keep(
            [
                (factory, goal)
                for factory, goal in made
                if not (goal.shapes or goal.shortfall(count))
            ]
        )

    def may_end(self, count: int) -> bool:
        return all(goal.may_end(count) for goal in self._goals)

    def may_stop(self, count: int) -> bool:
        return all(goal.may_stop(count) for goal in self._goals)

    def must_end(self, count: int) -> FinishReason | None:
        for goal in self._goals:
            if reason := goal.must_end(count):
                return reason
        return None

    def ends_with(self, count: int) -> FinishReason | None:
        for goal in self._goals:
            if reason := goal.ends_with(count):
                return reason
        return None

    def debts(self, count: int) -> list[Debt]:
        if self._is_in_call(count):
            return []
        return [debt for goal in self._goals for debt in goal.debts(count)]

    def all_debts(self) -> list[Debt]:
        """Returns every text that a goal which shapes the answer may come to ask for."""
        return [goal.debt for goal in self.shaping if goal.debt]

    def payments(self, count: int) -> list[Payment]:
        return [payment for goal in self._goals for payment in goal.payments(count)]

    def quotas(self, count: int) -> list[Quota]:
        if not self.shaping or self._checker.after(count).state.part != "answer":
            return []
        return [quota for goal in self.shaping if (quota := goal.quota(count))]

    def room(self, count: int, tokens: float) -> float:
        """Returns about how many of the `tokens` that are left can go to what the answer owes."""
        rooms = [goal.room(count) for goal in self.shaping]
        if any(goal.ends_whole for goal in self.shaping):
            rooms.append(tokens - _LAST_SENTENCE)
        return min([tokens, *(max(room, 0) for room in rooms)])

    def shortfalls(self, count: int) -> list[Shortfall]:
        if self._is_in_call(count):
            return []
        return [lack for goal in self._goals if (lack := goal.shortfall(count))]

    def faults_if_ended(self, place: int, added: str = "") -> Faults:
        """Judges the answer afresh, as if it were cut at a place and then got a text added."""
        reply = self.reply
        if not reply.is_answering and self._is_in_call(self._checker.count):
            return Faults((), ())
        origin = reply.origin
        answer = self._checker.text[origin : max(place, origin)] + added
        given = self._checker.prefill[: reply.given] if reply.is_continued else ""
        return faults_in(answer, self._factories, given, has_format=reply.has_format)

    def _keep(self, made: list[tuple[GoalFactory, Goal]]) -> None:
        self._factories = [factory for factory, _ in made]
        self._goals = [goal for _, goal in made]
        self.shaping = [goal for goal in self._goals if goal.shapes]
        self.banning = [goal for goal in self._goals if goal.shapes or goal.bans_in_format]

    def _is_in_call(self, count: int) -> bool:
        return self._checker.after(count).state.in_call


def before_answer(factories: Iterable[GoalFactory], *, has_format: bool = False) -> Goals:
    """Returns the goals of an answer that has not begun."""
    return Goals(factories, ReplySoFar(Checker({}), has_format=has_format))


def faults_in(
    answer: str, factories: Iterable[GoalFactory], given: str = "", *, has_format: bool = False
) -> Faults:
    """Judges a finished answer, which goes on from a `given` text."""
    checker = Checker({}, prefill=given)
    goals = Goals(factories, ReplySoFar(checker, has_format=has_format))
    piece = answer.encode(errors="replace")
    goals.consume(piece, is_last=True)
    checker.consume(piece, is_last=True)
    excesses = [excess for goal in goals.banning for excess in goal.excesses()]
    return Faults(excesses, goals.shortfalls(1))

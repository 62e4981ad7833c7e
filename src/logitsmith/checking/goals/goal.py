"""The seam for rules about a whole answer: may it end here, must it, and what does it still owe?"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from logitsmith.api.replies import FinishReason
from logitsmith.checking.checker import Checker
from logitsmith.checking.match import Match
from logitsmith.checking.matcher import Matcher
from logitsmith.errors import Notice


class Debt(NamedTuple):
    """A text that an answer must have. Each backend steers the model towards it in its own way.

    Attributes:
        phrases: Any one of these will do.
        matcher: Finds them.
        origin: The field or file to blame.
        from_server: Whether the rule is the operator's.
    """

    phrases: tuple[str, ...]
    matcher: Matcher
    origin: str
    from_server: bool

    def is_in(self, answer: str) -> bool:
        """Whether a finished text has one of the phrases."""
        return bool(self.matcher.scan(answer).matches)


class Payment(NamedTuple):
    """A debt that the answer has met.

    Attributes:
        position: How many pieces the reply had by then.
        match: Where it stands, or None while more text could still undo it, as "s" would "refund".
    """

    position: int
    match: Match | None


class Shortfall(NamedTuple):
    """What an answer that has ended lacks.

    Attributes:
        entry: Names it in `violations`.
        notice: Tells the client.
    """

    entry: str
    notice: Notice


class ReplySoFar(NamedTuple):
    """What a goal may read.

    Attributes:
        checker: Has the reply's text, and its state after each piece.
        answer_tokens: Returns how many tokens the answer has after so many pieces.
    """

    checker: Checker
    answer_tokens: Callable[[int], int]

    def answer(self, count: int) -> str:
        """Returns the answer's text after so many pieces, with any prefill."""
        return self.checker.answer_until(self.checker.after(count).place.hold)


class Goal:
    """One aim of one reply. A subclass overrides the questions that concern it.

    A `count` is a number of pieces of the reply, up to as many as it has.
    """

    def consume(self, piece: bytes, *, is_last: bool) -> None:
        """Takes the next piece, just before the reply's checker does."""

    def rollback(self, count: int) -> None:
        """Forgets all but the first pieces."""

    def may_end(self, count: int) -> bool:
        """Whether the goal would be met if the answer ended there."""
        return True

    def may_stop(self, count: int) -> bool:
        """Whether a stop string counts in the last of so many pieces."""
        return self.may_end(count - 1)

    def must_end(self, count: int) -> FinishReason | None:
        """Returns the reason, if the reply must be cut there."""
        return None

    def ends_with(self, count: int) -> FinishReason | None:
        """Returns the reason, if the last of so many pieces must be the reply's last.

        This is asked before the checker has that piece, which is then judged as the text's end.
        """
        return None

    def debts(self, count: int) -> Sequence[Debt]:
        """Returns the texts that the answer lacks there."""
        return ()

    def payments(self, count: int) -> Sequence[Payment]:
        """Returns the debts that it has met by then."""
        return ()

    def shortfall(self, count: int) -> Shortfall | None:
        """Returns what to report if the answer has ended there all the same."""
        return None


# A rule is compiled into one of these, once for all the replies of a request.
GoalFactory = Callable[[ReplySoFar], Goal]


class Goals:
    """All the goals of one reply. `Goal` describes the questions.

    A reply that calls a tool has no answer to judge, so there it lacks nothing.
    """

    def __init__(self, factories: Iterable[GoalFactory], reply: ReplySoFar) -> None:
        self._goals = [factory(reply) for factory in factories]
        self._checker = reply.checker
        self.has_debts = any(goal.debts(0) for goal in self._goals)

    def consume(self, piece: bytes, *, is_last: bool) -> None:
        for goal in self._goals:
            goal.consume(piece, is_last=is_last)

    def rollback(self, count: int) -> None:
        for goal in self._goals:
            goal.rollback(count)

    def waive(self, count: int) -> None:
        """Drops the goals that are not met there, since the reply goes on with a call."""
        self._goals = [goal for goal in self._goals if not goal.shortfall(count)]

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

    def payments(self, count: int) -> list[Payment]:
        return [payment for goal in self._goals for payment in goal.payments(count)]

    def shortfalls(self, count: int) -> list[Shortfall]:
        if self._is_in_call(count):
            return []
        return [lack for goal in self._goals if (lack := goal.shortfall(count))]

    def _is_in_call(self, count: int) -> bool:
        return self._checker.after(count).state.in_call


def debts_of(factories: Iterable[GoalFactory]) -> list[Debt]:
    """Returns all that an answer owes before it has begun."""
    return Goals(factories, ReplySoFar(Checker({}), lambda count: 0)).debts(0)


def shortfalls_in(answer: str, factories: Iterable[GoalFactory]) -> list[Shortfall]:
    """Returns what a finished answer lacks."""
    checker = Checker({})
    goals = Goals(factories, ReplySoFar(checker, lambda count: 0))
    piece = answer.encode(errors="replace")
    goals.consume(piece, is_last=True)
    checker.consume(piece, is_last=True)
    return goals.shortfalls(1)

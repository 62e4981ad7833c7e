"""The goal of a `require` rule: one of its phrases is in the answer."""

from collections.abc import Sequence

from logitsmith.api import notices
from logitsmith.checking.checker import Checker
from logitsmith.checking.disclosure import shown
from logitsmith.checking.goals.goal import Debt, Goal, Payment, Shortfall
from logitsmith.checking.goals.reply import ReplySoFar


class PhraseGoal(Goal):
    """Looks for the phrases with a checker of its own, as if they were banned, until one comes."""

    def __init__(self, debt: Debt, reply: ReplySoFar) -> None:
        self._debt = debt
        self._checker = Checker(
            {"answer": debt.matcher},
            start=reply.checker.after(0).state,
            prefill=reply.checker.prefill,
            may_lag=False,
        )
        self._payment: Payment | None = None  # once it is certain

    def consume(self, piece: bytes, *, is_last: bool, strict: bool = False) -> None:
        if self._payment:
            return
        for match in self._checker.consume(piece, is_last=is_last).matches:
            if not match.entry.is_schema_fault:
                self._payment = Payment(self._checker.count, match)
                return

    def rollback(self, count: int) -> None:
        if not self._is_certain(count):
            self._payment = None
            self._checker.rollback(count)

    def may_end(self, count: int) -> bool:
        return self._is_certain(count) or not self._checker.after(count).clean

    def debts(self, count: int) -> Sequence[Debt]:
        return () if self.may_end(count) else (self._debt,)

    def payments(self, count: int) -> Sequence[Payment]:
        if self._payment and self._is_certain(count):
            return (self._payment,)
        return (Payment(count, None),) if self.may_end(count) else ()

    def shortfall(self, count: int) -> Shortfall | None:
        if self.may_end(count):
            return None
        phrase = self._debt.phrases[0]
        return Shortfall(phrase, notices.of_missing(shown(self._debt, [phrase]), self._debt.origin))

    def _is_certain(self, count: int) -> bool:
        return self._payment is not None and self._payment.position <= count

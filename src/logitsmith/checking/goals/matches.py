"""The goal of a `count` of a selector's matches, and of a `require` with a pattern."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from logitsmith.api import notices
from logitsmith.checking.checker import Checker
from logitsmith.checking.disclosure import is_visible, shown
from logitsmith.checking.goals.bounds import BoundedGoal, Bounds, Counted
from logitsmith.checking.goals.goal import Debt, Excess, Payment, Quota, Shortfall
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.checking.match import Match
from logitsmith.errors import quote


class MatchCount(BoundedGoal):
    """Looks for matches with a checker of its own. Of those that overlap, the first counts.

    In a format only the whole answer is counted, and what it owes is a `Debt`: nothing can be added
    once the model has closed its JSON.
    """

    def __init__(self, debt: Debt, bounds: Bounds, reply: ReplySoFar) -> None:
        super().__init__(bounds, reply)
        self.debt = debt if bounds.least else None
        self._debt = debt
        self.bans_in_format = reply.has_format and not bounds.per
        start = reply.checker.after(0).state
        prefill = reply.checker.prefill
        self._checker = Checker({"answer": debt.matcher}, None, start, prefill, may_lag=False)
        self._found: list[Payment] = []  # each has its match
        self._starts: list[int] = []
        if sent := prefill[reply.given :]:
            self._note(debt.matcher.banned_in(sent), reply.given)

    def consume(self, piece: bytes, *, is_last: bool, strict: bool = False) -> None:
        is_full = not self._bounds.per and len(self._found) >= self._bounds.most
        verdict = self._checker.consume(piece, is_last=is_last, strict=strict and is_full)
        self._note(verdict.matches)

    def rollback(self, count: int) -> None:
        self._checker.rollback(count)
        kept = self._found_by(count)
        del self._found[kept:]
        del self._starts[kept:]

    def amount_in(self, block: Counted) -> int:
        if not self._bounds.per:
            return self._amount_after(self._checker.count)
        first, last = self._indexes_in(block)
        return last - first

    def may_end(self, count: int) -> bool:
        return not self.debts(count)

    def debts(self, count: int) -> Sequence[Debt]:
        is_owed = self.bans_in_format and self._amount_after(count) < self._bounds.least
        return (self._debt,) if is_owed and self._debt.phrases else ()

    def payments(self, count: int) -> Sequence[Payment]:
        paid = self._found[: min(self._found_by(count), self._bounds.least)]
        is_unsure = len(paid) < self._bounds.least and not self._checker.after(count).clean
        return [*paid, Payment(count, None)] if is_unsure else paid

    def quota(self, count: int) -> Quota | None:
        bounds = self._bounds
        if not bounds.least:
            return None
        amount = self.amount_in(self._open_block()) if bounds.per else self._amount_after(count)
        if amount >= bounds.least:
            return None
        found = self._found_by(count)
        last_paid = self._found[found - 1].position if found else 0
        if not self._checker.after(count).clean:
            last_paid = count
        opener = _opener_for(self._debt)
        return Quota(bounds.least - amount, bounds.entry, self._debt, opener, last_paid)

    def shortfall(self, count: int) -> Shortfall | None:
        if self._bounds.per:
            return super().shortfall(count)
        amount = self._amount_after(count)
        return self._lack(f" So far it has {amount}.") if amount < self._bounds.least else None

    def banned(self) -> Sequence[Match]:
        return [*self._surplus(), *super().banned()]

    def excesses(self) -> Sequence[Excess]:
        """Only a finished text has these, since a growing one has them banned."""
        if not (surplus := self._surplus()):
            return ()
        said = quote(self._checker.text[surplus[0].start : surplus[0].end])
        fault = self._too_many()._replace(advice=f"Your answer has {said} too often.")
        return [Excess(match.start, match.end, match.entry, fault) for match in surplus]

    def hold(self) -> float:
        own = self._checker.last.hold if self._bounds.most < math.inf else math.inf
        return min(own, super().hold())

    def _lack(self, detail: str = "") -> Shortfall:
        lack = super()._lack(detail)
        is_withheld = self._debt.patterns and not is_visible(self._debt)
        return lack._replace(advice=advice_on(self._debt, "contain")) if is_withheld else lack

    def _surplus(self) -> list[Match]:
        """Returns the matches beyond the maximum that the last piece has completed."""
        if self._bounds.most == math.inf or not (self.shapes or self.bans_in_format):
            return []
        new = self._found_by(self._checker.count - 1)
        ranges = [(0, len(self._found))]
        if self._bounds.per and new < len(self._found):
            blocks = self._blocks(since=self._starts[new] - self._reply.origin)
            ranges = [self._indexes_in(block) for block in blocks]
        beyond = (self._found[max(a + int(self._bounds.most), new) : z] for a, z in ranges)
        return [payment.match for payments in beyond for payment in payments if payment.match]

    def _indexes_in(self, block: Counted) -> tuple[int, int]:
        """Returns the range of the matches that begin in a block."""
        origin = self._reply.origin
        end = origin + block.following.start if block.following else math.inf
        return bisect_left(self._starts, origin + block.origin.start), bisect_left(
            self._starts, end
        )

    def _note(self, matches: list[Match], offset: int = 0) -> None:
        rule = self._bounds.entry.effect.rule
        for match in sorted(matches, key=lambda match: (match.start, -match.end)):
            last = self._found[-1].match if self._found else None
            if match.entry.is_schema_fault or (last and offset + match.start < last.end):
                continue
            entry = match.entry._replace(effect=match.entry.effect._replace(rule=rule))
            own = Match(offset + match.start, offset + match.end, entry, True, is_surplus=True)
            self._found.append(Payment(self._checker.count, own))
            self._starts.append(own.start)

    def _found_by(self, count: int) -> int:
        return bisect_right(self._found, count, key=lambda payment: payment.position)

    def _amount_after(self, count: int) -> int:
        """A match that the text ends with counts, though more text could undo it."""
        found = self._found_by(count)
        boundary = self._checker.after(count)
        last = self._found[found - 1].match if found else None
        return found + (not boundary.clean and (last is None or last.end <= boundary.resume))


class RequiredPattern(MatchCount):
    """The answer has one match."""

    def _lack(self, detail: str = "") -> Shortfall:
        debt = self._debt
        first = (*debt.phrases, *debt.patterns)[0]
        notice = notices.of_missing(shown(debt, [first]), debt.origin)
        return Shortfall(first, notice, advice_on(debt, "contain"), self._bounds.entry)


def advice_on(debt: Debt, verb: str) -> str:
    """Tells a model what its answer must "contain", "begin with" or "end with".

    A phrase is meant for the client to read. A pattern of the server's is not.
    """
    if debt.phrases:
        return f'Your answer must {verb} exactly "{debt.phrases[0]}".'
    if is_visible(debt):
        return f"Your answer must {verb} a match of the pattern {debt.patterns[0]}"
    return "Your answer must keep to the form that you have been asked for."


def _opener_for(debt: Debt) -> str:
    """Returns a line break for what can only begin a line, or stands best on one of its own."""
    if debt.patterns and all(p.startswith(("(?m)^", "(?im)^", "(?mi)^")) for p in debt.patterns):
        return "\n"
    is_rule = all(len(text) >= 3 and not any(map(str.isalnum, text)) for text in debt.phrases)
    return "\n\n" if debt.phrases and is_rule else ""

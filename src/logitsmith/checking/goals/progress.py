"""Follows which of the `require` rules an answer has met so far. It needs no vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from logitsmith.checking.checker import Checker
from logitsmith.checking.match import Match
from logitsmith.checking.matcher import Matcher
from logitsmith.formats.sections import State

MOST_BIAS, _LEAST_BIAS = 12.0, 2.0
_AMPLE_ROOM = 32  # tokens for each missing phrase; with more, its bias is the least
REST = 5  # tokens after the start, or after a phrase, in which the bias comes back
EXTRA_ROOM = 24  # tokens for each missing phrase, once the model would rather end


class Sought(Protocol):
    """A `require` rule, as `Requirement` describes it."""

    @property
    def phrases(self) -> Sequence[str]: ...

    @property
    def matcher(self) -> Matcher: ...

    @property
    def origin(self) -> str: ...

    @property
    def from_server(self) -> bool: ...


R_co = TypeVar("R_co", bound=Sought, covariant=True)


@dataclass
class _Search(Generic[R_co]):
    """Looks for one rule's phrases, until it has found one."""

    rule: R_co
    checker: Checker
    met_at: int | None = None  # the position from which it is certain
    match: Match | None = None  # that made it so

    def is_certain(self, position: int) -> bool:
        return self.met_at is not None and self.met_at <= position

    def is_met(self, position: int) -> bool:
        """Whether it would be met if the text ended there."""
        return self.is_certain(position) or not self.checker.boundaries[position].clean


class Progress(Generic[R_co]):
    """Takes the same pieces as the reply's checker. It is false if nothing is required."""

    def __init__(self, rules: Sequence[R_co], prefill: str, start: State | None = None) -> None:
        self._searches = [
            _Search(rule, Checker({"answer": rule.matcher}, None, start, prefill, may_lag=False))
            for rule in rules
        ]

    def __bool__(self) -> bool:
        return bool(self._searches)

    def consume(self, piece: bytes, *, is_last: bool) -> None:
        for search in self._searches:
            if search.met_at is None:
                matches = search.checker.consume(piece, is_last=is_last).matches
                search.match = next((m for m in matches if m.entry.selector != "schema"), None)
                if search.match:
                    search.met_at = len(search.checker.boundaries) - 1

    def rollback(self, position: int) -> None:
        for search in self._searches:
            if not search.is_certain(position):
                search.met_at = search.match = None
                search.checker.rollback(position)

    def missing(self, position: int) -> list[R_co]:
        """Returns what would be missing if the answer ended there."""
        return [search.rule for search in self._searches if not search.is_met(position)]

    def found(self) -> list[Match]:
        """Returns the places at which the phrases were said."""
        return [search.match for search in self._searches if search.match]

    def may_stop(self, count: int) -> bool:
        """Whether stop strings count in the piece that made `count`, which was just consumed."""
        return all(s.is_met(count - 1) and s.is_certain(count) for s in self._searches)

    def bias(self, position: int, room: int, start: int = 0) -> float:
        """Returns the bias on the missing phrases, which rises as room runs out.

        It pauses at the answer's `start` and after each phrase, or the reply would be a mere list.
        """
        urgency = 1 - min(max(room / len(self.missing(position)) / _AMPLE_ROOM, 0), 1)
        said = (s.met_at or position for s in self._searches if s.is_met(position))
        rested = min(max(position - max([start, *said]), 0) / REST, 1)
        return (_LEAST_BIAS + (MOST_BIAS - _LEAST_BIAS) * urgency) * rested

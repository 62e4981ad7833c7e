"""The `require` rules of one answer that an upstream writes.

As on our own engines, a missing phrase gets a bias that rises as room runs out. Here it can act
only where the phrase begins with one of the upstream's alternatives, so it is said where it fits.
"""

from collections.abc import Sequence

from logitsmith.backends.remote.upstreams.exchange import Piece
from logitsmith.backends.remote.upstreams.top import candidates
from logitsmith.decoding.checker import Checker
from logitsmith.decoding.requirements import AMPLE_ROOM, LEAST_BIAS, MOST_BIAS, REST
from logitsmith.matching.match import Match
from logitsmith.rules.compiled.requirements import Requirement

_FAVOURED = 16  # of a rule's phrases
_TELLING = 4  # letters of a phrase that a token must have, unless it is all of it


def tokens_in(text: str) -> int:
    """Guesses how many tokens a text takes."""
    return -(-len(text.encode()) // 5)


class Required:
    """Follows a passage's text, piece by piece. It is false if nothing is required."""

    def __init__(self, requirements: Sequence[Requirement], prefill: str) -> None:
        self._checkers = [
            (r, Checker({"answer": r.matcher}, prefill=prefill)) for r in requirements
        ]
        self._met_at: dict[int, int] = {}  # by rule, the position from which it is certain

    def __bool__(self) -> bool:
        return bool(self._checkers)

    def consume(self, piece: bytes, *, is_last: bool) -> None:
        for number, (_, checker) in enumerate(self._checkers):
            if number not in self._met_at and checker.consume(piece, is_last=is_last).matches:
                self._met_at[number] = len(checker.boundaries) - 1

    def rollback(self, position: int) -> None:
        self._met_at = {number: at for number, at in self._met_at.items() if at <= position}
        for number, (_, checker) in enumerate(self._checkers):
            if number not in self._met_at:
                checker.rollback(position)

    def missing(self, position: int) -> list[Requirement]:
        """Returns what would be missing if the answer ended there."""
        return [
            requirement
            for number, (requirement, checker) in enumerate(self._checkers)
            if self._met_at.get(number, position + 1) > position
            and checker.boundaries[position].clean
        ]

    def found_in(self, text: str) -> list[Match]:
        """For the playground: where a finished text first meets each rule."""
        return [
            match for rule, _ in self._checkers for match in rule.matcher.scan(text).matches[:1]
        ]

    def may_stop(self, count: int) -> bool:
        """Whether stop strings count in the piece that made `count`, which was just consumed."""
        return len(self._met_at) == len(self._checkers) and not self.missing(count - 1)

    def last_resort(self, position: int, text: str, turn: int) -> str:
        """Returns the missing phrases as they may follow a text. Each `turn` tries another way."""
        phrases = [r.phrases[turn % len(r.phrases)] for r in self.missing(position)]
        lead = ("\n", " - ")[turn % 2] if turn else " " if text[-1:].strip() else ""
        return lead + ", ".join(phrases) if phrases else ""

    def favoured(self, piece: Piece, position: int, room: int, text: str) -> str:
        """Returns a missing phrase that with its bias would have come in place of a piece."""
        if piece.logprob is None or not (missing := self.missing(position)):
            return ""
        urgency = 1 - min(room / len(missing) / AMPLE_ROOM, 1)
        rested = min((position - max([0, *self._met_at.values()])) / REST, 1)
        bias = (LEAST_BIAS + (MOST_BIAS - LEAST_BIAS) * urgency) * rested
        lead = " " if text[-1:].strip() else ""
        spellings = [lead + p for requirement in missing for p in requirement.phrases[:_FAVOURED]]
        if any(s.lower().startswith(piece.text.lower()) for s in spellings if piece.text.strip()):
            return ""  # the model is on its way there
        for other, (logprob, _) in candidates(piece.top, "answer").items():
            for spelling in spellings if logprob + bias > piece.logprob else ():
                if spelling.startswith(other) and (other == spelling or len(other) > _TELLING):
                    return spelling
        return ""

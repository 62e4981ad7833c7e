"""Keeps an answer from meeting a count with a loop."""

import math

import regex

from logitsmith.checking.finders.repeats import Repeats
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.checking.match import Entry, Match

_LOOP = 8  # words
_REFRAINS = 3  # times that a model may say those by itself, as a song does
_RUN = 6  # words that may not come again, once the answer is in overtime
_AFTER_LAST_WORD = regex.compile(r"(?r)[^\p{L}]{0,80}")
_FILLER = regex.compile(r"(?:\n[^\S\n]*){4}|[^\p{L}]{80}")


class PaddingGuard:
    """Bans a loop. In overtime it bans any repeat, and long runs without a letter.

    Attributes:
        hold: The place from which the text may yet be banned.
    """

    def __init__(self, reply: ReplySoFar, cause: Entry) -> None:
        """`cause` is the entry of the rule that a loop would serve."""
        self.hold: float = math.inf
        self._reply = reply
        self._entry = cause._replace(effect=cause.effect.with_odds(0))
        loops = Repeats(_LOOP, self._entry, allowed=_REFRAINS, skips_tables=True)
        self._loops = loops.for_one_text()
        self._repeats = Repeats(_RUN, self._entry, skips_tables=True).for_one_text()

    def banned(self, fixed: int) -> list[Match]:
        """Judges the text, of which the first `fixed` characters can no longer change."""
        reply = self._reply
        checker = reply.checker
        origin = reply.origin
        text = reply.outline.text
        self.hold = math.inf
        if reply.outline.last.fence:  # code repeats itself for good reasons
            return []
        start = max(fixed - origin, 0)
        if reply.overtime is None:
            hold, found = self._loops.scan(text, start)
        else:
            overtime = checker.length_after(min(reply.overtime, checker.count)) - origin
            hold, found = self._in_overtime(text, min(max(overtime, start), len(text)))
        self.hold = origin + hold
        for match in found:
            if match.certain:
                reply.begin_overtime(checker.piece_at(origin + match.start))
                return [
                    Match(
                        origin + match.start, origin + match.end, self._entry, True, is_surplus=True
                    )
                ]
        return []

    def _in_overtime(self, text: str, start: int) -> tuple[int, list[Match]]:
        hold, found = self._repeats.scan(text, start)
        tail = _AFTER_LAST_WORD.match(text, start)
        tail_start = tail.start() if tail else len(text)
        if filler := _FILLER.search(text, tail_start):
            found.append(Match(filler.end() - 1, filler.end(), self._entry, certain=True))
        return min(hold, tail_start), found

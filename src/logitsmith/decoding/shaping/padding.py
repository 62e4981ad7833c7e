"""Keeps an answer from looping once it has to go on against its model's wish."""

import math

import regex

from logitsmith.checking.finders.repeats import Repeats
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.checking.match import Entry, Match

_RUN = 6  # words that may not come again
_AFTER_LAST_WORD = regex.compile(r"(?r)[^\p{L}]{0,80}")
_FILLER = regex.compile(r"(?:\n[^\S\n]*){4}|[^\p{L}]{80}")


class PaddingGuard:
    """Bans repeats and long runs without a letter, in what follows a reply's `overtime`."""

    def __init__(self, reply: ReplySoFar, cause: Entry) -> None:
        """`cause` is the entry of the rule that has made the answer go on."""
        self._reply = reply
        self._entry = cause._replace(effect=cause.effect.with_odds(0))
        self._repeats = Repeats(_RUN, self._entry, skips_tables=True).for_one_text()
        self.hold: float = math.inf

    def banned(self, fixed: int) -> list[Match]:
        """Judges the text, of which the first `fixed` characters can no longer change."""
        reply = self._reply
        checker = reply.checker
        origin, end = reply.span
        text = checker.text[origin:end]
        overtime = checker.length_after(min(reply.overtime or 0, checker.count))
        start = min(max(overtime, fixed, origin) - origin, len(text))
        if reply.outline.last.fence:  # code repeats itself for good reasons
            self.hold = math.inf
            return []
        scan = self._repeats.scan(text, start)
        found = [match for match in scan.matches if match.certain][:1]
        tail = _AFTER_LAST_WORD.match(text, start)
        tail_start = tail.start() if tail else len(text)
        if filler := _FILLER.search(text, tail_start):
            found.append(Match(filler.end() - 1, filler.end(), self._entry, certain=True))
        self.hold = origin + min(scan.hold, tail_start)
        return [
            m._replace(start=origin + m.start, end=origin + m.end, is_surplus=True) for m in found
        ]

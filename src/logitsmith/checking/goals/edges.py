"""The goals for an answer's two ends: a `require` with `at`, and `finish`."""

import math
from collections.abc import Sequence
from os.path import commonprefix

from logitsmith.api import notices
from logitsmith.checking.disclosure import shown
from logitsmith.checking.goals.goal import Correction, Debt, Goal, Quota, Shortfall
from logitsmith.checking.goals.matches import advice_on
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.checking.match import RECENT, Entry, Match
from logitsmith.text.words import has_word, words_in

_LONGEST_MATCH = 4096  # characters, of a pattern at either end
_OWN_ENDING = 48  # characters, by which the model's own version of an ending may be longer


class Beginning(Goal):
    """The answer begins with a match. The model has the first try, and keeps what it got right."""

    def __init__(self, debt: Debt, entry: Entry, reply: ReplySoFar) -> None:
        self.shapes = not (reply.has_format or reply.is_continued)
        self.debt = None if debt.phrases else debt
        self._debt = debt
        self._entry = entry
        self._reply = reply
        self._is_over = False
        self._met_at: int | None = None  # the count by which that was certain
        self._has_failed = False

    def consume(self, piece: bytes, *, is_last: bool, strict: bool = False) -> None:
        self._is_over = is_last

    def rollback(self, count: int) -> None:
        self._is_over = False
        if self._met_at is not None and self._met_at > count:
            self._met_at = None

    def quota(self, count: int) -> Quota | None:
        reply = self._reply
        written = reply.checker.text[reply.origin : reply.checker.length_after(count)]
        if self._debt.phrases or not self._has_failed or written.strip():
            return None
        return Quota(1, self._entry, self._debt, is_due=True)

    def shortfall(self, count: int) -> Shortfall | None:
        if not self.shapes or self._match():
            return None
        return _lack_of(self._debt, self._entry, "begin")

    def correction(self) -> Correction | None:
        if self._is_met() or self._is_undecided():
            return None
        self._has_failed = True
        origin = self._reply.origin
        if not self._debt.phrases:
            return Correction(origin, "", self._entry)
        text = self._reply.outline.text
        ways = [(len(commonprefix([text, p])), p) for p in self._debt.phrases]  # noqa: RUF071
        kept, phrase = max(ways, key=lambda way: way[0])
        capitalised = phrase[:1].upper() + phrase[1:]
        if not kept and self._debt.is_in(capitalised):
            phrase = capitalised
        if kept == len(phrase):  # its last word has gone on
            return Correction(origin + kept, " ", self._entry)
        return Correction(origin + kept, phrase[kept:], self._entry)

    def hold(self) -> float:
        return math.inf if self._is_met() else self._reply.origin

    def _is_met(self) -> bool:
        if self._met_at is None and (match := self._match()) and (match.certain or self._is_over):
            self._met_at = self._reply.checker.count
        return self._met_at is not None

    def _is_undecided(self) -> bool:
        text = self._text()
        if self._is_over or len(text) >= _LONGEST_MATCH:
            return False
        return not text or self._debt.matcher.scan(text).hold == 0

    def _match(self) -> Match | None:
        found = self._debt.matcher.scan(self._text()).matches
        return max((m for m in found if m.start == 0), key=lambda m: m.certain, default=None)

    def _text(self) -> str:
        start, end = self._reply.span
        return self._reply.checker.text[start : min(end, start + _LONGEST_MATCH)].lstrip()


class Closing(Goal):
    """The answer ends with a match. A phrase is written where the answer ends without one."""

    def __init__(self, debt: Debt, entry: Entry, reply: ReplySoFar) -> None:
        self.shapes = not reply.has_format
        self.ends_whole = True
        self.debt = None if debt.phrases else debt
        self._debt = debt
        self._entry = entry
        self._reply = reply
        self._phrase = debt.phrases[0] if debt.phrases else ""
        self._head = _head_of(self._phrase)

    def quota(self, count: int) -> Quota | None:
        """A pattern has no text to write. It is steered for once the model has tried to end."""
        if self._phrase or self._reply.overtime is None:
            return None
        is_met = self._ends_with_match(self._reply.checker.length_after(count))
        return None if is_met else Quota(1, self._entry, self._debt)

    def shortfall(self, count: int) -> Shortfall | None:
        if not self.shapes or self._ends_with_match(self._reply.span[1]):
            return None
        return _lack_of(self._debt, self._entry, "end")

    def closings(self, place: int) -> Sequence[Correction]:
        if self._ends_with_match(place) and self._is_apart_from_beginning(place):
            own = self._own_version(place)
            again = [] if own is None else [Correction(own, self._phrase, self._entry)]
            return [Correction(place, "", self._entry), *again]
        if not self._phrase:
            return ()
        before = self._reply.checker.text[self._reply.origin : place]
        leads = ["\n\n", " "] if has_word(self._phrase[:1]) else [""]
        if "\n" not in before and self._phrase[-1] in ".!?。！？":
            leads.reverse()
        if not before or before[-1].isspace():
            leads = [""]
        elif self._reply.outline.last.kind == "code":  # a fence needs its line to itself
            leads = ["\n\n"]
        ways = [Correction(place, lead + self._phrase, self._entry) for lead in leads]
        if (own := self._own_version(place)) is not None:
            ways.insert(0, Correction(own, self._phrase, self._entry))
        return ways

    def hold(self) -> float:
        end = self._reply.span[1]
        own = self._own_version(end, is_growing=True)
        return math.inf if own is None else own

    def _own_version(self, end: int, *, is_growing: bool = False) -> int | None:
        """Returns where the model began something like the phrase, just before a place."""
        if not self._head:
            return None
        outline = self._reply.outline
        origin = self._reply.origin
        earliest = end - origin - len(self._phrase) - _OWN_ENDING
        recent = [
            one
            for one in outline.stretches[outline.index_at(earliest) :]
            if origin + one.start < end
        ]
        wholes = [number for number, one in enumerate(recent[:-1], 1) if one.kind == "whole"]
        for stretch in recent[max(wholes, default=0) :]:  # the last sentence, or a sign-off
            begun = outline.text[stretch.start : end - origin][: len(self._head)].lower()
            is_like = begun == self._head or (is_growing and self._head.startswith(begun))
            if stretch.start >= earliest and begun and is_like:
                return origin + stretch.start
        return None

    def _ends_with_match(self, end: int) -> bool:
        text = self._reply.checker.text[self._reply.origin : end].rstrip()
        longest = _LONGEST_MATCH if self._debt.patterns else max(map(len, self._debt.phrases))
        found = self._debt.matcher.scan(text, max(len(text) - longest - RECENT, 0)).matches
        return any(match.end == len(text) for match in found)

    def _is_apart_from_beginning(self, end: int) -> bool:
        """One quotation mark is no answer in quotation marks."""
        return len(self._reply.checker.text[self._reply.origin : end].strip()) > 1


class Finish(Goal):
    """An answer that runs out of tokens ends after its last whole sentence.

    Attributes:
        entry: The rule's.
    """

    ends_whole = True

    def __init__(self, entry: Entry, reply: ReplySoFar) -> None:
        self.shapes = not reply.has_format
        self.entry = entry


def _head_of(phrase: str) -> str:
    """Returns the beginning by which a model's own version of an ending is known, or "".

    That is its first clause, or else two thirds of it, and at least two words.
    """
    clause = list(words_in(phrase.partition(",")[0]))
    count = len(clause) if "," in phrase else math.ceil(len(clause) * 2 / 3)
    return phrase[: clause[count - 1][1]].rstrip(".:;!?").lower() if count > 1 else ""


def _lack_of(debt: Debt, entry: Entry, verb: str) -> Shortfall:
    first = (*debt.phrases, *debt.patterns)[0]
    notice = notices.of_missing(shown(debt, [first]), debt.origin)
    return Shortfall(first, notice, advice_on(debt, f"{verb} with"), entry)

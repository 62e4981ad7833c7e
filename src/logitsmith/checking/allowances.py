"""`allow` and `allow_from` on words, substrings and patterns."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

from logitsmith.cache import Cache
from logitsmith.checking.finders.phrases import Phrases
from logitsmith.checking.match import RECENT, Allowance, Entry, Match, Scan
from logitsmith.checking.sources import BETWEEN_SOURCES
from logitsmith.pacing import paced
from logitsmith.text import folding

_CACHE = Cache(128 << 20)


class Mentions:
    """Tells whether some texts hold a phrase, in any case and spacing."""

    def __init__(self, texts: Iterable[str], *, exact: bool = False) -> None:
        self._exact = exact
        self._text = BETWEEN_SOURCES.join(texts if exact else map(_folded, paced(texts)))

    def hold(self, phrase: str, *, as_word: bool = True) -> bool:
        """Whether it stands in one. If it is sought `as_word`, a longer word does not count."""
        if not self._text:
            return False
        sought = (phrase if self._exact else folding.fold(phrase)).strip() or phrase
        at = self._text.find(sought)
        while as_word and at >= 0 and (self._is_in_word(at) or self._is_in_word(at + len(sought))):
            at = self._text.find(sought, at + 1)
        return at >= 0

    def _is_in_word(self, place: int) -> bool:
        pair = self._text[place - 1 : place + 1] if place else ""
        return len(pair) == 2 and all(map(folding.in_word, pair))


class Sparing:
    """Takes out of a scan the matches that one allowance spares."""

    def __init__(self, allowance: Allowance, sources: Sequence[str]) -> None:
        """`sources` are the messages of its roles."""
        self._allowance = allowance
        self._mentions = Mentions(sources, exact=allowance.exact)
        self._reach = RECENT + max(map(len, allowance.texts), default=0)
        # Round a word, an allowed text needs word edges too: "apple pie" is not in "apple piece".
        self._as_words = _index_of(allowance, "words")
        self._as_substrings = _index_of(allowance, "substrings")

    def narrowed(self, text: str, scan: Scan) -> Scan:
        """Returns the scan, which also holds a match for as long as more text could spare it."""
        hold = scan.hold
        matches = []
        own = []
        for match in scan.matches:
            if match.entry.allowance != self._allowance:
                matches.append(match)
            elif self._mentions.hold(text[match.start : match.end], as_word=match.entry.is_word):
                hold = hold if match.certain else min(hold, match.start)
            else:
                own.append(match)
        words = [match for match in own if match.entry.is_word]
        others = [match for match in own if not match.entry.is_word]
        for found, index in ((words, self._as_words), (others, self._as_substrings)):
            if found:
                left = self._outside(index, text, found)
                hold = min(hold, left.hold)
                matches += left.matches
        return Scan(hold, matches)

    def _outside(self, index: Phrases, text: str, found: list[Match]) -> Scan:
        """Returns those of some matches that lie in none of an index's texts."""
        first = max(min(match.start for match in found) - self._reach, 0)
        open_from, allowed = index.scan(text, first)
        allowed.sort(key=lambda one: one.start)
        starts = [one.start for one in allowed]
        ends = [0, *accumulate((one.end for one in allowed), max)]
        certain_ends = [0, *accumulate((one.end * one.certain for one in allowed), max)]
        hold = len(text)
        left = []
        for match in found:
            before = bisect_right(starts, match.start)
            if match.end <= certain_ends[before]:
                hold = hold if match.certain else min(hold, match.start)
            elif match.end <= ends[before]:
                hold = min(hold, match.start)
            elif open_from <= match.start:
                hold = min(hold, match.start)
                left.append(match._replace(certain=False))
            else:
                left.append(match)
        return Scan(hold, left)


def _folded(text: str) -> str:
    return _CACHE.get(text, lambda: folding.fold(text), lambda _: 4 * len(text))


def _index_of(allowance: Allowance, selector: str) -> Phrases:
    def build() -> Phrases:
        entries = ((0, Entry(text, selector, allowance.exact)) for text in allowance.texts)
        return Phrases(entries, exact=allowance.exact)

    def weigh(_: Phrases) -> int:
        return sum(300 + 8 * len(text) for text in allowance.texts)

    return _CACHE.get((allowance.texts, allowance.exact, selector), build, weigh)

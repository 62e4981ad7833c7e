"""Tells whether a quotation stands word for word in some texts, and where it leaves them."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from logitsmith.cache import Cache
from logitsmith.checking.detectors.recognizer import Spared
from logitsmith.checking.detectors.syntax import compiled
from logitsmith.checking.match import Mending
from logitsmith.pacing import paced
from logitsmith.text import folding
from logitsmith.text.sentences import gaps_in

_CACHE = Cache(128 << 20)
_MOST_OFFERED = 256  # places in the sources, to a model that has left them
_AHEAD = 32  # characters of a source that are offered, which is more than any token has
# A unit is a word, or any other character but whitespace and the marks of emphasis.
_UNIT = compiled(rf"[[\p{{L}}\p{{M}}\d]--[{folding.UNSPACED}ʼ]]++|[^\s*_`\\]")
_PLAIN = str.maketrans('‘’‚‛ʼ“”„‟«»‹›「」『』"‐‑', "'" * 18 + "--")
_ELLIPSIS = re.compile(r"\[(?:\.\.\.|…)\]|\((?:\.\.\.|…)\)|\.(?: ?\.){2,}|…")
_REST_OF_QUESTION = re.compile(r"(?:[^.!?。！？\n]|\.(?=\w)){0,300}+[?？]")
_LAST_MARKS = frozenset(".,;:!?。，！？—–")
_CLOSING_MARKS = '"”“»«」』'


class _Text(NamedTuple):
    """A text, its units with a space before and after each, and where they end in the two."""

    written: str
    spaced: str
    written_ends: "array[int]"
    spaced_ends: "array[int]"

    def place_of(self, spaced_end: int) -> int:
        """Returns where the unit ends in the written text, whose space ends at a spaced place."""
        return self.written_ends[bisect_left(self.spaced_ends, spaced_end)]


class _Stretch(NamedTuple):
    """The units between two ellipses of a quotation, and where each of them ends in it."""

    start: int
    units: list[str]
    ends: list[int]


class Verbatim(Spared):
    """Whitespace, emphasis, the kind of quotes, a first letter's case and a last mark may differ.

    The stretches between a quotation's ellipses must stand in one text, in their order.

    >>> verbatim = Verbatim([], ["We refund unopened goods within 30 days, if you ask."])
    >>> "we refund … within 30 days." in verbatim, "We refund opened goods" in verbatim
    (True, False)
    """

    def __init__(self, allowed: Sequence[str], sources: Sequence[str]) -> None:
        self._sources = [_text_of(text) for text in paced(sources)]
        self._texts = [*map(_text_of, paced(allowed)), *self._sources]

    def __contains__(self, value: str) -> bool:
        stretches = [_without_last_mark(stretch.units) for stretch in _stretches_of(value)]
        needles = [_spellings(units) for units in stretches if units]
        return any(_has_in_order(text.spaced, needles) for text in self._texts)

    def mending(self, value: str) -> Mending | None:
        """Finds the last unit that follows a source, and how the sources go on from there.

        A source's questions may be quoted, but the model is never led into one. In a chat they are
        what was asked, and no evidence.
        """
        if not self._sources:
            return None
        stretches = _stretches_of(value)
        wrong = (one for one in stretches if not self._has(_without_last_mark(one.units)))
        stretch = next(wrong, None)
        if stretch is None:  # each is verbatim, but they are out of order
            return None
        counts = range(1, len(stretch.units) + 1)
        good = bisect_left(counts, True, key=lambda n: not any(self._ways_on(stretch.units[:n])))
        if not good:
            space = " " if value.startswith(" ", stretch.start) else ""
            return Mending(stretch.start, tuple(space + text for text in self._sentences()))
        ways = set(islice(self._ways_on(stretch.units[:good]), _MOST_OFFERED))
        if stretch.units[good - 1] in _LAST_MARKS:
            ways.update(_CLOSING_MARKS)
        return Mending(stretch.ends[good - 1], tuple(sorted(ways)))

    def _has(self, units: list[str]) -> bool:
        spellings = _spellings(units) if units else [""]
        return any(needle in text.spaced for text in self._sources for needle in spellings)

    def _sentences(self) -> Iterator[str]:
        """Yields how the sources' sentences begin, those of the last source first."""
        starts = (
            (text.written, start)
            for text in reversed(self._sources)
            for start in (0, *(gap.end for gap in islice(gaps_in(text.written), _MOST_OFFERED)))
        )
        for written, start in islice(starts, _MOST_OFFERED):
            if not _REST_OF_QUESTION.match(written, start):
                yield _ahead(written, start).lstrip()

    def _ways_on(self, units: list[str]) -> Iterator[str]:
        """Yields what the sources have after each place at which some units stand."""
        for text in reversed(self._sources):
            for needle in _spellings(units):
                for at in islice(_places_of(needle, text.spaced), _MOST_OFFERED):
                    end = text.place_of(at + len(needle))
                    if not _REST_OF_QUESTION.match(text.written, end - 1):
                        yield _ahead(text.written, end)


def _text_of(written: str) -> _Text:
    def build() -> _Text:
        units = []
        ends = array("q", [0])
        for unit in paced(_UNIT.finditer(written), 4096):
            units.append(unit[0])
            ends.append(unit.end())
        spaced_ends = array("q", accumulate((len(unit) + 1 for unit in units), initial=1))
        return _Text(written, f" {' '.join(units).translate(_PLAIN)} ", ends, spaced_ends)

    return _CACHE.get(written, build, lambda text: 4 * len(written) + 16 * len(text.spaced_ends))


def _stretches_of(value: str) -> list[_Stretch]:
    edges = [0, *(at for gap in _ELLIPSIS.finditer(value) for at in gap.span()), len(value)]
    stretches = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        found = list(_UNIT.finditer(value, start, end))
        units = [unit[0].translate(_PLAIN) for unit in found]
        stretches.append(_Stretch(start, units, [unit.end() for unit in found]))
    return stretches


def _without_last_mark(units: list[str]) -> list[str]:
    return units[:-1] if units and units[-1] in _LAST_MARKS else units


def _spellings(units: list[str]) -> list[str]:
    """Returns some units as they would stand in a spaced text, with a first letter of each case."""
    joined = " ".join(units)
    firsts = dict.fromkeys([joined[0], joined[0].swapcase()])
    return [f" {first}{joined[1:]} " for first in firsts]


def _places_of(needle: str, text: str) -> Iterator[int]:
    at = -1
    while (at := text.find(needle, at + 1)) >= 0:
        yield at


def _has_in_order(spaced: str, needles: list[list[str]]) -> bool:
    at = 0
    for spellings in needles:
        places = [place for needle in spellings if (place := spaced.find(needle, at)) >= 0]
        if not places:
            return False
        at = min(places) + len(spellings[0]) - 1
    return True


def _ahead(written: str, start: int) -> str:
    """Returns a source's next words. A quotation is closed where their paragraph ends."""
    rest = re.split(r"\n\s*\n", written[start : start + 4 * _AHEAD])[0]
    words = re.sub(r"\s+", " ", rest.rstrip())
    if len(words) < _AHEAD:
        return f'{words}"'
    return words[:_AHEAD].rpartition(" ")[0] or words[:_AHEAD]

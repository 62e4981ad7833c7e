"""`quotation`: four or more words between double quotation marks.

One that is never closed runs to the end of its paragraph.
"""

from collections.abc import Iterator, Sequence

import regex

from logitsmith.checking.detectors.recognizer import Recognizer, Span, Spared
from logitsmith.checking.detectors.syntax import ALNUM, compiled
from logitsmith.checking.detectors.verbatim import Verbatim
from logitsmith.checking.match import RECENT
from logitsmith.text import folding

_LEAST_WORDS = 4
# Each opening mark, and those that close it. Some open in one language and close in another.
_CLOSING = {
    '"': '"”',
    "“": '”"',
    "„": '“”"',
    "”": "”",
    "«": "»",
    "»": "«»",
    "「": "」",
    "『": "』",
    "〝": "〞〟",
    "＂": "＂",
}
_OPENING = compiled(
    rf"""  [„「『〝]
         | (?<![{ALNUM}.,!?…]) [“«]
         | (?<![{ALNUM}.,!?…)%=。！？]|":\x20?) ["＂] (?![\s,;:)]|\.(?!\.))
         | (?<![^\s(]) (?<![{ALNUM}.,!?…][\u00a0\u202f]) [”»] (?={ALNUM}|\Z)"""
)
# A mark between a space and a word opens a quotation inside the quotation.
_INNER = rf"(?<=[\x20(]) [\"“«] (?={ALNUM})"
_MARKS = {
    opening: compiled(rf"(?P<inner>{_INNER})|(?P<mark>[{closing}])|\n[^\S\n]*+\n|\Z")
    for opening, closing in _CLOSING.items()
}
_WORD = compiled(rf"[{folding.UNSPACED}]{{1,2}}|[[\p{{L}}\d]--[{folding.UNSPACED}]][^\s—–]*+")


class Quotation(Recognizer):
    name = "quotation"
    finds = "four or more words between double quotation marks"
    clue = compiled(r"\w")
    is_private = False
    is_for_prose = True

    def spans(self, text: str, start: int) -> Iterator[Span]:
        for opening, ending in _stretches(text, start):
            inside = text[opening.end() : ending.start()]
            if _count_words(inside) >= _LEAST_WORDS:
                first = opening.end() + len(inside) - len(inside.lstrip())
                yield first, first + len(inside.strip())

    def spared(self, allowed: Sequence[str], sources: Sequence[str]) -> Spared:
        return Verbatim(allowed, sources)

    def origin(self, text: str, start: int) -> int:
        return max(start - RECENT, 0)

    def open_from(self, text: str, start: int) -> int:
        for opening, ending in _stretches(text, start):
            may_open_another = ending.end() == len(text) and text[ending.start() - 1] in " ("
            if not ending[0] or may_open_another:
                return opening.start()
        return len(text)

    def is_beyond_repair(self, value: str, spared: Spared | None) -> bool:
        """Its last word may still grow, and a mark before that may be its last, or an ellipsis."""
        words = list(_WORD.finditer(value))
        whole = value[: words[-1].start()]
        return len(words) > _LEAST_WORDS and (spared is None or whole not in spared)


def _stretches(text: str, start: int) -> Iterator[tuple["regex.Match[str]", "regex.Match[str]"]]:
    """Yields each opening mark with what ends its quotation, which at the text's end is empty."""
    while opening := _OPENING.search(text, start):
        ending = _ending_of(opening, text)
        yield opening, ending
        start = ending.end()


def _ending_of(opening: "regex.Match[str]", text: str) -> "regex.Match[str]":
    unclosed = [opening[0]]
    found = opening
    while unclosed:
        mark = _MARKS[unclosed[-1]].search(text, found.end())
        assert mark is not None
        found = mark
        if found["inner"]:
            unclosed.append(found[0])
        elif found["mark"]:
            unclosed.pop()
        else:
            break
    return found


def _count_words(text: str) -> int:
    """Counts up to the least. In a script without spaces, two characters make a word."""
    return sum(1 for _ in zip(range(_LEAST_WORDS), _WORD.finditer(text), strict=False))

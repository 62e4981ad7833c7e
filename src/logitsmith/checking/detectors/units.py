"""Cuts a growing text into words, sentences, lines or paragraphs, without the space round them."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import regex

from logitsmith.checking.detectors.recognizer import Span
from logitsmith.text import folding, sentences

Unit = Literal["word", "sentence", "line", "paragraph"]

_LOOK_BACK = 64  # characters, which show whether a unit begins at a place
_SPACE_BEFORE = regex.compile(r"(?r)\s*")
_SPACE = re.compile(r"\s*")
_LINE_END = re.compile(r"(?<=\S)[^\S\n]*+\n\s*+")
_BLANK_LINE = re.compile(r"(?<=\S)[^\S\n]*+\n[^\S\n]*+\n\s*+")
_IN_WORD = rf"(?:{folding.WORD_PART}++(?:['’](?={folding.WORD_PART}))?)++"
_WORD = regex.compile(rf"(?V1){_IN_WORD}|[{folding.UNSPACED}]")


def units_in(text: str, start: int, unit: Unit) -> tuple[list[Span], int]:
    """Returns the units that begin at `start` or later, and where the first may still grow.

    >>> units_in("Dr. Lee left. She was ", 0, "sentence")
    ([(0, 13), (14, 21)], 14)
    """
    space = _SPACE_BEFORE.match(text, 0, start)
    origin = max((space.start() if space else start) - _LOOK_BACK, 0)
    spans, is_open = _SPLITTERS[unit](text, origin)
    later = [span for span in spans if span[0] >= start]
    return later, later[-1][0] if later and is_open else len(text)


def _words(text: str, origin: int) -> tuple[list[Span], bool]:
    spans = [word.span() for word in _WORD.finditer(text, origin)]
    return spans, bool(spans) and text[spans[-1][1] :] in ("", "'", "’")


def _between(
    gaps_in: Callable[[str, int], Iterator[Span]], text: str, origin: int
) -> tuple[list[Span], bool]:
    """Returns the stretches between gaps, and whether the last runs to the text's end."""
    space = _SPACE.match(text, origin)
    first = space.end() if space else origin
    spans = []
    for gap_start, gap_end in gaps_in(text, first):
        spans.append((first, gap_start))
        first = gap_end
    rest = text[first:].rstrip()
    if rest:
        spans.append((first, first + len(rest)))
    return spans, bool(rest)


def _matches_of(pattern: re.Pattern[str], text: str, start: int) -> Iterator[Span]:
    return (found.span() for found in pattern.finditer(text, start))


_SPLITTERS: dict[str, Callable[[str, int], tuple[list[Span], bool]]] = {
    "word": _words,
    "sentence": partial(_between, sentences.gaps_in),
    "line": partial(_between, partial(_matches_of, _LINE_END)),
    "paragraph": partial(_between, partial(_matches_of, _BLANK_LINE)),
}

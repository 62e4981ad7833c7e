"""Splits a text into sentences, also while it is still growing.

A line of its own, such as a heading, a list's item or a line of code, counts as a sentence.
"""

from collections.abc import Iterator
from typing import NamedTuple

import regex

_CLOSERS = r"""(?:[\p{Pe}\p{Pf}"'“*_`]|\[\^?\d{1,3}\])*+"""  # a citation too
_CANDIDATE = regex.compile(
    rf"(?P<mark>[.!?…।॥؟۔։።]++)(?P<closers>{_CLOSERS})(?P<gap>\s++)(?=\S)"
    # Chinese and Japanese leave no space after a sentence.
    r"|(?P<mark>[。｡！？]++)(?P<closers>[\p{Pe}\p{Pf}*]*+)(?P<gap>\s*+)(?=\S)"
    r"|(?<=[\p{Han}\p{Hiragana}\p{Katakana}])(?P<mark>[!?．]++)(?P<closers>[\p{Pe}\p{Pf}]*+)"
    r"(?P<gap>)(?=[\p{Han}\p{Hiragana}\p{Katakana}])"
    r"|(?<=\S)(?P<gap>[^\S\n]*+\n\s*+)(?=\S)"
)
_END_MARK = regex.compile(rf"(?r)(?P<mark>[.!?…।॥؟۔։።。｡．！？]+)(?P<closers>{_CLOSERS[:-1]})")
_LAST_WORD = regex.compile(r"(?r)[\w.]*")
_LIST_NUMBER = regex.compile(r"(?m)(?<=^[\s>#*]*(?:\d{1,3}|[a-zA-Z]|[ivxIVX]{1,5}))")
_DOTTED = regex.compile(r"(?:\p{L}{1,2}\.)+\p{L}")  # as in "U.S." and "p.m."

# These stand before a name or an example, so no sentence ends with one.
_LEADING = regex.compile(
    r"Mrs?|Ms|Mx|Dr|Prof|Rev|Hon|Gen|Sen|Rep|Gov|Capt|Col|Lt|Sgt|St|Mt|Fr|Sra?|Mme|Mlle|Hr"
    r"|(?i:vs|cf|viz|approx|e\.g|i\.e|z\.b|bzw)"
)
# These may end a sentence, but only a capital after one shows that.
_TRAILING = regex.compile(
    r"(?i)etc|al|inc|ltd|co|corp|jr|no|nr|vol|fig|eq|ch|sec|pp?|ca|est|dept|ave|min|max|oz|lbs?|ft"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|usw"
)


class Gap(NamedTuple):
    """The whitespace between two sentences, which may be empty."""

    start: int  # where the one ends
    end: int  # where the next begins


def gaps_in(text: str, start: int = 0, end: int | None = None) -> Iterator[Gap]:
    """Yields the gaps in a stretch of a text. No further text can undo one.

    So a gap is known only once the next sentence's first character is in the stretch.
    """
    for found in _CANDIDATE.finditer(text, start, len(text) if end is None else end):
        if _ends_sentence(text, found):
            yield Gap(*found.span("gap"))


def split_sentences(text: str) -> list[str]:
    """Returns a text's sentences, each with the whitespace that follows it.

    >>> split_sentences('Dr. Lee paid 3.5 euros. "Why?" she asked.')
    ['Dr. Lee paid 3.5 euros. ', '"Why?" she asked.']
    """
    sentences = []
    start = 0
    for gap in gaps_in(text):
        sentences.append(text[start : gap.end])
        start = gap.end
    if text[start:]:
        sentences.append(text[start:])
    return sentences


def has_end_mark(text: str, start: int, end: int) -> bool:
    """Whether a stretch of a text ends as a sentence does, whatever comes after it.

    >>> [has_end_mark(text, 0, len(text)) for text in ('"Go!"', "Ask Dr.", "2.", "好。", "Well")]
    [True, False, False, True, False]
    """
    found = _END_MARK.match(text, start, end)
    if not found or found["mark"] != "." or found["closers"]:
        return bool(found)
    return _is_full_stop(text, found.start(), "A")


def _ends_sentence(text: str, found: "regex.Match[str]") -> bool:
    mark = found["mark"]
    following = text[found.end()]
    if not mark:
        return not _is_wrapped_line(text[found.start() - 1], found["gap"], following)
    if "\n" in found["gap"]:
        return True
    if found["closers"] and following in "とっ":  # as in 「行く。」と言った
        return False
    if following.islower() and (found["closers"] or mark.endswith(("..", "…"))):
        return False
    if mark != "." or found["closers"]:
        return True
    return _is_full_stop(text, found.start(), following)


def _is_wrapped_line(last: str, gap: str, following: str) -> bool:
    """Whether a line break only wraps a sentence that goes on in the next line."""
    return gap.strip(" \r") == "\n" and (last.isalpha() or last == ",") and following.islower()


def _is_full_stop(text: str, dot: int, following: str) -> bool:
    """Whether a dot ends a sentence, and not an abbreviation, an initial or a list's number."""
    before = _LAST_WORD.match(text, max(dot - 16, 0), dot)
    word = before[0] if before else ""
    is_initial = len(word) == 1 and word.isupper() and word != "I"
    if is_initial or _LEADING.fullmatch(word) or _LIST_NUMBER.match(text, dot):
        return False
    if _DOTTED.fullmatch(word) and word.isupper():  # as in "the U.S. Army"
        return False
    if _TRAILING.fullmatch(word) or _DOTTED.fullmatch(word):
        return following.isupper()
    return True

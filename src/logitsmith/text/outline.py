"""The sentences, lines and paragraphs of a Markdown text that grows and can be taken back.

The text is cut into *stretches* at the end of each sentence and each line. A stretch carries the
totals up to its end, so a growing text is read only once.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

import regex

from logitsmith.text import sentences
from logitsmith.text.open_marks import OpenMarks, open_after, without_emphasis
from logitsmith.text.words import count_words

Unit = Literal["characters", "words", "sentences", "lines", "paragraphs", "bullets"]
Block = Literal["sentence", "line", "paragraph"]
UNITS: tuple[Unit, ...] = get_args(Unit)
BLOCKS: tuple[Block, ...] = get_args(Block)

# whole: it ends with a sentence's mark. item: it has none, and is one of a list or of some verse.
# fragment: it has none, and stands alone. unfinished: its sentence goes on in the next stretch.
# lead: a heading, or a line that ends in a colon. mark: it has no word, as a rule or a fence.
Kind = Literal["whole", "item", "fragment", "unfinished", "lead", "mark", "code"]

_LONGEST_STRETCH = 2000  # characters
_SPACE = regex.compile(r"\s*+")
_LINE_END = regex.compile(r"(?<=\S)[^\S\n]*+\n\s*+(?=\S)")
_LAST_SPACE = regex.compile(r"(?r)(?<=\S)\s++(?=\S)")
_BULLET = regex.compile(
    r"(?:>[ \t]*)*(?:(?:[-*+]|\d{1,3}[.)])[ \t]+"
    # Chinese and Japanese leave no space after a marker.
    r"|(?:[•‣◦・]|[\d一二三四五六七八九十]{1,3}[、．]|\d{1,3}\.(?=[^\x00-\x7f]))[ \t]*)"
)
_HEADING = regex.compile(r"#{1,6}\s|\*\*[^*]+\*\*\Z")
_ENDS_IN_COLON = regex.compile(r"(?r)[:：][*_]*")
_FENCE = regex.compile(r"`{3,}(?!.*`)|~{3,}")


class Totals(NamedTuple):
    """How many of each unit a text has."""

    characters: int = 0
    words: int = 0
    sentences: int = 0
    lines: int = 0
    paragraphs: int = 0
    bullets: int = 0


class Origin(NamedTuple):
    """Where a sentence, a line or a paragraph begins, and what the text has before that."""

    start: int = 0
    before: Totals = Totals()


class Stretch(NamedTuple):
    """A sentence, or as much of one as a line has. It has no whitespace at its ends.

    Attributes:
        bullet: The marker with which its line begins, if that is a list's item.
        totals: Of the text up to its end.
        sentence: That which it is part of, and likewise `line` and `paragraph`.
        marks: What is open at its end.
        fence: The one that has opened a block of code, if that goes on after it.
    """

    start: int = 0
    end: int = 0
    kind: Kind = "mark"
    bullet: str = ""
    totals: Totals = Totals()
    sentence: Origin = Origin()
    line: Origin = Origin()
    paragraph: Origin = Origin()
    marks: OpenMarks = ()
    fence: str = ""

    @property
    def closers(self) -> str:
        """What a text that ends after it needs, to leave nothing open."""
        return f"\n{self.fence}" if self.fence else "".join(reversed(self.marks))

    def origin_of(self, block: Block | None) -> Origin:
        """With None, that of the whole text."""
        origin: Origin = getattr(self, block) if block else Origin()
        return origin


class Outline:
    r"""Reads one text again and again as it changes, and each time only what is new.

    >>> outline = Outline()
    >>> outline.read('# Tips\n\n1. Ask Dr. Lee. "Why not?')
    >>> outline.last.totals, outline.last.closers
    (Totals(characters=33, words=6, sentences=2, lines=2, paragraphs=2, bullets=1), '"')

    Attributes:
        stretches: All of them. The last may yet grow.
    """

    def __init__(self, before: str = "") -> None:
        """The text may go on from one `before` it, which counts for nothing but an open fence."""
        self.text = ""
        self.stretches: list[Stretch] = []
        self._empty = Stretch()
        if before:
            earlier = Outline()
            earlier.read(before)
            self._empty = Stretch(fence=earlier.last.fence)

    @property
    def last(self) -> Stretch:
        """In a text with none, an empty one."""
        return self.stretches[-1] if self.stretches else self._empty

    def read(self, text: str) -> None:
        """Takes the text as it is now."""
        if text == self.text:
            return
        stretches = self.stretches
        # A stretch is final only as long as the next one's first character stays.
        while stretches:
            following = stretches.pop()
            if text.startswith(self.text[: following.start + 1]):
                break
        self.text = text
        for start, end, is_last in _spans_in(text, self.last.end):
            stretches.append(_stretch(text, start, end, self.last, is_last=is_last))

    def closers_at(self, place: int) -> str:
        """Returns what `Stretch.closers` would be, had the text ended at a place."""
        index = self.index_at(place)
        previous = self.stretches[index - 1] if index else self._empty
        start = self.stretches[index].start
        return _stretch(self.text, start, place, previous, is_last=True).closers

    def index_at(self, place: int) -> int:
        """Returns that of the first stretch which ends at a place or after it."""
        return bisect_left(self.stretches, place, key=lambda stretch: stretch.end)


def _spans_in(text: str, start: int) -> Iterator[tuple[int, int, bool]]:
    """Yields each stretch's span from a place on, and whether it is the last."""
    space = _SPACE.match(text, start)
    start = space.end() if space else start
    while start < len(text):
        limit = start + _LONGEST_STRETCH
        line_end = _LINE_END.search(text, start, limit)
        gap = next(sentences.gaps_in(text, start, line_end.end() + 1 if line_end else limit), None)
        if gap:
            end, following = gap
        elif line_end:
            end, following = line_end.span()
        else:
            end, following = _forced_gap(text, start, limit)
        yield start, end, following == len(text)
        start = following


def _forced_gap(text: str, start: int, limit: int) -> tuple[int, int]:
    """Returns the end of the text, or if that is past the `limit`, a space before that."""
    end = start + len(text[start:limit].rstrip())
    if end == limit and (last_space := _LAST_SPACE.search(text, start, limit)):
        return last_space.span()
    space = _SPACE.match(text, end)
    return end, space.end() if space else end


def _stretch(text: str, start: int, end: int, previous: Stretch, *, is_last: bool) -> Stretch:
    breaks = text.count("\n", previous.end, start) if previous.end else 2
    begins_paragraph = breaks > 1 and not (previous.fence and previous.end)
    fence = previous.fence
    if breaks and (found := _FENCE.match(text, start, end)):
        fence = "" if fence and found[0].startswith(fence) else fence or found[0]
    is_code = bool(fence or previous.fence)
    marker = _BULLET.match(text, start, end) if breaks and not is_code else None
    words = count_words(text, marker.end() if marker else start, end)
    bullet = marker[0] if marker and words else ""
    kind: Kind = "code" if fence == previous.fence or not fence else "mark"
    marks: OpenMarks = ()
    if not is_code:
        kind = _kind_of(text, marker.end() if marker else start, end, is_last) if words else "mark"
        marks = without_emphasis(previous.marks) if breaks else previous.marks
        marks = open_after(() if begins_paragraph or bullet else marks, text, start, end)
    is_in_list = bool(bullet) or (breaks == 1 and previous.kind != "lead")
    if kind == "fragment" and is_in_list:
        kind = "item"
    before = previous.totals._replace(characters=start)
    here = Origin(start, before)
    is_sentence = kind in ("whole", "item", "fragment") or (is_last and kind == "unfinished")
    totals = Totals(
        characters=end,
        words=before.words + words,
        sentences=before.sentences + is_sentence,
        lines=before.lines + bool(breaks),
        paragraphs=before.paragraphs + begins_paragraph,
        bullets=before.bullets + bool(bullet),
    )
    return Stretch(
        start=start,
        end=end,
        kind=kind,
        bullet=bullet if breaks else previous.bullet,
        totals=totals,
        sentence=previous.sentence if previous.kind == "unfinished" and not bullet else here,
        line=here if breaks else previous.line,
        paragraph=here if begins_paragraph else previous.paragraph,
        marks=marks,
        fence=fence,
    )


def _kind_of(text: str, start: int, end: int, is_last: bool) -> Kind:
    """Says what a stretch of prose is that has a word."""
    if text.startswith("#", start) and _HEADING.match(text, start, end):
        return "lead"
    if sentences.has_end_mark(text, start, end):
        return "whole"
    if _HEADING.match(text, start, end) or _ENDS_IN_COLON.match(text, start, end):
        return "lead"
    if text[end - 1] in ",，、":
        return "unfinished"
    is_parted = is_last or any(gap.start == end for gap in _gap_at(text, end))
    return "fragment" if is_parted else "unfinished"


def _gap_at(text: str, end: int) -> Iterator[sentences.Gap]:
    space = _SPACE.match(text, end)
    return sentences.gaps_in(text, end, (space.end() if space else end) + 1)

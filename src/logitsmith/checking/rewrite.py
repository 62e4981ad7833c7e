"""Works out what a `replace` puts in a match's place."""

import re
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from logitsmith.checking.checker import Checker
from logitsmith.checking.match import Match
from logitsmith.checking.splices import splice, up_to_next_word
from logitsmith.checking.written import MovingSpans

END = b"\xff"  # stands for the end of a reply among bytes; no text has this one
_CONTEXT = 2048  # characters on either side of a match that bear on what is written for it


class Edit(NamedTuple):
    """After the first `position` pieces, the reply must go on with `text`."""

    position: int
    text: bytes


class Rewrite:
    """The checker's text with replacements made in it, from left to right.

    It takes several if they waited behind one hold. Made one at a time, each would have the model
    read all the text after it again.

    Attributes:
        edit: Writes all those that have been made.
        spans: Where their values stand, and those of earlier edits.
    """

    def __init__(
        self,
        checker: Checker,
        settled: int,
        ending: bytes | None,
        can_write: Callable[[Match, Edit], bool],
    ) -> None:
        """Begins with no replacement.

        Args:
            checker: It has just reported the matches.
            settled: How many pieces cannot be taken back.
            ending: If all the text after a match must be kept, the bytes that are due after that.
            can_write: Says whether the reply's format takes the edit that includes a match.
        """
        self.edit = Edit(checker.count, b"")
        self.spans = MovingSpans(checker.written.spans)
        self._checker = checker
        self._settled = settled
        self._ending = ending
        self._can_write = can_write
        self._text = checker.text
        # After each replaced match's end, how far the text has moved.
        self._ends = [0]
        self._shifts = [0]

    def replace(self, match: Match) -> bool:
        """Makes one more replacement, or returns False if the match cannot be replaced."""
        checker = self._checker
        text = self._text
        fixed = checker.length_after(self._settled)
        matched = checker.text[match.start : match.end]
        moved = match._replace(start=self._moved(match.start), end=self._moved(match.end))
        is_intact = match.start >= self._ends[-1] and text.startswith(matched, moved.start)
        if match.start < fixed or not is_intact or self.spans.would_loop(moved):
            return False
        section, quoting = checker.surroundings(match.start)
        first = self._moved(quoting.start if quoting else section.start)
        first = max(first, moved.start - _CONTEXT)
        after = text[moved.end : moved.end + _CONTEXT]
        rest = text[moved.end + _CONTEXT :]
        value = match.entry.replacement(matched)
        if value and self._ending is None and section.end == checker.last.place.hold:
            after = up_to_next_word(after)
            rest = ""
        before = text[first : moved.start]
        new = splice(before, matched, value, after, fixed=fixed - first, entry=match.entry.text)
        if quoting:
            new = new._replace(value=quoting.encode(new.value))
        if not (new.value or new.tail.strip() or self._ending):  # the model would say it again
            return False
        start = first + new.start
        value_start = start + len(new.lead)
        first_change = value_start if text.startswith(new.lead, start) else start
        edited = text[:start] + new.text + rest
        edit = self._edit_to(edited, first_change)
        if not (edit.text and self._can_write(match, edit)):
            return False
        growth = start + len(new.text) - moved.end - len(after)
        self.edit = edit
        self.spans.replace(moved, value_start, new.value, growth)
        self._text = edited
        self._ends.append(match.end)
        self._shifts.append(self._shifts[-1] + growth)
        return True

    def _moved(self, place: int) -> int:
        """Returns where a place in the checker's text is now."""
        return place + self._shifts[bisect_right(self._ends, place) - 1]

    def _edit_to(self, edited: str, first_change: int) -> Edit:
        position = min(self._checker.piece_at(first_change), self.edit.position)
        position = max(position, self._settled)
        kept = self._checker.after(position)
        written = edited[kept.chars :].encode()[len(kept.pending) :]
        return Edit(position, written + (self._ending or b""))


def stutters(text: str, match: Match) -> bool:
    """Whether a match's replacement would repeat the word or the punctuation just before it."""
    value = match.entry.effect.value.strip().lower()
    before = text[max(match.start - len(value) - 8, 0) : match.start].lower()
    if value[-1:].isalnum():
        return bool(re.search(rf"\b{re.escape(value)} \Z", before))
    return bool(value) and before.rstrip(" ").endswith(value)

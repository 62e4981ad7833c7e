"""Works out what a `replace` puts in a match's place."""

import re
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from logitsmith.checking.checker import Checker
from logitsmith.checking.editing.capitals import value_for
from logitsmith.checking.editing.splices import Splice, splice, up_to_next_word
from logitsmith.checking.match import Match
from logitsmith.checking.written import MovingSpans

END = b"\xff"  # stands for the end of a reply among bytes; no text has this one
_CONTEXT = 1024  # characters on either side of a match that bear on what is written for it
_ESCAPE = re.compile(r"\\.")
# What stands between a word and another name for it.
_GLOSS = (
    r"[*_]*(?:,? \(?(?:or|(?:also|sometimes|formerly) (?:known as|called)) (?:an? )?| \(|/)[*_]*"
)
_LONGEST_GLOSS = 40  # characters


class Edit(NamedTuple):
    """After the first `position` pieces, the reply must go on with `text`."""

    position: int
    text: bytes


class _Draft(NamedTuple):
    """The stretch of the new text that a replacement can still change.

    Working on it alone keeps the cost of many replacements in a long text linear.
    """

    offset: int  # where it begins in the new text
    text: str
    taken: int  # where the checker's text goes on after it


class Rewrite:
    """The checker's text with replacements made in it, from left to right.

    It takes several if they waited behind one hold. Made one at a time, each would have the model
    read all the text after it again.

    Attributes:
        spans: Where their values stand, and those of earlier edits.
    """

    def __init__(
        self,
        checker: Checker,
        settled: int = 0,
        ending: bytes | None = END,
        can_write: Callable[[Match, Edit], bool] | None = None,
    ) -> None:
        """Begins with no replacement.

        Args:
            checker: It has just reported the matches.
            settled: How many pieces cannot be taken back.
            ending: If all the text after a match must be kept, the bytes that are due after that.
            can_write: Says whether the reply's format takes the edit that includes a match.
        """
        self.spans = MovingSpans(checker.written.spans)
        self._checker = checker
        self._settled = settled
        self._ending = ending
        self._can_write = can_write
        self._position = checker.count  # of the first piece that changes
        self._draft = _Draft(0, "", 0)
        self._finished: list[str] = []  # the text before the draft
        # After each replaced match's end, how far the text has moved.
        self._ends = [0]
        self._shifts = [0]

    @property
    def text(self) -> str:
        """The whole text, with the replacements so far."""
        return self._text_with(self._draft)

    @property
    def edit(self) -> Edit:
        """Writes the replacements so far."""
        return self._edit_to(self._draft, self._position)

    def replace(self, match: Match) -> bool:
        """Makes one more replacement, or returns False if the match cannot be replaced."""
        checker = self._checker
        fixed = checker.length_after(self._settled)
        if match.start < max(fixed, self._ends[-1]):
            return False
        moved = match._replace(start=self._moved(match.start), end=self._moved(match.end))
        offset, text, taken = self._draft_around(match, moved.start)
        matched = checker.text[match.start : match.end]
        if not text.startswith(matched, moved.start - offset) or self.spans.would_loop(moved):
            return False
        section, quoting = checker.surroundings(match.start)
        first = max(self._moved(quoting.start if quoting else section.start), offset)
        before = text[first - offset : moved.start - offset]
        after = text[moved.end - offset :]
        read = _ESCAPE.sub(_as_line_end, before) if quoting else before
        new = self._spliced(match, read, after, fixed - first)
        growth = new.start + len(new.text) - len(before + matched + after)
        if new.value and self._ending is None and section.end == checker.last.place.hold:
            new = new._replace(tail=up_to_next_word(new.tail))
            taken = len(checker.text)
        if quoting:
            encoded = quoting.encode(new.value)
            growth += len(encoded) - len(new.value)
            new = new._replace(value=encoded)
        if not (new.value or new.tail.strip() or self._ending):  # the model would say it again
            return False
        start = first + new.start
        value_start = start + len(new.lead)
        first_change = value_start if text.startswith(new.lead, start - offset) else start
        draft = _Draft(offset, text[: start - offset] + new.text, taken)
        position = max(min(checker.piece_at(first_change), self._position), self._settled)
        if self._can_write:
            edit = self._edit_to(draft, position)
            if not (edit.text and self._can_write(match, edit)):
                return False
        self.spans.replace(moved, value_start, new.value, growth)
        self._draft = draft
        self._position = position
        self._ends.append(match.end)
        self._shifts.append(self._shifts[-1] + growth)
        return True

    def _spliced(self, match: Match, before: str, after: str, fixed: int) -> Splice:
        """In code and in a link, nothing round the match is mended."""
        matched = self._checker.text[match.start : match.end]
        if self._checker.regions_of(match) <= {"code", "links"}:
            return Splice(len(before), "", value_for(match.entry, matched, None), after)
        value = value_for(match.entry, matched, before)
        return splice(before, matched, value, after, fixed=fixed, entry=match.entry.text)

    def _draft_around(self, match: Match, start: int) -> _Draft:
        """Moves the draft on to a match, which begins at `start` in the new text."""
        offset, text, taken = self._draft
        end = max(taken, min(match.end + _CONTEXT, len(self._checker.text)))
        text += self._checker.text[taken:end]
        surplus = max(start - _CONTEXT - offset, 0)
        self._finished.append(text[:surplus])
        self._draft = _Draft(offset + surplus, text[surplus:], end)
        return self._draft

    def _moved(self, place: int) -> int:
        """Returns where a place in the checker's text is now."""
        return place + self._shifts[bisect_right(self._ends, place) - 1]

    def _text_with(self, draft: _Draft) -> str:
        return "".join([*self._finished, draft.text, self._checker.text[draft.taken :]])

    def _edit_to(self, draft: _Draft, position: int) -> Edit:
        kept = self._checker.after(position)
        written = self._text_with(draft)[kept.chars :].encode()[len(kept.pending) :]
        return Edit(position, written + (self._ending or b""))


def _as_line_end(escape: re.Match[str]) -> str:
    """Shows an escaped line end as one, and leaves the text as long as it was."""
    return " \n" if escape[0] == r"\n" else escape[0]


def stutters(text: str, match: Match) -> bool:
    """Whether a match's replacement would repeat the word or the punctuation just before it.

    So it also would as that word's other name, as in "an allowlist (or whitelist)".
    """
    value = match.entry.effect.value.strip().lower()
    before = text[max(match.start - len(value) - _LONGEST_GLOSS, 0) : match.start].lower()
    if value[-1:].isalnum():
        return bool(re.search(rf"\b{re.escape(value)}(?: |{_GLOSS})\Z", before))
    return bool(value) and before.rstrip(" ").endswith(value)

"""Puts a replacement into a text, and mends the spacing, marks, markup and article round it."""

import re
import string
from typing import NamedTuple

from logitsmith.checking.editing.articles import article_before, is_english, without_second_article
from logitsmith.checking.editing.capitals import with_capital_passed_on
from logitsmith.checking.editing.deletions import closed_gap
from logitsmith.checking.match import Match
from logitsmith.text import markup

_REACH = 16  # characters before a match that a splice may change
_LOOKAHEAD = 32  # characters after it, within which the next word is waited for
_LEAD_IN = re.compile(
    r"""(?:(?<![\w'’.-])(?P<article>[Aa]n?|AN)(?= |\Z)|,)?(?P<gap> *[*_~`"“(]*\\?)\Z"""
)
_CLOSING = re.compile(r"[,.;:!?)]+(?:\s|\Z)|\s")
_UP_TO_NEXT_WORD = re.compile(r"\S*\s*")
_BEGUN_WORD = re.compile(r"[^\W_]|\n\s*\n")
_WHOLE_WORD = re.compile(r"[^\W_][.:=]*+[^\w.:=]|\n\s*\n")
_PAUSES = (",", ";", ":")
# Where a comma has no place: before and after other marks, and at a quotation's edges.
_ENDS_WITH_MARK = re.compile(r"""(?:[,.;:!?…(\[“‘«—–|]|(?<![^\s(])["'][*_]*)\s*\Z""")
_BEGINS_WITH_MARK = re.compile(
    r""" *[*_]*(?:[,.;:!?…)\]”’»—–|]|\\?["'“](?![*_]*[^\W_])|\s*\Z|\r?\n\s*\n)"""
)


class Splice(NamedTuple):
    """From `start` on, the text becomes `lead + value + tail`. The model goes on from there."""

    start: int
    lead: str
    value: str
    tail: str

    @property
    def text(self) -> str:
        return self.lead + self.value + self.tail


def lead_in(text: str, at: int) -> int:
    """Returns where the article and the spaces begin that a replacement at `at` may change."""
    found = _LEAD_IN.search(text, max(0, at - _REACH), at)
    return found.start() if found else at


def awaits_next_word(text: str, match: Match) -> bool:
    """Whether a match becomes a mark or nothing, and the word that bears on that has not come yet.

    Without that word, a model would also stand just where it stood, and say a deleted match again.
    """
    effect = match.entry.effect
    if effect.kind != "replace" or (effect.value and not _is_punctuation(effect.value)):
        return False
    after = text[match.end : match.end + _LOOKAHEAD]
    needed = _BEGUN_WORD if effect.value.strip() in _PAUSES else _WHOLE_WORD
    return len(after) < _LOOKAHEAD and not needed.search(after)


def splice(
    before: str, matched: str, value: str, after: str, *, fixed: int = 0, entry: str = ""
) -> Splice:
    """Replaces `matched`, and keeps all that came after it.

    Args:
        before: The text up to the match.
        matched: The match itself.
        value: What it becomes.
        after: The text since.
        fixed: How much of `before` may not change.
        entry: The text of the entry that matched. Marks that it holds are replaced with it.

    >>> splice("It was a ", "cat", "owl", ".")
    Splice(start=7, lead='an ', value='owl', tail='.')
    >>> splice("Wait ", "—", ", ", " no")
    Splice(start=4, lead='', value=',', tail=' no')
    """
    start = min(max(lead_in(before, len(before)), fixed), len(before))
    left, matched, right = _without_spaces_taken_in(matched, value)
    if left:
        start = min(max(lead_in(before + left, len(before + left)), fixed), len(before))
    before += left
    after = right + after
    earlier = before[:start]
    lead = before[start:]
    if _is_escaped(before, matched) and not _is_escaped(before, value):
        lead = lead.removesuffix("\\")
    closing, opening = _unpaired_marks(before, matched, after, entry)
    if not value:
        lead, after = closed_gap(earlier, _closed(lead, closing), matched, _opened(opening, after))
    else:
        lead, value, after = _with_marks_mended(earlier, lead, matched, value, after)
        if opening:
            lead = _closed(lead, closing) + opening
        else:
            after = closing + after
    if start == 0 or is_english(before[-200:] + matched + after[:200]):
        value = without_second_article(earlier + lead, value)
        lead = _with_article(lead, value + after, earlier)
    return Splice(start, lead, value, after)


def up_to_next_word(after: str) -> str:
    """Returns what clings to a match, such as `'s `. The next word may no longer fit."""
    return str(_UP_TO_NEXT_WORD.findall(after)[0])


def _is_punctuation(value: str) -> bool:
    return value.strip() in (*_PAUSES, ".", "!", "?")


def _without_spaces_taken_in(matched: str, value: str) -> tuple[str, str, str]:
    """Splits off the whitespace at a match's ends, where its value would be glued to a word."""
    core = matched.strip() if value else matched.strip(" ")
    if not core:
        return "", matched, ""
    left, _, right = matched.partition(core)
    if value and not (value[0].isalnum() or value[0] in "[<"):
        core = left + core
        left = ""
    if value and not (value[-1].isalnum() or value[-1] in "]>."):
        core += right
        right = ""
    return left, core, right


def _with_marks_mended(
    earlier: str, lead: str, matched: str, value: str, after: str
) -> tuple[str, str, str]:
    """Returns the lead, the value and the tail with no doubled space, and no mark out of place."""
    before = earlier + lead
    begins_line = not before.rpartition("\n")[2].strip()
    if _is_punctuation(value) and not _CLOSING.match(matched):
        if begins_line:
            return lead, "", after.lstrip(" ")
        if _BEGINS_WITH_MARK.match(after):
            if after.lstrip(" ").startswith("|"):  # a table's cell ends here
                return lead, "", after.lstrip(" ") if before.endswith(" ") else after
            if value.strip() in _PAUSES or _CLOSING.match(after.lstrip()):
                return lead.rstrip(" "), "", after.lstrip(" ")
            return lead.rstrip(" "), value.strip(), after.lstrip(" ")
        if found := _ENDS_WITH_MARK.search(before[-_REACH:]):
            needs_space = found[0][0] in ",.;:!?…" and not before.endswith(" ")
            return f"{lead} " if needs_space else lead, "", after.lstrip(" ")
        if value.strip() not in _PAUSES:
            after = with_capital_passed_on(after)
    if _CLOSING.match(value) and not (_CLOSING.match(matched) or begins_line):
        lead = lead.rstrip(" ")
    if value.endswith(" ") and _CLOSING.match(after):
        value = value.rstrip(" ")
    return lead, value, after


def _is_escaped(before: str, text: str) -> bool:
    """Whether a backslash at the end of `before` escapes the first character of a text."""
    backslashes = len(before) - len(before.rstrip("\\"))
    return backslashes % 2 == 1 and text.startswith(tuple(string.punctuation))


def _unpaired_marks(before: str, matched: str, after: str, entry: str) -> tuple[str, str]:
    """Returns the marks in a match that close what began before it, and those that it leaves open.

    They must outlast the match, or their partners would dangle.
    """
    if not markup.has_any(matched):
        return "", ""
    paragraph = before.rpartition("\n\n")[2]
    text = paragraph + matched + after
    earlier = markup.open_marks(text, len(paragraph))
    later = markup.open_marks(text, len(paragraph) + len(matched))
    shared = len(earlier)
    while not later.startswith(earlier[:shared]):
        shared -= 1
    closing = "".join(mark for mark in reversed(earlier[shared:]) if mark not in entry)
    opening = "".join(mark for mark in later[shared:] if mark not in entry)
    return closing, opening


def _closed(lead: str, closing: str) -> str:
    """Puts closing marks after the lead's last word. A pair with nothing between goes instead."""
    while closing and lead.endswith(closing[0]):
        lead = lead[:-1]
        closing = closing[1:]
    words = lead.rstrip(" ")
    return words + closing + lead[len(words) :]


def _opened(opening: str, tail: str) -> str:
    """Puts opening marks before the tail's first word. A pair with nothing between goes instead."""
    while opening and tail.startswith(opening[-1]):
        tail = tail[1:]
        opening = opening[:-1]
    words = tail.lstrip(" ")
    return tail[: len(tail) - len(words)] + opening + words


def _with_article(lead: str, following: str, earlier: str) -> str:
    """Returns the lead with "a" or "an", as the following word needs. `earlier` precedes it."""
    found = _LEAD_IN.match(lead)
    if not (found and found["article"]):
        return lead
    if found["article"] == "A" and earlier.rstrip(" ")[-1:].isalpha():  # as in "Plan A"
        return lead
    return article_before(following, found["article"]) + str(found["gap"])

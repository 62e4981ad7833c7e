"""Puts a replacement into a text, and mends the spacing, markup and English "a" or "an"."""

import re
import string
from typing import NamedTuple

from logitsmith.checking.match import Match
from logitsmith.text import markup

_REACH = 16  # characters before a match that a splice may change
_LEAD_IN = re.compile(
    r"""(?:(?<![\w'’.-])(?P<article>[Aa]n?|AN)(?= |\Z))?(?P<gap> *[*_~`"“]*\\?)\Z"""
)
_CLOSING = re.compile(r"[,.;:!?)]+(?:\s|\Z)|\s")
_UP_TO_NEXT_WORD = re.compile(r"\S*\s*")
# "a" and "an" are words of other languages too, where they must stay as they are.
_ENGLISH = re.compile(
    r"\b(?:I|(?i:the|and|of|is|are|was|were|it|you|your|we|they|she|this|that|with|for|have|not|"
    r"there|here|what|like|just|be|get|need|use|please))\b"
)
_VOWEL_SOUND = re.compile(
    r"[AEFHILMNORSX](?:\b|[B-DF-HJ-NP-TV-Z]|[A-Z]\b)|8|1[18]\b|"
    r"(?!U(?:\b|[A-Z]\b|[B-DF-HJ-NP-TV-Z]{2}))"
    r"(?i:(?!eu|ewe|one\b|once|u[bkrstv][aeiou]|uni(?![dmn])|unani)[aeiou]|hour|hon[eo]|heir)"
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
    """Whether a match is to be deleted, and the word that will close the gap has not come yet.

    Without that word, the model would stand just where it stood, and say the match again.
    """
    effect = match.entry.effect
    after = text[match.end : match.end + _REACH]
    is_deleted = effect.kind == "replace" and not effect.value
    return is_deleted and len(after) < _REACH // 2 and not any(map(str.isalnum, after))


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
    lead = before[start:]
    begins_line = not before.rpartition("\n")[2].strip()
    if _is_escaped(before, matched) and not _is_escaped(before, value):
        lead = lead.removesuffix("\\")
    mark = value.rstrip(" ")
    if mark in (",", ";", ":") and before.rstrip(" ").endswith(mark):
        lead = lead.rstrip(" ")
        value = value[1:]
    elif _CLOSING.match(value) and not _CLOSING.match(matched):
        if not begins_line:
            lead = lead.rstrip(" ")
        elif not value.strip(",;: "):  # no line begins with a comma
            value = ""
    if value.endswith(" ") and _CLOSING.match(after):
        value = value.rstrip(" ")
    closing, opening = _unpaired_marks(before, matched, after, entry)
    if not value:
        lead, after = _close_gap(
            _closed(lead, closing), matched, _opened(opening, after), begins_line
        )
    elif opening:
        lead = _closed(lead, closing) + opening
    else:
        after = closing + after
    if start == 0 or _ENGLISH.search(before[-200:] + matched + after):
        lead = _with_article(lead, value + after, before[:start])
    return Splice(start, lead, value, after)


def up_to_next_word(after: str) -> str:
    """Returns what clings to a match, such as `'s `. The next word may no longer fit."""
    return str(_UP_TO_NEXT_WORD.findall(after)[0])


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


def _close_gap(lead: str, matched: str, after: str, begins_line: bool) -> tuple[str, str]:
    """Leaves one space where a deleted text stood between two, and none before punctuation."""
    if begins_line or (matched[:1].isupper() and lead.endswith(" ") and after[:1] == ","):
        after = after.lstrip(", ")
        if matched[:1].isupper():
            after = after[:1].upper() + after[1:]
    elif _CLOSING.match(after):
        lead = lead.rstrip(" ")
    return lead, after


def _with_article(lead: str, following: str, earlier: str) -> str:
    """Returns the lead with "a" or "an", as the following word needs. `earlier` precedes it."""
    found = _LEAD_IN.match(lead)
    word = following.lstrip()
    if not (found and found["article"] and word[:1].isalnum() and word[0].isascii()):
        return lead
    article: str = found["article"]
    if article == "A" and earlier.rstrip()[-1:].isalpha():  # as in "Plan A"
        return lead
    ending = ""
    if _VOWEL_SOUND.match(word):
        ending = "N" if article == "AN" else "n"
    return article[0] + ending + found["gap"]

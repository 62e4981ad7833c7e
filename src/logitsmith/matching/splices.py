"""Puts a replacement into a text, and mends the seams: the spacing, and English "a" or "an"."""

import re
from typing import NamedTuple

from logitsmith.matching.match import Match

_REACH = 16  # characters before a match that a splice may change
_LEAD_IN = re.compile(r"""(?:(?<![\w'’.-])(?P<article>[Aa]n?|AN)(?= |\Z))?(?P<gap> *[*_"“]*)\Z""")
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
    effect, after = match.entry.effect, text[match.end : match.end + _REACH]
    is_deleted = effect.kind == "replace" and not effect.value
    return is_deleted and len(after) < _REACH // 2 and not any(map(str.isalnum, after))


def splice(before: str, matched: str, value: str, after: str, *, fixed: int = 0) -> Splice:
    """Replaces `matched`, and keeps all that came after it.

    Args:
        before: The text up to the match.
        matched: The match itself.
        value: What it becomes.
        after: The text since.
        fixed: How much of `before` may not change.

    >>> splice("It was a ", "cat", "owl", ".")
    Splice(start=7, lead='an ', value='owl', tail='.')
    >>> splice("Wait ", "—", ", ", " no")
    Splice(start=4, lead='', value=',', tail=' no')
    """
    start = min(max(lead_in(before, len(before)), fixed), len(before))
    lead, begins_line = before[start:], not before.rpartition("\n")[2].strip()
    if (mark := value.rstrip(" ")) in (",", ";", ":") and before.rstrip(" ").endswith(mark):
        lead, value = lead.rstrip(" "), value[1:]
    elif _CLOSING.match(value) and not _CLOSING.match(matched):
        if not begins_line:
            lead = lead.rstrip(" ")
        elif not value.strip(",;: "):  # no line begins with a comma
            value = ""
    if value.endswith(" ") and _CLOSING.match(after):
        value = value.rstrip(" ")
    if not value:
        lead, after = _close_gap(lead, matched, after, begins_line)
    if start == 0 or _ENGLISH.search(before[-200:] + matched + after):
        lead = _with_article(lead, value + after, before[:start])
    return Splice(start, lead, value, after)


def up_to_next_word(after: str) -> str:
    """Returns what clings to a match, such as `'s `. The next word may no longer fit."""
    return str(_UP_TO_NEXT_WORD.findall(after)[0])


def _close_gap(lead: str, matched: str, after: str, begins_line: bool) -> tuple[str, str]:
    """Leaves one space where a deleted text stood between two, and none before punctuation."""
    if begins_line or (matched[:1].isupper() and lead.endswith(" ") and after[:1] == ","):
        after = after.lstrip(", ")
        return lead, after[:1].upper() + after[1:] if matched[:1].isupper() else after
    return lead.rstrip(" ") if _CLOSING.match(after) else lead, after


def _with_article(lead: str, following: str, earlier: str) -> str:
    """Returns the lead with "a" or "an", as the following word needs. `earlier` precedes it."""
    found, word = _LEAD_IN.match(lead), following.lstrip()
    if not (found and (article := found["article"]) and word[:1].isalnum() and word[0].isascii()):
        return lead
    if article == "A" and earlier.rstrip()[-1:].isalpha():  # as in "Plan A"
        return lead
    ending = ("N" if article == "AN" else "n") if _VOWEL_SOUND.match(word) else ""
    return article[0] + ending + found["gap"]

"""Gives a replacement the capitals that its place in the sentence asks for."""

import re

from logitsmith.checking.finders import patterns
from logitsmith.checking.match import Entry, is_mask
from logitsmith.text.sentences import gaps_in

LOOKBACK = 96  # characters before a match that bear on its capitals
_OPENING_MARKS = " \t*_~\"“„‘'«([¿¡"
_JOINING_MARKS = (",", ";")  # what begins with one goes on with a sentence
_BLOCK_MARKS = re.compile(r"(?:[\s>#|*+•—–-]|\d{1,3}[.)]|\[[ xX]\])*")
_SPEECH = re.compile(r"[,:]\s*[*_]*[\"“„«][*_]*\Z")
_WRAPPED = re.compile(r"[^\n]{59}[^\W_]\r?\n\Z|,\r?\n\Z")  # a long line that is cut in a sentence
_OWN_SPELLING = re.compile(r"\W*\w*?[a-z][A-Z]")  # as in "iPhone" and "GitHub"
_WORD = re.compile(r"[*_\"“‘'(\[ ]*+(?P<word>[^\W_]++)(?![_(@/\\]|[.:=]+\w|://)")


def value_for(entry: Entry, matched: str, before: str | None) -> str:
    """Returns the text to write for a match.

    `before` is the text up to the match, or its recent end. In code it is None.

    >>> from logitsmith.checking.match import Effect
    >>> entry = Entry("London", "words", effect=Effect("replace", value="the city"))
    >>> [value_for(entry, "London", before) for before in ("She left ", "She left. ")]
    ['the city', 'The city']
    """
    value = entry.effect.value
    if entry.effect.kind != "replace" or is_mask(value) or _OWN_SPELLING.match(value):
        return value
    if matched.islower() or value.lstrip().startswith(_JOINING_MARKS):
        return value
    is_shouted = matched.isupper() and sum(map(str.isupper, matched)) > 1
    only_mends_case = matched.lower() == value.lower()
    if is_shouted and not (only_mends_case or _asks_for(entry, matched, matched.capitalize())):
        return value.upper()
    if before is not None and begins_sentence(before):
        return _capitalised(value)
    is_capitalised = _first_letter(matched).isupper()
    if is_capitalised and not (only_mends_case or _asks_for(entry, matched, matched.lower())):
        return _capitalised(value)
    return value


def begins_sentence(before: str) -> bool:
    """Whether a word after this text would be the first of a sentence, a line or a speech."""
    before = before[-LOOKBACK:]
    words = before.rstrip(_OPENING_MARKS)
    earlier, line_end, line = words.rpartition("\n")
    if _BLOCK_MARKS.fullmatch(line):
        has_marks = bool(before[len(earlier + line_end) :].strip(_OPENING_MARKS.replace("*", "")))
        return has_marks or not _WRAPPED.search(earlier + line_end)
    if words.endswith("|") or _SPEECH.search(before):
        return True
    probe = f"{before}A"
    return any(gap.end >= len(words) for gap in gaps_in(probe))


def with_capital_passed_on(text: str) -> str:
    """Capitalises a text's first word, unless it is a name such as "iPhone" or "os.path"."""
    found = _WORD.match(text)
    if not (found and found["word"].islower()):
        return text
    return _capitalised(text)


def _asks_for(entry: Entry, matched: str, plainer: str) -> bool:
    """Whether the entry has capitals of the match that a `plainer` spelling lacks.

    Those belong to a name or an acronym, and say nothing about the place that it stands in.
    """
    if entry.is_character:
        return False
    if entry.is_pattern:
        pattern = patterns.pattern_for(entry.text)
        return not pattern.matches_whole(plainer) and pattern.matches_whole(matched)
    if not entry.is_phrase:
        return True
    if plainer.islower():
        return _first_letter(entry.text).isupper()
    return entry.text.isupper()


def _first_letter(text: str) -> str:
    return next(filter(str.isalnum, text), "")


def _capitalised(text: str) -> str:
    first = _first_letter(text)
    return text.replace(first, first.title(), 1) if first else text

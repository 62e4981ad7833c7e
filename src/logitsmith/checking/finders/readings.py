"""The other ways in which a person reads a text: across its markup, and through look-alikes.

A reading is as long as the text, so a position in it is the same position in the text. Readings are
searched beside the text itself. An entry that holds a mark, such as `__init__`, therefore needs it.
"""

import string
from bisect import bisect_left
from collections.abc import Callable, Collection
from itertools import chain
from typing import NamedTuple

import regex

from logitsmith.checking.match import Entry, Match, Scan
from logitsmith.text import folding, look_alikes, markup

_LAST_WORD = regex.compile(rf"(?rV1){folding.WORD_PART}*")
_LAST_WORD_WITH_MARKS = regex.compile(rf"(?rV1)[{folding.WORD_PART}*_~`\\]*")
_WORD = regex.compile(rf"(?V1){folding.WORD_PART}+")
_BEYOND_ASCII = regex.compile(r"[^\x00-\x7f\p{P}\p{Z}]")  # apart from punctuation and spaces


class Alphabets:
    """The scripts of an index's keys, for whose letters the look-alikes are taken.

    One Russian word in a long English list would have every English word read as Russian too. So
    this also knows the keys' words that are not ASCII, and can tell quickly that a word is none.
    """

    def __init__(self, keys: Collection[str], substrings: Collection[str] = ()) -> None:
        """The `keys` are folded, and match whole words. The `substrings` can match inside one."""
        foreign = " ".join({word for key in keys if not key.isascii() for word in key.split()})
        inside_words = "".join(substrings)
        in_ascii = next(filter(str.isascii, chain(keys, substrings)), None)
        self.scripts = look_alikes.scripts_in(foreign + inside_words)
        if in_ascii is not None:
            self.scripts |= look_alikes.LATIN
        self._others = self.scripts - look_alikes.LATIN
        words = set(_WORD.findall(foreign)) if self._others else ()
        self._words = sorted(word for word in words if not word.isascii())
        self._initials = set(filter(self._could_begin_word, string.ascii_letters + string.digits))
        self._has_substrings = not look_alikes.scripts_in(inside_words) <= look_alikes.LATIN

    def may_be_imitated(self, text: str, start: int) -> bool:
        """Whether look-alikes could make a difference to the text from `start` on."""
        is_ascii = text[start:].isascii()  # which spares a search, and with it a wait for the GIL
        if self._has_substrings or (not is_ascii and _BEYOND_ASCII.search(text, start)):
            return bool(self.scripts)
        if not self._others:
            return False
        word = text[_start_of(_LAST_WORD, text, len(text)) :]
        return word[:1] in self._initials and self._could_begin_word(word)

    def _could_begin_word(self, ascii_word: str) -> bool:
        for script in self._others:
            converted = folding.fold(look_alikes.in_script(ascii_word, script))
            at = bisect_left(self._words, converted)
            if at < len(self._words) and self._words[at].startswith(converted):
                return True
        return False


class Reading(NamedTuple):
    """A way to read a text. If it `is_tentative`, it needs the last word to turn out mixed."""

    text: str
    is_tentative: bool = False


def other_readings(text: str, start: int, alphabets: Alphabets) -> list[Reading]:
    """Returns the readings that differ from the text from `start` on. Most texts have none."""
    has_markup = markup.has_any(text, start)
    has_look_alikes = alphabets.may_be_imitated(text, start)
    if has_markup and alphabets.scripts != look_alikes.LATIN:
        has_look_alikes = True  # without its marks, the last word may be another
    if not (has_look_alikes or has_markup):
        return []
    first = word_start(text, start)
    written = text[first:]
    versions = [written]
    if markup.has_any(written):
        versions += [markup.without_escapes(written), markup.without_marks(written)]
    is_tentative = dict.fromkeys(versions, False)
    if has_look_alikes:
        for version in list(is_tentative):
            last = _start_of(_LAST_WORD, version, len(version))
            for script in sorted(alphabets.scripts):
                converted = look_alikes.with_mixed_words_in(version, script)
                is_tentative[converted] = False
                if_mixed = converted[:last] + look_alikes.in_script(version[last:], script)
                is_tentative.setdefault(if_mixed, True)
    del is_tentative[written]
    return [Reading(text[:first] + version, flag) for version, flag in is_tentative.items()]


def word_start(text: str, at: int) -> int:
    """Returns where the word begins that a position lies in, with the marks in and before it."""
    return _start_of(_LAST_WORD_WITH_MARKS, text, at)


def scan_readings(scan: Callable[[str], Scan], text: str, start: int, alphabets: Alphabets) -> Scan:
    """Scans a text and its other readings, and reports each match once.

    A match in a tentative reading is none yet, but its text is held.
    """
    as_written = scan(text)
    readings = other_readings(text, start, alphabets)
    if not readings:
        return as_written
    hold = as_written.hold
    found = {_identity(match): match for match in as_written.matches}
    possible: list[Match] = []
    for reading in readings:
        other = scan(reading.text)
        hold = min(hold, other.hold)
        if reading.is_tentative:
            possible += other.matches
            continue
        for match in other.matches:
            if match.certain or _identity(match) not in found:
                found[_identity(match)] = match
    for match in possible:
        if _identity(match) not in found:
            hold = min(hold, match.start)
    return Scan(hold, sorted(found.values(), key=lambda match: match.start))


def _identity(match: Match) -> tuple[int, int, Entry]:
    return match.start, match.end, match.entry


def _start_of(backwards: regex.Pattern[str], text: str, end: int) -> int:
    found = backwards.match(text, 0, end)
    return found.start() if found else end

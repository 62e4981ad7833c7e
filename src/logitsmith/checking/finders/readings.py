"""The other ways in which a person reads a text: across its markup, and through look-alikes.

A reading is as long as the text, so a position in it is the same position in the text. Readings are
searched beside the text itself. An entry that holds a mark, such as `__init__`, therefore needs it.
"""

from collections.abc import Callable
from typing import NamedTuple

import regex

from logitsmith.checking.match import Entry, Match, Scan
from logitsmith.text import folding, look_alikes, markup

_LAST_WORD = regex.compile(rf"(?rV1){folding.WORD_PART}*")
_LAST_WORD_WITH_MARKS = regex.compile(rf"(?rV1)[{folding.WORD_PART}*_~`\\]*")


class Reading(NamedTuple):
    """A way to read a text. If it `is_tentative`, it needs the last word to turn out mixed."""

    text: str
    is_tentative: bool = False


def other_readings(text: str, start: int, scripts: frozenset[str]) -> list[Reading]:
    """Returns the readings that differ from the text from `start` on. Most texts have none.

    `scripts` are those of the entries, for whose letters the look-alikes are taken.
    """
    has_look_alikes = scripts and not (scripts == look_alikes.LATIN and text[start:].isascii())
    if not has_look_alikes and not markup.has_any(text, start):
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
            for script in sorted(scripts):
                converted = look_alikes.with_mixed_words_in(version, script)
                is_tentative[converted] = False
                if_mixed = converted[:last] + look_alikes.in_script(version[last:], script)
                is_tentative.setdefault(if_mixed, True)
    del is_tentative[written]
    return [Reading(text[:first] + version, flag) for version, flag in is_tentative.items()]


def word_start(text: str, at: int) -> int:
    """Returns where the word begins that a position lies in, with the marks in and before it."""
    return _start_of(_LAST_WORD_WITH_MARKS, text, at)


def scan_readings(
    scan: Callable[[str], Scan], text: str, start: int, scripts: frozenset[str]
) -> Scan:
    """Scans a text and its other readings, and reports each match once.

    A match in a tentative reading is none yet, but its text is held.
    """
    as_written = scan(text)
    readings = other_readings(text, start, scripts)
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

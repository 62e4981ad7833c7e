"""Judges the strings in a growing JSON text as their reader will see them: unescaped."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from logitsmith.matching.match import Entry, Match, Scan
from logitsmith.matching.matcher import Matcher

_HEX = "[0-9a-fA-F]"
_HIGH = rf"\\u[dD][89abAB]{_HEX}{{2}}"
_ESCAPE = re.compile(rf"{_HIGH}\\u[dD][c-fC-F]{_HEX}{{2}}|\\u{_HEX}{{4}}|\\[^u]")
_STRING = re.compile(rf'"((?:[^"\\]++|\\u{_HEX}{{4}}|\\[^u])*+)("?)')
_HALF_A_PAIR = re.compile(rf"{_HIGH}\Z")


class _Decoded(NamedTuple):
    text: str
    starts: list[int]  # where each character was written, and then where the last one ends
    escaped: list[int]  # the positions of those that were escapes
    closed: bool


def scan_strings(matcher: Matcher, text: str, start: int) -> Scan:
    """Scans the decoded strings, and gives what it finds by its position in the raw text."""
    hold, matches = len(text), []
    for string in _strings(text, start, escaped_only=not matcher.patterns):
        starts = string.starts
        skipped = min(bisect_left(starts, start), len(string.text))
        found = matcher.scan(string.text, skipped)
        for begin, end, entry, certain in found.matches:
            matches.append(Match(starts[begin], starts[end], entry, certain or string.closed))
        for at in string.escaped:
            character, span = string.text[at], (starts[at], starts[at + 1])
            effect = matcher.characters.effect_on(character) if at >= skipped else None
            # An escape that shows its character, as for a quote, has had the bias on its token.
            if effect and (effect.is_ban or character not in text[slice(*span)]):
                matches.append(Match(*span, Entry(character, "chars", True, effect), certain=True))
        if not string.closed:
            hold = starts[found.hold]
    return Scan(hold, matches)


def _strings(text: str, start: int, *, escaped_only: bool) -> Iterator[_Decoded]:
    for literal in _STRING.finditer(text):
        closed = bool(literal[2])
        if closed and (literal.end() <= start or (escaped_only and "\\" not in literal[1])):
            continue
        end = literal.end(1)
        if not closed and (half := _HALF_A_PAIR.search(text, max(literal.start(1), end - 6), end)):
            end = half.start() if _is_escape(text, half.start()) else end
        yield _decode(text, literal.start(1), end, closed)


def _is_escape(text: str, at: int) -> bool:
    before = text[:at]
    return (len(before) - len(before.rstrip("\\"))) % 2 == 0


def _decode(text: str, start: int, end: int, closed: bool) -> _Decoded:
    parts: list[str] = []
    starts: list[int] = []
    escaped = []
    for escape in _ESCAPE.finditer(text, start, end):
        parts += [text[start : escape.start()], json.loads(f'"{escape[0]}"')]
        starts += range(start, escape.start() + 1)
        escaped.append(len(starts) - 1)
        start = escape.end()
    starts += range(start, end + 1)
    return _Decoded("".join(parts) + text[start:end], starts, escaped, closed)

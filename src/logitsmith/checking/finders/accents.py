"""A view of a text without its accents, also those that are written as JSON's escapes."""

import re
from bisect import bisect_left
from collections.abc import Iterable

import regex

from logitsmith.checking.finders.phrases import Phrases
from logitsmith.checking.match import Scan
from logitsmith.text import folding

_LOOK_BACK = 8  # characters, to see whether a scan starts inside a word or an escape
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\([nrt])")
_WHITESPACE = {"n": "\n", "r": "\r", "t": "\t"}
_UNFINISHED_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{0,3})?\Z")
# A character or its escape, with the accents that follow it.
_CHARACTER = regex.compile(rf"(?s)(?:\\\\|{_ESCAPE.pattern}|.)(?:\p{{Mn}}|\\u03[0-6][0-9a-fA-F])*+")


def scan_without_accents(phrases: Phrases, text: str, start: int, edges: Iterable[int]) -> Scan:
    """Does as `Phrases.scan`, but finds just the matches that accents or escapes would hide."""
    first = max(start - _LOOK_BACK, 0)
    if text[first:].isascii() and "\\" not in text[first:]:
        return Scan(len(text), [])
    bare, places = _bare_view(text, first)
    bare_edges = {bisect_left(places, edge) for edge in edges}
    scan = phrases.scan(bare, min(bisect_left(places, start), len(bare)), bare_edges)
    matches = []
    for match in scan.matches:
        moved = match._replace(start=places[match.start], end=places[match.end])
        if text[moved.start : moved.end] != bare[match.start : match.end]:
            matches.append(moved)
    return Scan(places[scan.hold], matches)


def _bare_view(text: str, start: int) -> tuple[str, list[int]]:
    """Returns the view from `start` on, and where each character of it begins and the last ends."""
    unfinished = _UNFINISHED_ESCAPE.search(text, start)
    end = unfinished.start() if unfinished else len(text)
    parts = []
    places = []
    for found in _CHARACTER.finditer(text, start, end):
        part = folding.without_accents(_ESCAPE.sub(_unescaped, found[0]))
        parts.append(part)
        places += [found.start()] * len(part)
    return "".join(parts), [*places, end]


def _unescaped(escape: re.Match[str]) -> str:
    if escape[2]:
        return _WHITESPACE[escape[2]]
    code = int(escape[1], 16)
    is_surrogate = 0xD800 <= code <= 0xDFFF
    return "\ufffd" if is_surrogate else chr(code)

"""Says where a span of a section stands: in prose, in code, in a link or in a call's argument."""

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from logitsmith.api.parts import Part, ScopeName
from logitsmith.checking.views.markdown_view import LONGEST_CONSTRUCT, MarkdownView, Reading
from logitsmith.checking.views.view import Decoded, View

_ARGUMENT: frozenset[ScopeName] = frozenset(["tools"])
_CODE: frozenset[ScopeName] = frozenset(["code"])
_JSON_SYNTAX = re.compile(r'[][{},:"\s]')


class Line(NamedTuple):
    """A span of code, of a link or of an argument, with the rest of its line or value, decoded.

    If it `is_open`, more of it may come.
    """

    before: str
    matched: str
    after: str
    is_open: bool


class Setting(NamedTuple):
    """Where a span stands. Unless that `is_decided`, it holds only if the text ends here.

    Attributes:
        regions: The kinds of its text, or for an argument "tools".
        line: Returns what stands round it, unless it is prose.
    """

    regions: frozenset[ScopeName]
    is_decided: bool = True
    line: Callable[[], Line | None] = lambda: None


class Regions:
    """Answers for one section. A JSON answer's free strings are read as Markdown, as a text is."""

    def __init__(self, part: Part | None, view: View | None) -> None:
        self._part = part
        self._view = view
        self._markdown = MarkdownView()
        self._string_start = 0  # of the JSON string that `_markdown` has read

    def setting_of(self, text: str, start: int, end: int) -> Setting:
        """Spaces at the span's ends do not count. The section's view must have read the text."""
        matched = text[start:end]
        if core := matched.strip():
            start += matched.index(core)
            end = start + len(core)
        if not self._view:
            return self._setting_in(text, start, end, is_open=True)
        string = self._string_around(self._view, text, start, end)
        if string is None:
            if self._part == "tools":
                return Setting(_ARGUMENT, line=lambda: _scalar_around(text, start, end))
            return Setting(_CODE)
        if not (self._part == "tools" or string.is_free):
            return Setting(_CODE)
        first = bisect_left(string.starts, start)
        last = min(bisect_left(string.starts, end), len(string.text))
        return self._setting_in(string.text, first, last, is_open=string.is_open)

    def region_at_end(self, text: str) -> ScopeName:
        """Returns where the next character is likeliest to stand."""
        if self._part == "tools":
            return "tools"
        if not self._view:
            return self._markdown.kind_at_end(text)
        string = self._string_around(self._view, text, len(text), len(text))
        return self._markdown.kind_at_end(string.text) if string and string.is_free else "code"

    def rollback(self, length: int) -> None:
        """Forgets the text after so many characters. The section's view has done so already."""
        if self._view:
            strings = self._view.decoded(self._string_start, length)
            kept = next((s for s in strings if s.starts[0] == self._string_start), None)
            length = len(kept.text) if kept else 0
        self._markdown.rollback(length)

    def _string_around(self, view: View, text: str, start: int, end: int) -> Decoded | None:
        """Returns the string that holds a span, and turns the Markdown view to it."""
        string = next(view.decoded(start, len(text)), None)
        if not string or start < string.starts[0]:
            return None
        if end > string.starts[-1] and not string.is_open:
            return None
        if string.starts[0] != self._string_start:
            self._string_start = string.starts[0]
            self._markdown.rollback(0)
        return string

    def _setting_in(self, text: str, start: int, end: int, *, is_open: bool) -> Setting:
        """`text` is the section's, or a decoded string's."""
        if self._part == "tools":
            return Setting(_ARGUMENT, line=lambda: _line_around(text, start, end, is_open=is_open))
        reading = self._markdown.read_span(text, start, end)
        return Setting(
            reading.kinds,
            reading.is_decided or not is_open,
            lambda: _code_around(reading, text, start, end, is_open=is_open),
        )


def _code_around(
    reading: Reading, text: str, start: int, end: int, *, is_open: bool
) -> Line | None:
    if "prose" in reading.kinds or not reading.stretches:
        return None
    first = reading.stretches[0]
    if first.is_fenced:
        return _line_around(text, start, end, is_open=is_open)
    before = text[first.start : start].lstrip("`")
    after = text[end : reading.stretches[-1].end].rstrip("`")
    return Line(before, text[start:end], after, is_open=False)


def _line_around(text: str, start: int, end: int, *, is_open: bool) -> Line:
    """A very long line is cut short, so that nothing waits for its end."""
    before = text[max(start - LONGEST_CONSTRUCT, 0) : start].rpartition("\n")[2]
    after, line_end, _ = text[end : end + LONGEST_CONSTRUCT].partition("\n")
    is_open = is_open and not line_end and len(after) < LONGEST_CONSTRUCT
    return Line(before, text[start:end], after, is_open)


def _scalar_around(text: str, start: int, end: int) -> Line:
    """Returns the number or the literal of JSON that holds a span."""
    before, matched, rest, is_open = _line_around(text, start, end, is_open=True)
    after = _JSON_SYNTAX.split(rest)[0]
    return Line(_JSON_SYNTAX.split(before)[-1], matched, after, is_open and after == rest)

"""Tells prose from code and links, in a Markdown text that grows and can be taken back.

It reads only when it is asked about a span. So a text in which no rule matches costs nothing.
"""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from logitsmith.api.parts import TextKind
from logitsmith.checking.views import markdown_syntax as syntax
from logitsmith.checking.views.markdown_syntax import (
    Construct,
    Fence,
    Stretch,
    UndecidedError,
    Window,
)

LONGEST_CONSTRUCT = 2048  # characters; a code span, a tag or a link is read as if it ended there
_STRIDE = 256  # characters between two checkpoints, so that a rewind has little to read again


class Reading(NamedTuple):
    """What a span is. Unless that `is_decided`, it holds only if the text ends where it does now.

    Attributes:
        kinds: Those of the span's characters.
        stretches: The code and the links that reach into it.
    """

    kinds: frozenset[TextKind]
    stretches: list[Stretch]
    is_decided: bool


class _Checkpoint(NamedTuple):
    seen: int  # how much text the reader had
    cursor: int  # how much of that was decided
    fence: Fence | None
    stretches: int  # their number


class MarkdownView:
    r"""Reads one text. After a rewind, call `rollback` before giving it the text again.

    >>> view = MarkdownView()
    >>> reading = view.read_span("Run `make", 5, 9)
    >>> set(reading.kinds), reading.is_decided
    ({'prose'}, False)
    >>> reading = view.read_span("Run `make` now", 5, 9)
    >>> set(reading.kinds), reading.is_decided
    ({'code'}, True)
    """

    def __init__(self) -> None:
        self._checkpoints = [_Checkpoint(0, 0, None, 0)]
        self._stretches: list[Stretch] = []
        self._cursor = 0
        self._fence: Fence | None = None

    def read_span(self, text: str, start: int, end: int) -> Reading:
        """Says what a span of the text so far is."""
        self._catch_up(text, end)
        if self._cursor >= end:
            return self._reading(start, end, is_decided=True)
        with self._as_if_ended(text):
            return self._reading(start, end, is_decided=False)

    def kind_at_end(self, text: str) -> TextKind:
        """Returns the likeliest kind of the next character. An open backtick will be closed."""
        self._catch_up(text, len(text))
        if self._fence or text.startswith("`", self._cursor):
            return "code"
        with self._as_if_ended(text):
            last = self._stretches[-1] if self._stretches else None
            is_open = last is not None and last.end == len(text) and not last.is_fenced
            return last.kind if last and is_open else "prose"

    def rollback(self, length: int) -> None:
        """Forgets all that it has learnt from the text after so many characters."""
        while self._checkpoints[-1].seen > length:
            self._checkpoints.pop()
        _, self._cursor, self._fence, count = self._checkpoints[-1]
        del self._stretches[count:]

    def _catch_up(self, text: str, needed: int) -> None:
        """Reads until so many characters are decided, or else all of the text."""
        self.rollback(len(text))
        seen = self._checkpoints[-1].seen
        while self._cursor < needed and seen < len(text):
            seen = min(seen + _STRIDE, len(text))
            self._advance(text, seen, is_last=False)
            self._checkpoints.append(
                _Checkpoint(seen, self._cursor, self._fence, len(self._stretches))
            )

    @contextmanager
    def _as_if_ended(self, text: str) -> Iterator[None]:
        self._advance(text, len(text), is_last=True)
        yield
        self.rollback(len(text))

    def _reading(self, start: int, end: int, *, is_decided: bool) -> Reading:
        stretches = []
        index = bisect_right(self._stretches, start, key=lambda stretch: stretch.end)
        while index < len(self._stretches) and self._stretches[index].start < end:
            stretches.append(self._stretches[index])
            index += 1
        kinds = {stretch.kind for stretch in stretches}
        covered = sum(min(end, one.end) - max(start, one.start) for one in stretches)
        if covered < end - start:
            kinds.add("prose")
        return Reading(frozenset(kinds), stretches, is_decided)

    def _advance(self, text: str, end: int, *, is_last: bool) -> None:
        """Moves the cursor as far as the text up to `end` decides."""

        def window_at(start: int) -> Window:
            last = start + LONGEST_CONSTRUCT
            return Window(text[start : min(last, end)], is_last or last <= end)

        limit = end
        if not is_last:
            open_end = syntax.OPEN_END.match(text, self._cursor, end)
            if open_end and len(open_end[0]) < LONGEST_CONSTRUCT:
                limit = open_end.start()
        with suppress(UndecidedError):
            while self._cursor < end:
                begins_line = not self._cursor or text[self._cursor - 1] == "\n"
                if self._fence:
                    self._read_fenced(self._fence, window_at(self._cursor), begins_line)
                    continue
                block = None
                if begins_line:
                    block = syntax.block_line(window_at(self._cursor), is_first=not self._cursor)
                if block:
                    construct, self._fence = block
                    self._take(construct)
                    continue
                found = syntax.NEXT_CONSTRUCT.search(text, self._cursor, end)
                if not found or found.start() >= limit:
                    self._cursor = max(self._cursor, limit)
                    return
                self._cursor = found.start()
                self._take(syntax.inline(found, window_at(found.start())))

    def _read_fenced(self, fence: Fence, window: Window, begins_line: bool) -> None:
        """Reads as much of a line as there is."""
        if begins_line and fence.is_left_by(window):
            self._fence = None
            return
        if begins_line and fence.is_closed_by(window):
            self._fence = None
        length = window.text.find("\n") + 1 or len(window.text)
        self._take(Construct(length, (Stretch(0, length, "code", is_fenced=True),)))

    def _take(self, construct: Construct) -> None:
        at = self._cursor
        for start, end, kind, is_fenced in construct.stretches:
            if start < end:
                self._stretches.append(Stretch(at + start, at + end, kind, is_fenced))
        self._cursor = at + construct.length

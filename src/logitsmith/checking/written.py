"""Remembers the spans that a `replace` rule wrote, so that it does not replace them again."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from logitsmith.checking.match import RECENT, Effect, Match


class Span(NamedTuple):
    """Where a value is to stand. Spaces at its end are left to the model, which may write less."""

    start: int
    text: str
    writers: tuple[Effect, ...]  # the last wrote it, in place of what the others had

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class MovingSpans:
    """The spans of a text in which replacements are made from left to right."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._passed: list[Span] = []
        self._near: list[Span] = []  # those that the next replacement may cut into
        self._ahead = deque(sorted(spans, key=_start_of))  # these have not moved yet
        self._shift = 0

    def would_loop(self, match: Match) -> bool:
        """Whether the match's rule had a hand in its text, as when two rules undo each other."""
        return match.entry.effect in self._writers_of(match)

    def replace(self, match: Match, start: int, value: str, growth: int) -> None:
        """Notes that a match has become a `value` at `start`. What follows moves by `growth`."""
        spans = [Span(start, value, (*self._writers_of(match), match.entry.effect))]
        for span in self._near:
            if span.end < start - RECENT:
                self._passed.append(span)
            elif span.start < start:
                spans.append(span._replace(text=span.text[: start - span.start]))
            if span.end > match.end:
                cut = max(start + len(value) - span.start - growth, 0)
                spans.append(Span(span.start + growth + cut, span.text[cut:], span.writers))
        self._near = spans
        self._shift += growth

    def after(self, place: int) -> list[Span]:
        """Returns those that end after a place."""
        spans = [*self._passed, *self._near, *map(self._moved, self._ahead)]
        return [span for span in spans if span.end > place]

    def _writers_of(self, match: Match) -> list[Effect]:
        while self._ahead and self._moved(self._ahead[0]).start < match.end:
            self._near.append(self._moved(self._ahead.popleft()))
        overlapping = (s for s in self._near if s.start < match.end and match.start < s.end)
        return [writer for span in overlapping for writer in span.writers]

    def _moved(self, span: Span) -> Span:
        return span._replace(start=span.start + self._shift)


class Written:
    """The values in one reply's text. Each piece at which one began has its own list of them."""

    def __init__(self) -> None:
        self._stack: list[tuple[int, list[Span]]] = []
        self._longest = 0  # characters in one span

    @property
    def spans(self) -> list[Span]:
        """Those that a scan may still meet."""
        return self._stack[-1][1] if self._stack else []

    def begin(self, piece: int, spans: MovingSpans, resume: int) -> None:
        """Notes the spans of an edit, which begins at a piece whose scan begins at `resume`."""
        kept = sorted(spans.after(resume - 2 * RECENT), key=_start_of)
        self._longest = max([self._longest, *(len(span.text) for span in kept)])
        self._stack.append((piece, kept))

    def rollback(self, count: int) -> None:
        """Forgets the values that began after the first `count` pieces."""
        while self._stack and self._stack[-1][0] >= count:
            self._stack.pop()

    def is_own_value(self, match: Match, matched: str) -> bool:
        """Whether a match, whose text is `matched`, lies wholly in what its own rule wrote."""
        spans = self.spans
        first = bisect_left(spans, match.start - self._longest, key=_start_of)
        last = bisect_right(spans, match.start, key=_start_of)
        return any(
            text.startswith(matched, match.start - start) and writers[-1] == match.entry.effect
            for start, text, writers in spans[first:last]
        )


def _start_of(span: Span) -> int:
    return span.start

"""Remembers the spans that a `replace` rule wrote, so that it does not replace them again."""

from typing import NamedTuple

from logitsmith.checking.match import DEFAULT_HELD, Effect, Match

_REMEMBERED = 2 * DEFAULT_HELD  # characters before the newest span; no scan goes back further


class Span(NamedTuple):
    """Where a value is to stand. Spaces at its end are left to the model, which may write less."""

    start: int
    text: str
    writers: tuple[Effect, ...]  # the last wrote it, in place of what the others had

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Written:
    """The values in one reply's text. Each piece at which one began has its own list of them."""

    def __init__(self) -> None:
        self._stack: list[tuple[int, list[Span]]] = []

    def spans_after(self, match: Match, start: int, value: str, growth: int) -> list[Span]:
        """Returns the spans as they will be once a match has become a `value` at `start`.

        `growth` is how far the text after the match will have moved.
        """
        earlier = [writer for span in self._overlapping(match) for writer in span.writers]
        spans = [Span(start, value, (*earlier, match.entry.effect))]
        for span in self._spans:
            if span.start < start and span.end > start - _REMEMBERED:
                spans.append(span._replace(text=span.text[: start - span.start]))
            if span.end > match.end:
                cut = max(start + len(value) - span.start - growth, 0)
                spans.append(Span(span.start + growth + cut, span.text[cut:], span.writers))
        return spans

    def begin(self, piece: int, spans: list[Span]) -> None:
        self._stack.append((piece, spans))

    def rollback(self, count: int) -> None:
        """Forgets the values that began after the first `count` pieces."""
        while self._stack and self._stack[-1][0] >= count:
            self._stack.pop()

    def is_own_value(self, match: Match, matched: str) -> bool:
        """Whether a match, whose text is `matched`, lies wholly in what its own rule wrote."""
        return any(
            start <= match.start
            and text.startswith(matched, match.start - start)
            and writers[-1] == match.entry.effect
            for start, text, writers in self._spans
        )

    def would_loop(self, match: Match) -> bool:
        """Whether the match's rule had a hand in its text, as when two rules undo each other."""
        return any(match.entry.effect in span.writers for span in self._overlapping(match))

    @property
    def _spans(self) -> list[Span]:
        return self._stack[-1][1] if self._stack else []

    def _overlapping(self, match: Match) -> list[Span]:
        return [span for span in self._spans if span.start < match.end and match.start < span.end]

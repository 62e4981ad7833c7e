"""Finds the spans of a user's `Detector`, with as much as its test has said of them so far."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from logitsmith.checking.allowances import Mentions
from logitsmith.checking.detectors.own import Detector, Span
from logitsmith.checking.detectors.units import units_in
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.finders.pattern_index import PatternIndex
from logitsmith.checking.match import Entry, Match, Scan
from logitsmith.checking.questions import Question


class Tested(Finder):
    """A scan runs no test. It reports a span that has no answer yet with its `question`.

    It does not hold such a span. The checker does, if the span counts where it stands.
    The answers are kept for as long as the finder, which is one request's. They go by the text and
    not by the reply, so a rewind still has nothing to undo.
    """

    is_local = False  # a test is given all that came before its span

    def __init__(
        self, detector: Detector, entry: Entry, spared: Mentions, messages: Sequence[str]
    ) -> None:
        """Each of the `messages` is in JSON."""
        self.reads_syntax = detector.unit is None
        self.asks = detector.test is not None
        self._detector = detector
        self._entry = entry
        self._spared = spared
        self._given = messages
        self._pattern = None
        if detector.pattern is not None:
            self._pattern = PatternIndex([entry._replace(text=detector.pattern)])
        # By a span's start and text, and then by the hash of what came before it.
        self._asked: dict[tuple[int, str], dict[int, Question]] = {}

    def scan(self, text: str, start: int) -> Scan:
        hold, spans = self._spans(text, start)
        matches = []
        for span in spans:
            if span.start < start or self._spared.hold(text[span.start : span.end]):
                continue
            if not self.asks:
                matches.append(span)
                continue
            question = self._question(text, span.start, span.end)
            answer = question.answer
            if answer is None:
                matches.append(span._replace(question=question))
            elif answer != "no match":
                matches.append(span._replace(failure=question.error))
        return Scan(hold, matches)

    def unfinished(self, text: str, start: int) -> Iterator[Match]:
        """A unit that is cut short is tested as it is, and so is a pattern's whole match."""
        if self._pattern is None:
            return
        whole = {(span.start, span.end) for span in self._spans(text, start).matches}
        for begun in self._pattern.unfinished(text, start):
            if (begun.start, begun.end) not in whole:
                yield begun._replace(entry=self._entry)

    def _spans(self, text: str, start: int) -> Scan:
        if self._pattern:
            hold, matches = self._pattern.scan(text, start)
            return Scan(hold, [match._replace(entry=self._entry) for match in matches])
        assert self._detector.unit is not None
        units, hold = units_in(text, start, self._detector.unit)
        return Scan(hold, [Match(first, end, self._entry, first < hold) for first, end in units])

    def _question(self, text: str, start: int, end: int) -> Question:
        """Returns the one that has been asked about a span, or else a new one."""
        key = (start, text[start:end])
        if key in self._asked and (asked := self._asked[key].get(hash(text[:start]))):
            return asked

        def remember(question: Question) -> None:
            self._asked.setdefault(key, {})[hash(text[:start])] = question

        test = partial(self._test, text, start, end)
        return Question(self._detector.name, test, self._detector.timeout, remember)

    def _test(self, text: str, start: int, end: int) -> object:
        assert self._detector.test is not None
        return self._detector.test(Span(text[start:end], text[:start], self._messages))

    @cached_property
    def _messages(self) -> list[dict[str, Any]]:
        return [json.loads(message) for message in self._given]

"""Finds the values of one rule's built-in detectors, apart from those that it spares."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from logitsmith.checking.detectors.recognizer import Recognizer, Spared
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.match import Entry, Match, Scan

# Most of a reply is words like these. No value lies in them, though the last may begin one.
_PLAIN_WORDS = re.compile(
    r"""(?<!["'(<=])\s*+(?:[A-Z]?+[a-z]{0,11}+(?:'[a-z]{1,2}+)?+[,.;!?]?+\s++)*+"""
    r"(?P<last>[A-Z]?+[a-z]{0,11}+)\Z"
)
_ANY_WORD = "a"


class Detection(NamedTuple):
    """One detector of a rule."""

    recognizer: Recognizer
    entry: Entry
    spared: Spared | None


class Detections(Finder):
    """A value that lies in another, as a card's number may in an IBAN, is not reported again."""

    def __init__(self, detections: Sequence[Detection]) -> None:
        recognizers = [detection.recognizer for detection in detections]
        self.reads_syntax = not any(recognizer.is_for_prose for recognizer in recognizers)
        self._detections = detections
        self._holds_words = any(one.open_from(_ANY_WORD, 0) == 0 for one in recognizers)

    def scan(self, text: str, start: int) -> Scan:
        if self.reads_syntax and (plain := _PLAIN_WORDS.match(text, start)):
            return Scan(plain.start("last") if self._holds_words else len(text), [])
        hold = len(text)
        matches: list[Match] = []
        for detection in self._detections:
            recognizer = detection.recognizer
            if recognizer.clue.search(text, start):
                origin = recognizer.origin(text, start)
                open_from = recognizer.open_from(text, origin)
                matches += _matches_of(detection, text, origin, open_from)
            else:
                open_from = recognizer.open_from(text, start)
            if open_from < hold:
                hold = max(open_from, start)
        if matches:
            matches = [match for match in _outermost(matches) if match.start >= start]
        return Scan(hold, matches)

    def unfinished(self, text: str, start: int) -> Iterator[Match]:
        for recognizer, entry, spared in self._detections:
            origin = recognizer.origin(text, start)
            begun = recognizer.telling_from(text, origin)
            if begun is None or begun < start:
                continue
            values = (text[first:end] for first, end in recognizer.spans(text, begun))
            if not (spared is not None and any(value in spared for value in values)):
                yield Match(begun, len(text), entry, certain=False)


def _matches_of(detection: Detection, text: str, origin: int, open_from: int) -> Iterator[Match]:
    recognizer, entry, spared = detection
    for start, end in recognizer.spans(text, origin):
        value = text[start:end]
        if spared is not None and value in spared:
            continue
        certain = start < open_from
        if not certain and entry.effect.kind != "replace":  # which needs to know where it ends
            certain = recognizer.is_beyond_repair(value, spared)
        mending = None if spared is None else partial(spared.mending, value)
        yield Match(start, end, entry, certain, mending=mending)


def _outermost(matches: list[Match]) -> Iterator[Match]:
    done = 0
    for match in sorted(matches, key=lambda match: (match.start, -match.end)):
        if match.end > done:
            done = match.end
            yield match

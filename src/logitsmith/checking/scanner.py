"""Finds the matches in one section of a reply. Positions count from the section's start."""

import time
from collections.abc import Iterable

from logitsmith.checking.finders.pattern_index import blame_slowest
from logitsmith.checking.match import RECENT, Match, Scan, merge
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.views.json_text import JsonText
from logitsmith.formats.sections import JsonSpec

# Patterns earn time with each scan, and can save up this much of it.
_PATTERN_SECONDS, _PATTERN_SECONDS_PER_SCAN = 0.25, 0.005


class PatternClock:
    """The time that one reply's patterns have left."""

    seconds = _PATTERN_SECONDS


class Scanner:
    """A section's rules, and its JSON if it is that. It is false if it has nothing to look for."""

    def __init__(
        self, matcher: Matcher, json: JsonSpec | None, clock: PatternClock, *, is_masked: bool
    ) -> None:
        """`is_masked` says that no banned character can come, since no such token is drawn."""
        self.matcher, self.json = matcher, json and JsonText(*json)
        # In JSON, a token that spells syntax is not masked, whatever else it holds.
        self._checks_characters = bool(matcher.characters) and bool(json or not is_masked)
        self._is_needed, self._clock = bool(matcher or json or self._checks_characters), clock

    def __bool__(self) -> bool:
        return self._is_needed

    def scan(self, text: str, start: int) -> Scan:
        """`start` is the last scan's `hold`. The JSON must have read the text."""
        if not self.matcher.patterns:
            return self._scan_views(text, start)
        earned = _PATTERN_SECONDS_PER_SCAN * max((len(text) - start) / RECENT, 1)
        for _ in range(2):  # the first time, the garbage collector may have run in between
            began = time.thread_time()
            scan = self._scan_views(text, start)
            spare = self._clock.seconds + earned - (time.thread_time() - began)
            if spare >= 0:
                self._clock.seconds = min(spare, _PATTERN_SECONDS)
                return scan
        # Each search was in time, but together they stall other replies.
        raise blame_slowest(self.matcher.patterns, text, start)

    def on_values(self, scans: Iterable[Scan], length: int) -> Scan:
        """Merges scans, without the matches that lie wholly in JSON's syntax."""
        hold, matches = merge(scans, length)
        return Scan(hold, [m for m in matches if not (self.json and self.json.is_syntax(m))])

    def unfinished(self, text: str, start: int) -> list[Match]:
        """Returns the beginnings of matches that the text ends with, as `Matcher` does."""
        begun = self.matcher.unfinished(text, start)
        if self.json:
            begun += self.json.unfinished(self.matcher, start, len(text))
        return self.on_values([Scan(len(text), begun)], len(text)).matches

    def _scan_views(self, text: str, start: int) -> Scan:
        matcher, json = self.matcher, self.json
        if not (json or self._checks_characters):
            return matcher.scan(text, start)
        hold = json.undecided() if json else len(text)
        scans = [Scan(hold, matcher.characters.banned_in(text, start)), matcher.scan(text, start)]
        if json and (matcher or matcher.characters):
            scans += json.scans(matcher, start, len(text))
        return self.on_values(scans, len(text))

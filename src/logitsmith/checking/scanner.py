"""Finds the matches in one section of a reply. Places count from the section's start."""

import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

from logitsmith.checking.finders.pattern_index import blame_slowest
from logitsmith.checking.finders.patterns import too_slow
from logitsmith.checking.match import RECENT, Entry, Match, Scan, merge
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.reach import Reaches
from logitsmith.checking.sources import Sources
from logitsmith.checking.views.json_view import JsonView
from logitsmith.checking.views.view import Decoded, View
from logitsmith.formats.sections import State

_PATTERN_SECONDS_PER_SCAN = 0.005  # that patterns earn with each scan
_MOST_PATTERN_SECONDS = 0.25  # that they can save up


class PatternClock:
    """The time that one reply's patterns have left."""

    seconds = _MOST_PATTERN_SECONDS


def _view_for(state: State) -> View | None:
    """Returns a new view for a section, if its text is in a format that has one."""
    return JsonView(state.json) if state.json else None


class Scanner:
    """A section's rules, seen through its view. It is false if it has nothing to look for."""

    def __init__(
        self,
        matcher: Matcher,
        state: State,
        sources: Sources,
        clock: PatternClock,
        *,
        is_masked: bool,
        is_biased: bool,
    ) -> None:
        """`Checker` describes the flags."""
        view = _view_for(state)
        matcher = matcher.for_one_text()
        self.matcher = matcher
        self.view = view
        self._for_syntax = matcher.for_syntax() if view else matcher
        self.reaches = Reaches(state.part, view, sources)
        self._clock = clock
        self._is_timed = bool(matcher.patterns) or any(f.runs_patterns for f in matcher.others)
        # In a format, a token that spells syntax is not masked, whatever else it holds.
        self._bans_characters = bool(matcher.characters) and bool(view or not is_masked)
        self._thins_characters = bool(matcher.characters.bias) and not is_biased
        self._is_plain = not (view or self._bans_characters or self._thins_characters)
        self._is_needed = bool(matcher) or not self._is_plain
        self._finders = matcher.finders[::-1]  # phrases last, as the others decline at once

    def __bool__(self) -> bool:
        return self._is_needed

    def read(self, text: str) -> list[Match]:
        """Gives the view what is new in the text, and returns what its format refuses there."""
        return self.view.read(text) if self.view else []

    def scan(self, text: str, start: int) -> Scan:
        """`start` is the last scan's `hold`. The text must have been `read`.

        As with `Matcher.scan_with_questions`, some of the matches may be only spans.
        """
        if not self._is_timed:
            return self._scan(text, start)
        earned = _PATTERN_SECONDS_PER_SCAN * max((len(text) - start) / RECENT, 1)
        for _ in range(2):  # the first time, the garbage collector may have run in between
            began = time.thread_time()
            scan = self._scan(text, start)
            spare = self._clock.seconds + earned - (time.thread_time() - began)
            if spare >= 0:
                self._clock.seconds = min(spare, _MOST_PATTERN_SECONDS)
                return scan
        # Each search was in time, but together they stall other replies.
        if not self.matcher.patterns:
            raise too_slow("a signature's pattern")
        raise blame_slowest(self.matcher.patterns, text, start)

    def glance(self, text: str, start: int) -> int | None:
        """As `Finder.glance`, for all that it looks for."""
        if not self._is_plain:
            return None
        hold = len(text)
        for finder in self._finders:
            own = finder.glance(text, start)
            if own is None:
                return None
            hold = min(hold, own)
        return hold

    def merged(self, scans: Iterable[Scan], text: str) -> Scan:
        """Merges scans of a text, and keeps the matches that count where they stand."""
        hold, matches = merge(scans, len(text))
        return self.reaches.narrowed(text, Scan(hold, self._judged(matches)))

    def left_outside_prose(self, text: str) -> list[Match]:
        """Returns the matches in a finished text that rewordings have left alone by default."""
        if not self.reaches.has_left_any:
            return []
        found = self._judged(merge(self._scans(text, 0), len(text)).matches)
        warning = (m for m in found if m.entry.effect.reach and m.entry.effect.reach.warns)
        return [match for match in warning if not self.reaches.reaches(text, match)[0]]

    def rollback(self, length: int, cursor: Any) -> None:
        """Returns to a text of so many characters, at which the view had this cursor."""
        if self.view and cursor is not None:
            self.view.rollback(cursor)
        self.reaches.regions.rollback(length)

    def unfinished(self, text: str, start: int) -> list[Match]:
        """Returns the beginnings of matches that the text ends with, as `Matcher` does."""
        begun = self._for_syntax.unfinished(text, start)
        for decoded in self._decoded(text, start):
            if decoded.is_open:
                for match in self.matcher.unfinished(decoded.text, _index_of(start, decoded)):
                    begun.append(match._replace(start=decoded.starts[match.start], end=len(text)))
        return [match for match in self._judged(begun) if self.reaches.reaches(text, match)[0]]

    def _judged(self, matches: list[Match]) -> list[Match]:
        view = self.view
        return [match for match in matches if not view.spares(match)] if view else matches

    def _decoded(self, text: str, start: int) -> Iterable[Decoded]:
        if self.view and (self.matcher or self.matcher.characters):
            return self.view.decoded(start, len(text))
        return ()

    def _scan(self, text: str, start: int) -> Scan:
        if not self._is_plain:
            return self.merged(self._scans(text, start), text)
        scan = self.matcher.scan_with_questions(text, start)
        return self.reaches.narrowed(text, scan) if scan.matches else scan

    def _scans(self, text: str, start: int) -> list[Scan]:
        """Looks at the raw text, at its characters, and at what the view has decoded."""
        matcher = self.matcher
        hold = self.view.undecided() if self.view else len(text)
        scans = [Scan(hold, matcher.characters.banned_in(text, start))]
        scans.append(self._for_syntax.scan_with_questions(text, start))
        if self._thins_characters:
            scans.append(Scan(hold, list(self._thinned_characters(text, start))))
        for decoded in self._decoded(text, start):
            # Otherwise the raw text has shown all of it. Only a pattern can see where it ends.
            is_seen = self._for_syntax is matcher and not (decoded.escaped or matcher.patterns)
            if decoded.is_open or not is_seen:
                scans.append(self._scan_decoded(text, start, decoded))
        return scans

    def _thinned_characters(self, text: str, start: int) -> Iterator[Match]:
        for at in range(start, len(text)):
            effect = self.matcher.characters.effect_on(text[at])
            if effect and not effect.is_ban:
                yield Match(at, at + 1, Entry(text[at], "chars", True, effect), certain=True)

    def _scan_decoded(self, text: str, start: int, decoded: Decoded) -> Scan:
        """Scans a decoded stretch, and reports by place in the raw text."""
        starts = decoded.starts
        first = _index_of(start, decoded)
        scan = self.matcher.scan_with_questions(decoded.text, first)
        matches = [_in_raw_text(match, decoded) for match in scan.matches]
        for at in decoded.escaped[bisect_left(decoded.escaped, first) :]:
            if at >= len(decoded.text):
                break
            character = decoded.text[at]
            effect = self.matcher.characters.effect_on(character)
            # The escape of a quote shows that character, so the raw text has had its bias.
            is_shown = not character.isalnum() and character in text[starts[at] : starts[at + 1]]
            if effect and (effect.is_ban or not is_shown):
                entry = Entry(character, "chars", True, effect)
                matches.append(Match(starts[at], starts[at + 1], entry, certain=True))
        return Scan(starts[scan.hold] if decoded.is_open else len(text), matches)


def _in_raw_text(match: Match, decoded: Decoded) -> Match:
    """A mending counts characters, so it does not survive an escape."""
    start = decoded.starts[match.start]
    end = decoded.starts[match.end]
    mending = match.mending if end - start == match.end - match.start else None
    certain = match.certain or not decoded.is_open
    return match._replace(start=start, end=end, certain=certain, mending=mending)


def _index_of(place: int, decoded: Decoded) -> int:
    """Returns the first decoded character that was written at a place or after it."""
    return min(bisect_left(decoded.starts, place), len(decoded.text))

"""Judges a text as it grows, the way it will be returned. It needs no logits and no vocabulary."""

import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from logitsmith import utf8
from logitsmith.matching.json_text import Cursor, JsonText
from logitsmith.matching.match import MAX_HELD, Entry, Match, Scan, merge
from logitsmith.matching.matcher import Matcher
from logitsmith.matching.pattern_index import blame_slowest
from logitsmith.matching.stops import Stops

# Patterns earn time with each scan, and can save up this much of it.
_PATTERN_SECONDS, _PATTERN_SECONDS_PER_SCAN = 0.25, 0.005
_LAST_CHECK_SECONDS = 0.05


class Boundary(NamedTuple):
    """The checker's state between two pieces of text. Positions count characters."""

    chars: int  # the whole characters so far
    pending: bytes = b""  # the start of an unfinished one
    hold: int = 0  # where a match could still begin
    stop_hold: int = 0  # where a stop string could still begin
    clean: bool = True  # whether the text would break no ban if it ended here
    json: Cursor | None = None


class Verdict(NamedTuple):
    """What one more piece means for the text."""

    matches: list[Match]  # the earliest first, and the strongest among those
    end: int | None  # the length of the returned text, if it ends with this piece
    by_stop_string: bool = False


class Checker:
    """Takes a text in pieces of any size, and reports the matches that each piece completes.

    A piece is one token's bytes in local decoding. `boundaries[n]` is the state after n pieces.

    >>> from logitsmith.matching.match import Entry
    >>> checker = Checker(Matcher().extended([(0, Entry("cat", "words"))]))
    >>> checker.consume(b"a cat").matches, checker.last.hold  # it may yet become "category"
    ([], 2)
    >>> [(match.start, match.end) for match in checker.consume(b".").matches]
    [(2, 5)]
    """

    def __init__(
        self, matcher: Matcher, stops: Stops | None = None, json: JsonText | None = None
    ) -> None:
        self.text = ""
        self.boundaries = [Boundary(0, json=json.cursor if json else None)]
        self._matcher = matcher
        self._stops = stops or Stops(())
        self._json = json
        self._seconds_left = _PATTERN_SECONDS

    @property
    def last(self) -> Boundary:
        return self.boundaries[-1]

    def consume(
        self,
        piece: bytes,
        *,
        is_last: bool = False,
        may_stop: bool = True,
        strict: bool = False,
        also: Callable[[str], Iterable[Scan]] | None = None,
    ) -> Verdict:
        """Appends a piece and judges the text.

        Args:
            piece: UTF-8, which may begin or end inside a character.
            is_last: Whether the text ends here.
            may_stop: Whether stop strings count yet.
            strict: Report all that would be a match if the text ended here, though it goes on.
            also: Gives further scans of the text, whose matches count too.
        """
        before = self.last
        whole, pending = utf8.split(before.pending + piece)
        text = self.text = self.text + whole
        stop = self._stops.scan(text, before.stop_hold if may_stop else len(text))
        end = stop.at if stop.reached else len(text) if is_last else None
        refused = self._json.read(text) if self._json else []
        cursor = self._json.cursor if self._json else None
        self.boundaries.append(Boundary(len(text), pending, stop.at, stop.at, True, cursor))
        if not (self._matcher or self._json):
            return Verdict([], end, stop.reached)

        returned = self._scan(text[:end], before.hold)
        # What a stop string may yet cut off can neither make a match nor clear one.
        certain_text = text[: stop.at if end is None else end]
        may_be_cut = end is None and stop.at < len(text)
        certain = self._scan(certain_text, before.hold) if may_be_cut else returned
        if also and not strict:
            certain = self._on_values([certain, *also(certain_text)], len(certain_text))
        clean = not any(match.entry.effect.is_ban for match in returned.matches)
        self.boundaries[-1] = Boundary(len(text), pending, certain.hold, stop.at, clean, cursor)
        candidates = returned.matches if strict else certain.matches
        matches = refused + [m for m in candidates if m.certain or strict or end is not None]
        return Verdict(sorted(matches, key=urgency), end, stop.reached)

    def rollback(self, count: int) -> None:
        """Keeps only the first `count` pieces."""
        del self.boundaries[count + 1 :]
        self.text = self.text[: self.last.chars]
        if self._json and self.last.json:
            self._json.rollback(self.last.json)

    def piece_at(self, character: int) -> int:
        """Returns the index of the piece in which this character began, or will begin."""
        return bisect_right(self.boundaries, character, key=lambda b: b.chars + bool(b.pending)) - 1

    def safe_to_send(self, count: int) -> int:
        """Returns how many of the first `count` pieces no stop string can cut into."""
        safe = self.boundaries[count].stop_hold
        while self.boundaries[count].chars > safe:
            count -= 1
        return count

    def long_matches(self, text: str) -> Iterator[Entry]:
        """Yields the banned patterns with a match that was too long to be held back."""
        deadline = time.thread_time() + _LAST_CHECK_SECONDS
        for index in self._matcher.patterns if len(text) > MAX_HELD else ():
            found = self._on_values([Scan(0, index.search_whole(text, deadline))], 0).matches
            yield from dict.fromkeys(match.entry for match in found)

    def _scan(self, text: str, start: int) -> Scan:
        if not self._matcher.patterns:
            return self._scan_views(text, start)
        began = time.thread_time()
        scan = self._scan_views(text, start)
        spare = self._seconds_left + _PATTERN_SECONDS_PER_SCAN - (time.thread_time() - began)
        if spare < 0:  # each search was in time, but together they stall other replies
            raise blame_slowest(self._matcher.patterns, text, start)
        self._seconds_left = min(spare, _PATTERN_SECONDS)
        return scan

    def _scan_views(self, text: str, start: int) -> Scan:
        matcher, json = self._matcher, self._json
        if not json:
            return matcher.scan(text, start)
        # A token that spells syntax is not masked, whatever else it holds.
        scans = [Scan(json.hold(), matcher.characters.banned_in(text, start))]
        if matcher or matcher.characters:
            scans += [matcher.scan(text, start), *json.scans(matcher, start, len(text))]
        return self._on_values(scans, len(text))

    def _on_values(self, scans: list[Scan], length: int) -> Scan:
        """Merges scans, without the matches that lie wholly in JSON's syntax."""
        hold, matches = merge(scans, length)
        return Scan(hold, [m for m in matches if not (self._json and self._json.is_syntax(m))])


def urgency(match: Match) -> tuple[int, float]:
    """The order in which matches are dealt with."""
    return match.start, match.entry.effect.keep

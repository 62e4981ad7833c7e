"""Judges a reply as it grows, the way it will be returned. It needs no logits and no vocabulary.

Each section is judged as a text of its own, by the rules of its part. Markers are not judged.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from logitsmith.api.parts import Part
from logitsmith.checking.excerpts import is_dropped_at_cut
from logitsmith.checking.match import DEFAULT_HELD, RECENT, Entry, Match, Scan, in_order
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.scanner import PatternClock, Scanner
from logitsmith.checking.splices import awaits_next_word, lead_in
from logitsmith.checking.stops import Stop, Stops
from logitsmith.checking.views.json_text import Cursor
from logitsmith.checking.written import Written
from logitsmith.formats.sections import Place, Section, State, read
from logitsmith.text import utf8

# A long hold is searched whole only when it has grown by this share, so that its cost is linear.
_GROWTH = 1 / 8
_NO_RULES = Matcher()

# Gives further scans of a section's text. Its second argument is where the section begins.
MoreScans = Callable[[str, int], Iterable[Scan]]


class Boundary(NamedTuple):
    """The checker's state between two pieces of text. Positions count characters."""

    chars: int  # the whole characters so far
    pending: bytes  # the start of an unfinished one
    place: Place  # among the reply's sections
    hold: int  # where the text begins that could still be taken back
    resume: int  # where a match could still begin, and so where the next scan does
    stop_hold: int  # where a stop string or a marker could still begin
    clean: bool = True  # whether the text would break no rule if it ended here
    searched: int = 0  # the length of the text when all that is held was last searched
    json: Cursor | None = None

    @property
    def held(self) -> int:
        """How many of the last characters could be the beginning of a marker."""
        return self.chars - self.place.hold


class Verdict(NamedTuple):
    """What one more piece means for the text."""

    matches: list[Match]  # in the order in which they are to be dealt with
    end: int | None  # the length of the text, if it ends with this piece
    stop_string: str | None = None  # that ends it
    overlong: Match | None = None  # the beginning of a match that cannot be held any longer


class SafeEnd(NamedTuple):
    """Where a text that is cut short can end."""

    end: int
    has_dropped: bool  # whether the beginning of a match had to go


class Checker:
    """Takes a text in pieces of any size, and reports the matches that each piece completes.

    A piece is one token's bytes in local decoding. `boundaries[n]` is the state after n pieces.

    >>> checker = Checker({"answer": Matcher().extended([(0, Entry("cat", "words"))])})
    >>> checker.consume(b"a cat").matches, checker.last.hold  # it may yet become "category"
    ([], 2)
    >>> [(match.start, match.end) for match in checker.consume(b".").matches]
    [(2, 5)]
    """

    def __init__(
        self,
        matchers: Mapping[Part | None, Matcher],
        stops: Stops | None = None,
        start: State | None = None,
        prefill: str = "",
        *,
        is_masked: bool = False,
        most_held: int = DEFAULT_HELD,
        may_lag: bool = True,
    ) -> None:
        """Begins a text.

        Args:
            matchers: The rules of each part.
            stops: They count in the answer alone.
            start: The state in which the text begins. By default it is all answer.
            prefill: The text that the first section has already. A match must end after it.
            is_masked: Whether the banned characters are kept out by other means.
            most_held: The most characters that may wait to become a match.
            may_lag: Whether a long match may be reported some pieces late, which is much quicker.
        """
        self.text, self.sections = prefill, list[Section]()
        self.written = Written()
        self.matchers, self._stops, self._is_masked = matchers, stops or Stops(()), is_masked
        self._clock, self._given = PatternClock(), len(prefill)
        self._trial_seconds = self._clock.seconds
        self._most_held = most_held
        self._may_lag = may_lag
        self._overlong: Match | None = None
        self._unsure: list[Match] = []  # what the last piece would have matched, had it ended there
        place = Place(start or State(part="answer"), hold=len(prefill))
        self._scanners = [self._scanner(place.state)]  # one for each section
        if json := self._scanners[0].json:
            json.read(prefill)
        hold, cursor = max(0, len(prefill) - most_held), json.cursor if json else None
        self.boundaries = [Boundary(len(prefill), b"", place, hold, hold, place.hold, json=cursor)]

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
        also: MoreScans | None = None,
    ) -> Verdict:
        """Appends a piece and judges the text.

        Args:
            piece: UTF-8, which may begin or end inside a character.
            is_last: Whether the text ends here.
            may_stop: Whether stop strings count yet.
            strict: Report all that would be a match if the text ended here, though it goes on.
            also: Further matches, in the section that was open.
        """
        before = self.last
        self._unsure = []
        self._overlong = None
        whole, pending = utf8.split(before.pending + piece)
        text = self.text = self.text + whole
        place, ended = read(before.place, text)
        if is_last and place.state.part == "answer":  # what began like a marker was none
            place = place._replace(hold=len(text))
        if ended:
            self.sections += ended
            self._scanners += map(self._scanner, [*(s.state for s in ended[1:]), place.state])
        self.boundaries.append(Boundary(len(text), pending, place, place.hold, 0, place.hold))
        matches: list[Match] = []
        sections = [*ended, Section(place.state, place.start, place.hold)]
        for number, section in enumerate(sections, before.place.number):
            stop = Stop(section.end, reached=False)
            if may_stop and section.state.part == "answer":
                stop = self._stops.scan(text[: section.end], max(before.stop_hold, section.start))
            if stop.reached or is_last or number < place.number:
                section = section._replace(end=stop.at) if stop.reached else section
                matches += self._judge_whole(number, section, also)
            else:
                matches += self._judge_open(section, stop.at, strict, also)
            if stop.reached:
                return Verdict(in_order(matches), stop.at, self._stops.at(text, stop.at))
            also = None
        return Verdict(in_order(matches), place.hold if is_last else None, overlong=self._overlong)

    def rollback(self, count: int) -> None:
        """Keeps only the first `count` pieces."""
        del self.boundaries[count + 1 :]
        self.written.rollback(count)
        last = self.last
        self.text = self.text[: last.chars]
        del self.sections[last.place.number :], self._scanners[last.place.number + 1 :]
        if (json := self._scanners[-1].json) and last.json:
            json.rollback(last.json)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Takes back all that a block consumes. Its patterns run on a clock of their own."""
        count, clock = len(self.boundaries) - 1, self._clock
        seconds, clock.seconds = clock.seconds, self._trial_seconds
        try:
            yield
        finally:
            self._trial_seconds, clock.seconds = clock.seconds, seconds
            self.rollback(count)

    def piece_at(self, character: int) -> int:
        """Returns the index of the piece in which this character began, or will begin."""
        after = bisect_right(self.boundaries, character, key=lambda b: b.chars + bool(b.pending))
        return max(after - 1, 0)

    def first_piece(self, count: int) -> int:
        """Of the section or the calls that are open after `count` pieces: its first whole piece."""
        return bisect_left(self.boundaries, _stage(self.boundaries[count]), hi=count, key=_stage)

    def safe_to_send(self, count: int) -> int:
        """Returns how many of the first `count` pieces no stop string or marker can cut into."""
        safe = self.boundaries[count].stop_hold
        while self.boundaries[count].chars > safe:
            count -= 1
        return count

    def sections_until(self, end: int, first: int = 0) -> list[Section]:
        """Returns the sections from the `first` on, the open one too, cut off at a place."""
        place = self.last.place
        sections = [*self.sections[first:], Section(place.state, place.start, end)]
        return [s if s.end <= end else s._replace(end=end) for s in sections if s.start <= end]

    def part_of(self, start: int, end: int) -> Part | None:
        """Returns the part that judges some of a span, or None if it is all markers and syntax."""
        first = self.boundaries[self.piece_at(start)].place.number
        for number, section in enumerate(self.sections_until(self.last.place.hold, first), first):
            inside = max(start - section.start, 0), min(end, section.end) - section.start
            span, json = Match(*inside, Entry("", "regex"), True), self._scanners[number].json
            if section.state.part and span.start < span.end and not (json and json.is_syntax(span)):
                return section.state.part
        return None

    def surroundings(self, at: int) -> tuple[Section, int | None]:
        """Returns a character's section, and where its JSON string's text begins, if it has one."""
        number = bisect_right(self.sections, at, key=lambda section: section.end)
        section = self.sections_until(self.last.place.hold, number)[0]
        json = self._scanners[number].json
        start = json.string_around(at - section.start) if json else None
        return section, None if start is None else section.start + start

    def context_of(self, boundary: Boundary) -> tuple[Part | None, str, int]:
        """Returns the part that is open at a boundary, its recent text, and its length so far."""
        start = max(boundary.place.start, boundary.chars - RECENT)
        return boundary.place.state.part, self.text[start : boundary.chars], boundary.chars

    def banned_beginning(self) -> str:
        """Returns as much of the last piece as made a ban certain, or "" if that is not plain."""
        before, place = self.boundaries[-2], self.last.place
        if before.pending or before.json or before.held or before.place[:2] != place[:2]:
            return ""
        matcher, resume = self._scanners[-1].matcher, max(before.resume - place.start, 0)
        for end in range(before.chars + 1, place.hold + 1):
            found = matcher.scan(self.text[place.start : end], resume).matches
            if any(m.certain and m.entry.effect.is_ban for m in self._new(found, place.start)):
                return self.text[before.chars : end]
        return ""

    def unfinished_words(self) -> list[Match]:
        """Returns the thinned words that end the text, and are matches unless the word goes on."""
        return [m for m in self._unsure if m.entry.selector == "words" and m.entry.effect.keep]

    def safe_end(self, end: int, settled: int) -> SafeEnd:
        """Returns the last place up to `end` at which the text can be cut.

        There it breaks no rule, and does not end with the telling beginning of a match. The first
        `settled` pieces stay in any case.
        """
        fixed = self.boundaries[settled].chars
        has_dropped = False
        while end > fixed:
            broken, begun = self._at_cut(end)
            dropped = [
                match
                for match in begun
                if is_dropped_at_cut(match.entry, self.text[max(match.start, fixed) : match.end])
            ]
            if not (broken or dropped):
                break
            has_dropped |= bool(dropped)
            end = max(min(match.start for match in broken + dropped), fixed)
        return SafeEnd(end, has_dropped)

    def _at_cut(self, end: int) -> tuple[list[Match], list[Match]]:
        """Returns the matches that may not stay if the text ends at a place, and the begun ones."""
        sections = self.sections_until(end)
        if not sections or not (scanner := self._scanners[len(sections) - 1]):
            return [], []
        start = sections[-1].start
        text = self.text[start : sections[-1].end]
        resume = self.boundaries[self.piece_at(end - 1)].resume
        resume = min(max(resume - start, 0), len(text))
        found = self._new(scanner.scan(text, resume).matches, start)
        begun = _moved(scanner.unfinished(text, resume), start)
        return [match for match in found if match.entry.effect.keeps_out], begun

    def _scanner(self, state: State) -> Scanner:
        matcher = self.matchers.get(state.part, _NO_RULES)
        return Scanner(matcher, state.json, self._clock, is_masked=self._is_masked)

    def _judge_whole(self, number: int, section: Section, also: MoreScans | None) -> list[Match]:
        """Judges a section that is over, so that every match in it is certain."""
        if not (scanner := self._scanners[number]):
            return []
        text, resume = self._text_of(section)
        refused = scanner.json.read(text) if scanner.json else []
        scans = [scanner.scan(text, resume), *(also(text, section.start) if also else ())]
        return self._new(refused + scanner.on_values(scans, len(text)).matches, section.start)

    def _judge_open(
        self, section: Section, stop_hold: int, strict: bool, also: MoreScans | None
    ) -> list[Match]:
        """Judges the last section, and notes in the last boundary how much of it is still open."""
        scanner = self._scanners[-1]
        if not scanner:
            self.boundaries[-1] = self.last._replace(
                hold=stop_hold, resume=stop_hold, stop_hold=stop_hold
            )
            return []
        start = section.start
        json = scanner.json
        text, resume = self._text_of(section)
        refused = json.read(text) if json else []
        first, returned = self._search(section, text, resume)
        certain = returned
        if stop_hold < section.end:
            # What a stop string may yet cut off can neither make a match nor clear one.
            text = text[: stop_hold - start]
            certain = scanner.scan(text, min(first, len(text)))
        searched = section.end
        if first > resume:
            certain = certain._replace(hold=resume)
            searched = self.boundaries[-2].searched
        if also:
            certain = scanner.on_values([certain, *also(text, start)], len(text))
        found = self._new(returned.matches, start)
        resume = start + certain.hold
        if self._is_past_limit(resume, start + len(text)):
            resume = self._hold_within_limit(text, start, resume, found)
        resume = min([resume, *(m.start for m in found if awaits_next_word(self.text, m))])
        hold = resume
        if json:
            hold = min(hold, max(start + json.hold(), section.end - RECENT))
        if scanner.matcher.replaces:
            hold = start + lead_in(text, hold - start)
        self.boundaries[-1] = self.last._replace(
            hold=hold,
            resume=resume,
            stop_hold=stop_hold,
            clean=not any(match.entry.effect.keeps_out for match in found),
            searched=searched,
            json=json.cursor if json else None,
        )
        self._unsure = [match for match in found if not match.certain]
        if not strict:  # a replacement waits until no match that begins as early can still come
            found = [
                match
                for match in self._new(certain.matches, start)
                if match.certain and (match.entry.effect.kind != "replace" or match.start < resume)
            ]
        return self._new(refused, start) + found

    def _search(self, section: Section, text: str, resume: int) -> tuple[int, Scan]:
        """Scans the open section from `resume`, or if that can wait, only its recent end.

        Nothing is released meanwhile, so a long match may be found late. But what ends or rewinds
        the reply must be weighed against all that is held.

        Returns:
            Where the scan began, and its result.
        """
        scanner = self._scanners[-1]
        before = self.boundaries[-2]
        recent = before.chars - section.start - RECENT
        is_due = (
            not self._may_lag
            or recent <= resume
            or section.end - before.searched >= _GROWTH * (len(text) - resume)
            or self._is_past_limit(section.start + resume, section.end)
        )
        if not is_due:
            scan = scanner.scan(text, recent)
            found = self._new(scan.matches, section.start)
            if not any(match.entry.effect.kind in ("ban", "halt") for match in found):
                return recent, scan
        return resume, scanner.scan(text, resume)

    def _is_past_limit(self, start: int, end: int) -> bool:
        """Whether a span has more of the reply's own characters than may be held."""
        return end - max(start, self._given) > self._most_held

    def _hold_within_limit(self, text: str, start: int, resume: int, found: list[Match]) -> int:
        """Lets go of what only a bias is waiting for, and notes a match that has grown too long.

        `text` is the open section's, which begins at `start`. Returns where the next scan begins.
        """
        end = start + len(text)
        begun = _moved(self._scanners[-1].unfinished(text, resume - start), start)
        begun += [match for match in found if match.entry.effect.keeps_out and not match.certain]
        oldest = min(begun, key=lambda match: match.start, default=None)
        if oldest and self._is_past_limit(oldest.start, end):
            self._overlong = oldest
        recent = end - min(RECENT, self._most_held)
        return min(oldest.start, recent) if oldest else recent

    def _text_of(self, section: Section) -> tuple[str, int]:
        """Returns a section's text, and where its next scan begins."""
        resume = min(self.boundaries[-2].resume, section.end) - section.start
        return self.text[section.start : section.end], max(resume, 0)

    def _new(self, matches: list[Match], offset: int) -> list[Match]:
        """Moves a section's matches to their place in the text, without those that may stay."""
        if not matches:
            return matches
        moved = _moved(matches, offset)
        return [m for m in moved if m.end > self._given and not self._is_replaced(m)]

    def _is_replaced(self, match: Match) -> bool:
        """Whether its rule wrote a match, or would write just the same."""
        if match.entry.effect.kind != "replace":
            return False
        matched = self.text[match.start : match.end]
        return (
            self.written.is_own_value(match, matched) or match.entry.replacement(matched) == matched
        )


def _moved(matches: list[Match], offset: int) -> list[Match]:
    return [m._replace(start=offset + m.start, end=offset + m.end) for m in matches]


def _stage(boundary: Boundary) -> tuple[bool, int]:
    return boundary.place.state.in_call, boundary.place.origin

"""Judges a reply as it grows, the way it will be returned. It needs no logits and no vocabulary.

Each section is judged as a text of its own, by the rules of its part. Markers are not judged.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from logitsmith.api.parts import Part, ScopeName
from logitsmith.checking.boundary import Boundary, Verdict
from logitsmith.checking.editing.capitals import LOOKBACK, value_for
from logitsmith.checking.editing.splices import awaits_next_word, lead_in
from logitsmith.checking.match import DEFAULT_HELD, RECENT, Entry, Match, Scan, covers, in_order
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.questions import NeedAnswers, Question
from logitsmith.checking.scanner import PatternClock, Scanner
from logitsmith.checking.sources import NO_SOURCES, Sources
from logitsmith.checking.stops import Stop, Stops
from logitsmith.checking.views.view import Quoting
from logitsmith.checking.written import Written
from logitsmith.formats.sections import Place, Section, State, read
from logitsmith.text import utf8

# A long hold is searched whole only when it has grown by this share, so that its cost is linear.
_GROWTH = 1 / 8
_NO_RULES = Matcher()
_NOTHING_FOUND = Verdict([], None)
_NO_SLICE = (0, "")

# Gives further scans of a section's text. Its second argument is where the section begins.
MoreScans = Callable[[str, int], Iterable[Scan]]


class Checker:
    """Takes a text in pieces of any size, and reports the matches that each piece completes.

    A piece is one token's bytes in local decoding. A `count` is a number of pieces.

    Attributes:
        text: The whole characters so far.
        prefill: Those of them that were given.
        sections: Those that have ended.
        last: The state after the last piece.
        written: The values that `replace` rules have put into the text.
        has_stops: Whether it looks for stop strings.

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
        is_biased: bool = False,
        most_held: int = DEFAULT_HELD,
        may_lag: bool = True,
        sources: Sources = NO_SOURCES,
    ) -> None:
        """Begins a text.

        Args:
            matchers: The rules of each part.
            stops: They count in the answer alone.
            start: The state in which the text begins. By default it is all answer.
            prefill: The text that the first section has already. A match must end after it.
            is_masked: Whether the banned characters are kept out by other means.
            is_biased: Whether the biases on characters are applied by other means.
            most_held: The most characters that may wait to become a match.
            may_lag: Whether a long match may be reported some pieces late, which is much quicker.
            sources: What the model could be copying.
        """
        self.text = prefill
        self.prefill = prefill
        self.sections: list[Section] = []
        self.written = Written()
        self.matchers = matchers
        self.sources = sources
        self._stops = stops or Stops(())
        self.has_stops = bool(self._stops)
        self._is_masked = is_masked
        self._is_biased = is_biased
        self._most_held = most_held
        self._may_lag = may_lag
        self._clock = PatternClock()
        self._trial_seconds = self._clock.seconds
        self._unsure: list[Match] = []  # what the last piece would have matched, had it ended there
        self._overlong: Match | None = None
        self._last_slice = _NO_SLICE  # its start, and its text
        self._asks = any(matcher.asks for matcher in matchers.values())
        self._unanswered: list[Match] = []  # the whole spans that the last piece left in question
        place = Place(start or State(part="answer"), hold=len(prefill))
        scanner = self._scanner(place.state)
        scanner.read(prefill)
        self._scanners = [scanner]  # one for each section
        hold = max(len(prefill) - most_held, 0)
        cursor = scanner.view.cursor if scanner.view else None
        self.last = Boundary(len(prefill), b"", place, hold, hold, place.hold, cursor=cursor)
        self._boundaries = [self.last]

    @property
    def count(self) -> int:
        """How many pieces it has taken."""
        return len(self._boundaries) - 1

    @property
    def previous(self) -> Boundary:
        """The state before the last piece."""
        return self._boundaries[-2]

    def after(self, count: int) -> Boundary:
        """Returns the state after so many pieces."""
        return self._boundaries[count]

    def length_after(self, count: int) -> int:
        """Returns how many whole characters the text has after so many pieces."""
        return self._boundaries[count].chars

    def piece_at(self, character: int) -> int:
        """Returns the index of the piece in which this character began, or will begin."""
        last = self.last
        if character >= last.chars and not last.pending:  # nearly always
            return len(self._boundaries) - 1
        after = bisect_right(self._boundaries, character, key=_characters_begun)
        return max(after - 1, 0)

    def first_piece(self, count: int) -> int:
        """Returns the first whole piece of the section, or the calls, that are open there."""
        return bisect_left(self._boundaries, _stage(self.after(count)), hi=count, key=_stage)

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
        needs_scan = is_last or also or self._unsure  # a glance cannot decide an unsure match
        place, ended = self._append(piece, is_last)
        if not (needs_scan or ended) and self._judge_at_a_glance(before, place):
            return _NOTHING_FOUND
        matches: list[Match] = []
        sections = [*ended, Section(place.state, place.start, place.hold)]
        for number, section in enumerate(sections, before.place.number):
            stop = Stop(section.end, reached=False)
            if may_stop and section.state.part == "answer":
                first = max(before.stop_hold, section.start)
                stop = self._stops.scan(self.text[: section.end], first)
            if stop.reached:
                matches += self._judge_whole(number, section._replace(end=stop.at), also)
                string = self._stops.at(self.text, stop.at)
                return self._with_questions(Verdict(in_order(matches), stop.at, string))
            if is_last or number < place.number:
                matches += self._judge_whole(number, section, also)
            else:
                matches += self._judge_open(section, stop.at, strict, also)
            also = None
        verdict = Verdict(in_order(matches), place.hold if is_last else None, None, self._overlong)
        return self._with_questions(verdict) if self._unanswered else verdict

    def consume_whole(self, text: bytes) -> Verdict:
        """Judges a finished text, and blocks for any answers that it takes."""
        verdict = self.consume(text, is_last=True)
        if not verdict.is_provisional:
            return verdict
        NeedAnswers(verdict.questions).wait()
        self.unconsume()
        return self.consume(text, is_last=True)

    def unconsume(self) -> None:
        """Takes back the last piece, which is about to be judged again. Values stay written."""
        self._rollback_text(self.count - 1)

    def questions_if_cut_at(self, end: int) -> list[Question]:
        """Returns what users' detectors must answer, for the text to be cut at a place."""
        if not self._asks:
            return []
        spans, _ = self.if_cut_at(end)
        return [span.question for span in spans if span.question]

    def rollback(self, count: int) -> None:
        """Keeps only the first `count` pieces."""
        self.written.rollback(count)
        self._rollback_text(count)

    def _rollback_text(self, count: int) -> None:
        del self._boundaries[count + 1 :]
        self.last = self._boundaries[-1]
        self.text = self.text[: self.last.chars]
        self._last_slice = _NO_SLICE
        del self.sections[self.last.place.number :]
        del self._scanners[self.last.place.number + 1 :]
        place = self.last.place
        self._scanners[-1].rollback(place.hold - place.start, self.last.cursor)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Takes back all that a block consumes. Its patterns run on a clock of their own."""
        count = self.count
        seconds = self._clock.seconds
        self._clock.seconds = self._trial_seconds
        try:
            yield
        finally:
            self._trial_seconds = self._clock.seconds
            self._clock.seconds = seconds
            self.rollback(count)

    def safe_to_send(self, count: int) -> int:
        """Returns how many of the first `count` pieces no stop string or marker can cut into."""
        safe = self.after(count).stop_hold
        while self.length_after(count) > safe:
            count -= 1
        return count

    def sections_until(self, end: int, first: int = 0) -> list[Section]:
        """Returns the sections from the `first` on, the open one too, cut off at a place."""
        place = self.last.place
        sections = [*self.sections[first:], Section(place.state, place.start, end)]
        return [s if s.end <= end else s._replace(end=end) for s in sections if s.start <= end]

    def answer_until(self, end: int) -> str:
        """Returns the text up to a place, without thoughts, calls and markers."""
        answers = [s for s in self.sections_until(end) if s.state.part == "answer"]
        return "".join(self.text[section.start : section.end] for section in answers)

    def part_of(self, start: int, end: int) -> Part | None:
        """Returns the part that judges some of a span, or None if it is all markers and syntax."""
        first = self.after(self.piece_at(start)).place.number
        for number, section in enumerate(self.sections_until(self.last.place.hold, first), first):
            inside_start = max(start - section.start, 0)
            inside_end = min(end, section.end) - section.start
            if not section.state.part or inside_start >= inside_end:
                continue
            view = self._scanners[number].view
            span = Match(inside_start, inside_end, Entry("", "regex"), certain=True)
            if not (view and view.spares(span)):
                return section.state.part
        return None

    def surroundings(self, at: int) -> tuple[Section, Quoting | None]:
        """Returns a character's section, and the quoted stretch in it that has the character."""
        number = self._section_number(at)
        section = self.sections_until(max(self.last.place.hold, at), number)
        if not section:  # it lies in the marker before that section
            return self.sections[number - 1], None
        view = self._scanners[number].view
        quoting = view.quoting_at(at - section[0].start) if view else None
        if quoting:
            quoting = quoting._replace(start=section[0].start + quoting.start)
        return section[0], quoting

    def context_after(self, count: int) -> tuple[Part | None, str, int]:
        """Returns the part that is open after so many pieces, its recent text, and the place."""
        boundary = self.after(count)
        start = max(boundary.place.start, boundary.chars - RECENT)
        return boundary.state.part, self.text[start : boundary.chars], boundary.chars

    def banned_beginning(self) -> str:
        """Returns as much of the last piece as made a ban certain, or "" if that is not plain."""
        before = self.previous
        place = self.last.place
        is_same_section = before.state is place.state and before.place.start == place.start
        has_view = self._scanners[-1].view is not None
        if before.pending or has_view or before.may_be_in_marker or not is_same_section:
            return ""
        matcher = self._scanners[-1].matcher
        resume = max(before.resume - place.start, 0)
        for end in range(before.chars + 1, place.hold + 1):
            found = matcher.scan(self.text[place.start : end], resume).matches
            if any(m.certain and m.entry.effect.is_ban for m in self._new(found, place.start)):
                return self.text[before.chars : end]
        return ""

    def ends_in_likely_match(self) -> bool:
        """Whether the last piece made a match that the next will nearly always confirm.

        A detector's value, and a phrase that may be spared, often go on.
        """
        if self.last.clean:
            return False
        entries = (match.entry for match in self._unsure if match.entry.effect.keeps_out)
        return any(not (entry.is_detector or entry.allowance) for entry in entries)

    def unfinished_words(self) -> list[Match]:
        """Returns the thinned words that end the text, and are matches unless the word goes on."""
        words = [m for m in self._unsure if m.entry.is_word and m.entry.effect.keep]
        words = [match for match in words if match.end == len(self.text)]
        if any(match.entry.effect.reach for match in words):
            region = self.region_after(self.count)
            return [match for match in words if covers(match.entry.effect.reach, region)]
        return words

    def region_after(self, count: int) -> ScopeName:
        """Returns where the text after so many pieces is likeliest to stand."""
        place = self.after(count).place
        regions = self._scanners[place.number].reaches.regions
        return regions.region_at_end(self.text[place.start : place.hold])

    def regions_of(self, match: Match) -> frozenset[ScopeName]:
        """Returns the kinds of a match's text, or for an argument "tools"."""
        number = self._section_number(match.start)
        (section, *_) = self.sections_until(max(self.last.place.hold, match.end), number)
        text = self.text[section.start : section.end]
        regions = self._scanners[number].reaches.regions
        start = section.start
        return regions.setting_of(text, match.start - start, match.end - start).regions

    def left_outside_prose(self, end: int) -> list[Match]:
        """Returns the matches up to a place that rewordings have left alone by default."""
        left = []
        for scanner, section in zip(self._scanners, self.sections_until(end), strict=False):
            found = scanner.left_outside_prose(self.text[section.start : section.end])
            left += self._new(found, section.start)
        return left

    def if_cut_at(self, end: int) -> tuple[list[Match], list[Match]]:
        """Returns the matches that may not stay if the text ends at a place, and the begun ones.

        A span whose question has no answer may not stay either.
        """
        return self._kept_out(end, end)

    def starts_still_possible(self, end: int) -> set[int]:
        """Of what was held at a place: where the matches begin that all the text has or may get."""
        broken, begun = self._kept_out(end, len(self.text))
        return {match.start for match in broken + begun}

    def _with_questions(self, verdict: Verdict) -> Verdict:
        """Moves the last piece's questions into its verdict."""
        questions = [span.question for span in self._unanswered if span.question]
        self._unanswered = []
        is_over = verdict.end is not None or self.last.place.number > self.previous.place.number
        acts = bool(verdict.matches or verdict.overlong)
        is_provisional = bool(questions) and (is_over or acts)
        return verdict._replace(questions=questions, is_provisional=is_provisional)

    def _section_number(self, at: int) -> int:
        return bisect_right(self.sections, at, key=lambda section: section.end)

    def _kept_out(self, place: int, end: int) -> tuple[list[Match], list[Match]]:
        """Searches the section that is open at a place, from what was held there up to an end."""
        number = len(self.sections_until(place)) - 1
        if number < 0 or not self._scanners[number]:
            return [], []
        scanner = self._scanners[number]
        section = self.sections_until(end, number)[0]
        text = self.text[section.start : section.end]
        resume = self.after(self.piece_at(place - 1)).resume
        resume = min(max(resume - section.start, 0), len(text))
        found = self._new(scanner.scan(text, resume).matches, section.start)
        begun = _moved(scanner.unfinished(text, resume), section.start)
        return [match for match in found if match.entry.effect.keeps_out], begun

    def _scanner(self, state: State) -> Scanner:
        return Scanner(
            self.matchers.get(state.part, _NO_RULES),
            state,
            self.sources,
            self._clock,
            is_masked=self._is_masked,
            is_biased=self._is_biased,
        )

    def _append(self, piece: bytes, is_last: bool) -> tuple[Place, list[Section]]:
        """Adds a piece and its boundary. Returns the new place, and the sections that ended."""
        self._unsure = []
        self._overlong = None
        whole, pending = utf8.split(self.last.pending + piece)
        # CPython appends in place only to a string that nothing but a local name refers to.
        text = self.text
        self.text = ""
        text += whole
        self.text = text
        place, ended = read(self.last.place, self.text)
        if is_last and place.state.part == "answer":  # what began like a marker was none
            place = place._replace(hold=len(self.text))
        if ended:
            self.sections += ended
            begun = [*(section.state for section in ended[1:]), place.state]
            self._scanners += map(self._scanner, begun)
        self.last = Boundary(len(self.text), pending, place, place.hold, place.hold, place.hold)
        self._boundaries.append(self.last)
        return place, ended

    def _judge_at_a_glance(self, before: Boundary, place: Place) -> bool:
        """If the open section plainly has no match or stop, notes its hold and returns True."""
        start = place.start
        end = place.hold
        if self.has_stops and self._stops.may_begin_in(self.text[before.stop_hold : end]):
            return False
        scanner = self._scanners[-1]
        if not scanner:
            return True
        resume = max(min(before.resume, end), start)
        if end - resume > self._most_held or scanner.matcher.replaces:
            return False
        hold = scanner.glance(self._slice(start, end), resume - start)
        if hold is None:
            return False
        if start + hold < end:
            self._note(hold=start + hold, resume=start + hold, stop_hold=end, searched=end)
        return True

    def _judge_whole(self, number: int, section: Section, also: MoreScans | None) -> list[Match]:
        """Judges a section that is over, so that every match in it is certain."""
        scanner = self._scanners[number]
        if not scanner:
            return []
        text, resume = self._text_of(section)
        refused = scanner.read(text)
        scans = [scanner.scan(text, resume)]
        if also:
            scans += (scanner.matcher.spared(text, scan) for scan in also(text, section.start))
        found = self._new(refused + scanner.merged(scans, text).matches, section.start)
        if self._asks:
            self._unanswered += (match for match in found if match.question)
            return [match for match in found if not match.question]
        return found

    def _judge_open(
        self, section: Section, stop_hold: int, strict: bool, also: MoreScans | None
    ) -> list[Match]:
        """Judges the last section, and notes in the last boundary how much of it is still open."""
        scanner = self._scanners[-1]
        if not scanner:
            self._note(hold=stop_hold, resume=stop_hold, stop_hold=stop_hold)
            return []
        start = section.start
        text, resume = self._text_of(section)
        refused = scanner.read(text)
        first, returned = self._search(section, text, resume)
        certain = returned
        if stop_hold < section.end:
            # What a stop string may yet cut off can neither make a match nor clear one.
            text = text[: stop_hold - start]
            certain = scanner.scan(text, min(first, len(text)))
        searched = section.end
        if first > resume:
            certain = certain._replace(hold=resume)
            searched = self.previous.searched
        if also:
            more = (scanner.matcher.spared(text, scan) for scan in also(text, start))
            certain = scanner.merged([certain, *more], text)
        found = self._new(returned.matches, start)
        resume = start + certain.hold
        if self._asks:
            resume = min([resume, *(match.start for match in found if match.question)])
        if self._is_past_limit(resume, start + len(text)):
            resume = self._hold_within_limit(text, start, resume, found)
        if self._asks:
            self._unanswered += (match for match in found if match.question and match.certain)
            found = [match for match in found if not match.question]
            certain = Scan(certain.hold, [match for match in certain.matches if not match.question])
        resume = min([resume, *(m.start for m in found if awaits_next_word(self.text, m))])
        resume = _before_replacements_across(resume, found)
        hold = resume
        if scanner.view:
            hold = min(hold, max(start + scanner.view.hold(), section.end - RECENT))
        if scanner.matcher.replaces:
            hold = start + lead_in(text, hold - start)
        clean = not any(match.entry.effect.keeps_out for match in found)
        self._note(hold=hold, resume=resume, stop_hold=stop_hold, clean=clean, searched=searched)
        self._unsure = [match for match in found if not match.certain]
        if not strict:  # a replacement waits until no match that overlaps it can still come
            found = [
                match
                for match in self._new(certain.matches, start)
                if match.certain and (match.entry.effect.kind != "replace" or match.start < resume)
            ]
        return self._new(refused, start) + found

    def _note(
        self, *, hold: int, resume: int, stop_hold: int, clean: bool = True, searched: int = 0
    ) -> None:
        """Completes the last boundary."""
        last = self.last
        view = self._scanners[-1].view
        cursor = view.cursor if view else None
        self.last = Boundary(
            last.chars, last.pending, last.place, hold, resume, stop_hold, clean, searched, cursor
        )
        self._boundaries[-1] = self.last

    def _search(self, section: Section, text: str, resume: int) -> tuple[int, Scan]:
        """Scans the open section from `resume`, or if that can wait, only its recent end.

        Nothing is released meanwhile, so a long match may be found late. But what ends or rewinds
        the reply must be weighed against all that is held.

        Returns:
            Where the scan began, and its result.
        """
        scanner = self._scanners[-1]
        before = self.previous
        recent = before.chars - section.start - RECENT
        is_due = (
            recent <= resume
            or not self._may_lag
            or section.end - before.searched >= _GROWTH * (len(text) - resume)
            or self._is_past_limit(section.start + resume, section.end)
        )
        if not is_due:
            scan = scanner.scan(text, recent)
            found = self._new(scan.matches, section.start)
            found = [match for match in found if match.certain or not match.question]
            if not any(match.entry.effect.kind in ("ban", "halt") for match in found):
                return recent, scan
        return resume, scanner.scan(text, resume)

    def _is_past_limit(self, start: int, end: int) -> bool:
        """Whether a span has more of the reply's own characters than may be held."""
        return end - max(start, len(self.prefill)) > self._most_held

    def _hold_within_limit(self, text: str, start: int, resume: int, found: list[Match]) -> int:
        """Lets go of what only a bias is waiting for, and notes a match that has grown too long.

        `text` is the open section's, which begins at `start`. Returns where the next scan begins.
        """
        end = start + len(text)
        begun = _moved(self._scanners[-1].unfinished(text, resume - start), start)
        undecided = (match for match in found if match.question or not match.certain)
        begun += [match for match in undecided if match.entry.effect.keeps_out]
        oldest = min(begun, key=lambda match: match.start, default=None)
        if oldest and self._is_past_limit(oldest.start, end):
            self._overlong = oldest
        recent = end - min(RECENT, self._most_held)
        return min(oldest.start, recent) if oldest else recent

    def _text_of(self, section: Section) -> tuple[str, int]:
        """Returns a section's text, and where its next scan begins."""
        resume = min(self.previous.resume, section.end) - section.start
        return self._slice(section.start, section.end), max(resume, 0)

    def _slice(self, start: int, end: int) -> str:
        """Returns a stretch of the text. Asked for a longer one next, it copies only the rest."""
        if start == 0:
            return self.text[:end]
        last_start, text = self._last_slice
        self._last_slice = _NO_SLICE
        if last_start != start or start + len(text) > end:
            text = ""
        text += self.text[start + len(text) : end]
        self._last_slice = (start, text)
        return text

    def _new(self, matches: list[Match], offset: int) -> list[Match]:
        """Moves a section's matches to their place in the text, without those that may stay."""
        if not matches:
            return matches
        moved = _moved(matches, offset)
        new = (match for match in moved if match.end > len(self.prefill))
        return [match for match in new if not self._is_replaced(match, offset)]

    def _is_replaced(self, match: Match, offset: int) -> bool:
        """Whether its rule wrote a match, or would write the same. Its section is at `offset`."""
        if match.entry.effect.kind != "replace":
            return False
        matched = self.text[match.start : match.end]
        if self.written.is_own_value(match, matched):
            return True
        before = self.text[max(match.start - LOOKBACK, offset) : match.start]
        return value_for(match.entry, matched, before) == matched


def _before_replacements_across(place: int, matches: list[Match]) -> int:
    """Moves a place back until it is inside no match that is to be replaced.

    A match may still come from that place on. Written first, a value would break it up.
    """
    for match in sorted(matches, key=lambda match: -match.start):
        if match.entry.effect.kind == "replace" and match.start < place < match.end:
            place = match.start
    return place


def _moved(matches: list[Match], offset: int) -> list[Match]:
    return [m._replace(start=offset + m.start, end=offset + m.end) for m in matches]


def _characters_begun(boundary: Boundary) -> int:
    return boundary.chars + bool(boundary.pending)


def _stage(boundary: Boundary) -> tuple[bool, int]:
    return boundary.state.in_call, boundary.place.origin

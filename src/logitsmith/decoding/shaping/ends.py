"""Finds the places at which an answer can end well, in the text that has not been sent."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from logitsmith.checking.goals.goal import Correction, Excess
from logitsmith.checking.goals.goals import Faults, Goals
from logitsmith.checking.match import RECENT
from logitsmith.decoding.events import Decoding
from logitsmith.text import sentences
from logitsmith.text.outline import Stretch
from logitsmith.text.words import words_in

_GAPS = {"sentence": "", "line": "\n", "paragraph": "\n\n"}  # that part a block from the next
_MOST_HELD = 1000  # characters, for the sake of an end with nothing left open
_MOST_REMEMBERED = 32  # judged texts
_LEAST_SHARE = 1 / 3  # of the room for a sentence, which a shortened one should keep

# How good an end is. The lowest is the best.
_WHOLE, _LEFT_OPEN, _FRAGMENT, _UNFINISHED = range(4)


class End(NamedTuple):
    """The answer, or one of its blocks, ends after a place with a text added."""

    place: int
    added: str = ""


class EarlyEnd(NamedTuple):
    """An end inside a sentence, with the odds that the model gave to its full stop."""

    end: End
    odds: float


class Ends:
    """Answers for one reply as it is now. Places are those of its checker."""

    def __init__(self, parts: Decoding, goals: Goals) -> None:
        self._sequence = parts.sequence
        self._checker = parts.checker
        self._source = parts.source
        self._goals = goals
        self._reply = goals.reply
        self._judged: dict[str, Faults] = {}
        self._tried: set[str] = set()
        self._met_by = math.inf  # a place at which the answer had all that it owes

    @property
    def fixed(self) -> int:
        """The length of the text that cannot be taken back."""
        return self._checker.length_after(self._sequence.settled)

    def position_of(self, place: int) -> int:
        """Returns that of the token in which a character begins, or would in place of the end."""
        proposals = self._sequence.proposals
        last = len(proposals) - bool(proposals and proposals[-1].ends)
        return max(min(self._checker.piece_at(place), last), self._sequence.settled)

    def rule_out(self, end: End) -> None:
        """Notes that an end has been tried. If it is asked for again, a rule has kept it out."""
        self._tried.add(self._text_with(end))

    def after_sentence(
        self, limit: int, excess: Excess | None = None, *, may_lack: bool = False
    ) -> End | None:
        """Returns the best end up to a `limit`, for the answer or for the block of an excess.

        If it `may_lack`, the answer need not have all that it owes, and may end in a fragment.
        """
        is_in_lines = bool(excess and (excess.is_in_lines or excess.block == "line"))
        worst = _FRAGMENT if may_lack else _LEFT_OPEN  # a fragment is often a bare heading
        if is_in_lines:
            worst = _UNFINISHED
        graded = [(self._grade(one), one) for one in self._stretches_until(limit)]
        graded = [(grade, one) for grade, one in reversed(graded) if grade <= worst]
        if not is_in_lines:
            graded.sort(key=lambda pair: pair[0])
        for _, stretch in graded:
            place = max(self._reply.origin + stretch.end, self.fixed)
            if end := self.completed(End(place, stretch.closers), excess, may_lack=may_lack):
                return end
        return None

    def inside_sentence(
        self, limit: int, excess: Excess | None, least_odds: float
    ) -> EarlyEnd | None:
        """Returns the last place before a `limit` where a full stop had such odds, or the best."""
        found = list(self._full_stops(limit))
        likely = [one for one in reversed(found) if one.odds >= least_odds]
        others = sorted(set(found) - set(likely), key=lambda one: (-one.odds, one.end))
        for early in [*likely, *others][:8]:
            if end := self.completed(early.end, excess):
                return EarlyEnd(end, early.odds)
        return None

    def completed(
        self, end: End, excess: Excess | None = None, *, may_lack: bool = False
    ) -> End | None:
        """Returns an end with what the goals add to it, or None if the answer cannot end so."""
        if excess and excess.block:
            ways = [End(end.place, end.added + _GAPS[excess.block])]
            ways = [way for way in ways if way.added and way.place > excess.block_start]
            may_lack = True
        else:
            ways = self._with_closings(end)
        for way in ways:
            if way.place < self.fixed or self._text_with(way) in self._tried:
                continue
            if self._is_kept_out(way):
                continue
            faults = self.faults(way)
            if self._has_room(way) and not faults.excesses and (may_lack or not faults.shortfalls):
                return way
        return None

    def hold(self) -> int:
        """Returns the place from which to hold, so that the answer can still end well."""
        origin = self._reply.origin
        outline = self._reply.outline
        closed = list(self._stretches_until(origin + outline.last.start))
        recent = [one for one in closed if len(outline.text) - one.end <= _MOST_HELD]
        for stretch in sorted(recent, key=lambda one: (self._grade(one), -one.end)):
            end = End(max(origin + stretch.end, self.fixed), stretch.closers)
            if self._grade(stretch) <= _FRAGMENT and self._may_end_at(end):
                return origin + stretch.end
        start = origin + (closed[-1].end if closed else 0)
        return max(start, origin + len(outline.text) - _MOST_HELD)

    def faults(self, end: End) -> Faults:
        text = self._text_with(end)
        if text not in self._judged:
            if len(self._judged) >= _MOST_REMEMBERED:
                self._judged.clear()
            self._judged[text] = self._goals.faults_if_ended(*end)
        return self._judged[text]

    def _may_end_at(self, end: End) -> bool:
        """Judging takes a pass over all the answer, which a long one is spared if it can be."""
        shaping = self._goals.shaping
        if len(self._reply.outline.text) > _MOST_HELD:
            if not any(goal.is_near_limit() for goal in shaping):
                return True
            if self._met_by <= end.place and not any(goal.closings(end.place) for goal in shaping):
                return True
        may_end = self.completed(end) is not None
        if may_end and end.place <= self.fixed:  # more text cannot undo a minimum
            self._met_by = min(self._met_by, end.place)
        return may_end

    def _is_kept_out(self, end: End) -> bool:
        """Whether a ban or a halt would act on an end's text."""
        matcher = self._checker.matchers.get("answer")
        if matcher is None or not end.added:
            return False
        before = self._checker.text[max(end.place - RECENT, self._reply.origin) : end.place]
        found = matcher.banned_in(before + end.added, may_ask=False)
        effects = (match.entry.effect for match in found if match.end > len(before))
        return any(effect.kind != "replace" and not effect.reach for effect in effects)

    def _with_closings(self, end: End) -> list[End]:
        closings: list[Correction] = []
        for goal in self._goals.shaping:
            closings += goal.closings(end.place)
        ways = []
        for place, text, _ in closings:
            if place < end.place:
                ways.append(End(place, text))
            elif text or not end.added:  # a closing mark may be the ending's first character
                ways.append(End(place, end.added.removesuffix(text[:1]) + text))
        return ways or [end]

    def _has_room(self, end: End) -> bool:
        if not end.added:
            return True
        position = self.position_of(end.place)
        text = self._checker.text[self._checker.length_after(position) : end.place] + end.added
        room = self._source.room_after(position)
        return room is None or self._source.tokens_in(text) <= room

    def _text_with(self, end: End) -> str:
        return self._checker.text[: end.place] + end.added

    def _stretches_until(self, limit: int) -> Iterator[Stretch]:
        """Yields those that end by a place, and after which only whitespace has been settled."""
        origin = self._reply.origin
        outline = self._reply.outline
        sent = len(outline.text[: max(self.fixed - origin, 0)].rstrip())
        for stretch in outline.stretches[outline.index_at(sent) :]:
            if origin + stretch.end <= limit:
                yield stretch

    def _grade(self, stretch: Stretch) -> int:
        outline = self._reply.outline
        is_open = stretch is outline.last and "\n" not in outline.text[stretch.end :]
        if stretch.end == len(outline.text) and outline.text.endswith("."):
            return _FRAGMENT if stretch.kind == "whole" else _UNFINISHED + 1  # as in "3." of "3.5"
        if stretch.kind == "whole" or (stretch.kind in ("item", "code") and not is_open):
            return _LEFT_OPEN if stretch.closers else _WHOLE
        if stretch.kind == "code" and not stretch.fence:
            return _WHOLE
        if is_open or stretch.kind in ("lead", "mark"):
            return _UNFINISHED + 1
        return _FRAGMENT if stretch.kind == "fragment" else _UNFINISHED

    def _full_stops(self, limit: int) -> Iterator[EarlyEnd]:
        """Yields each word's end in the sentence that a limit cuts, if its odds are known."""
        origin = self._reply.origin
        outline = self._reply.outline
        text = outline.text
        index = min(outline.index_at(limit - origin), len(outline.stretches) - 1)
        if index > 0 and outline.stretches[index].start >= limit - origin:
            index -= 1
        if index < 0 or outline.stretches[index].kind in ("code", "mark"):
            return
        stretch = outline.stretches[index]
        shortest = stretch.start + (limit - origin - stretch.start) * _LEAST_SHARE
        for start, end in words_in(text, stretch.start, stretch.end):
            end = start + len(text[start:end].rstrip(",;:"))
            position = self._checker.piece_at(origin + end)
            is_between_tokens = self._checker.length_after(position) == origin + end
            if not (is_between_tokens and shortest <= end <= limit - origin):
                continue
            if not self._sequence.settled <= position < len(self._sequence):
                continue
            mark, odds = self._source.full_stop(position)
            if odds and sentences.has_end_mark(text[:end] + mark, stretch.start, end + len(mark)):
                closers = outline.closers_at(end)
                yield EarlyEnd(End(origin + end, mark + closers), odds)

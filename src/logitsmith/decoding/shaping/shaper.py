"""Gives an answer the shape that its goals ask for, and leaves the model alone until it must not.

The model writes freely. Only when the text has passed a bound, or ends short of one, is it revised:

- Past a maximum, the answer ends after the last whole sentence that fits. If there is none, the
  open sentence gets a full stop where the model itself came closest to one. Failing that it is
  drawn again.
- Short of a minimum, the end is taken back, and the model goes on.
- A beginning or an ending is written where it is missing.

So an answer that keeps within its bounds by itself is the one that the model would have written.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from logitsmith.api import notices
from logitsmith.api.replies import FinishReason
from logitsmith.checking.boundary import Verdict
from logitsmith.checking.goals.edges import Finish
from logitsmith.checking.goals.goal import Correction, Excess, Quota, Shortfall
from logitsmith.checking.goals.goals import Goals
from logitsmith.checking.match import Entry, Match
from logitsmith.decoding.events import Decoding
from logitsmith.decoding.shaping.ends import EarlyEnd, End, Ends
from logitsmith.decoding.shaping.padding import PaddingGuard
from logitsmith.decoding.source import Rewind
from logitsmith.decoding.urgency import is_pressing
from logitsmith.text.words import count_words, has_word

_NEAR_END = 64  # tokens, in which the next sentence may not fit
# The odds of a full stop, over those of the model's first choice, that each draw of a sentence must
# reach. After the last draw, the best of them all needs the `_LEAST_ODDS`.
_WANTED_ODDS = (0.05, 0.02, 0.005)
_LEAST_ODDS = 1e-4
_LOOKAHEAD = 800  # characters past a bound, in which a tool call may still begin
_MOST_REFUSALS = 6  # of an end, with no new word between them
_MOST_CORRECTIONS = 4  # at one place


class Revision(NamedTuple):
    """The text goes back to a position, for a rule. With no `rewind`, its try is given up."""

    rewind: Rewind | None
    cause: Entry | None
    place: int


class Cut(NamedTuple):
    """The answer ends at a place. If that breaks a rule all the same, it has a `fault`."""

    place: int
    reason: FinishReason
    cause: Entry | None = None
    fault: Shortfall | None = None


class _Closing(NamedTuple):
    """An end whose text is being written."""

    end: End
    reason: FinishReason


class _Shortened(NamedTuple):
    """The best of the draws of one sentence, as the whole text from the sentence's start."""

    odds: float
    end: End


class Shaper:
    """Decides for one answer, and the decoder carries its decisions out.

    Attributes:
        has_written_in: Whether it has written a phrase that the model would not say.
    """

    def __init__(self, parts: Decoding, goals: Goals) -> None:
        self.has_written_in = False
        self._sequence = parts.sequence
        self._checker = parts.checker
        self._source = parts.source
        self._goals = goals
        self._reply = goals.reply
        self._ends = Ends(parts, goals)
        self._closing: _Closing | None = None
        self._is_waiting = False  # to see whether a call follows
        self._is_denied = False  # whether a goal has banned something, after which models may loop
        paddable = next((goal.paddable for goal in goals.shaping if goal.paddable), None)
        self._padding = PaddingGuard(goals.reply, paddable) if paddable else None
        self._led_until = 0  # the end of the last text that was written for the model to go on from
        self._draws = Counter[int]()  # of a sentence, by its start
        self._best: dict[int, _Shortened] = {}
        self._corrections = Counter[int]()  # by their place
        self._refusals = Counter[tuple[int, bool]]()  # of ends, by the words so far, and if owing

    def banned(self, verdict: Verdict) -> list[Match]:
        """Returns what the last token has completed, that the goals want drawn again."""
        found = [match for goal in self._goals.banning for match in goal.banned()]
        if found and self._goals.shaping:
            self._is_denied = True
            cause = found[0].entry._replace(selector="goal")
            self._padding = self._padding or PaddingGuard(self._reply, cause)
        if self._padding and self._may_pad():
            found += self._padding.banned(self._ends.fixed)
        elif self._padding:
            self._padding.hold = math.inf
        return [m for m in found if verdict.end is None or m.end <= verdict.end]

    def review(self, verdict: Verdict, reason: FinishReason | None) -> Revision | Cut | None:
        """Judges a token that no rule on text has acted on. `reason` is set if it is the last."""
        if not self._reply.is_answering:
            return None
        if not verdict.stop_string and (cut := self._closed()):
            return cut
        if self._closing and verdict.end is None:
            return None
        self._closing = None
        if verdict.stop_string or reason:
            reason = "stop" if verdict.stop_string else reason
        corrections = [found for goal in self._goals.shaping if (found := goal.correction())]
        excess = self._first_excess(verdict)
        if self._waits_for_call(verdict, corrections, excess):
            return None
        for correction in corrections:
            if revision := self._correct(correction):
                return revision
        if excess and not self._checker.text[excess.start : verdict.end].strip():
            return Cut(
                max(len(self._checker.text[: excess.start].rstrip()), self._ends.fixed), "stop"
            )
        if excess:
            return self._end_in_time(excess.start, "stop", excess.entry, excess)
        if verdict.end is None:
            return self._after_steered_ending() or self._make_way()
        if reason == "length":
            return self._after_last_token(verdict.end)
        return self._before_end(verdict) if reason == "stop" else None

    def hold(self, position: int) -> int:
        """Returns how far the reply may be settled, if the rules allow it up to a position."""
        goals = self._goals
        if not (goals.banning and self._reply.is_answering):
            return position
        if self._is_waiting:
            return self._sequence.settled
        place = min(goal.hold() for goal in goals.banning)
        if self._padding:
            place = min(place, self._padding.hold)
        if self._closing:
            place = min(place, self._closing.end.place)
        elif self._is_near_end():
            place = min(place, self._ends.hold())
        elif any(quota.opener for quota in self._pressing_quotas()):
            place = min(place, self._reply.origin + self._reply.outline.last.end - 1)
        if place >= len(self._checker.text):
            return position
        return min(position, self._ends.position_of(int(place)))

    def _is_near_end(self) -> bool:
        if any(goal.is_near_limit() for goal in self._goals.shaping):
            return True
        if not self._ends_whole():
            return False
        room = self._source.room_after(len(self._sequence))
        if room is None or not self._source.knows_room:
            return True
        end = self._reply.span[1]
        closings = (way.text for goal in self._goals.shaping for way in goal.closings(end))
        return room <= _NEAR_END + max(map(len, closings), default=0) // 2

    def _ends_whole(self) -> bool:
        """An answer that was made to go on must not be left chopped either."""
        is_padded = self._padding is not None and self._reply.overtime is not None
        return is_padded or any(goal.ends_whole for goal in self._goals.shaping)

    def _may_pad(self) -> bool:
        """A model that has met every minimum by itself may say what it likes."""
        if not self._reply.is_answering or self._is_led():
            return False
        if self._is_denied or self._reply.overtime is not None:
            return True
        count = len(self._sequence)
        return any(goal.paddable and goal.shortfall(count) for goal in self._goals.shaping)

    def _is_led(self) -> bool:
        return bool(self._closing) or len(self._checker.text) <= self._led_until

    def _closed(self) -> Cut | None:
        """Returns the cut, once an end's text has been written. One that is bent is forgotten."""
        if not self._closing:
            return None
        (place, added), reason = self._closing
        written = self._checker.text[place:]
        if written.startswith(added):
            return Cut(place + len(added), reason)
        if not added.startswith(written):
            self._closing = None
        return None

    def _first_excess(self, verdict: Verdict) -> Excess | None:
        """Whitespace, and what may become a stop string, are none until more has come."""
        checker = self._checker
        end = verdict.end
        if end is None:
            end = len(checker.text[: checker.last.stop_hold].rstrip())
        found = (excess for goal in self._goals.shaping for excess in goal.excesses())
        return min((one for one in found if one.start < end), key=_start_of, default=None)

    def _waits_for_call(
        self, verdict: Verdict, corrections: Sequence[Correction], excess: Excess | None
    ) -> bool:
        """Whether the model may write on, unsent, since a call would be lost by a revision."""
        places = [correction.place for correction in corrections]
        if excess and not excess.block:
            places.append(excess.start)
        self._is_waiting = bool(places) and self._reply.may_call
        if self._is_waiting and (
            verdict.end is not None or len(self._checker.text) > min(places) + _LOOKAHEAD
        ):
            self._is_waiting = False
            self._reply.may_call = False
        return self._is_waiting

    def _after_steered_ending(self) -> Cut | None:
        """Ends the answer once the model has been brought to write the pattern for its ending."""
        if not self._sequence.proposals[-1].is_steered:
            return None
        end = self._reply.span[1]
        closings = [way for goal in self._goals.shaping for way in goal.closings(end)]
        is_done = closings and not closings[0].text and not self._ends.faults(End(end)).all()
        return Cut(end, "stop", closings[0].entry) if is_done else None

    def _after_last_token(self, end: int) -> Revision | Cut | None:
        """Deals with an answer that has run out of tokens."""
        if not self._ends_whole() or not self._goals.may_end(len(self._sequence)):
            return None
        finish = next((goal for goal in self._goals.shaping if isinstance(goal, Finish)), None)
        closings = [way for goal in self._goals.shaping for way in goal.closings(end)]
        if finish:
            return self._end_in_time(end, "length", finish.entry)
        if closings:
            return self._end_in_time(end, "stop", closings[0].entry)
        whole = self._ends.after_sentence(end)
        return self._end_with(whole, "length", None) if whole else None

    def _end_in_time(
        self, limit: int, reason: FinishReason, cause: Entry | None, excess: Excess | None = None
    ) -> Revision | Cut:
        """Ends the answer before a `limit`, or if an excess is a block's, that block."""
        ends = self._ends
        goes_on = bool(excess and excess.block)
        if end := ends.after_sentence(limit, excess):
            return self._end_with(end, None if goes_on else reason, cause)
        start = self._sentence_start(limit)
        draws = self._draws[start]
        self._draws[start] += 1
        wanted = _WANTED_ODDS[min(draws, len(_WANTED_ODDS) - 1)]
        if early := ends.inside_sentence(limit, excess, wanted):
            if early.odds >= wanted:
                return self._end_with(early.end, None if goes_on else reason, cause)
            self._remember(start, early)
        lacking = [] if goes_on else [*ends.faults(End(limit)).shortfalls]
        if excess and self._source.ask_again([excess.fault, *lacking]):
            return Revision(None, cause, start)
        if self._source.can_redraw and draws + 1 < len(_WANTED_ODDS):
            return self._redraw(start, cause, is_last=draws + 2 == len(_WANTED_ODDS))
        best = self._best.pop(start, None)
        if best and best.odds >= _LEAST_ODDS and best.end.place >= ends.fixed:
            return self._end_with(best.end, None if goes_on else reason, cause)
        if end := ends.after_sentence(start if goes_on else limit, may_lack=True):
            return self._end_with(end, reason, cause)
        return self._chopped(limit, reason, cause)

    def _sentence_start(self, limit: int) -> int:
        """Returns where the sentence before a limit begins, or what has not been sent of it."""
        origin = self._reply.origin
        outline = self._reply.outline
        begun = [one for one in outline.stretches[-8:] if origin + one.start < limit]
        return max(origin + (begun[-1].sentence.start if begun else 0), self._ends.fixed)

    def _remember(self, start: int, early: EarlyEnd) -> None:
        place, added = early.end
        if start not in self._best or early.odds > self._best[start].odds:
            whole = End(min(start, place), self._checker.text[start:place] + added)
            self._best[start] = _Shortened(early.odds, whole)

    def _redraw(self, start: int, cause: Entry | None, *, is_last: bool) -> Revision:
        """Has a sentence drawn again. The last draw begins with a phrase that is still owed."""
        position = self._ends.position_of(start)
        debts = [*self._goals.debts(position), *(q.debt for q in self._goals.quotas(position))]
        phrases = [debt.phrases[0] for debt in debts if debt and debt.phrases]
        if debts:
            self._reply.begin_overtime(position)
        if is_last and phrases:
            self.has_written_in = True
            return self._lead(Correction(start, _capitalised(phrases[0]), cause))
        return Revision(Rewind(position, also_forbidden=self._source.end_tokens()), cause, start)

    def _chopped(self, limit: int, reason: FinishReason, cause: Entry | None) -> Cut:
        """The last resort keeps to the bound, and says that the sentence is not whole."""
        text = self._checker.text[:limit]
        if self._checker.text[limit : limit + 1].strip() and " " in text[self._ends.fixed :]:
            text = text[: text.rindex(" ")]
        place = max(len(text.rstrip()), self._ends.fixed, self._reply.origin)
        notice = notices.of_unmet("a whole last sentence", cause.origin if cause else "rules")
        return Cut(place, reason, cause, Shortfall("a whole last sentence", notice))

    def _end_with(
        self, end: End, reason: FinishReason | None, cause: Entry | None
    ) -> Revision | Cut:
        """Carries an end out. Without a `reason` it is that of a block, and the answer goes on."""
        if reason and not end.added:
            return Cut(end.place, reason, cause)
        self._ends.rule_out(end)
        if reason and end.added.startswith(("\n```", "\n~~~")):  # code that is cut is not whole
            reason = "length"
        if reason:
            self._closing = _Closing(end, reason)
        elif not self._source.can_redraw:  # the same stream goes on, so its text must stay
            end = End(end.place, end.added + self._checker.text[end.place :].lstrip())
        return self._write(end.place, end.added, cause)

    def _before_end(self, verdict: Verdict) -> Revision | Cut | None:
        """Deals with a model that would end the answer: by its end token, or with a stop string."""
        assert verdict.end is not None
        goals = self._goals
        place = verdict.end
        if not verdict.stop_string and not (goals.shaping and goals.may_end(len(self._sequence))):
            return None  # then its source has done all that it can
        closings = [way for goal in goals.shaping for way in goal.closings(place)]
        lacking = [*self._ends.faults(End(place)).shortfalls]
        owed = [one for one in lacking if all(one.cause != way.entry for way in closings)]
        # What the answer still owes goes before an ending that the model has written by itself.
        before = max(min([place, *(way.place for way in closings)]), self._ends.fixed)
        if owed and (revision := self._go_on(before, owed)):
            return revision
        has_ending = bool(closings) and not closings[0].text
        if (
            not has_ending
            and self._has_only_been_led(place)
            and (revision := self._go_on(place, ()))
        ):
            return revision
        if len(owed) == len(lacking) and not (closings and closings[0].text):
            return None
        end = self._ends.completed(End(place), may_lack=bool(owed))
        if end:
            return self._end_with(end, "stop", closings[0].entry)
        return self._end_in_time(place, "stop", closings[0].entry)

    def _has_only_been_led(self, place: int) -> bool:
        """Whether the model would end with no word of its own after what a rule had it write."""
        if not self._source.can_redraw:
            return False
        checker = self._checker
        led_until = self._led_until
        proposals = self._sequence.proposals
        for position in range(max(len(proposals) - 24, 0), len(proposals)):
            if proposals[position].is_steered:
                led_until = max(led_until, checker.length_after(position + 1))
        if not led_until or has_word(checker.text[:place], led_until):
            return False
        last = self._reply.outline.last
        is_whole = last.kind == "whole" and count_words(self._reply.outline.text, last.start) > 1
        return not is_whole or self._reply.overtime is None

    def _go_on(self, place: int, owed: Sequence[Shortfall]) -> Revision | None:
        """Takes an end back, or returns None if the model has been asked too often."""
        reply = self._reply
        cause = next((one.cause for one in owed if one.cause), None)
        position = self._ends.position_of(place)
        if owed:
            reply.begin_overtime(position)
        if owed and self._source.ask_again(owed):
            return Revision(None, cause, place)
        words = count_words(self._checker.text, reply.origin, place)
        refusals = self._refusals[words, bool(owed)]
        self._refusals[words, bool(owed)] += 1
        has_room = self._source.room_after(position) != 0
        if not (self._source.can_redraw and has_room) or refusals >= (
            _MOST_REFUSALS if owed else 2
        ):
            return None
        if opener := self._opener(place, position, refusals):
            return self._lead(Correction(place, opener, cause))
        also = self._source.end_tokens()
        return Revision(Rewind(position, also_forbidden=also, is_counted=False), cause, place)

    def _opener(self, place: int, position: int, refusals: int) -> str:
        """Returns what to write in place of an end, or "" to leave that to the model."""
        text = self._checker.text[self._reply.origin : place]
        quotas = self._goals.quotas(position)
        opener = next((quota.opener for quota in quotas if quota.opener), "")
        if refusals % 2:  # that was refused, or the model's own second choice led nowhere
            opener = "" if opener else "\n\n"
        debts = [*self._goals.debts(position), *(quota.debt for quota in quotas if quota.debt)]
        phrases = [debt.phrases[0] for debt in debts if debt.phrases and len(debt.phrases[0]) > 1]
        if phrases and (refusals >= 2 or (quotas and not self._source.favours)):
            self.has_written_in = True
            opener = (opener or " ") + _capitalised(phrases[refusals % len(phrases)])
        if not text.strip() or text.endswith(opener[:1] * 2):
            return opener.lstrip()
        return opener

    def _make_way(self) -> Revision | None:
        """Begins a new line after a sentence, if that is what a pressing quota needs."""
        quota = next((quota for quota in self._pressing_quotas() if quota.opener), None)
        outline = self._reply.outline
        if not (quota and self._source.can_redraw) or len(outline.stretches) < 2:
            return None
        before, last = outline.stretches[-2:]
        place = self._reply.origin + before.end
        is_new = self._reply.origin + last.start >= self._checker.previous.chars
        if not is_new or before.kind != "whole" or before.closers or self._is_led():
            return None
        text = quota.opener
        if quota.debt and quota.debt.phrases and not self._source.favours:
            self.has_written_in = True
            text += quota.debt.phrases[0]
        if place < self._ends.fixed or self._checker.text.startswith(text, place):
            return None
        self._corrections[place] += 1
        if self._corrections[place] > 1:
            return None
        self._reply.begin_overtime(self._ends.position_of(place))
        return self._lead(Correction(place, text, quota.entry))

    def _pressing_quotas(self) -> list[Quota]:
        position = len(self._sequence)
        quotas = self._goals.quotas(position)
        if not quotas:
            return quotas
        tokens = self._source.room_after(position)
        room = self._goals.room(position, math.inf if tokens is None else tokens)
        return quotas if is_pressing(quotas, room, self._reply.overtime) else []

    def _correct(self, correction: Correction) -> Revision | None:
        """Mends a beginning, or returns None if that has failed too often."""
        place, text, cause = correction
        origin = self._reply.origin
        faults = self._ends.faults(End(self._reply.span[1])).shortfalls_of(cause)
        if faults and not (text and self._source.can_redraw) and self._source.ask_again(faults):
            return Revision(None, cause, origin)
        self._corrections[place] += 1
        if self._corrections[place] > _MOST_CORRECTIONS or place < self._ends.fixed:
            return None
        if self._source.can_redraw and text.strip():
            return self._lead(correction)
        if self._source.can_redraw:
            return Revision(Rewind(self._ends.position_of(place)), cause, place)
        if not text:
            return None
        # The same stream goes on, so all that the model wrote stays, after the phrase.
        phrase = self._checker.text[origin:place] + text
        own = self._checker.text[origin:].lstrip()
        gap = "\n\n" if has_word(phrase) else ""
        return self._write(origin, phrase + gap + own, cause)

    def _lead(self, correction: Correction) -> Revision:
        """Writes a text from which the model goes on."""
        place, text, cause = correction
        self._led_until = place + len(text.rstrip(" "))
        return self._write(place, text, cause)

    def _write(self, place: int, text: str, cause: Entry | None) -> Revision:
        position = self._ends.position_of(place)
        kept = self._checker.after(position)
        data = (self._checker.text[kept.chars : place] + text).encode()[len(kept.pending) :]
        return Revision(Rewind(position, is_counted=False, dictated=data), cause, place)


def _start_of(excess: Excess) -> int:
    return excess.start


def _capitalised(phrase: str) -> str:
    return phrase[:1].upper() + phrase[1:]

"""The one loop that writes a text under rules: take a token, judge it, act on matches, release."""

from collections.abc import Sequence
from itertools import takewhile

from logitsmith.api import notices
from logitsmith.api.replies import FinishReason
from logitsmith.checking.boundary import Verdict
from logitsmith.checking.cuts import SafeEnd, broken_off, end_at, parting_words, safe_end
from logitsmith.checking.disclosure import shown
from logitsmith.checking.excerpts import follows_key
from logitsmith.checking.goals.goals import Goals
from logitsmith.checking.match import RECENT, Entry, Match
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.questions import AT_ONCE, NeedAnswers, Question
from logitsmith.checking.rewrite import END, Rewrite, stutters
from logitsmith.decoding.evasions import Evasions
from logitsmith.decoding.events import Decoding, Ending, MatchEvent, Observer, Release, context_of
from logitsmith.decoding.sequence import Proposal
from logitsmith.decoding.shaping.shaper import Cut, Revision, Shaper
from logitsmith.decoding.source import DeadEnd, Drop, Flow, GiveUp, Next, Rewind
from logitsmith.errors import Notice

_INSISTENT = 0.95  # a model that gives a token this probability has nothing better to say there


class Decoder:
    """Writes one text from a source of tokens. It does no I/O.

    Drive `run` as a generator: it yields whatever its source needs from the model, and is sent the
    answers. It also yields `NeedAnswers`, when it must wait for a user's detector. Between those,
    `release` gives what has become safe to send.

    Attributes:
        ending: Set once the text is over.
        rewinds: How often it has gone back.
        notices: About what was left out of it, and why it ended early.
    """

    def __init__(
        self,
        parts: Decoding,
        goals: Goals,
        evasions: Evasions,
        observers: Sequence[Observer] = (),
        *,
        is_repeatable: bool = False,
    ) -> None:
        """If it `is_repeatable` it waits for each answer at once, so timing changes nothing."""
        self.ending: Ending | None = None
        self.rewinds = 0
        self.notices: list[Notice] = []
        self._sequence = parts.sequence
        self._checker = parts.checker
        self._source = parts.source
        self._policy = parts.policy
        self._screen = parts.screen
        self._goals = goals
        self._shaper = Shaper(parts, goals) if goals.judges_answer else None
        self._evasions = evasions
        self._observers = observers
        self._most_questions = 0 if is_repeatable else AT_ONCE  # that it writes on beside
        self._sent = 0  # tokens
        self._last_match: Match | None = None  # that was rewound
        self._undecided: Match | None = None  # that waits for the source's alternatives
        for observer in observers:
            observer.on_begin(parts)

    @property
    def has_written_in(self) -> bool:
        """Whether a phrase that the model would not say has been written for a goal."""
        return self._shaper is not None and self._shaper.has_written_in

    def run(self) -> Flow[None]:
        """Goes on, through any rewinds, until the text is over."""
        while not self.ending:
            if reason := self._goals.must_end(len(self._sequence)):
                yield from self._prepare_cut(self._checker.last.place.hold)
                self._stop(self._checker.last.place.hold, None, reason)
                return
            coming: Next = DeadEnd()
            if not self._policy.is_exhausted():
                coming = yield from self._source.next_token()
            if isinstance(coming, Proposal):
                yield from self._try(coming)
            elif isinstance(coming, GiveUp):
                self.give_up(coming.cause)
            elif isinstance(coming, Drop):
                self.notices.append(notices.HELD_TEXT_DROPPED)
                self._drop_from(coming.end)
                self._rollback(self._position_of(coming.end))
            else:
                self._rewind(self._policy.after_dead_end(), None)

    def run_blocking(self) -> Flow[None]:
        """Like `run`, but it waits for users' detectors itself, so they need a worker thread."""
        flow = self.run()
        answer = None
        while True:
            try:
                need = flow.send(answer)
            except StopIteration:
                return
            if isinstance(need, NeedAnswers):
                need.wait()
                answer = None
            else:
                answer = yield need

    def run_through(self) -> Ending:
        """Runs to the end, for a source that needs nothing."""
        for need in self.run_blocking():
            raise TypeError(f"The source needs {need!r}, so drive `run` yourself.")
        assert self.ending is not None
        return self.ending

    def give_up(self, cause: Notice) -> None:
        """Ends the text where it last broke no rule. It may be called while `run` is waiting."""
        position = len(self._sequence)
        if self._undecided:
            self._emit(self._undecided, stays=False)
            position = self._position_of(self._undecided.start)
        position = self._policy.last_clean(position)
        self._tell_of_rewind(position, None)
        self.notices.append(cause)
        self._end("content_filter", position, is_cut=True)

    def release(self) -> Release | None:
        """Returns the tokens that have become safe to send since the last call, if any have."""
        if self.ending:
            count = len(self._sequence)
        else:
            count = self._checker.safe_to_send(self._sequence.settled)
            if count <= self._sent:
                return None
        release = Release(range(self._sent, count), self.ending)
        self._sent = count
        if not self._observers:
            return release
        notes = [note for observer in self._observers for note in observer.on_release(release)]
        return release._replace(notes=tuple(notes)) if notes else release

    def _try(self, proposal: Proposal) -> Flow[None]:
        """Keeps a token, or goes back to where another can be drawn, or ends the text."""
        strict = self._policy.is_strict()
        for observer in self._observers:
            observer.on_token(proposal)
        self._sequence.push(proposal)
        count = len(self._sequence)
        reason = proposal.ends or self._goals.ends_with(count)
        self._goals.consume(proposal.data, is_last=reason is not None, strict=strict)
        verdict = self._judge(proposal, reason is not None, strict)
        if verdict.questions:
            verdict = yield from self._ask(verdict, proposal, reason is not None, strict)
        verdict = self._source.amend(verdict)
        matches = [*verdict.matches, *self._policy.hasty_matches()]
        if self._shaper:
            matches += self._shaper.banned(verdict)
        if proposal.is_bent:
            matches += broken_off(self._checker, is_last=reason is not None)
        for match in matches:
            has_acted = yield from self._apply(match, verdict, strict)
            if has_acted:
                return
        if verdict.overlong:
            entry = verdict.overlong.entry
            self.notices.append(notices.of_long_match(shown(entry, [entry.text]), entry.origin))
            yield from self._halt(verdict.overlong.as_halt())
        elif self._shaper and (change := self._shaper.review(verdict, reason)):
            yield from self._reshape(change)
        elif rewind := self._source.reconsider(verdict):
            self._rewind(rewind, None)
        elif verdict.end is not None:
            self._stop(verdict.end, verdict.stop_string, reason or "stop")
        else:
            self._settle(strict)

    def _judge(self, proposal: Proposal, is_last: bool, strict: bool) -> Verdict:
        checker = self._checker
        return checker.consume(
            proposal.data,
            is_last=is_last,
            may_stop=checker.has_stops and self._goals.may_stop(len(self._sequence)),
            strict=strict,
            also=self._evasions.scanner(self._sequence.settled, strict=strict),
        )

    def _ask(self, verdict: Verdict, last: Proposal, is_last: bool, strict: bool) -> Flow[Verdict]:
        """Starts a verdict's questions. If it must wait for them, it judges the token again."""
        while verdict.is_provisional or len(verdict.questions) > self._most_questions:
            yield from self._wait_for(verdict.questions)
            self._checker.unconsume()
            verdict = self._judge(last, is_last, strict)
        for question in verdict.questions:
            question.ask()
        return verdict

    def _wait_for(self, questions: Sequence[Question]) -> Flow[None]:
        self._source.pause()
        yield NeedAnswers(questions)

    def _prepare_cut(self, end: int) -> Flow[None]:
        """Has users' detectors judge the text as a cut would leave it. Otherwise their spans go."""
        if questions := self._checker.questions_if_cut_at(end):
            yield from self._wait_for(questions)

    def _apply(self, match: Match, verdict: Verdict, strict: bool) -> Flow[bool]:
        """Gives a match its effect, and returns whether that changed the text.

        This is the only place at which a rule acts on a reply.
        """
        effect = match.entry.effect
        is_final = match.certain or verdict.end is not None
        if match.failure:
            return (yield from self._fail(match))
        if effect.kind == "halt" and is_final:
            yield from self._halt(match)
            return True
        if match.is_copied and (is_final or strict):
            entry = match.entry
            self.notices.append(notices.of_banned_copy(shown(entry, [entry.text]), entry.origin))
            yield from self._halt(match.as_halt())
            return True
        if effect.kind == "replace" and not strict:
            is_replaced = yield from self._replace(match, verdict)
            if is_replaced:
                return True
        if effect.keeps_out:
            match = match.as_ban()
            yield from self._learn_alternatives(match)
        elif not self._policy.weighs(match, strict):
            return False
        rewind = self._policy.after_match(match, strict)
        self._emit(match, stays=rewind is None)
        if rewind:
            self._rewind(rewind, match)
        return rewind is not None

    def _fail(self, span: Match) -> Flow[bool]:
        """Ends the text before a span that its detector has not judged. A bias never ends one."""
        entry = span.entry
        notice = notices.of_failed_detector(shown(entry, [entry.text]), entry.origin)
        if notice not in self.notices:
            self.notices.append(notice)
        if entry.effect.keeps_out:
            yield from self._halt(span.as_halt())
        return entry.effect.keeps_out

    def _emit(self, match: Match, *, stays: bool) -> None:
        text = self._checker.text[match.start : match.end]
        if not stays:
            self._screen.note(match.entry, text, match.start)
        if self._observers:
            section, _ = self._checker.surroundings(match.start)
            context = context_of(self._checker.text, match.start, match.end)
            event = MatchEvent(match.entry, section.state.part, match.start, text, stays, context)
            for observer in self._observers:
                observer.on_match(event)

    def _learn_alternatives(self, match: Match) -> Flow[None]:
        self._undecided = match
        last = min(self._checker.piece_at(match.end - 1), len(self._sequence) - 1)
        first = self._position_of(match.start)
        if (departure := self._policy.mends_at(match)) is not None:
            first = departure
            last = departure
        yield from self._source.learn_alternatives(first, last)
        self._undecided = None

    def _replace(self, match: Match, verdict: Verdict) -> Flow[bool]:
        """Has a match's value written, or returns False if the match must be treated as banned."""
        checker = self._checker
        sequence = self._sequence
        first = checker.piece_at(match.start)
        if sequence.settled <= first < len(sequence) and stutters(checker.text, match):
            yield from self._learn_alternatives(match)
            if self._source.probability(first) < _INSISTENT:
                return False
        waiting = self._waiting_behind(match, verdict)
        is_late = bool(waiting) or len(checker.text) - match.end > RECENT
        last = sequence.proposals[-1]
        ending = None  # unless it is set, the model goes on from the value
        if last.ends:
            ending = END
        elif last.unwritten or last.is_dictated or verdict.stop_string or is_late:
            ending = last.unwritten
        rewrite = Rewrite(checker, sequence.settled, ending, self._source.can_write)
        if not rewrite.replace(match):
            return False
        self._emit(match, stays=False)
        for later in waiting:
            if rewrite.replace(later):
                self._emit(later, stays=False)
                self.rewinds += 1
        position, text = rewrite.edit
        self._policy.after_replacement(match, position)
        self._rewind(Rewind(position), match)
        sequence.dictated = text
        checker.written.begin(position, rewrite.spans, checker.last.resume)
        return True

    def _waiting_behind(self, match: Match, verdict: Verdict) -> list[Match]:
        """Returns the further replacements that are due, if a hold has kept a match waiting."""
        if match.end >= self._checker.previous.chars:
            return []
        due = [other for other in verdict.matches if other.entry.effect.keeps_out]
        later = [other for other in due if other.start >= match.end]
        return list(takewhile(lambda other: other.entry.effect.kind == "replace", later))

    def _halt(self, match: Match) -> Flow[None]:
        """Ends the text before a match, or earlier if that cut would break a rule."""
        checker = self._checker
        settled = self._sequence.settled
        end = max(match.start, checker.length_after(settled))
        yield from self._prepare_cut(end)
        self._emit(match, stays=False)
        self._tell_of_rewind(self._position_of(match.start), match.entry)
        section, quoting = checker.surroundings(match.start)
        safe = safe_end(checker, end, settled)
        self.notices += safe.notices()
        if safe.has_dropped:
            self._drop_from(safe.end)
        self._forget(end_at(checker, safe.end, settled))
        length = checker.last.place.hold
        self._warn_of_left_matches(length)
        answer = checker.answer_until(length)
        words = parting_words(checker.matchers.get("answer", Matcher()), answer, match.entry.effect)
        if words and quoting and section.state.part == "answer":
            words = quoting.encode(words)
        self.ending = Ending(
            "content_filter",
            length,
            halt=match.entry.effect,
            parting_words=words,
            payments=self._goals.payments(len(self._sequence)),
        )

    def _reshape(self, change: Revision | Cut) -> Flow[None]:
        """Carries out what the shaper has decided."""
        text = self._checker.text
        if isinstance(change, Cut):
            yield from self._prepare_cut(change.place)
        if change.cause:
            self._emit(Match(change.place, len(text), change.cause, certain=True), stays=False)
        if isinstance(change, Cut):
            self._cut(change)
            return
        rewind = change.rewind or self._policy.to_ask_again()
        self._policy.after_revision(rewind.position)
        self._drop_from(self._checker.length_after(rewind.position), change.cause)
        self.rewinds += rewind.is_counted
        self._rewind(rewind._replace(is_counted=False), None)

    def _cut(self, cut: Cut) -> None:
        settled = self._sequence.settled
        self._drop_from(cut.place, cut.cause)
        safe = safe_end(self._checker, cut.place, settled)
        self.notices += safe.notices()
        shortfalls = self._goals.faults_if_ended(safe.end).all() + (
            [cut.fault] if cut.fault else []
        )
        kept = self._position_of(safe.end)
        if self._checker.length_after(kept) < safe.end:
            kept += 1
        ending = self._end(cut.reason, min(kept, len(self._sequence)), safe.end)
        reason = "content_filter" if shortfalls else cut.reason
        self.ending = ending._replace(reason=reason, shortfalls=shortfalls)

    def _rewind(self, rewind: Rewind, match: Match | None) -> None:
        """Goes back for a match, or with none, out of a dead end."""
        position = rewind.position
        self._last_match = match or self._last_match
        if rewind.is_counted:
            self._tell_of_rewind(position, match.entry if match else None)
        if rewind.gives_up:
            is_exhausted = self._policy.is_exhausted()
            self.notices.append(self._source.why_stuck(self._last_match, is_exhausted=is_exhausted))
            self._end("content_filter", position, is_cut=True)
            return
        if rewind.is_counted:
            self.rewinds += 1
        denied = match if match and not match.entry.effect.writes else None
        denial = self._evasions.denial(denied, position) if denied else None
        self._sequence.rule_out(position, rewind.shifts, rewind.also_forbidden)
        self._rollback(position)
        self._sequence.dictated = rewind.dictated
        if denial:
            self._evasions.watch(denial)

    def _settle(self, strict: bool) -> None:
        position = self._policy.after_clean_token(strict)
        if not strict:
            held = self._source.hold(position)
            if held < position:
                position = self._policy.last_clean(held)
        if self._shaper and (held := self._shaper.hold(position)) < position:
            position = self._policy.last_clean(held)
        if position > self._sequence.settled:
            self._sequence.settle(position)

    def _stop(self, length: int, stop_string: str | None, reason: FinishReason) -> None:
        """Ends the text at a `length`: at a stop string, or else for the `reason`."""
        count = len(self._sequence)
        has_end_token = count > 0 and self._sequence.proposals[-1].ends is not None
        kept = count - 1 if has_end_token else count
        is_models_own = has_end_token and reason == "stop" and stop_string is None
        is_cut = not is_models_own or self._was_bent_in_hold()
        if stop_string:  # the tokens that lie wholly in it are not kept
            reason = "stop"
            while kept > self._sent and self._checker.length_after(kept - 1) >= length:
                kept -= 1
        shortfalls = self._goals.shortfalls(count)
        if self._shaper and (stop_string or self._goals.banning):
            shortfalls = self._goals.faults_if_ended(length).all()
        payments = self._goals.payments(count)
        ending = self._end(reason, kept, length, is_cut=is_cut)
        if ending.length < length:  # a required phrase may have gone with what was dropped
            shortfalls = self._goals.shortfalls(len(self._sequence))
            payments = list(ending.payments)
        self.ending = ending._replace(
            reason="content_filter" if shortfalls else reason,
            stop_string=stop_string,
            shortfalls=shortfalls,
            payments=payments,
        )

    def _was_bent_in_hold(self) -> bool:
        """Whether a rule has turned the model from its way, in a key that is still held."""
        checker = self._checker
        held = range(self._sequence.settled, len(self._sequence))
        bent = (position for position in held if self._sequence.proposals[position].is_bent)
        return any(follows_key(checker.text, checker.length_after(position)) for position in bent)

    def _end(
        self, reason: FinishReason, kept: int, length: int | None = None, *, is_cut: bool = False
    ) -> Ending:
        """Ends the text after `kept` tokens, or at a `length` inside the last of them.

        If it `is_cut`, the model would have gone on.
        """
        checker = self._checker
        settled = self._sequence.settled
        if length is None:
            length = checker.after(kept).place.hold
        safe = safe_end(checker, length, settled) if is_cut else SafeEnd(length, has_dropped=False)
        self.notices += safe.notices()
        checker.rollback(kept)
        if safe.end < length or self._runs_into_secret(length):
            length = safe.end
            self._drop_from(length)
            kept = end_at(checker, length, settled)
        self._forget(kept)
        self._warn_of_left_matches(length)
        self.ending = Ending(reason, length, payments=self._goals.payments(kept))
        return self.ending

    def _warn_of_left_matches(self, length: int) -> None:
        left = [match.entry for match in self._checker.left_outside_prose(length)]
        if left:
            self.notices.append(
                notices.of_left_match(shown(left[0], [left[0].text]), left[0].origin)
            )

    def _runs_into_secret(self, length: int) -> bool:
        """Whether the text ends inside its last token, whose logprob would show a banned rest."""
        text = self._checker.text
        return len(text) > length and self._screen.cause_to_hide(text, length, None) is not None

    def _drop_from(self, place: int, cause: Entry | None = None) -> None:
        """Tells of text that is about to go with no match in it, since it may begin a secret."""
        text = self._checker.text
        if hidden := self._screen.cause_to_hide(text, place, None):
            self._screen.note(hidden, text[place:], place)
        self._tell_of_rewind(self._position_of(place), cause)

    def _tell_of_rewind(self, position: int, cause: Entry | None) -> None:
        if position < len(self._sequence):
            for observer in self._observers:
                observer.on_rewind(position, cause)

    def _position_of(self, character: int) -> int:
        """Returns that of the token in which a character began, or the first that is not final."""
        return max(self._checker.piece_at(character), self._sequence.settled)

    def _rollback(self, position: int) -> None:
        self._checker.rollback(position)
        self._forget(position)

    def _forget(self, position: int) -> None:
        """Takes back the tokens from a position on, in all but the checker."""
        self._policy.rollback(position)
        self._evasions.rollback(position)
        self._goals.rollback(position)
        self._source.rollback(position)
        self._sequence.rollback(position)

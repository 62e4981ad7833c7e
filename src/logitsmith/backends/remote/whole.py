"""Writes a reply that the upstream cannot continue: it is held, judged, and asked for again."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, cast

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.backends.remote.job import BUDGET_SPENT, Meter, RemoteJob
from logitsmith.backends.remote.outbox import Outbox, steps_of
from logitsmith.backends.remote.passage import OUT_OF_TRIES, SOFT_BUDGET
from logitsmith.backends.remote.plan import Plan
from logitsmith.backends.remote.retries import (
    MAX_TRIES,
    Retries,
    ReviewedCalls,
    review_calls,
    warmer,
)
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.upstream.chunks import words_of
from logitsmith.backends.remote.upstream.exchange import Ask, Batch, Ending, Piece
from logitsmith.checking.disclosure import is_visible, shown
from logitsmith.checking.rewrite import parting_words
from logitsmith.decoding.trace import Undone
from logitsmith.rules.compiled.requirements import Requirement


class _Try(NamedTuple):
    """One whole reply of the upstream's, judged."""

    pieces: list[Piece]
    ending: Ending
    thought: Review
    answer: Review
    calls: ReviewedCalls
    missing: list[Requirement]
    thinned: list[str]  # the matches that a draw has not let stay

    @property
    def reviews(self) -> list[Review]:
        """In order, up to a halt. What follows that is never sent."""
        reviews = [self.thought, self.answer, *self.calls.reviews]
        return reviews[: next((n + 1 for n, one in enumerate(reviews) if one.halt), None)]

    @property
    def banned(self) -> list[str]:
        return [text for one in self.reviews for text, _ in one.banned]

    @property
    def faults(self) -> tuple[bool, int, int]:
        return bool(self.banned), len(self.missing), len(self.thinned)


class WholeWriter:
    """One reply. If every try breaks a ban, it ends before the first match."""

    def __init__(
        self, plan: Plan, job: RemoteJob, ask: Ask, meter: Meter, outbox: Outbox, retries: Retries
    ) -> None:
        self._plan, self._job, self._first = plan, job, ask
        self._meter, self._outbox, self._retries = meter, outbox, retries

    async def write(self) -> FinishReason:
        ask, tries = self._first, list[_Try]()
        while len(tries) < MAX_TRIES and not (self._job.is_over or self._job.is_spent):
            tries.append(last := await self._try(self._retries.seeded(ask)))
            is_second_chance = sum(one.faults[:2] == (False, 0) for one in tries) > 1
            if not any(last.faults) or is_second_chance:  # soft phrases get one more try alone
                break
            wanted = [requirement.phrases[0] for requirement in last.missing]
            ask = self._retries.advised(self._first, last.banned + last.thinned, wanted)
            if not ask.messages or "temperature" in ask.fields:  # some models refuse that field
                ask = warmer(ask, self._plan, len(tries))
        if not tries:
            self._outbox.notices.append(BUDGET_SPENT)
            return "content_filter"
        best = min(reversed(tries), key=lambda one: one.faults)
        self._outbox.rewinds = len(tries) - 1 + sum(len(one.replaced) for one in best.reviews)
        for tried in tries:
            self._outbox.note_taken_back(tried.reviews)
        return self._send(best, [one for one in tries if one is not best])

    async def _try(self, ask: Ask) -> _Try:
        events: Batch = []

        def take(batch: Batch) -> bool:
            events.extend(batch)
            return True

        await self._meter.read(ask, take)
        pieces = [event for event in events if isinstance(event, Piece) and event.text]
        ending = events[-1] if events and isinstance(events[-1], Ending) else Ending("spent")
        return await asyncio.to_thread(self._judge, pieces, ending)  # a long reply takes a while

    def _judge(self, pieces: list[Piece], ending: Ending) -> _Try:
        plan, given = self._plan, self._first.said.answer
        is_cut = ending.reason != "stop"
        text = _text(pieces, "answer")
        is_cut_in_thought = is_cut and not (text or ending.calls)
        thought = plan.reviewer("reasoning").review(
            _text(pieces, "reasoning"), is_cut=is_cut_in_thought
        )
        reviewer = plan.reviewer("answer")._replace(prefill=given)
        is_cut_in_answer = is_cut and not ending.calls
        answer = reviewer.review(text, is_cut=is_cut_in_answer)
        is_early = answer.stop_string and not (
            all(requirement.is_met(given + answer.text) for requirement in plan.required)
            and len(answer.text) >= len(_text(pieces, "answer", plan.options.min_tokens))
        )
        if is_early:
            answer = reviewer._replace(stops=None).review(text, is_cut=is_cut_in_answer)
        calls = ReviewedCalls() if answer.stop_string else review_calls(plan, ending)
        made = _Try(pieces, ending, thought, answer, calls, [], [])
        if not (calls.calls or made.reviews[-1].halt):
            made.missing.extend(r for r in plan.required if not r.is_met(given + answer.text))
        for text, entry in (match for one in made.reviews for match in one.thinned):
            if self._retries.random.random() >= entry.effect.keep:
                made.thinned.append(text)
        return made

    def _send(self, best: _Try, others: list[_Try]) -> FinishReason:
        outbox, ending, halt = self._outbox, best.ending, best.reviews[-1].halt
        undone = [*map(self._undone, others)] if self._plan.trace else []
        has_answer = not (best.thought.banned or best.thought.halt)
        send_reviewed(outbox, self._plan, "reasoning", best.pieces, best.thought.text)
        answer = best.answer.text if has_answer else ""
        send_reviewed(outbox, self._plan, "answer", best.pieces, answer, undone)
        if best.banned:
            outbox.notices.append(BUDGET_SPENT if self._job.is_spent else OUT_OF_TRIES)
            return "content_filter"
        outbox.notices += [notice for one in best.reviews for notice in one.notices]
        outbox.notices += [SOFT_BUDGET] * bool(best.thinned)
        if halt:
            value = parting_words(
                self._plan.matchers["answer"], self._first.said.answer + answer, halt
            )
            outbox.notices += [notices.NO_PARTING_WORDS] * (value is None)
            outbox.send_parting_words(value or "")
            return "content_filter"
        outbox.send_calls(best.calls.calls)
        outbox.notices += [notices.CALL_CUT] * best.calls.is_cut
        outbox.notices += (
            notices.of_missing(shown(m, m.phrases[:1]), m.origin) for m in best.missing
        )
        outbox.notices += [BUDGET_SPENT] * (ending.reason == "spent")
        outbox.stop_string = best.answer.stop_string
        if ending.tokens is not None and not outbox.stop_string:
            outbox.other_tokens = ending.tokens - sum(piece.tokens for piece in best.pieces)
        if best.missing or ending.reason == "spent":
            return "content_filter"
        return "stop" if outbox.stop_string else cast(FinishReason, ending.reason)

    def _undone(self, failed: _Try) -> Undone:
        """The playground does not show a text that one of the server's rules is the cause for."""
        text = _text(failed.pieces, "answer")
        entries = [match.entry for match in self._plan.matchers["answer"].banned_in(text)]
        entries += [entry for one in failed.reviews for _, entry in one.banned + one.thinned]
        cause = min(entries, key=is_visible, default=None)
        if hidden := self._outbox.screen.cause_to_hide(text, 0, cause):
            return Undone("", hidden)
        return Undone(text, cause)


def send_reviewed(
    outbox: Outbox,
    plan: Plan,
    part: Part,
    pieces: Sequence[Piece],
    text: str,
    undone: Sequence[Undone] = (),
) -> None:
    """Sends a part's judged text: as the upstream's own pieces, as far as it is still those."""
    kept, at = [], 0
    for piece in (piece for piece in pieces if piece.part == part):
        if not text.startswith(piece.text, at):
            break
        kept.append(piece)
        at += len(piece.text)
    kept += words_of(text[at:], part)
    outbox.send(part, kept, steps_of(kept, undone) if plan.trace else ())


def _text(pieces: Sequence[Piece], part: Part, most: int | None = None) -> str:
    """Joins a part's pieces, or the first so many. A piece is as a rule one token."""
    return "".join([piece.text for piece in pieces if piece.part == part][:most])

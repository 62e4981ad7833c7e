"""The method *retry*: a reply that cannot be continued is held, judged, and asked for again."""

import asyncio
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, cast

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.backends.remote.calls import ReviewedCalls, review_calls
from logitsmith.backends.remote.job import Meter, RemoteJob
from logitsmith.backends.remote.output import RemoteOutput
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.tries import MAX_TRIES, Tries, warmer
from logitsmith.backends.remote.upstream.exchange import Batch, Finish, Piece, UpstreamRequest
from logitsmith.checking.disclosure import is_visible
from logitsmith.checking.goals.goal import Shortfall
from logitsmith.decoding.events import MatchEvent

_BUDGET_SPENT = "spent"  # as an `Finish`'s reason, for a stream that was not read to its end


class _Faults(NamedTuple):
    """What is wrong with a try, the worst first, so that the least of several is the best."""

    breaks_ban: bool
    shortfalls: int
    unwanted: int


class _Try(NamedTuple):
    """One whole reply of the upstream's, judged.

    Attributes:
        reviews: Of its parts in order, up to a halt. What follows that is never sent.
        shortfalls: What its answer lacks.
        unwanted: The thinned matches that a draw has not let stay.
    """

    pieces: list[Piece]
    ending: Finish
    thought: Review
    answer: Review
    calls: ReviewedCalls
    reviews: list[Review]
    shortfalls: Sequence[Shortfall]
    unwanted: list[MatchEvent]

    @property
    def banned(self) -> list[MatchEvent]:
        return [event for review in self.reviews for event in review.banned]

    @property
    def faults(self) -> _Faults:
        return _Faults(bool(self.banned), len(self.shortfalls), len(self.unwanted))


class RetryWriter:
    """Writes one reply. If every try breaks a ban, it ends before the first match."""

    def __init__(
        self,
        plan: RemotePlan,
        job: RemoteJob,
        request: UpstreamRequest,
        meter: Meter,
        output: RemoteOutput,
        tries: Tries,
    ) -> None:
        self._plan = plan
        self._job = job
        self._first = request
        self._meter = meter
        self._output = output
        self._tries = tries

    async def write(self) -> FinishReason:
        request = self._first
        made: list[_Try] = []
        while len(made) < MAX_TRIES and not (self._job.is_over or self._job.is_spent):
            last = await self._try(self._tries.seeded(request))
            made.append(last)
            self._output.report(last.reviews)
            usable = [one for one in made if not (one.banned or one.shortfalls)]
            if not any(last.faults) or len(usable) > 1:  # soft phrases get one more try alone
                break
            wanted = [debt.phrases[0] for debt in last.answer.debts] if last.shortfalls else []
            request = self._tries.advised(self._first, last.banned + last.unwanted, wanted)
            if (
                not request.messages or "temperature" in request.fields
            ):  # some models refuse that field
                request = warmer(request, self._plan, len(made))
        if not made:
            self._output.notices.append(notices.UPSTREAM_BUDGET_SPENT)
            return "content_filter"
        best = min(reversed(made), key=lambda one: one.faults)
        self._output.rewinds = len(made) - 1 + sum(len(one.replaced) for one in best.reviews)
        for other in made:
            if other is not best:
                self._discard(other)
        return self._send(best)

    async def _try(self, request: UpstreamRequest) -> _Try:
        events: Batch = []

        async def take(batch: Batch) -> bool:
            events.extend(batch)
            return True

        await self._meter.read(request, take)
        pieces = [event for event in events if isinstance(event, Piece) and event.text]
        ending = events[-1] if events and isinstance(events[-1], Finish) else Finish(_BUDGET_SPENT)
        return await asyncio.to_thread(self._judge, pieces, ending)  # a long reply takes a while

    def _judge(self, pieces: list[Piece], ending: Finish) -> _Try:
        plan = self._plan
        denied = self._tries.denied
        texts = _texts(pieces, "answer")
        is_cut = ending.reason != "stop" and not ending.calls
        reviewer = plan.reviewer("reasoning")._replace(denied=denied)
        thought = reviewer.review("".join(_texts(pieces, "reasoning")), is_cut=is_cut and not texts)
        reviewer = plan.reviewer("answer")._replace(
            prefill=self._first.written.answer,
            token_ends=list(accumulate(map(len, texts))),  # a piece is as a rule one token
            denied=denied,
        )
        answer = reviewer.review("".join(texts), is_cut=is_cut)
        is_over = answer.stop_string or answer.cut_for
        calls = ReviewedCalls() if is_over else review_calls(plan, ending, denied)
        reviews = []
        for review in (thought, answer, *calls.reviews):
            reviews.append(review)
            if review.halt:
                break
        shortfalls = () if calls.calls or reviews[-1].halt else answer.shortfalls
        unwanted = self._tries.unwanted(reviews)
        return _Try(pieces, ending, thought, answer, calls, reviews, shortfalls, unwanted)

    def _discard(self, failed: _Try) -> None:
        output = self._output
        entries = [event.entry for review in failed.reviews for event in review.events]
        cause = min(entries, key=is_visible, default=None)
        for observer in output.observers:
            observer.on_discard("".join(_texts(failed.pieces, "answer")), cause, output.screen)

    def _send(self, best: _Try) -> FinishReason:
        output = self._output
        has_answer = not (best.thought.banned or best.thought.halt)
        answer = best.answer.text if has_answer else ""
        output.send_reviewed("reasoning", best.pieces, best.thought.text)
        output.send_reviewed("answer", best.pieces, answer)
        if best.banned:
            is_spent = self._job.is_spent
            output.notices.append(
                notices.UPSTREAM_BUDGET_SPENT if is_spent else notices.OUT_OF_TRIES
            )
            output.notices += (best.answer if has_answer else best.thought).notices
            return "content_filter"
        output.notices += [notice for review in best.reviews for notice in review.notices]
        if best.unwanted:
            output.notices.append(notices.SOFT_RETRIES_SPENT)
        if has_answer and not best.answer.halt:
            output.send_calls(best.calls)
        if halt := best.reviews[-1].halt:
            output.send_halt(halt, self._first.written.answer + answer)
            return "content_filter"
        output.notices += [shortfall.notice for shortfall in best.shortfalls]
        output.stop_string = best.answer.stop_string
        ending = best.ending
        if ending.tokens is not None and not (output.stop_string or best.answer.cut_for):
            output.other_tokens = ending.tokens - sum(piece.tokens for piece in best.pieces)
        if ending.reason == _BUDGET_SPENT:
            output.notices.append(notices.UPSTREAM_BUDGET_SPENT)
            return "content_filter"
        if best.shortfalls:
            return "content_filter"
        if output.stop_string:
            return "stop"
        return best.answer.cut_for or cast(FinishReason, ending.reason)


def _texts(pieces: Sequence[Piece], part: Part) -> list[str]:
    return [piece.text for piece in pieces if piece.part == part]

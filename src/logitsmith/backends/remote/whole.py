"""Writes a reply whose answer is JSON or has a grammar, and so can be judged only when it is whole.

It is held, and mended where that is possible. Otherwise it is asked for again.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple, cast

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.backends.remote.calls import ReviewedCalls, review_calls
from logitsmith.backends.remote.held_thoughts import review_signed, review_thought
from logitsmith.backends.remote.job import RemoteJob
from logitsmith.backends.remote.mending import JsonMender
from logitsmith.backends.remote.meter import Meter
from logitsmith.backends.remote.output import RemoteOutput
from logitsmith.backends.remote.patience import MAX_TRIES
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.tries import Tries
from logitsmith.backends.remote.upstream.chunks import words_of
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    Finish,
    Item,
    Piece,
    StreamHandle,
    UpstreamRequest,
)
from logitsmith.checking.disclosure import is_visible
from logitsmith.checking.goals.goal import Shortfall
from logitsmith.decoding.events import MatchEvent
from logitsmith.errors import Notice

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
        handle: Of its stream.
        items: All that it has beside the answer and calls, in the client's own dialect.
    """

    pieces: list[Piece]
    ending: Finish
    thought: Review
    answer: Review
    calls: ReviewedCalls
    reviews: list[Review]
    shortfalls: Sequence[Shortfall]
    unwanted: list[MatchEvent]
    handle: StreamHandle
    items: Sequence[Item] = ()

    @property
    def banned(self) -> list[MatchEvent]:
        return [event for review in self.reviews for event in review.banned]

    @property
    def faults(self) -> _Faults:
        return _Faults(bool(self.banned), len(self.shortfalls), len(self.unwanted))


class WholeWriter:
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
        self._may_ask_again = plan.may_ask_again
        self._mender = None
        if plan.json and (for_strings := plan.for_strings()):
            self._mender = JsonMender(for_strings, plan.json, job, meter, tries)

    async def write(self) -> FinishReason:
        made: list[_Try] = []
        while len(made) < MAX_TRIES and not (self._job.is_over or self._job.is_spent):
            last = await self._try()
            self._output.report(last.reviews)
            if mended := await self._mended(last):
                self._discard(last)
                self._output.report(mended.reviews)
                last = mended
            made.append(last)
            usable = [one for one in made if not (one.banned or one.shortfalls)]
            if not any(last.faults) or len(usable) > 1:  # soft phrases get one more try alone
                break
            if not self._may_ask_again:
                break
            self._tries.note(last.banned + last.unwanted, last.shortfalls)
        if not made:
            self._output.notices.append(notices.UPSTREAM_BUDGET_SPENT)
            return "content_filter"
        best = min(reversed(made), key=lambda one: one.faults)
        self._output.rewinds = len(made) - 1 + sum(len(one.replaced) for one in best.reviews)
        if self._mender:
            self._output.rewinds += self._mender.mends
        for other in made:
            if other is not best:
                self._discard(other)
        return await self._send(best)

    async def _try(self) -> _Try:
        events: Batch = []

        async def take(batch: Batch) -> bool:
            events.extend(batch)
            for event in batch:
                if isinstance(event, Piece) and event.item and event.item.kind == "response":
                    await self._output.send_head(event.item.body)  # a keep-alive needs its id
            return True

        await self._tries.ask(self._meter, self._first, take)
        pieces, items = _answer_and_items(events)
        self._may_ask_again &= not self._meter.handle.has_run_tool
        ending = events[-1] if events and isinstance(events[-1], Finish) else Finish(_BUDGET_SPENT)
        handle = self._meter.handle
        return await self._job.judging.whole(self._judge, pieces, ending, handle, items)

    async def _mended(self, failed: _Try) -> _Try | None:
        """Returns a try with the strings of its JSON written again, if only those are at fault."""
        is_in_answer = failed.answer.banned and failed.banned == failed.answer.banned
        if not (self._mender and is_in_answer and self._may_ask_again):
            return None
        answer = "".join(_texts(failed.pieces, "answer"))
        mended = await self._mender.mended(self._first, failed.thought.text, answer)
        if mended is None:
            return None
        pieces = [piece for piece in failed.pieces if piece.part != "answer"]
        pieces += words_of(mended, "answer")
        return await self._job.judging.whole(self._judge, pieces, failed.ending, failed.handle)

    def _judge(
        self, pieces: list[Piece], ending: Finish, handle: StreamHandle, items: Sequence[Item] = ()
    ) -> _Try:
        plan = self._plan
        denied = self._tries.denied
        texts = _texts(pieces, "answer")
        is_cut = ending.reason != "stop" and not ending.calls
        is_signed = handle.extras.is_thought_signed
        if any(item.text for item in items):
            thought = replace(review_signed(plan, items, denied), text="")  # the items carry that
        else:
            thought = review_thought(
                plan, pieces, denied, is_cut=is_cut and not texts, is_signed=is_signed
            )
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
        owes_nothing = calls.calls or reviews[-1].halt or self._output.is_refusal(handle, None)
        shortfalls = () if owes_nothing else answer.shortfalls
        unwanted = self._tries.unwanted(reviews)
        return _Try(
            pieces, ending, thought, answer, calls, reviews, shortfalls, unwanted, handle, items
        )

    def _discard(self, failed: _Try) -> None:
        output = self._output
        entries = [event.entry for review in failed.reviews for event in review.events]
        cause = min(entries, key=is_visible, default=None)
        for observer in output.observers:
            observer.on_discard("".join(_texts(failed.pieces, "answer")), cause, output.screen)

    async def _send(self, best: _Try) -> FinishReason:
        output = self._output
        has_answer = not (best.thought.banned or best.thought.halt)
        answer = best.answer.text if has_answer else ""
        items = [item for item in best.items if has_answer or item.kind == "response"]
        message = await self._send_items(items)
        output.send_reviewed("reasoning", best.pieces, best.thought.text)
        output.send_reviewed("answer", best.pieces, answer)
        if best.banned:
            output.notices.append(self._why_it_ends())
            output.notices += (best.answer if has_answer else best.thought).notices
            return "content_filter"
        output.notices += [notice for review in best.reviews for notice in review.notices]
        if best.unwanted:
            output.notices.append(notices.SOFT_RETRIES_SPENT)
        if has_answer and not best.answer.halt:
            await output.send_extras(best.handle, message, "".join(_texts(best.pieces, "answer")))
            await output.send_calls(best.calls)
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

    async def _send_items(self, items: Sequence[Item]) -> Item | None:
        """Sends those that come before the answer's text, and returns the answer's own message."""
        output = self._output
        messages = [item for item in items if item.kind == "whole message"]
        heads = [item for item in items if item.kind == "message"]
        for item in items:
            if item.kind == "response":
                await output.send_head(item.body)
            elif item in messages[:-1]:
                await self._send_remark(item)
            elif item not in messages and item not in heads[:-1]:
                output.send_item(await self._job.judging.whole(output.judged_item, item))
        return messages[-1] if messages else None

    async def _send_remark(self, message: Item) -> None:
        """Sends a message that came before the answer, unless a rule has anything against it."""
        text = "".join(part.get("text") or "" for part in message.body["content"])
        reviewer = self._plan.reviewer("answer")._replace(json=None, stops=None, goals=())
        review = await self._job.judging.whole(reviewer.review, text)
        if review.text == text and not review.banned:
            self._output.send_item(await self._job.judging.whole(self._output.judged_item, message))
        else:
            self._output.notices.append(notices.of_withheld("output"))

    def _why_it_ends(self) -> Notice:
        if self._job.is_spent:
            return notices.UPSTREAM_BUDGET_SPENT
        return notices.OUT_OF_TRIES if self._may_ask_again else notices.CANNOT_ASK_AGAIN


def _answer_and_items(events: Batch) -> tuple[list[Piece], list[Item]]:
    """Where a reply has several messages, only the last is the answer."""
    pieces: list[Piece] = []
    items = []
    for event in events:
        if isinstance(event, Finish):
            continue
        if event.item:
            items.append(event.item)
            if event.item.kind == "message":
                pieces = [piece for piece in pieces if piece.part == "reasoning"]
        elif event.text:
            pieces.append(event)
    return pieces, items


def _texts(pieces: Sequence[Piece], part: Part) -> list[str]:
    return [piece.text for piece in pieces if piece.part == part]

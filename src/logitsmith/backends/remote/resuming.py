"""Writes a reply that the upstream can continue: it streams, and each rewind is a new request."""

import math
from collections import deque
from collections.abc import Sequence
from typing import cast

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.backends.remote.calls import ReviewedCalls, review_calls
from logitsmith.backends.remote.held_thoughts import review_thought
from logitsmith.backends.remote.job import RemoteJob
from logitsmith.backends.remote.meter import Meter
from logitsmith.backends.remote.output import RemoteOutput
from logitsmith.backends.remote.passage import ContinuedPassage
from logitsmith.backends.remote.patience import MAX_TRIES
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.source import (
    REDRAWN_TOKENS,
    NeedAdvice,
    NeedAlternatives,
    StreamEnd,
)
from logitsmith.backends.remote.tries import Tries, warmer
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    Finish,
    PartialReply,
    Piece,
    TopLogprobs,
    UpstreamRequest,
)
from logitsmith.backends.remote.upstream.failures import is_refusal
from logitsmith.backends.remote.upstream.restarts import NotContinuedError
from logitsmith.checking.goals.goals import faults_in
from logitsmith.decoding.events import MatchEvent, Observer
from logitsmith.errors import Notice, UpstreamError

_REQUEST_COST = 5  # what a request takes beside its tokens, as the time of so many
# The tokens of one request to an upstream whose streams cannot be closed early.
_SHORTEST_STEP = 8
_LONGEST_STEP = 96
_NO_LIMIT = 1 << 62
_STALLS_BEFORE_ADVICE = 3  # for a redraw; a changed prompt is in no cache
_MOST_ADVISED = 8  # matches


class HandOverError(Exception):
    """The method *retry* must finish the reply.

    Attributes:
        dropped: What the answer had beyond the text that has been sent.
        is_belied: Whether the upstream did not continue a chat after all. Otherwise the model must
            be told what its answer lacks.
    """

    def __init__(self, dropped: str, *, is_belied: bool) -> None:
        super().__init__()
        self.dropped = dropped
        self.is_belied = is_belied


class _BannedMatches(Observer):
    """Keeps the last few, so that a model which insists on them can be told to avoid them."""

    def __init__(self) -> None:
        self.events: deque[MatchEvent] = deque(maxlen=_MOST_ADVISED)

    def on_match(self, event: MatchEvent) -> None:
        if event.entry.effect.is_ban and not event.stays:
            self.events.append(event)


class ResumingWriter:
    """Writes one reply: a thought, an answer and calls, in that order.

    Calls are held and asked for again whole, and so is a thought that the upstream cannot continue.
    """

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
        self._request = request  # with the advice so far
        self._meter = meter
        self._output = output
        self._tries = tries
        self._reason: FinishReason | None = None
        self._passage: ContinuedPassage | None = None  # the one that is open
        self._held: list[Piece] = []  # of a thought
        self._thought = request.written.reasoning  # once it is closed
        self._used = 0  # tokens, other than the open passage's
        self._call_tokens = 0
        self._failures = 0  # of texts that were judged whole
        self._has_retried_for_bias = False
        self._has_rethought = False  # whether a thought has been dropped for coming too late
        self._restarts = 0  # streams that were given up
        self._step: int | None = None  # the last request's limit, if that was below the reply's
        self._answer_text: list[str] = []  # of the last stream, as the upstream wrote it
        self._banned = _BannedMatches()
        if request.written.part:
            self._open(request.written.part)

    async def write(self) -> FinishReason:
        while not (self._reason or self._job.is_over):
            passage = self._passage
            if self._job.is_spent:
                self._give_up(notices.UPSTREAM_BUDGET_SPENT)
            elif passage and isinstance(passage.need, NeedAdvice):
                self._tries.note((), passage.need.faults)
                raise self._hand_over(is_belied=False)
            elif passage and isinstance(passage.need, NeedAlternatives):
                top = await self._alternatives(self._written(passage.need.text))
                await self._job.judging.step(passage.send, top)
                self._flush()
            else:
                await self._read_next_stream()
        return self._reason or "content_filter"

    async def _read_next_stream(self) -> None:
        self._held = []
        self._call_tokens = 0
        request = self._next_request()
        self._answer_text = [request.written.answer[len(self._first.written.answer) :]]
        try:
            await self._meter.read(request, self._take, self._kept(), self._is_over)
        except NotContinuedError:
            raise self._hand_over() from None
        except UpstreamError as error:
            is_altered = self._job.is_accepted and request.messages is not None
            if is_altered and is_refusal(error) and not self._meter.was_accepted:
                raise self._hand_over() from None
            raise

    def _is_over(self) -> bool:
        return self._reason is not None

    def _hand_over(self, *, is_belied: bool = True) -> HandOverError:
        passage = self._passage
        if not passage:
            return HandOverError("", is_belied=is_belied)
        self._output.rewinds += passage.decoder.rewinds
        sent = len(self._first.written.answer + self._output.text_of("answer"))
        dropped = passage.text[sent:] if passage.part == "answer" else ""
        return HandOverError(dropped, is_belied=is_belied)

    async def _alternatives(self, written: PartialReply) -> TopLogprobs | None:
        if not written.open_text and (written.part == "reasoning" or written.reasoning):
            return None  # the next token might be a marker, and not the part's first
        return await self._meter.peek(self._request._replace(written=written))

    def _kept(self) -> int:
        return self._used + (self._passage.source.tokens if self._passage else 0)

    def _room(self) -> int:
        """Returns the tokens that the open passage may have, or the next one."""
        return (self._plan.max_tokens or _NO_LIMIT) - self._used

    def _written(self, text: str) -> PartialReply:
        """Returns the reply, with a text as that of the open passage."""
        if not self._passage:
            return PartialReply()
        if self._passage.part == "reasoning":
            return PartialReply(text, "", "reasoning")
        return PartialReply(self._thought, text, "answer")

    def _next_request(self) -> UpstreamRequest:
        plan = self._plan
        passage = self._passage
        kept = self._kept()
        written = self._written(passage.text if passage else "")
        request = self._tries.seeded(self._advised_if_stuck())._replace(written=written)
        is_cheaper = kept * plan.upstream.alternatives_cost < self._restarts * _REQUEST_COST
        if plan.may_stream_alternatives and is_cheaper:
            request = request._replace(alternatives=plan.routing.features.alternatives)
        left = None if plan.max_tokens is None else max(plan.max_tokens - kept, 1)
        limits = [] if left is None else [left]
        if passage and passage.source.is_stuck:
            request = warmer(request, plan, passage.source.stalls)
            is_warm = request.fields.get("temperature") != self._request.fields.get("temperature")
            may_think_again = not written.open_text and (written.reasoning or self._has_rethought)
            if is_warm and not may_think_again:
                limits.append(REDRAWN_TOKENS)
        if plan.upstream.must_finish and (plan.routing.is_rendered or request.messages is None):
            # Short requests waste time on their start, and long ones on the tokens after a match.
            best = math.sqrt(2 * _REQUEST_COST * (kept + 64) / (self._restarts + 0.5))
            limits.append(min(max(round(best), _SHORTEST_STEP), _LONGEST_STEP))
        most = min(limits, default=None)
        self._step = None if most == left else most
        if least := request.fields.get("min_tokens"):
            least = max(min(least - kept, most or least), 0)
            request = request._replace(fields={**request.fields, "min_tokens": least})
        return request._replace(max_tokens=most)

    def _advised_if_stuck(self) -> UpstreamRequest:
        """A model that is sure of a word says it at any temperature that an upstream accepts."""
        source = self._passage.source if self._passage else None
        if not (source and source.is_stuck and source.stalls >= _STALLS_BEFORE_ADVICE):
            return self._request
        self._tries.note(self._banned.events)
        self._banned.events.clear()
        return self._request._replace(messages=self._tries.advised(self._first).messages)

    async def _take(self, batch: Batch) -> bool:
        """Returns whether the stream is still wanted."""
        fits = True
        for event in batch:
            if isinstance(event, Finish):
                await self._take_ending(event)
                fits = False
            else:
                fits = await self._take_piece(event)
            if not fits:
                break
        if not (fits or isinstance(batch[-1], Finish)):
            self._restarts += 1
        if fits and self._passage and self._passage.is_suspect:
            self._meter.hang_up()  # the deciding token is on its way already
        self._flush()
        return fits

    async def _take_piece(self, piece: Piece) -> bool:
        if not piece.text:
            if piece.part == "tools":
                self._call_tokens += piece.tokens
            elif piece.part == "reasoning":
                self._has_rethought = True
            return True
        if piece.part == "answer":
            answer = await self._answer()
            self._answer_text.append(piece.text)
            return answer is not None and await self._job.judging.step(answer.send, piece)
        may_be_signed = self._meter.handle.extras.may_sign_thought
        is_held = "reasoning" not in self._plan.routing.resumes or may_be_signed
        if is_held and not self._passage:
            self._held.append(piece)
            return True
        thought = self._passage or self._open("reasoning")
        return await self._job.judging.step(thought.send, piece)

    async def _take_ending(self, ending: Finish) -> None:
        reason = cast(FinishReason, ending.reason)
        if reason == "length" and self._goes_on_after_step(ending):
            return
        if reason != "stop" and self._passage and self._passage.part == "reasoning":
            await self._job.judging.step(self._passage.send, StreamEnd(reason))
            return
        answer = await self._answer(is_cut=reason != "stop" and not ending.calls)
        if answer is None:
            return
        calls = ReviewedCalls()
        if ending.calls:
            denied = self._tries.denied
            calls = await self._job.judging.whole(review_calls, self._plan, ending, denied)
        if self._asks_again(calls.reviews):
            return
        owes_nothing = bool(calls.reviews) or self._output.is_refusal(self._meter.handle, None)
        await self._job.judging.step(answer.send, StreamEnd(reason, ending.top, owes_nothing))
        end = answer.decoder.ending
        if end is None or end.stop_string:
            return
        self._output.other_tokens += self._meter.unseen + self._call_tokens
        self._flush()
        await self._output.send_extras(self._meter.handle, None, "".join(self._answer_text))
        if end.reason == "content_filter":
            calls.calls.clear()
            await self._output.send_calls(calls)
        else:
            await self._output.send_calls(calls)
            self._accept(calls.reviews, answer.text)

    def _goes_on_after_step(self, ending: Finish) -> bool:
        """Whether a stream ended at a limit of ours, short of the request's and the context's."""
        if self._step is None or (ending.tokens or self._step) < self._step - 1:
            return False
        unseen = max(self._meter.unseen, 0)
        self._used += unseen
        self._output.other_tokens += unseen
        if self._passage:
            self._passage.source.room = min(self._passage.source.room, self._room())
        if self._kept() < (self._plan.max_tokens or _NO_LIMIT):
            return True
        self._meter.unseen = 0
        return False

    async def _answer(self, *, is_cut: bool = False) -> ContinuedPassage | None:
        """Returns the answer's passage, or None if the thought before it could not end so.

        `is_cut` says that the upstream's reply was cut short, perhaps still in a held thought.
        """
        passage = self._passage
        if passage is None:
            return self._open("answer") if await self._release_thought(is_cut) else None
        if passage.part == "answer":
            return passage
        text = passage.text
        await self._job.judging.step(passage.send, StreamEnd("stop"))
        ending = passage.decoder.ending
        fits = ending is not None and ending.reason == "stop" and passage.text == text
        self._flush()
        return self._passage if fits else None

    async def _release_thought(self, is_cut: bool) -> bool:
        """Judges a thought that was held, and returns whether the answer may follow it."""
        held = self._held
        review = Review()
        if held:
            denied = self._tries.denied
            is_signed = self._meter.handle.extras.is_thought_signed
            review = await self._job.judging.whole(
                review_thought, self._plan, held, denied, is_cut=is_cut, is_signed=is_signed
            )
        if self._asks_again([review]):
            return False
        self._output.send_reviewed("reasoning", held, review.text)
        self._thought = review.text
        self._used = sum(piece.tokens for piece in held)
        self._accept([review], "")
        return not review.halt

    def _asks_again(self, reviews: Sequence[Review]) -> bool:
        """Whether texts that were judged whole are thrown away. A bias gets one more try alone."""
        self._output.report(reviews)
        banned = [event for review in reviews for event in review.banned]
        unwanted = self._tries.unwanted(reviews)
        if not banned:
            if not unwanted:
                return False
            if self._has_retried_for_bias or self._failures + 1 >= MAX_TRIES:
                self._output.notices.append(notices.SOFT_RETRIES_SPENT)
                return False
            self._has_retried_for_bias = True
        self._failures += 1
        self._output.rewinds += 1
        if self._failures >= MAX_TRIES:
            self._give_up(notices.OUT_OF_TRIES)
        else:
            self._tries.note(banned + unwanted)
            advised = self._tries.advised(self._first)
            self._request = warmer(advised, self._plan, self._failures)
        return True

    def _accept(self, reviews: Sequence[Review], answer: str) -> None:
        """Notes what the rules did to texts that have been sent. One may have a halt."""
        for review in reviews:
            self._output.note_edits(review)
            if review.halt:
                self._output.send_halt(review.halt, answer)
                self._reason = "content_filter"

    def _open(self, part: Part) -> ContinuedPassage:
        room = self._room()
        prefill = self._first.written.answer
        if part == "reasoning":
            prefill = self._first.written.reasoning
            if self._plan.thought_budget is not None:
                room = min(max(self._plan.thought_budget, 1), room)
        output = self._output
        observers = output.observers if self._plan.draws_here else [*output.observers, self._banned]
        self._passage = ContinuedPassage(
            self._plan, part, prefill, room, self._tries.random, output.screen, observers
        )
        self._passage.watch_for(self._tries.denied)
        return self._passage

    def _flush(self) -> None:
        """Sends what is safe. If the open passage is over, the next begins or the reply ends."""
        passage = self._passage
        output = self._output
        if not passage:
            return
        output.send(passage.part, *passage.release())
        ending = passage.decoder.ending
        if not ending:
            return
        had_budget = passage.source.room < self._room()
        self._passage = None
        self._used += passage.source.tokens
        output.notices += passage.notices()
        output.rewinds += passage.decoder.rewinds
        output.stop_string = ending.stop_string
        if ending.parting_words:
            output.send("answer", [Piece(ending.parting_words, tokens=0)])
        is_closed = ending.reason == "length" and passage.source.is_full and had_budget
        if passage.part == "answer" or not (ending.reason == "stop" or is_closed):
            self._reason = ending.reason
            if passage.part == "reasoning" and not ending.halt:
                self._end_without_answer()
            return
        if is_closed:
            output.notices.append(notices.THOUGHT_CLOSED)
        self._thought = passage.text
        self._open("answer")

    def _end_without_answer(self) -> None:
        """Reports what the goals lack, when a reply ends in its thought."""
        for shortfall in faults_in(
            "", self._plan.goals, has_format=self._plan.has_format
        ).shortfalls:
            self._output.notices.append(shortfall.notice)
            self._reason = "content_filter"

    def _give_up(self, cause: Notice) -> None:
        if self._passage:
            self._passage.give_up(cause)
            self._flush()
        else:
            self._output.notices.append(cause)
            self._reason = "content_filter"

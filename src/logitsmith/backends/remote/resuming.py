"""Writes a reply that the upstream can continue: it streams, and each rewind is a new request."""

import math
from typing import cast

from logitsmith.api import notices
from logitsmith.api.replies import FinishReason
from logitsmith.backends.remote.job import BUDGET_SPENT, Meter, RemoteJob
from logitsmith.backends.remote.outbox import Outbox
from logitsmith.backends.remote.passage import OUT_OF_TRIES, Passage
from logitsmith.backends.remote.plan import Plan
from logitsmith.backends.remote.retries import MAX_TRIES, Retries, review_calls, warmer
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.upstream.exchange import Ask, Batch, Ending, Piece, Said, Top
from logitsmith.backends.remote.whole import send_reviewed
from logitsmith.checking.match import Effect
from logitsmith.checking.rewrite import parting_words
from logitsmith.errors import Notice

_REDRAW = 4  # tokens at a raised temperature, which is enough for any one character
_REQUEST_COST = 5  # what a request takes beside its tokens, as the time of so many
_SHORTEST_STEP, _LONGEST_STEP = 8, 96
_NO_LIMIT = 1 << 62


class ResumingWriter:
    """One reply: a thought, an answer and calls, in that order.

    Calls are held and asked for again whole, and so is a thought that the upstream cannot continue.
    """

    def __init__(
        self, plan: Plan, job: RemoteJob, ask: Ask, meter: Meter, outbox: Outbox, retries: Retries
    ) -> None:
        self._plan, self._job, self._first, self._ask = plan, job, ask, ask
        self._meter, self._outbox, self._retries = meter, outbox, retries
        self._reason: FinishReason | None = None
        self._passage: Passage | None = None  # the one that is open
        self._held: list[Piece] = []  # of a thought
        self._thought = ask.said.reasoning  # once it is closed
        self._used = 0  # tokens, other than the open passage's
        self._call_tokens = self._failures = self._restarts = 0
        self._step: int | None = None  # the last request's limit, if that was below the reply's
        if ask.said.part == "answer":
            self._open_answer()
        elif ask.said.part:
            self._open_thought()

    async def write(self) -> FinishReason:
        while not (self._reason or self._job.is_over):
            passage = self._passage
            if self._job.is_spent:
                self._give_up(BUDGET_SPENT)
            elif passage and (text := passage.wants_alternatives_after) is not None:
                passage.supply(await self._alternatives(self._said(text)))
                self._flush()
            else:
                self._held, self._call_tokens = [], 0
                await self._meter.read(self._next_ask(), self._take, given=self._kept())
        return self._reason or "content_filter"

    async def _alternatives(self, said: Said) -> Top | None:
        if not said.open_text and (said.part == "reasoning" or said.reasoning):
            return None  # the next token might be a marker, and not the part's first
        return await self._meter.peek(self._ask._replace(said=said))

    def _kept(self) -> int:
        return self._used + (self._passage.tokens if self._passage else 0)

    def _room(self) -> int:
        """The tokens that the open passage may have, or the next one."""
        return (self._plan.max_tokens or _NO_LIMIT) - self._used

    def _said(self, text: str) -> Said:
        """Returns the reply, with a text as that of the open passage."""
        if not self._passage:
            return Said()
        if self._passage.part == "reasoning":
            return Said(text, "", "reasoning")
        return Said(self._thought, text, "answer")

    def _next_ask(self) -> Ask:
        plan, passage, kept = self._plan, self._passage, self._kept()
        ask = self._retries.seeded(self._ask)._replace(
            said=self._said(passage.text if passage else "")
        )
        is_cheaper = kept * plan.upstream.alternatives_cost < self._restarts * _REQUEST_COST
        if plan.may_stream_alternatives and is_cheaper:
            ask = ask._replace(alternatives=plan.way.offer.alternatives)
        left = None if plan.max_tokens is None else max(plan.max_tokens - kept, 1)
        limits = [] if left is None else [left]
        if passage and passage.is_stuck:
            ask = warmer(ask, plan, passage.stalls)
            limits += [_REDRAW] * (
                ask.fields.get("temperature") != self._ask.fields.get("temperature")
            )
        if plan.upstream.must_finish and (plan.way.is_rendered or ask.messages is None):
            # Short requests waste time on their start, and long ones on the tokens after a match.
            best = math.sqrt(2 * _REQUEST_COST * (kept + 64) / (self._restarts + 0.5))
            limits.append(min(max(round(best), _SHORTEST_STEP), _LONGEST_STEP))
        most = min(limits, default=None)
        self._step = None if most == left else most
        if least := ask.fields.get("min_tokens"):
            least = max(min(least - kept, most or least), 0)
            ask = ask._replace(fields={**ask.fields, "min_tokens": least})
        return ask._replace(max_tokens=most)

    def _take(self, batch: Batch) -> bool:
        """Returns whether the stream is still wanted."""
        fits = all(self._end(e) if isinstance(e, Ending) else self._piece(e) for e in batch)
        self._restarts += not (fits or isinstance(batch[-1], Ending))
        if fits and self._passage and self._passage.is_suspect:
            self._meter.hang_up()  # the deciding token is on its way already
        self._flush()
        return fits

    def _piece(self, piece: Piece) -> bool:
        if not piece.text:
            self._call_tokens += piece.tokens * (piece.part == "tools")
            return True
        if piece.part == "answer":
            answer = self._answer()
            return bool(answer and answer.take(piece))
        if "reasoning" not in self._plan.way.resumes:
            self._held.append(piece)
            return True
        return (self._passage or self._open_thought()).take(piece)

    def _end(self, ending: Ending) -> bool:
        plan, passage = self._plan, self._passage
        reason = cast(FinishReason, ending.reason)
        if reason == "length" and self._was_a_step(ending):
            self._used += (unseen := max(self._meter.unseen, 0))
            self._outbox.other_tokens += unseen
            if passage:
                passage.extent.room = min(passage.extent.room, self._room())
            if self._kept() < (plan.max_tokens or _NO_LIMIT):
                return False
            self._meter.unseen = 0
        if reason != "stop" and passage and passage.part == "reasoning":
            passage.end(reason)
            return False
        if not (answer := self._answer(is_cut=reason != "stop" and not ending.calls)):
            return False
        calls = review_calls(plan, ending)
        fault = next((one for one in calls.reviews if one.banned or one.halt), None)
        if fault and fault.banned:
            self._ask_again(calls.reviews)
        elif (
            answer.end(reason, ending.top, is_waived=bool(calls.reviews)) and not answer.stop_string
        ):
            self._outbox.other_tokens += self._meter.unseen + self._call_tokens
            self._outbox.notices += [notices.CALL_CUT] * calls.is_cut
            is_clean = answer.finish_reason != "content_filter"
            self._flush()
            if is_clean and fault and fault.halt:
                self._outbox.notices += fault.notices
                self._halt(fault.halt, answer.text)
            elif is_clean:
                self._outbox.rewinds += sum(len(one.replaced) for one in calls.reviews)
                self._outbox.send_calls(calls.calls)
        return False

    def _was_a_step(self, ending: Ending) -> bool:
        """Whether a stream ended at a limit of ours, not at the request's or at the context's."""
        return self._step is not None and (ending.tokens or self._step) >= self._step - 1

    def _answer(self, *, is_cut: bool = False) -> Passage | None:
        """Returns the answer's passage, or None if the thought before it could not end so.

        `is_cut` says that the upstream's reply was cut short, perhaps still in a held thought.
        """
        passage = self._passage
        if passage and passage.part == "answer":
            return passage
        if passage:
            text = passage.text
            passage.end("stop")
            fits = passage.finish_reason == "stop" and passage.text == text
            self._flush()
            return self._passage if fits else None
        return self._open_answer() if self._release_thought(is_cut) else None

    def _release_thought(self, is_cut: bool) -> bool:
        """Judges a thought that was held, and returns whether the answer may follow it."""
        plan, held = self._plan, self._held
        made = plan.reviewer("reasoning").review("".join(p.text for p in held), is_cut=is_cut)
        self._outbox.note_taken_back([made])
        if made.banned:
            self._ask_again([made])
            return False
        send_reviewed(self._outbox, plan, "reasoning", held, made.text)
        self._outbox.rewinds += len(made.replaced)
        self._outbox.notices += made.notices
        self._thought, self._used = made.text, sum(piece.tokens for piece in held)
        if made.halt:
            self._halt(made.halt, "")
        return not made.halt

    def _ask_again(self, reviews: list[Review]) -> None:
        self._failures += 1
        self._outbox.rewinds += 1
        if self._failures >= MAX_TRIES:
            return self._give_up(OUT_OF_TRIES)
        avoid = [text for one in reviews for text, _ in one.banned]
        self._ask = warmer(self._retries.advised(self._first, avoid), self._plan, self._failures)
        return None

    def _open_thought(self) -> Passage:
        budget, given = self._plan.thought_budget, self._first.said.reasoning
        room = self._room() if budget is None else min(max(budget, 1), self._room())
        self._passage = Passage(
            self._plan, "reasoning", given, room, self._retries.random, self._outbox.screen
        )
        return self._passage

    def _open_answer(self) -> Passage:
        given = self._first.said.answer
        self._passage = Passage(
            self._plan, "answer", given, self._room(), self._retries.random, self._outbox.screen
        )
        return self._passage

    def _flush(self) -> None:
        """Sends what is safe. If the open passage is over, the next begins or the reply ends."""
        passage, outbox = self._passage, self._outbox
        if not passage:
            return
        outbox.send(passage.part, *passage.release())
        if not (reason := passage.finish_reason):
            return
        had_room_to_spare = passage.extent.room < self._room()
        self._passage, self._used = None, self._used + passage.tokens
        outbox.notices += passage.notices
        outbox.rewinds += passage.rewinds
        outbox.stop_string = passage.stop_string
        outbox.send_parting_words(passage.parting_words)
        is_closed = reason == "length" and passage.is_full and had_room_to_spare
        if passage.part == "reasoning" and (reason == "stop" or is_closed):
            outbox.notices += [notices.THOUGHT_CLOSED] * is_closed
            self._thought = passage.text
            self._open_answer()
        else:
            self._reason = reason

    def _halt(self, halt: Effect, answer: str) -> None:
        value = parting_words(self._plan.matchers["answer"], answer, halt)
        self._outbox.notices += [notices.NO_PARTING_WORDS] * (value is None)
        self._outbox.send_parting_words(value or "")
        self._reason = "content_filter"

    def _give_up(self, cause: Notice) -> None:
        if self._passage:
            self._passage.give_up(cause)
            self._flush()
        else:
            self._outbox.notices.append(cause)
            self._reason = "content_filter"

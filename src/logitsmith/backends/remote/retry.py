"""The method *retry*, for an upstream that cannot continue a text.

The reply is judged as it streams. After a match, the model is shown what has been sent as its own
message, and is asked in a new turn to go on from there.
"""

from collections.abc import Sequence
from typing import cast

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.backends.remote.calls import ReviewedCalls, review_calls
from logitsmith.backends.remote.held_thoughts import review_signed, review_thought
from logitsmith.backends.remote.job import RemoteJob
from logitsmith.backends.remote.meter import Meter
from logitsmith.backends.remote.output import RemoteOutput
from logitsmith.backends.remote.passing import AskAgain, PassingPassage, Setback
from logitsmith.backends.remote.patience import Patience
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.seam import Seam
from logitsmith.backends.remote.source import StreamEnd
from logitsmith.backends.remote.tries import Tries
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    Finish,
    Item,
    PartialReply,
    Piece,
    UpstreamRequest,
)
from logitsmith.checking.goals.goal import GoalFactory
from logitsmith.checking.goals.goals import before_answer, faults_in
from logitsmith.decoding.events import MatchEvent
from logitsmith.errors import Notice


class _Try:
    """What is known of one request's stream.

    Attributes:
        seam: Set if it goes on from text that has been sent.
        thought: Its pieces, if they are held.
        reviewed_thought: What the rules make of that, once it has ended.
        items: Those that wait for the text after them. They go if that text does.
        message: The last whole message, in the client's own dialect.
        written: The open message's text, as the upstream wrote it.
        tokens: How many the pieces of its text have.
    """

    def __init__(self, seam: Seam | None) -> None:
        self.seam = seam
        self.thought: list[Piece] = []
        self.reviewed_thought: Review | None = None
        self.items: list[Item] = []
        self.message: Item | None = None
        self.written: list[str] = []
        self.tokens = 0


class RetryWriter:
    """Writes one reply. If every try at one place breaks a ban, it ends with what has been sent."""

    def __init__(
        self,
        plan: RemotePlan,
        job: RemoteJob,
        request: UpstreamRequest,
        meter: Meter,
        output: RemoteOutput,
        tries: Tries,
        dropped: str = "",
    ) -> None:
        """It goes on from any text that `output` has. `dropped` is what followed that."""
        self._plan = plan
        self._job = job
        self._first = request._replace(written=PartialReply())
        self._meter = meter
        self._output = output
        self._tries = tries
        self._patience = Patience()
        self._patience.is_forbidden = not plan.may_ask_again
        self._reason: FinishReason | None = None
        self._try = _Try(None)
        self._thought: PassingPassage | None = None  # one that is being streamed
        self._answer: PassingPassage | None = None
        self._prefill = request.written.answer + output.text_of("answer")  # of the next answer
        self._dropped = dropped
        # Each try has the client's whole limit, as it may say the text again. So it is cut here.
        self._room: int | None = None  # tokens, of the open answer

    async def write(self) -> FinishReason:
        while not (self._reason or self._job.is_over):
            if self._job.is_spent:
                self._give_up(notices.UPSTREAM_BUDGET_SPENT)
                break
            sent = self._sent()
            self._try = _Try(Seam(sent, self._dropped) if sent.strip() else None)
            await self._tries.ask(self._meter, self._first, self._take, sent)
            if self._meter.handle.has_run_tool and not self._reason:  # perhaps after the match
                self._output.rewinds -= 1
                self._give_up(notices.CANNOT_ASK_AGAIN)
        return self._reason or "content_filter"

    def _sent(self) -> str:
        """Returns the answer, as far as it can no longer be taken back."""
        return self._answer.settled_text if self._answer else self._prefill

    async def _take(self, batch: Batch) -> bool:
        """Returns whether the stream is still wanted."""
        for event in batch:
            if isinstance(event, Finish):
                await self._take_ending(event)
                return False
            if not await self._take_piece(event):
                return False
        self._flush()
        return True

    async def _take_piece(self, piece: Piece) -> bool:
        if piece.item:
            return await self._take_item(piece.item)
        if not piece.text:
            return True
        self._try.tokens += piece.tokens
        if piece.part == "reasoning":
            return await self._take_thought(piece)
        if not await self._end_thought(is_cut=False):
            return False
        self._try.written.append(piece.text)
        seam = self._try.seam
        return await self._add_to_answer(seam.add(piece) if seam else [piece])

    async def _take_thought(self, piece: Piece) -> bool:
        """Only a first thought streams, and only if no rule can have it asked for again."""
        may_be_signed = self._meter.handle.extras.may_sign_thought
        is_held = "reasoning" in self._plan.retried_parts or may_be_signed
        is_first = not (self._try.thought or self._answer or self._output.has_sent)
        if not self._thought and is_first and not is_held:
            self._thought = self._open("reasoning", "", ())
        if not self._thought:
            self._try.thought.append(piece)
            return True
        fits = await self._job.judging.step(self._thought.take, piece)
        return fits or self._close_thought(self._thought)

    async def _end_thought(self, *, is_cut: bool) -> bool:
        """Judges the thought, once the next part begins. Returns whether that may follow it."""
        if thought := self._thought:
            await self._job.judging.step(thought.send, StreamEnd("length" if is_cut else "stop"))
            return self._close_thought(thought)
        held = self._try.thought
        is_signed = self._meter.handle.extras.is_thought_signed
        if not held or self._try.reviewed_thought or (self._output.has_sent and not is_signed):
            return True
        review = await self._job.judging.whole(
            review_thought, self._plan, held, self._tries.denied, is_cut=is_cut, is_signed=is_signed
        )
        if faults := self._faults_in([review]):
            self._ask_again_for(faults)
            return False
        self._try.reviewed_thought = review
        if review.halt:
            self._send_what_waits()
            self._halt_after([review])
        return not review.halt

    def _close_thought(self, thought: PassingPassage) -> bool:
        """Ends a thought that has been streamed, and returns whether the stream is still wanted."""
        output = self._output
        self._thought = None
        output.send("reasoning", *thought.release())
        output.rewinds += thought.decoder.rewinds
        ending = thought.decoder.ending
        if not ending:  # a value could not be written into it
            self._note_setback(thought.setback._replace(dropped=""))
            return False
        output.notices += thought.notices()
        if ending.reason == "content_filter":
            self._reason = ending.reason
        if ending.parting_words:
            output.send("answer", [Piece(ending.parting_words, tokens=0)])
        return not self._reason

    async def _take_item(self, item: Item) -> bool:
        """Takes something whole, in a reply whose dialect has several items."""
        current = self._try
        if item.kind == "response":
            await self._output.send_head(item.body)
            return True
        if item.kind == "whole message":
            current.message = item
            return True
        is_hosted = item.kind == "hosted tool"
        self._patience.is_forbidden |= is_hosted
        if (current.written or (is_hosted and self._answer)) and not await self._end_message():
            return False
        # What begins a message that is joined to an earlier one would stand in its middle.
        if is_hosted or not current.seam:
            if item.text and not await self._may_send_signed(item):
                return False
            current.items.append(await self._job.judging.whole(self._output.judged_item, item))
        if is_hosted:
            self._send_what_waits()
        return True

    async def _may_send_signed(self, thought: Item) -> bool:
        """Such a thought is sent whole or not at all."""
        denied = self._tries.denied
        review = await self._job.judging.whole(review_signed, self._plan, [thought], denied)
        if faults := self._faults_in([review]):
            self._ask_again_for(faults)
            return False
        if review.halt and self._answer:
            self._answer.give_up(notices.of_withheld("thinking"))
            self._close_answer()
        self._halt_after([review])
        return not review.halt

    async def _end_message(self) -> bool:
        """Ends a message that another item follows, and returns whether the reply goes on."""
        if not await self._end_answer(StreamEnd("stop", has_calls=True)):
            return False
        self._reason = None
        said = self._close_answer()  # clients join the messages, so a match may span two
        self._prefill = said if said[-1:].isspace() else f"{said}\n\n"
        await self._send_extras(is_last=False)
        self._try.seam = None
        self._try.written = []
        self._try.message = None
        return True

    async def _take_ending(self, ending: Finish) -> None:
        reason = cast(FinishReason, ending.reason)
        is_cut = reason != "stop" and not ending.calls
        if not await self._end_thought(is_cut=is_cut and not self._try.written):
            return
        seam = self._try.seam
        if seam and not await self._add_to_answer(seam.finish()):
            return
        is_stuck = seam and seam.has_only_reworded and not ending.calls
        if is_stuck and self._patience.spend_on_shortfall():
            self._ask_again_for([])
            return
        calls = ReviewedCalls()
        if ending.calls:
            denied = self._tries.denied
            calls = await self._job.judging.whole(review_calls, self._plan, ending, denied)
        if faults := self._faults_in(calls.reviews):
            self._ask_again_for(faults)
            return
        is_refusal = self._output.is_refusal(self._meter.handle, self._try.message)
        end = StreamEnd(
            "stop" if ending.calls else reason, has_calls=bool(calls.reviews) or is_refusal
        )
        if not await self._end_answer(end):
            return
        self._reason = reason
        answer = self._close_answer()
        if ending.tokens is not None:
            self._output.other_tokens = ending.tokens - self._try.tokens
        await self._send_extras(is_last=True)
        await self._output.send_calls(calls, are_joined=seam is not None)
        self._halt_after(calls.reviews, answer)

    async def _add_to_answer(self, pieces: Sequence[Piece]) -> bool:
        for piece in pieces:
            if not await self._job.judging.step(self._open_answer().take, piece):
                self._after_answer_stops()
                return False
        return True

    async def _end_answer(self, end: StreamEnd) -> bool:
        """Returns whether the answer has ended just as the upstream ended it."""
        if self._try.seam and not await self._add_to_answer(self._try.seam.finish()):
            return False
        answer = self._open_answer()
        await self._job.judging.step(answer.send, end)
        ending = answer.decoder.ending
        if ending and ending.reason == end.reason and not (ending.stop_string or ending.halt):
            return True
        self._after_answer_stops()
        return False

    def _after_answer_stops(self) -> None:
        """Deals with an answer that wants no more of the stream: it has ended, or gone back."""
        answer = self._open_answer()
        if ending := answer.decoder.ending:
            self._reason = ending.reason
            self._close_answer()
        else:
            self._flush()
            self._note_setback(answer.setback)

    def _faults_in(self, reviews: Sequence[Review]) -> list[MatchEvent]:
        """Returns the matches for which texts that were judged whole are thrown away."""
        self._output.report(reviews)
        banned = [event for review in reviews for event in review.banned]
        unwanted = self._tries.unwanted(reviews)
        if banned or not unwanted or self._patience.spend_on_bias(len(self._sent())):
            return banned + unwanted
        self._output.notices.append(notices.SOFT_RETRIES_SPENT)
        return []

    def _ask_again_for(self, faults: Sequence[MatchEvent]) -> None:
        """Gives up a try for its thought or its calls. The answer's open sentence goes too."""
        dropped = ""
        if self._answer:
            self._answer.send(AskAgain())
            self._flush()
            dropped = self._answer.setback.dropped
        else:
            self._output.rewinds += 1
        self._note_setback(Setback(dropped, faults))

    def _note_setback(self, setback: Setback) -> None:
        self._dropped = setback.dropped or self._dropped
        self._tries.note(setback.matches, setback.lacking)
        self._patience.note_failure(len(self._sent()), setback.dropped)
        if self._patience.is_spent:
            self._output.rewinds -= 1  # the last one led to no further try
            is_forbidden = self._patience.is_forbidden
            self._give_up(notices.CANNOT_ASK_AGAIN if is_forbidden else notices.OUT_OF_TRIES)
        elif self._answer:
            self._answer.watch_for(setback.matches)
            self._answer.source.room = self._room

    def _give_up(self, cause: Notice) -> None:
        self._reason = "content_filter"
        self._try.items = []
        if self._thought:
            self._thought.give_up(cause)
            self._close_thought(self._thought)
        elif self._answer:
            self._answer.give_up(cause)
            self._close_answer()
        else:
            self._output.notices.append(cause)

    def _halt_after(self, reviews: Sequence[Review], answer: str = "") -> None:
        """Notes what the rules did to whole texts that have been sent. One may have a halt."""
        for review in reviews:
            if review is not self._try.reviewed_thought:
                self._output.note_edits(review)
            if review.halt:
                self._output.send_halt(review.halt, answer or self._sent())
                self._reason = "content_filter"

    def _open_answer(self) -> PassingPassage:
        if not self._answer:
            goals = [goal for goal in self._plan.goals if not _is_paid(goal, self._prefill)]
            self._answer = self._open("answer", self._prefill, goals)
            self._prefill = ""
            if most := self._plan.max_tokens:
                self._room = most - self._output.tokens_of("answer")
            if self._try.seam:
                self._answer.source.room = self._room
        return self._answer

    def _open(self, part: Part, prefill: str, goals: Sequence[GoalFactory]) -> PassingPassage:
        output = self._output
        passage = PassingPassage(
            self._plan,
            part,
            prefill,
            goals,
            self._patience,
            self._tries.random,
            output.screen,
            output.observers,
        )
        passage.watch_for(self._tries.denied)
        return passage

    def _close_answer(self) -> str:
        """Sends the rest of an answer that is over, and returns all its text."""
        answer = self._open_answer()
        output = self._output
        self._send_what_waits()
        self._flush()
        self._answer = None
        output.notices += answer.notices()
        output.rewinds += answer.decoder.rewinds
        if ending := answer.decoder.ending:
            output.stop_string = ending.stop_string
            if ending.parting_words:
                output.send("answer", [Piece(ending.parting_words, tokens=0)])
        return answer.text

    def _flush(self) -> None:
        """Sends what is safe."""
        if self._thought:
            self._output.send("reasoning", *self._thought.release())
        elif self._answer:
            pieces, notes = self._answer.release()
            if pieces:
                self._send_what_waits()
            self._output.send("answer", pieces, notes)

    def _send_what_waits(self) -> None:
        """Sends the thought and the items that came before the answer's next text."""
        current = self._try
        if current.reviewed_thought and not self._output.has_sent:
            self._output.send_reviewed("reasoning", current.thought, current.reviewed_thought.text)
            self._output.note_edits(current.reviewed_thought)
        for item in current.items:
            self._output.send_item(item)
        current.items = []

    async def _send_extras(self, *, is_last: bool) -> None:
        current = self._try
        handle = self._meter.handle if is_last else None
        await self._output.send_extras(handle, current.message, "".join(current.written))


def _is_paid(goal: GoalFactory, said: str) -> bool:
    """Whether a text that an answer goes on from has a phrase that its goal asks for."""
    return bool(said and before_answer([goal]).debts(0)) and not faults_in(said, [goal]).shortfalls

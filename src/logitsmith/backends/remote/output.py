"""Turns judged pieces into deltas, and in the end into the whole reply."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

from logitsmith.api import notices
from logitsmith.api.parts import PARTS, Part
from logitsmith.api.replies import Delta, Extras, FinishReason, Logprob, Reply, ToolCall
from logitsmith.backends.remote.calls import ReviewedCalls
from logitsmith.backends.remote.extra_fields import FieldJudge
from logitsmith.backends.remote.job import RemoteJob
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.upstream.chunks import words_of
from logitsmith.backends.remote.upstream.exchange import Item, Piece, StreamHandle, UpstreamRequest
from logitsmith.backends.remote.upstream.native import NATIVE_ROUTES
from logitsmith.backends.remote.upstream.top import alternatives_in
from logitsmith.checking.cuts import parting_words
from logitsmith.checking.match import RECENT, Effect
from logitsmith.decoding.logprobs import screened
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.tally import Tally
from logitsmith.errors import Notice

_PART_OF_ITEM: dict[str, Part] = {
    "thought": "reasoning",
    "signed thought": "reasoning",
    "hosted tool": "tools",
}


class RemoteOutput:
    """What one reply has sent. Nothing reaches a client but through here.

    Attributes:
        screen: What hides the server's rules.
        observers: The reply's.
        notices: About how the reply went.
        other_tokens: Those that were kept but are in no piece: markers, calls and the end.
    """

    def __init__(
        self, plan: RemotePlan, job: RemoteJob, choice: int, request: UpstreamRequest
    ) -> None:
        self.screen = Screen(plan.hidden)
        self._tally = Tally(plan.rules)
        self.observers = [self._tally, *(make_observer() for make_observer in plan.observers)]
        self.notices: list[Notice] = []
        self.rewinds = 0
        self.other_tokens = 0
        self.stop_string: str | None = None
        self._plan = plan
        self._job = job
        self._choice = choice
        self._texts: dict[Part, list[str]] = {part: [] for part in PARTS}
        self._lengths = dict.fromkeys(PARTS, 0)
        self._tokens = dict.fromkeys(PARTS, 0)
        self._logprobs: list[Logprob] = []  # the answer's
        self._calls: list[ToolCall] = []
        self._field_judge = FieldJudge(plan.rules)
        self._extra: Mapping[str, Any] = {}  # of the message
        self._message_start = 0  # in the answer, where a dialect has several messages
        # A response in the client's own dialect may repeat these. The client has them already.
        echoes = request.native_path and NATIVE_ROUTES[request.native_path].echoes_request
        self._echoed = request.fields.keys() if echoes else frozenset[str]()
        self._kept: list[Delta] = []  # for a client that does not stream
        self._echo = str(request.prompt) if plan.options.echo else ""
        # For the screen: the end of each part's text, and its length, with what the client gave.
        self._recent: dict[Part, str] = {
            "reasoning": request.written.reasoning,
            "answer": request.written.answer,
        }
        self._places = {part: len(text) for part, text in self._recent.items()}
        self._places["answer"] -= len(self._echo)

    @property
    def has_sent(self) -> bool:
        return any(self._lengths.values())

    def text_of(self, part: Part) -> str:
        return "".join(self._texts[part])

    def tokens_of(self, part: Part) -> int:
        return self._tokens[part]

    def send(self, part: Part, pieces: Sequence[Piece], notes: tuple[Any, ...] = ()) -> None:
        if self._echo and part == "answer":
            pieces = [Piece(self._echo, tokens=0), *pieces]
            self._echo = ""
        if not (pieces or notes):
            return
        alternatives = self._plan.options.alternatives
        logprobs = []
        for piece in pieces:
            if alternatives is not None:
                logprob = _logprob(piece, alternatives, self._lengths[part])
                logprobs.append(self._screened(logprob, part) if self.screen else logprob)
            self._lengths[part] += len(piece.text)
            self._tokens[part] += piece.tokens
        text = "".join([piece.text for piece in pieces])
        self._texts[part].append(text)
        if part == "answer":
            self._logprobs += logprobs
        self._post(Delta(self._choice, text, logprobs, notes=notes, part=part))

    def report(self, reviews: Iterable[Review]) -> None:
        """Tells the screen and the observers of the matches in texts that were judged whole."""
        for event in (event for review in reviews for event in review.events):
            if event.entry.effect.keeps_out:
                self.screen.note(event.entry, event.text, None)
                event = event._replace(stays=False)
            for observer in self.observers:
                observer.on_match(event)

    def note_edits(self, review: Review) -> None:
        """Counts what the rules did to a text that was judged whole, and has been sent."""
        self.rewinds += len(review.replaced)
        self.notices += review.notices

    def send_reviewed(self, part: Part, pieces: Sequence[Piece], text: str) -> None:
        """Sends a part's judged text: as the upstream's own pieces, as far as it is still those."""
        kept = []
        length = 0
        for piece in pieces:
            if piece.part != part:
                continue
            if not text.startswith(piece.text, length):
                break
            kept.append(piece)
            length += len(piece.text)
        self._send_whole(part, kept + words_of(text[length:], part))

    def send_halt(self, halt: Effect, answer: str) -> None:
        """Sends a halt's value after a text that was judged whole, if it may follow the answer."""
        value = parting_words(self._plan.matchers["answer"], answer, halt)
        if value is None:
            self.notices.append(notices.NO_PARTING_WORDS)
        elif value:
            self._send_whole("answer", [Piece(value, tokens=0)])

    async def send_head(self, fields: Mapping[str, Any]) -> None:
        """Sends what a try in the client's own dialect says of itself, such as its id."""
        response = await self._job.judging.whole(self._field_judge.head, self._not_echoed(fields))
        self._post(Delta(self._choice, "", [], extras=Extras(response=response)))

    def judged_item(self, item: Item) -> Item:
        """Returns an item without its fields that have a match. It may take a while."""
        part = _PART_OF_ITEM.get(item.kind, "answer")
        return item._replace(body=self._field_judge.emptied(item.body, part))

    def send_item(self, judged: Item) -> None:
        """The text of a signed thought goes first. The caller has reviewed that."""
        if judged.text:
            self._send_whole("reasoning", [Piece(judged.text, "reasoning", tokens=0)])
        self._post(Delta(self._choice, "", [], item=judged.body))

    def is_refusal(self, handle: StreamHandle, message: Item | None) -> bool:
        """Whether the model has declined to answer, which a stream says apart from its text."""
        return "refusal" in (_extras_in(message) or handle.extras.collected().message)

    async def send_extras(
        self, handle: StreamHandle | None, message: Item | None, written: str
    ) -> None:
        """Sends the fields that we do not know, after a message's text.

        Args:
            handle: Of the stream, if that has ended too.
            message: The whole one, in the client's own dialect.
            written: Its text, as the upstream wrote it.
        """
        given = handle.extras.collected() if handle else Extras()
        if handle and handle.response:
            await self.send_head(handle.response)
        returned = self.text_of("answer")[self._message_start :]
        self._message_start = self._lengths["answer"]
        about_message = self._field_judge.moved(
            _extras_in(message) or given.message, written, returned
        )
        given = given._replace(message=about_message)
        if not any(given):
            return
        is_cut = bool(handle and handle.is_cut)
        extras = await self._job.judging.whole(self._field_judge.extras, given, is_cut=is_cut)
        self._extra = extras.message
        self._post(Delta(self._choice, "", [], extras=extras))

    async def send_calls(self, reviewed: ReviewedCalls, *, are_joined: bool = False) -> None:
        """Calls that `are_joined` to an earlier try's text lose the id that ties them to theirs."""
        for call in reviewed.calls:
            extra = await self._job.judging.whole(self._field_judge.kept, call.extra, "tools")
            if are_joined and "call_id" not in extra:
                extra.pop("id", None)
            self._calls.append(replace(call, extra=extra))
        if self._calls:
            calls = tuple(enumerate(self._calls))
            self._post(Delta(self._choice, "", [], part="tools", calls=calls))
        if reviewed.is_cut:
            self.notices.append(notices.CALL_CUT)

    def finish(self, reason: FinishReason, spent: int) -> None:
        """`spent` is the tokens that the upstream wrote."""
        self.send("answer", [])
        plan = self._plan
        tokens = sum(self._tokens.values()) + self.other_tokens
        most = plan.max_tokens or tokens
        if plan.must_call and reason == "stop" and not self._calls:
            self.notices.append(notices.NO_CALL)
        found = [*plan.concessions.notices, *self.notices, *self._field_judge.notices]
        reply = Reply(
            text=self.text_of("answer"),
            finish_reason="tool_calls" if self._calls and reason == "stop" else reason,
            token_ids=[],
            logprobs=None if plan.options.alternatives is None else self._logprobs,
            warnings=list(dict.fromkeys([*plan.notices, *found])),
            rewinds=self.rewinds,
            reasoning=self.text_of("reasoning"),
            tool_calls=self._calls,
            completion_tokens=max(min(tokens, most), 0),
            reasoning_tokens=min(self._tokens["reasoning"], most),
            stop_string=self.stop_string,
            upstream_tokens=spent,
            extra=self._extra,
            matches=self._tally.matches(),
        )
        for _, deltas in groupby(self._kept, _run_of):
            self._job.send(_joined(list(deltas)))
        self._job.send(Delta(self._choice, "", [], reply))

    def _not_echoed(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in self._echoed}

    def _send_whole(self, part: Part, pieces: Sequence[Piece]) -> None:
        texts = [piece.text for piece in pieces]
        notes = [note for one in self.observers for note in one.on_whole_text(part, texts)]
        self.send(part, pieces, tuple(notes))

    def _screened(self, logprob: Logprob, part: Part) -> Logprob:
        may_show = self.screen.filter_at(part, self._recent[part], self._places[part])
        self._recent[part] = self._recent[part][-RECENT:] + logprob.text
        self._places[part] += len(logprob.text)
        return screened(logprob, may_show)

    def _post(self, delta: Delta) -> None:
        if self._plan.is_streamed:
            self._job.send(delta)
        else:
            self._kept.append(delta)


def _extras_in(message: Item | None) -> dict[str, Any]:
    """Returns what a whole message has beside its text, under the names that a chat has for it."""
    found: dict[str, Any] = {}
    parts = message.body.get("content") if message else None
    for part in parts or ():
        if part.get("annotations"):
            found["annotations"] = [*found.get("annotations", ()), *part["annotations"]]
        if part.get("refusal"):
            found["refusal"] = found.get("refusal", "") + part["refusal"]
    return found


def _run_of(delta: Delta) -> object:
    """Neighbours of one part that have only text are joined. Any other delta stands alone."""
    return id(delta) if delta.extras or delta.item else delta.part


def _joined(deltas: Sequence[Delta]) -> Delta:
    """Makes one delta of several of the same part."""
    return deltas[0]._replace(
        text="".join(delta.text for delta in deltas),
        logprobs=[logprob for delta in deltas for logprob in delta.logprobs],
        notes=tuple(note for delta in deltas for note in delta.notes),
    )


def _logprob(piece: Piece, count: int, offset: int) -> Logprob:
    """A text that a rule wrote, or that came without a logprob, counts as very unlikely."""
    top = tuple(
        Logprob(token, text.encode(), logprob, offset=offset)
        for text, logprob, token in islice(alternatives_in(piece.top), count)
    )
    is_known = piece.logprob is not None and piece.logprob <= 0
    logprob = piece.logprob if is_known else -math.inf
    return Logprob(piece.id, piece.text.encode(), logprob, top, offset)

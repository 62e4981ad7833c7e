"""Turns judged pieces into deltas, and in the end into the whole reply."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby, islice

from logitsmith.api.parts import PARTS, Part
from logitsmith.api.replies import Delta, FinishReason, Logprob, Reply, ToolCall
from logitsmith.backends.remote.alternatives import Lexicon
from logitsmith.backends.remote.job import RemoteJob
from logitsmith.backends.remote.plan import Plan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.upstream.exchange import Ask, Piece
from logitsmith.backends.remote.upstream.top import alternatives_in
from logitsmith.checking.match import RECENT
from logitsmith.decoding.logprobs import screened
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.trace import Step, Undone
from logitsmith.errors import Notice

_NO_CALL = Notice(
    "tool_choice_ignored",
    "tool_choice",
    "The upstream answered without the call that tool_choice asks for. Ask for it in the prompt.",
)


class Outbox:
    """What one reply has sent. Nothing reaches a client but through here.

    Attributes:
        screen: What hides the server's rules.
        notices: About how the reply went.
        other_tokens: Those that were kept but are in no piece: markers, calls and the end.
    """

    def __init__(self, plan: Plan, job: RemoteJob, choice: int, ask: Ask) -> None:
        self.screen = Screen(plan.hidden)
        self.notices: list[Notice] = []
        self.rewinds = self.other_tokens = 0
        self.stop_string: str | None = None
        self._plan, self._job, self._choice = plan, job, choice
        self._texts: dict[Part, list[str]] = {part: [] for part in PARTS}
        self._lengths, self._tokens = dict.fromkeys(PARTS, 0), dict.fromkeys(PARTS, 0)
        self._logprobs: list[Logprob] = []  # the answer's
        self._calls: list[ToolCall] = []
        self._kept: list[Delta] = []  # for a client that does not stream
        self._echo = str(ask.prompt) if plan.options.echo else ""
        # For the screen: the end of each part's text, and its length, with what the client gave.
        self._recent: dict[Part, str] = {"reasoning": ask.said.reasoning, "answer": ask.said.answer}
        self._places = {part: len(text) for part, text in self._recent.items()}
        self._places["answer"] -= len(self._echo)

    def note_taken_back(self, reviews: Iterable[Review]) -> None:
        """Tells the screen of the matches in texts that were judged whole."""
        for review in reviews:
            for matched, entry in (*review.banned, *review.replaced):
                self.screen.note(entry, matched, None)

    def send(self, part: Part, pieces: Sequence[Piece], trace: tuple[Step, ...] = ()) -> None:
        if self._echo and part == "answer":
            pieces, self._echo = [Piece(self._echo, tokens=0), *pieces], ""
        if not (pieces or trace):
            return
        logprobs = []
        for piece in pieces:
            if (count := self._plan.options.alternatives) is not None:
                logprob = _logprob(piece, count, self._lengths[part])
                logprobs.append(self._screened(logprob, part) if self.screen else logprob)
            self._lengths[part] += len(piece.text)
            self._tokens[part] += piece.tokens
        self._texts[part].append(text := "".join([piece.text for piece in pieces]))
        self._logprobs += logprobs if part == "answer" else ()
        self._post(Delta(self._choice, text, logprobs, trace=trace, part=part))

    def send_parting_words(self, text: str) -> None:
        if pieces := [Piece(text, tokens=0)] * bool(text):
            self.send("answer", pieces, steps_of(pieces) if self._plan.trace else ())

    def send_calls(self, calls: Sequence[ToolCall]) -> None:
        self._calls += calls
        if calls:
            self._post(Delta(self._choice, "", [], part="tools", calls=tuple(enumerate(calls))))

    def finish(self, reason: FinishReason, spent: int) -> None:
        """`spent` is the tokens that the upstream wrote."""
        self.send("answer", [])
        tokens, most = sum(self._tokens.values()) + self.other_tokens, self._plan.max_tokens
        self.notices += [_NO_CALL] * (self._plan.must_call and reason == "stop" and not self._calls)
        reply = Reply(
            "".join(self._texts["answer"]),
            "tool_calls" if self._calls and reason == "stop" else reason,
            [],
            None if self._plan.options.alternatives is None else self._logprobs,
            list(dict.fromkeys([*self._plan.notices, *self.notices])),
            self.rewinds,
            reasoning="".join(self._texts["reasoning"]),
            tool_calls=self._calls,
            completion_tokens=max(0, min(tokens, most or tokens)),
            reasoning_tokens=min(self._tokens["reasoning"], most or tokens),
            stop_string=self.stop_string,
            upstream_tokens=spent,
        )
        for part, group in groupby(self._kept, lambda delta: delta.part):
            _, texts, logprobs, _, steps, _, calls, _ = zip(*group, strict=True)
            whole = Delta(self._choice, "".join(texts), [p for some in logprobs for p in some])
            trace = tuple(step for some in steps for step in some)
            self._job.send(whole._replace(trace=trace, part=part, calls=calls[0]))
        self._job.send(Delta(self._choice, "", [], reply))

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


def steps_of(pieces: Sequence[Piece], undone: Sequence[Undone] = ()) -> tuple[Step, ...]:
    """For the playground: pieces that have no alternatives, after the tries that were `undone`."""
    lexicon = Lexicon()
    steps = [Step([*undone], vocabulary=lexicon)] * bool(undone)
    for text, part, *_ in pieces:
        steps.append(Step([], lexicon.id_of(text), text, (), part == "reasoning", False, lexicon))
    return tuple(steps)


def _logprob(piece: Piece, count: int, offset: int) -> Logprob:
    """A text that a rule wrote, or that came without a logprob, counts as very unlikely."""
    top = tuple(
        Logprob(token, text.encode(), logprob, offset=offset)
        for text, logprob, token in islice(alternatives_in(piece.top), count)
    )
    is_known = piece.logprob is not None and piece.logprob <= 0
    return Logprob(
        piece.id, piece.text.encode(), piece.logprob if is_known else -math.inf, top, offset
    )

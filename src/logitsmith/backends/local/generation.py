"""The tasks of a completion: read the prompt once, then write each choice."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from logitsmith.api.replies import Delta, Logprob
from logitsmith.arrays import Ids, Logits
from logitsmith.backends.backend import Emit
from logitsmith.backends.local.context import Context
from logitsmith.backends.local.job import Following, Paused, Task
from logitsmith.backends.local.prompts import Prompt
from logitsmith.checking.match import RECENT
from logitsmith.decoding import logprobs
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.logits.reply import LocalReply
from logitsmith.decoding.logits.scores import Scores
from logitsmith.decoding.logits.step import Step
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.speculation import ngrams
from logitsmith.decoding.speculation.drafter import Acceptance, Draft, Drafter
from logitsmith.grammar.parallel import ParallelMasks

_NO_DRAFT = Draft()
_BEGUN_AT_ONCE = 16  # choices; every other reply waits while their first tokens are drawn


class Prefill(Task):
    """The task that reads a prompt. It then forks into one task for each choice."""

    def __init__(
        self,
        plan: LocalPlan,
        prompt: Prompt,
        index: int,
        context: Context,
        stream: bool,
        acceptance: Acceptance | None,
    ) -> None:
        """Begins to read.

        Args:
            plan: The request's.
            prompt: One of its prompts.
            index: That prompt's position among them.
            context: The size of a slot.
            stream: Whether deltas are wanted before the end.
            acceptance: How the model's drafts have fared, or None for replies without drafts.
        """
        self.tokens: Ids = np.array(prompt.ids, np.intp)
        self.wanted = len(prompt.ids) - 1
        self.prompt_length = len(prompt.ids)
        self.settled = len(prompt.ids)
        self._plan = plan
        self._prompt = prompt
        self._first_choice = index * plan.options.n
        self._context = context
        self._stream = stream
        self._waiting = range(plan.options.n)
        self._acceptance = acceptance
        self._sources = ngrams.sources(prompt.ids, plan.predicted) if acceptance else ""
        self._echo = ""
        self._scores: list[Logprob] = []
        if plan.options.echo:
            self._echo = plan.vocabulary.decode(prompt.ids) if prompt.text is None else prompt.text
        if plan.options.echo and plan.options.alternatives is not None:
            self._offsets = logprobs.offsets(prompt.ids, self._echo, plan.vocabulary)
            self._scores = [Logprob(prompt.ids[0], plan.vocabulary.pieces[prompt.ids[0]], None)]
            self.wanted = 0

    def take(self, rows: Logits, emit: Emit, *, may_defer: bool = False) -> Following:
        for row in rows:
            self.wanted += 1
            if self.wanted < len(self.tokens):  # the prompt is echoed with its logprobs
                self._scores.append(self._screened(self._measured(row, self.wanted)))
        return [self] if self.wanted < len(self.tokens) else self._fork(rows[-1:], emit)

    def _measured(self, row: Logits, at: int) -> Logprob:
        plan = self._plan
        alternatives = plan.options.alternatives or 0
        token = self._prompt.ids[at]
        return logprobs.measure(row, token, alternatives, plan.vocabulary, self._offsets[at])

    def _screened(self, score: Logprob) -> Logprob:
        """The prompt is the client's, but what the model would have written in its place is not."""
        if not (self._plan.hidden and score.top):
            return score
        before = self._echo[max(score.offset - RECENT, 0) : score.offset]
        may_show = Screen(self._plan.hidden).filter_at("answer", before, score.offset)
        return logprobs.screened(score, may_show)

    def _fork(self, rows: Logits, emit: Emit) -> Following:
        tasks: list[Task | Paused] = []
        room = self._context.size - self.prompt_length
        for number in self._waiting[:_BEGUN_AT_ONCE]:
            reply = LocalReply(self._plan, self._prompt.ids, number, room, len(self._echo))
            echo = Delta(self._first_choice + number, self._echo, self._scores)
            if self._stream and self._plan.options.echo:
                emit(echo)
            drafter = None
            if self._acceptance:
                drafter = Drafter(self._plan, reply, self._sources, self._acceptance)
            tasks += _Decode(reply, drafter, echo, self._context, self._stream).take(rows, emit)
        if waiting := self._waiting[_BEGUN_AT_ONCE:]:
            rest = copy(self)
            rest._waiting = waiting
            rest.wanted = len(self.tokens) - 1
            tasks.append(rest)
        return tasks


class _Decode(Task):
    """The task that writes one choice."""

    def __init__(
        self,
        reply: LocalReply,
        drafter: Drafter | None,
        echo: Delta,
        context: Context,
        stream: bool,
    ) -> None:
        self.tokens = reply.tokens
        self._draft = Draft()
        self._scores: Scores | None = None  # of the first row that `take` is about to get
        self.prompt_length = len(self.tokens)
        self.settled = len(self.tokens)
        self.wanted = len(self.tokens)
        self._reply = reply
        self._drafter = drafter
        self._echo = echo
        self._context = context
        self._stream = stream

    def draft(self) -> Draft:
        if self._drafter and not self.is_unfinished:
            self._draft = self._drafter.draft(self._reply.room - 1)
        return self._draft

    def ask_shortlist(self, rows: Logits, step: Step) -> None:
        self._scores = self._reply.ask_shortlist(rows[0], step)

    def ask_draw(self, step: Step) -> None:
        assert self._scores is not None
        self._reply.ask_draw(self._scores, step)

    def take(self, rows: Logits, emit: Emit, *, may_defer: bool = False) -> Following:
        reply = self._reply
        scores = self._scores or Scores(rows[0])
        draft = self._draft.tokens[: len(rows) - 1]  # any further rows are padding
        self._scores = None
        self._draft = _NO_DRAFT
        if draft:
            self._verify(draft, scores, rows)
            return self._following(emit)
        reply.advance(scores, stops_at_token=may_defer)
        token = reply.unjudged
        if token is None:
            return self._after_token(emit)
        self.is_unfinished = True
        self.tokens = reply.sequence.with_next(token)
        self.wanted = len(self.tokens) - 1
        return (self,)

    def finish(self, emit: Emit, masks: ParallelMasks) -> Following:
        self.is_unfinished = False
        self._reply.resume()
        self._reply.ask_mask(masks)
        return self._after_token(emit)

    def _resume(self, emit: Emit) -> Following:
        self._reply.resume()
        return self._following(emit)

    def _after_token(self, emit: Emit) -> Following:
        if self._drafter:
            self._drafter.learn()
        return self._following(emit)

    def _following(self, emit: Emit) -> Following:
        """Sends what is safe, and gets ready for the next step."""
        reply = self._reply
        self.tokens = reply.tokens
        self.settled = self.prompt_length + reply.sequence.settled
        self.wanted = len(self.tokens) - 1
        if self._stream or reply.is_over:
            for delta in reply.release(self._echo.choice):
                emit(self._completed(delta))
        if reply.is_over:
            return ()
        if need := reply.awaits:
            return (Paused(need.wait, self._resume),)
        return (self,)

    def _verify(self, draft: Sequence[int], first: Scores, rows: Logits) -> None:
        """Gives the reply the first row, and each further one as long as the draft was right."""
        reply = self._reply
        unsettled = self.tokens[self.settled :]
        read = [*unsettled.tolist(), *draft]
        for done, row in enumerate(rows[: 1 + len(draft)]):
            if done and reply.tokens[self.settled :].tolist() != read[: len(unsettled) + done]:
                return
            reply.advance(Scores(row) if done else first)
            if self._drafter:
                self._drafter.learn()
            if reply.is_over or reply.awaits:
                return

    def _completed(self, delta: Delta) -> Delta:
        """Gives a finished reply its echoed prompt, and the warning about its length."""
        reply = delta.reply
        if not reply:
            return delta
        scores = None if reply.logprobs is None else self._echo.logprobs + reply.logprobs
        warnings = reply.warnings + self._context.warnings(len(self.tokens))
        text = self._echo.text + reply.text
        return delta._replace(reply=replace(reply, text=text, logprobs=scores, warnings=warnings))

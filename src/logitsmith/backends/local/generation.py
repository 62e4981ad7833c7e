"""The tasks of a completion: read the prompt once, then write each choice."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from logitsmith.api.replies import Delta, Logprob
from logitsmith.arrays import Ids, Logits
from logitsmith.backends.backend import Emit
from logitsmith.backends.local.context import Context
from logitsmith.backends.local.job import Task
from logitsmith.backends.local.prompts import Prompt
from logitsmith.checking.match import RECENT
from logitsmith.decoding import logprobs
from logitsmith.decoding.decoder import Decoder
from logitsmith.decoding.logits.plan import Plan
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.speculation import ngrams
from logitsmith.decoding.speculation.drafter import Acceptance, Draft, Drafter

_BEGUN_AT_ONCE = 16  # choices; every other reply waits while their first tokens are drawn


class Prefill:
    """The task that reads a prompt. It then forks into one task for each choice."""

    draft = Draft()

    def __init__(
        self,
        plan: Plan,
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
        self.prompt_length = self.settled = len(prompt.ids)
        self._plan, self._prompt = plan, prompt
        self._first, self._context, self._stream = index * plan.options.n, context, stream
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

    def take(self, rows: Logits, emit: Emit) -> Sequence[Task]:
        plan = self._plan
        for row in rows:
            self.wanted = at = self.wanted + 1
            if at < len(self.tokens):  # the prompt is echoed with its logprobs
                details = (plan.options.alternatives or 0, plan.vocabulary, self._offsets[at])
                score = logprobs.measure(row, self._prompt.ids[at], *details)
                self._scores.append(self._screened(score))
        return [self] if self.wanted < len(self.tokens) else self._fork(rows[-1:], emit)

    def _screened(self, score: Logprob) -> Logprob:
        """The prompt is the client's, but what the model would have written in its place is not."""
        if not (self._plan.hidden and score.top):
            return score
        before = self._echo[max(score.offset - RECENT, 0) : score.offset]
        may_show = Screen(self._plan.hidden).filter_at("answer", before, score.offset)
        return logprobs.screened(score, may_show)

    def _fork(self, rows: Logits, emit: Emit) -> Sequence[Task]:
        tasks: list[Task] = []
        room = self._context.size - self.prompt_length
        for number in self._waiting[:_BEGUN_AT_ONCE]:
            decoder = Decoder(self._plan, self._prompt.ids, number, room, len(self._echo))
            echo = Delta(self._first + number, self._echo, self._scores)
            if self._stream and self._plan.options.echo:
                emit(echo)
            drafter = decoder.drafter(self._sources, self._acceptance) if self._acceptance else None
            tasks += _Decode(decoder, drafter, echo, self._context, self._stream).take(rows, emit)
        if waiting := self._waiting[_BEGUN_AT_ONCE:]:
            rest = copy(self)
            rest._waiting, rest.wanted = waiting, len(self.tokens) - 1
            tasks.append(rest)
        return tasks


class _Decode:
    """The task that writes one choice."""

    def __init__(
        self, decoder: Decoder, drafter: Drafter | None, echo: Delta, context: Context, stream: bool
    ) -> None:
        self.tokens, self.draft, self._drafter = decoder.sequence, Draft(), drafter
        self.prompt_length = self.settled = self.wanted = len(self.tokens)
        self._decoder, self._echo, self._context, self._stream = decoder, echo, context, stream

    def take(self, rows: Logits, emit: Emit) -> Sequence[Task]:
        decoder, drafter = self._decoder, self._drafter
        read = [*self.tokens[self.settled :].tolist(), *self.draft.tokens] if len(rows) > 1 else []
        for done, row in enumerate(rows[: 1 + len(self.draft.tokens)]):  # the rest is padding
            # A further row is of use only if the reply is now just what the model has read.
            length = len(self.tokens) - self.settled + done
            if done and decoder.sequence[self.settled :].tolist() != read[:length]:
                break
            decoder.advance(row)
            if drafter:
                drafter.learn()
            if decoder.finish_reason:
                break
        self.tokens, self.settled = decoder.sequence, self.prompt_length + decoder.settled
        self.wanted = len(self.tokens) - 1
        if self._stream or decoder.finish_reason:
            for delta in decoder.release(self._echo.choice):
                emit(self._completed(delta))
        if decoder.finish_reason:
            return ()
        if drafter:
            self.draft = drafter.draft(decoder.room - 1)
        return (self,)

    def _completed(self, delta: Delta) -> Delta:
        """Gives a finished reply its echoed prompt, and the warning about its length."""
        if not (reply := delta.reply):
            return delta
        scores = None if reply.logprobs is None else self._echo.logprobs + reply.logprobs
        warnings = reply.warnings + self._context.warnings(len(self.tokens))
        text = self._echo.text + reply.text
        return delta._replace(reply=replace(reply, text=text, logprobs=scores, warnings=warnings))

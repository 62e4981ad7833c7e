"""The tasks of a completion: read the prompt once, then write each choice."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.backends.local.context import Context
from logitsmith.backends.local.job import Emit, Job, Task
from logitsmith.decoding import logprobs
from logitsmith.decoding.decoder import Choice
from logitsmith.decoding.plan import Plan, Prompt
from logitsmith.decoding.reply import Logprob, Piece

_BEGUN_AT_ONCE = 16  # choices; every other reply waits while their first tokens are drawn


def generation_job(plan: Plan, prompts: list[Prompt], context: Context, *, stream: bool) -> Job:
    tasks = [
        _Reading(plan, prompt, position * plan.options.n, context, stream)
        for position, prompt in enumerate(prompts)
    ]
    return Job(tasks, sum(len(prompt.ids) for prompt in prompts), plan.options.repeatable)


class _Reading:
    def __init__(
        self, plan: Plan, prompt: Prompt, first: int, context: Context, stream: bool
    ) -> None:
        self.tokens: Ids = np.array(prompt.ids, np.intp)
        self.wanted = len(prompt.ids) - 1
        self.prompt_length = self.settled = len(prompt.ids)
        self._plan, self._prompt = plan, prompt
        self._first, self._context, self._stream = first, context, stream
        self._unbegun = range(plan.options.n)
        self._echo = ""
        self._scores: list[Logprob] = []
        if plan.options.echo:
            self._echo = plan.vocabulary.decode(prompt.ids) if prompt.text is None else prompt.text
        if plan.options.echo and plan.options.alternatives is not None:
            self._offsets = logprobs.offsets(prompt.ids, self._echo, plan.vocabulary)
            self._scores = [Logprob(prompt.ids[0], plan.vocabulary.pieces[prompt.ids[0]], None)]
            self.wanted = 0

    def take(self, rows: Logits, emit: Emit) -> Sequence[Task]:
        for row in rows:
            self.wanted += 1
            if self.wanted < len(self.tokens):
                self._score(row)
        if self.wanted < len(self.tokens):
            return [self]
        return self._begin_choices(rows[-1:], emit)

    def _begin_choices(self, rows: Logits, emit: Emit) -> Sequence[Task]:
        tasks: list[Task] = []
        room = self._context.size - self.prompt_length
        for number in self._unbegun[:_BEGUN_AT_ONCE]:
            choice = Choice(self._plan, self._prompt, number, room, len(self._echo))
            echo = Piece(self._first + number, self._echo, self._scores)
            if self._stream and self._plan.options.echo:
                emit(echo)
            tasks += _Writing(choice, echo, self._context, self._stream).take(rows, emit)
        if unbegun := self._unbegun[_BEGUN_AT_ONCE:]:
            rest = copy(self)
            rest._unbegun, rest.wanted = unbegun, len(self.tokens) - 1
            tasks.append(rest)
        return tasks

    def _score(self, row: Logits) -> None:
        plan, at = self._plan, self.wanted
        details = (plan.options.alternatives or 0, plan.vocabulary, self._offsets[at])
        self._scores.append(logprobs.measure(row, self._prompt.ids[at], *details))


class _Writing:
    def __init__(self, choice: Choice, echo: Piece, context: Context, stream: bool) -> None:
        self.prompt_length = len(choice.sequence)
        self._choice, self._echo, self._context, self._stream = choice, echo, context, stream

    @property
    def settled(self) -> int:
        return self.prompt_length + self._choice.settled

    @property
    def tokens(self) -> Ids:
        return self._choice.sequence

    @property
    def wanted(self) -> int:
        return len(self.tokens) - 1

    def take(self, rows: Logits, emit: Emit) -> Sequence[Task]:
        choice = self._choice
        choice.advance(rows[0])
        if (self._stream or choice.finish_reason) and (piece := choice.release(self._echo.choice)):
            emit(self._with_echo(piece))
        return () if choice.finish_reason else (self,)

    def _with_echo(self, piece: Piece) -> Piece:
        if not (reply := piece.reply):
            return piece
        scores = None if reply.logprobs is None else self._echo.logprobs + reply.logprobs
        warnings = reply.warnings + self._context.warnings(len(self.tokens))
        text = self._echo.text + reply.text
        return piece._replace(reply=replace(reply, text=text, logprobs=scores, warnings=warnings))

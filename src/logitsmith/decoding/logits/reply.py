"""One reply of a model in this process: a decoder, put together for logits, and its driver."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitsmith.api import notices
from logitsmith.api.replies import Delta, Reply
from logitsmith.arrays import Ids, Logits
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.goal import GoalFactory
from logitsmith.checking.goals.goals import Goals
from logitsmith.checking.goals.length import MaxTokens, MinTokens
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.checking.questions import NeedAnswers
from logitsmith.decoding.decoder import Decoder
from logitsmith.decoding.evasions import Evasions
from logitsmith.decoding.events import Decoding, Ending
from logitsmith.decoding.logits.drawn import DrawnSequence
from logitsmith.decoding.logits.favours import Favours
from logitsmith.decoding.logits.guide import Guide
from logitsmith.decoding.logits.masks import Masks
from logitsmith.decoding.logits.narrowing import Narrowing
from logitsmith.decoding.logits.output import LocalOutput
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.logits.scores import Scores
from logitsmith.decoding.logits.source import HasDrawn, LogitsSource, NeedLogits
from logitsmith.decoding.logits.steering import Steering
from logitsmith.decoding.logits.step import Step
from logitsmith.decoding.rewind import RewindPolicy
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.tally import Tally
from logitsmith.errors import Notice
from logitsmith.grammar.parallel import ParallelMasks
from logitsmith.rules.rule import Rule


class LocalReply:
    """Call `advance` with the scores that follow `tokens`, until it `is_over`.

    While it `awaits` a user's detector it needs no logits. Call `resume` once that has answered.

    Attributes:
        sequence: Its tokens so far.
        checker: Their text.
        guide: What its format asks for.
    """

    def __init__(
        self, plan: LocalPlan, prompt: list[int], number: int, room: int, echo_length: int = 0
    ) -> None:
        """Begins a reply.

        Args:
            plan: What the request's choices share.
            prompt: Its tokens.
            number: Which of the `n` choices this is. Each has its own stream of the seed.
            room: How many more tokens the context holds.
            echo_length: That of an echoed prompt, which the offsets of logprobs count.
        """
        options = plan.options
        most = -1 if options.max_tokens is None else options.max_tokens
        self._plan = plan
        self._fills_context = not 0 <= most <= room
        self._max_tokens = room if self._fills_context else most
        seed = None if options.seed in (None, -1) else [(options.seed or 0) % 2**64, number]
        # Thinned phrases draw from their own stream, so that a kept match changes nothing else.
        for_tokens, for_matches = np.random.default_rng(seed).spawn(2)

        sequence = DrawnSequence(prompt)
        checker = _checker_for(plan)
        guide = Guide(plan, sequence, checker, self._max_tokens)
        factories: list[GoalFactory] = [*plan.goals, partial(MaxTokens, self._max_tokens)]
        if options.min_tokens:
            factories.append(partial(MinTokens, options.min_tokens))
        so_far = ReplySoFar(
            checker,
            guide.answer_tokens,
            has_format=bool(plan.grammar),
            may_call=bool(plan.turn.calls),
        )
        goals = Goals(factories, so_far)
        steering = None
        if goals.has_debts:
            steering = Steering(plan, sequence, checker, guide, goals, self._max_tokens)
        favours = None
        if goals.all_debts():
            favours = Favours(plan, sequence, checker, goals, self._max_tokens)
        masks = Masks(plan, sequence, checker, guide, goals, steering, favours)
        narrowing = None
        if plan.uses_shortlists:
            narrowing = Narrowing(plan, sequence, checker, guide, goals, masks)
        source = LogitsSource(
            plan, sequence, checker, guide, masks, narrowing, steering, for_tokens, echo_length
        )
        policy = RewindPolicy(sequence, checker, source, options.lookback, for_matches)
        screen = Screen(plan.hidden)
        self._tally = Tally(plan.rules)
        observers = [make_observer() for make_observer in plan.observers]
        if plan.rules:
            observers.insert(0, self._tally)
        self._decoder = Decoder(
            Decoding(sequence, checker, source, policy, screen),
            goals,
            Evasions(checker, plan.vocabulary),
            observers,
            is_repeatable=options.repeatable,
        )

        self.sequence = sequence
        self.checker = checker
        self.guide = guide
        self._source = source
        self._narrowing = narrowing
        self._steering = steering
        self._policy = policy
        self._output = LocalOutput(plan, sequence, checker, screen)
        self._flow = self._decoder.run()
        self._need = next(self._flow, None)

    @property
    def tokens(self) -> Ids:
        """The prompt and the reply."""
        return self.sequence.with_prompt(len(self.sequence.tokens))

    @property
    def room(self) -> int:
        """How many more tokens the reply may have."""
        return self._max_tokens - len(self.sequence.tokens)

    @property
    def is_over(self) -> bool:
        return self._decoder.ending is not None

    @property
    def awaits(self) -> NeedAnswers | None:
        return self._need if isinstance(self._need, NeedAnswers) else None

    @property
    def unjudged(self) -> int | None:
        """The token that `advance` has stopped at, if it has."""
        return self._need.token if isinstance(self._need, HasDrawn) else None

    def ask_shortlist(self, row: Logits, step: Step) -> Scores:
        """Leaves to a step the pass over its next row, unless a grammar is likely to spare it."""
        plan = self._plan
        scores = Scores(row)
        if self._narrowing and self._narrowing.is_wide and plan.shortlist_size:
            step.ask_shortlist(scores, row[: len(plan.vocabulary)], plan.shortlist_size)
        return scores

    def ask_draw(self, scores: Scores, step: Step) -> None:
        """Leaves to a step the draw with which `advance` would begin, if it is of a usual kind."""
        self._source.ask_draw(scores, step)

    def advance(self, scores: Scores, *, stops_at_token: bool = False) -> None:
        """Goes on, through any rewinds, until the reply needs the model's next step or ends.

        If it `stops_at_token`, it may stop as soon as it has drawn one. Then call `resume`.
        """
        self._source.announces = stops_at_token and self.room > 1
        self._send(scores)

    def resume(self) -> None:
        self._source.announces = False
        self._send(None)

    def ask_mask(self, masks: ParallelMasks) -> None:
        """Asks for the grammar's mask that the next `advance` will need, if there is one."""
        if self._plan.has_grammar and isinstance(self._need, NeedLogits):
            self.guide.ask_mask(masks)

    def _send(self, answer: Scores | None) -> None:
        try:
            self._need = self._flow.send(answer)
        except StopIteration:
            self._need = None

    def release(self, choice: int) -> list[Delta]:
        """Returns what has become safe to send since the last call, and in the end the reply."""
        release = self._decoder.release()
        if release is None:
            return []
        deltas = self._output.deltas(choice, release)
        if release.notes or release.ending:
            last = deltas.pop() if deltas else Delta(choice, "", [])
            reply = self._reply(release.ending) if release.ending else None
            deltas.append(last._replace(notes=release.notes, reply=reply))
        return deltas

    def _reply(self, ending: Ending) -> Reply:
        reply = self._output.reply(ending.reason)
        return replace(
            reply,
            warnings=self._warnings(reply, ending),
            rewinds=self._decoder.rewinds,
            stop_string=ending.stop_string,
            matches=self._tally.matches(),
        )

    def _has_written_in(self) -> bool:
        if self._decoder.has_written_in or (self._steering and self._steering.has_written_in):
            return True
        return bool(self._plan.goals) and any(t.is_written_in for t in self.sequence.proposals)

    def _warnings(self, reply: Reply, ending: Ending) -> list[Notice]:
        plan = self._plan
        warnings = list(plan.notices)
        if self._policy.soft_budget_spent:
            warnings.append(notices.SOFT_BUDGET)
        if reply.reasoning_tokens and any(map(_cramps, plan.parts["reasoning"].tokens.selected)):
            warnings.append(notices.THOUGHT_CRAMPED)
        if self._has_written_in():
            warnings.append(notices.WRITTEN_IN)
        if self.guide.has_spent_budget():
            warnings.append(notices.THOUGHT_CLOSED)
        warnings += dict.fromkeys([*self._decoder.notices, *ending.notices()])
        has_run_out = ending.reason == "length" and self._source.steps >= self._max_tokens
        if has_run_out and self._fills_context:
            warnings.append(notices.CONTEXT_FULL)
        return warnings + reply.warnings


def _checker_for(plan: LocalPlan) -> Checker:
    return Checker(
        {part: constraints.matcher for part, constraints in plan.parts.items()},
        plan.stops,
        plan.layout.start,
        plan.turn.prefill,
        is_masked=plan.layout.is_plain and not plan.may_copy_banned_characters,
        is_biased=True,
        most_held=plan.most_held,
        sources=plan.sources,
    )


def _cramps(rule: Rule) -> bool:
    """Whether a rule is an allow-list that covers the thought without having been asked to."""
    return rule.action == "only" and not rule.scope

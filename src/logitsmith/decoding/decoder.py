"""The decoding loop for one reply: propose a token, check the text, rewind, and release."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.decoding import notices
from logitsmith.decoding.checker import Checker, Verdict, urgency
from logitsmith.decoding.evasions import Evasions
from logitsmith.decoding.guide import Guide
from logitsmith.decoding.outbox import Outbox
from logitsmith.decoding.plan import Plan
from logitsmith.decoding.proposer import Proposer
from logitsmith.decoding.reply import Delta, FinishReason, Reply
from logitsmith.decoding.rewind import Rewind, RewindPolicy
from logitsmith.decoding.token_checks import token_matches
from logitsmith.decoding.trace import Trace
from logitsmith.decoding.transcript import Proposal, Transcript
from logitsmith.errors import Notice
from logitsmith.matching.match import Match
from logitsmith.rules.rule import Rule


class Decoder:
    """Call `advance` with the logits that follow `sequence`, until `finish_reason` is set."""

    def __init__(
        self, plan: Plan, prompt: list[int], number: int, room: int, offset: int = 0
    ) -> None:
        """Begins a reply.

        Args:
            plan: What the request's choices share.
            prompt: Its tokens.
            number: Which of the `n` choices this is. Each has its own stream of the seed.
            room: How many more tokens the context holds.
            offset: The length of an echoed prompt, which the offsets of logprobs count.
        """
        options = plan.options
        seed = None if options.seed in (None, -1) else [(options.seed or 0) % 2**64, number]
        # Thinned phrases draw from their own stream, so that a kept match changes nothing else.
        for_tokens, for_matches = np.random.default_rng(seed).spawn(2)
        self.finish_reason: FinishReason | None = None
        self._plan, self._offset = plan, offset
        self._transcript = transcript = Transcript(prompt)
        matchers = {part: constraints.matcher for part, constraints in plan.parts.items()}
        self._checker = checker = Checker(
            matchers,
            plan.stops,
            plan.layout.start,
            plan.turn.prefill,
            is_masked=plan.layout.is_plain,
        )
        self._guide = guide = Guide(plan, transcript, checker)
        self._proposer = Proposer(plan, transcript, guide, for_tokens)
        self._policy = RewindPolicy(plan, transcript, checker, guide, self._proposer, for_matches)
        self._outbox = Outbox(plan.turn, transcript, checker)
        self._evasions = Evasions(checker, plan.vocabulary)
        self._trace = Trace() if plan.trace else None
        wanted = options.max_tokens
        self._fills_context = wanted is None or not 0 <= wanted <= room
        self._max_tokens = room if self._fills_context else wanted
        self._end: int | None = None  # of the text, once that is known
        self._ending: list[Notice] = []
        self._last_match: Match | None = None
        self._rewinds = 0
        self._stop_string: str | None = None

    @property
    def sequence(self) -> Ids:
        """The prompt and the reply. All but its last token were in it before `advance`."""
        return self._transcript.sequence(len(self._transcript))

    @property
    def settled(self) -> int:
        """How many of the generated tokens no rewind can take back."""
        return self._transcript.settled

    def advance(self, logits: Logits) -> None:
        """Keeps one more token, after any rewinds that it takes, or ends the reply."""
        transcript, position = self._transcript, len(self._transcript)
        self._policy.steps += 1
        transcript.logits[position] = logits
        if not self._max_tokens:
            self._finish("length", 0)
        while not self.finish_reason and not self._try_token():
            pass
        if not self.finish_reason and position in transcript.logits:
            transcript.logits[position] = logits.copy()  # the engine will reuse its buffer

    def release(self, choice: int) -> list[Delta]:
        """Returns what has become safe to send since the last call, and in the end the reply."""
        transcript, checker, reason = self._transcript, self._checker, self.finish_reason
        sent = self._outbox.sent
        count = len(transcript) if reason else checker.safe_to_send(transcript.settled)
        if not reason and count <= sent:
            return []
        deltas = self._outbox.release(choice, count, self._end if reason else None)
        if not (reason or self._trace):
            return deltas
        last = deltas.pop() if deltas else Delta(choice, "", [])
        if self._trace:  # a finished reply's trace has the step at which it ended too
            steps = self._trace.steps(
                sent, count + bool(reason), checker, checker.text[: self._end]
            )
            last = last._replace(trace=steps)
        return [*deltas, last._replace(reply=self._reply(reason)) if reason else last]

    def _try_token(self) -> bool:
        """Whether a token was kept. If not, the reply is where another can be drawn, or over."""
        transcript, policy = self._transcript, self._policy
        offset = self._offset + self._outbox.offset()
        if policy.is_exhausted() or not (proposal := self._proposer.propose(offset)):
            self._carry_out(policy.after_dead_end(), None)
            return False
        strict = policy.is_strict()
        if self._trace:
            self._trace.drawn(len(transcript), proposal.token, proposal.odds)
        transcript.push(proposal)
        verdict = self._check(proposal, strict)
        for match in verdict.matches:
            if rewind := policy.after_match(match, strict):
                self._carry_out(rewind, match)
                return False
        if verdict.end is None:
            transcript.settle(policy.after_clean_token(strict))
        else:
            self._stop(verdict, proposal.is_end)
        return True

    def _check(self, proposal: Proposal, strict: bool) -> Verdict:
        plan, count = self._plan, len(self._transcript)
        watches = self._evasions.watching(count)
        verdict = self._checker.consume(
            b"" if proposal.is_end else plan.vocabulary.pieces[proposal.token],
            is_last=proposal.is_end or count == self._max_tokens,
            may_stop=not self._guide.is_too_short(count - 1),
            strict=strict,
            also=partial(self._evasions.scans, watches, self.settled) if watches else None,
        )
        if found := token_matches(plan, self._transcript, self._checker, self._guide):
            others = () if found[0].entry.effect.is_ban else verdict.matches
            return verdict._replace(matches=sorted([*found, *others], key=urgency))
        return verdict

    def _carry_out(self, rewind: Rewind, match: Match | None) -> None:
        """Rewinds for a match, or with none, out of a dead end."""
        position = rewind.position
        if rewind.gives_up:
            self._ending.append(self._why_it_gives_up(match))
            self._finish("content_filter", position)
            return
        self._rewinds += 1
        self._last_match = match or self._last_match
        if self._trace:
            self._trace.rewound(position, self._checker, match.entry if match else None)
        undone, text = len(self._transcript) - position, self._checker.text
        self._transcript.forbid(position, rewind.also_forbidden)
        self._rollback(position)
        if match:
            self._evasions.watch(match.entry, text[match.start : match.end], undone)

    def _why_it_gives_up(self, match: Match | None) -> Notice:
        plan, match = self._plan, match or self._last_match
        if match and match.entry.selector == "schema" and match.end >= len(self._checker.text):
            return notices.of_dead_end(match.entry)
        if self._policy.is_exhausted():
            return notices.TOO_MANY_TRIES
        is_complete = plan.has_grammar and self._guide.may_end(len(self._transcript))
        return (
            notices.END_IGNORED
            if plan.options.ignore_eos and is_complete
            else notices.NO_TOKEN_LEFT
        )

    def _rollback(self, position: int) -> None:
        for part in (self._policy, self._evasions, self._checker, self._transcript):
            part.rollback(position)

    def _stop(self, verdict: Verdict, is_end: bool) -> None:
        """Ends the reply at an end token, a stop string or `max_tokens`."""
        kept, self._end = len(self._transcript) - is_end, verdict.end
        if verdict.by_stop_string:  # the tokens that lie wholly in it are not kept
            boundaries, end = self._checker.boundaries, verdict.end or 0
            self._stop_string = self._plan.stops.at(self._checker.text, end)
            while kept > self._outbox.sent and boundaries[kept - 1].chars >= end:
                kept -= 1
        self._finish("stop" if is_end or verdict.by_stop_string else "length", kept)

    def _finish(self, reason: FinishReason, kept: int) -> None:
        self.finish_reason = reason
        self._rollback(kept)
        self._end = self._checker.last.place.hold if self._end is None else self._end
        if reason == "length" and self._fills_context:
            self._ending.append(notices.CONTEXT_FULL)

    def _reply(self, reason: FinishReason) -> Reply:
        plan, long_matches = self._plan, self._checker.long_matches(self._end or 0)
        reply = self._outbox.reply(reason, with_logprobs=plan.options.alternatives is not None)
        warnings = [*plan.notices, *[notices.SOFT_BUDGET] * self._policy.soft_budget_spent]
        if reply.reasoning_tokens and any(map(_cramps, plan.parts["reasoning"].tokens.selected)):
            warnings.append(notices.THOUGHT_CRAMPED)
        if self._guide.has_spent_budget():
            warnings.append(notices.THOUGHT_CLOSED)
        warnings += [*self._ending, *reply.warnings, *map(notices.of_long_match, long_matches)]
        return replace(
            reply, warnings=warnings, rewinds=self._rewinds, stop_string=self._stop_string
        )


def _cramps(rule: Rule) -> bool:
    """Whether a rule is an allow-list that covers the thought without having been asked to."""
    return rule.action == "only" and not rule.scope

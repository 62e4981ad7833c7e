"""The decoding loop for one reply: propose a token, check the text, rewind, and release."""

from dataclasses import replace

import numpy as np

from logitsmith.api import notices
from logitsmith.api.replies import Delta, FinishReason, Reply
from logitsmith.arrays import Ids, Logits
from logitsmith.checking.checker import Checker, Verdict
from logitsmith.checking.match import Match, in_order
from logitsmith.decoding import logprobs
from logitsmith.decoding.logits import dictation
from logitsmith.decoding.logits.guide import Guide
from logitsmith.decoding.logits.output import Outbox
from logitsmith.decoding.logits.plan import Plan
from logitsmith.decoding.logits.proposer import Proposer
from logitsmith.decoding.logits.requirements import Requirements
from logitsmith.decoding.logits.token_checks import token_matches
from logitsmith.decoding.rewind import Rewind, RewindPolicy
from logitsmith.decoding.rewinder import Rewinder
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.sequence import Proposal
from logitsmith.decoding.speculation.drafter import Acceptance, Drafter
from logitsmith.decoding.trace import Trace
from logitsmith.errors import Notice
from logitsmith.rules.rule import Rule


class Decoder(Rewinder):
    """Call `advance` with the logits that follow `sequence`, until `finish_reason` is set."""

    _required: Requirements
    _choices: Proposer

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
        self._plan, self._offset = plan, offset
        matchers = {part: constraints.matcher for part, constraints in plan.parts.items()}
        checker = Checker(
            matchers,
            plan.stops,
            plan.layout.start,
            plan.turn.prefill,
            is_masked=plan.layout.is_plain,
            most_held=plan.most_held,
        )
        screen = Screen(plan.hidden)
        trace = Trace(screen, is_greedy=plan.chain.is_greedy) if plan.trace else None
        super().__init__(prompt, checker, matchers["answer"], plan.vocabulary, trace, screen)
        transcript = self._transcript
        most = -1 if options.max_tokens is None else options.max_tokens
        self._fills_context = not 0 <= most <= room
        self._max_tokens = room if self._fills_context else most
        self._guide = guide = Guide(plan, transcript, checker, self._max_tokens)
        self._required = Requirements(plan, transcript, checker, guide, self._max_tokens)
        self._choices = Proposer(plan, transcript, guide, self._required, for_tokens)
        self._policy = RewindPolicy(plan, transcript, checker, guide, self._choices, for_matches)
        self._outbox = Outbox(plan.turn, transcript, checker)
        self._last_match: Match | None = None  # that was rewound

    @property
    def sequence(self) -> Ids:
        """The prompt and the reply."""
        return self._transcript.sequence(len(self._transcript))

    @property
    def settled(self) -> int:
        """How many of the generated tokens no rewind can take back."""
        return self._transcript.settled

    @property
    def room(self) -> int:
        """How many more tokens the reply may have."""
        return self._max_tokens - len(self._transcript)

    def drafter(self, sources: str, shared: Acceptance) -> Drafter:
        """Returns a drafter for this reply. `Drafter` describes the arguments."""
        return Drafter(self._plan, self._transcript, self._checker, self._guide, sources, shared)

    def advance(self, logits: Logits) -> None:
        """Goes on, through any rewinds, until the reply needs the model's next step or ends."""
        transcript, position = self._transcript, len(self._transcript)
        self._policy.steps += 1
        fork = transcript.forks[position]
        fork.logits = logits
        if not self._max_tokens:
            self._finish("length", 0)
        while not self.finish_reason:
            if (known := transcript.forks[len(transcript)].logits) is None:
                break
            self._try_token(known)
        if self.finish_reason or position < transcript.settled:
            return
        if transcript.forks.get(position) is fork:
            transcript.keep_logits(position, logits)
        else:  # a rewind has left it, but the same tokens may lead there again
            fork.logits = logits.copy()

    def release(self, choice: int) -> list[Delta]:
        """Returns what has become safe to send since the last call, and in the end the reply."""
        transcript, checker, reason = self._transcript, self._checker, self.finish_reason
        sent = self._outbox.sent
        count = len(transcript) if reason else checker.safe_to_send(transcript.settled)
        if not reason and count <= sent:
            return []
        if self._screen:
            self._screen_logprobs(range(sent, count))
        deltas = self._outbox.release(choice, count, self._end if reason else None)
        if self.parting_words:
            deltas.append(self._outbox.append(choice, self.parting_words))
        if not (reason or self._trace):
            return deltas
        last = deltas.pop() if deltas else Delta(choice, "", [])
        if self._trace:  # a finished reply's trace has the step at which it ended too
            text = checker.text[: self._end]
            pieces = self._plan.vocabulary.pieces
            steps = self._trace.steps(sent, count + bool(reason), checker, text, pieces)
            for step in steps[-1:] if reason else ():
                step.text, step.required = step.text + self.parting_words, self._found
            last = last._replace(trace=steps)
        return [*deltas, last._replace(reply=self._reply(reason)) if reason else last]

    def _screen_logprobs(self, positions: range) -> None:
        proposals = self._transcript.proposals
        for position in positions:
            logprob = proposals[position].logprob
            if logprob and logprob.top:
                context = self._checker.context_of(self._checker.boundaries[position])
                screened = logprobs.screened(logprob, self._screen.filter_at(*context))
                proposals[position] = proposals[position]._replace(logprob=screened)

    def _closes_thought_earlier(self) -> bool:
        """Goes back if the thought's budget would cut it in the beginning of a match."""
        transcript, checker = self._transcript, self._checker
        if transcript.owed(len(transcript)) or not self._guide.cuts_thought(len(transcript)):
            return False
        safe = checker.safe_end(checker.last.place.hold, transcript.settled)
        if not safe.has_dropped:
            return False
        self.notices.append(notices.HELD_TEXT_DROPPED)
        self._note_dropped(safe.end)
        position = max(checker.piece_at(safe.end), transcript.settled)
        self._guide.lower_budget(position)
        checker.rollback(position)
        self._drop(position)
        return True

    def _try_token(self, logits: Logits) -> None:
        """Draws a token and keeps it, or goes back to where another can be drawn, or ends."""
        transcript, policy, required = self._transcript, self._policy, self._required
        if self._closes_thought_earlier():
            return None
        if required and (last_resort := required.before_draw(logits)):
            transcript.dictated = last_resort
        offset = self._offset + self._outbox.offset()
        if policy.is_exhausted() or not (proposal := self._choices.propose(offset)):
            return self._carry_out(policy.after_dead_end(), None)
        strict = policy.is_strict()
        if self._trace:
            self._trace_drawn(self._trace, proposal)
        transcript.push(proposal)
        verdict = self._check(proposal, strict)
        if self._deal_with([*verdict.matches, *policy.hasty_matches()], verdict, strict):
            return None
        chance = required.way_back(is_ending=verdict.end is not None) if required else None
        if chance is not None:
            self._carry_out(Rewind(chance), None)
            transcript.dictated = required.on_return()
        elif verdict.end is None:
            position = policy.after_clean_token(strict)
            held = required.hold(position) if required and not strict else position
            transcript.settle(max(held, transcript.settled))
        else:
            self._stop(verdict, "stop" if proposal.is_end else "length", self._outbox.sent)
        return None

    def _trace_drawn(self, trace: Trace, proposal: Proposal) -> None:
        plan, position = self._plan, len(self._transcript)
        is_written = dictation.is_firm(self._transcript.owed(position))  # and not just favoured
        marks = {"is_changed": proposal.is_changed, "is_dictated": is_written}
        trace.drawn(position, proposal.token, proposal.odds, **marks)
        if not self._policy.soft_budget_spent:  # or the logits have the thinning already
            trace.foresee(position, self._checker, plan.vocabulary.pieces)

    def _check(self, proposal: Proposal, strict: bool) -> Verdict:
        plan, count = self._plan, len(self._transcript)
        piece = b"" if proposal.is_end else plan.vocabulary.pieces[proposal.token]
        is_last = proposal.is_end or count == self._max_tokens
        may_stop = not self._guide.is_too_short(count - 1)
        if self._required:
            self._required.consume(piece, is_last=is_last)
            may_stop &= self._required.may_stop(count)
        verdict = self._checker.consume(
            piece, is_last=is_last, may_stop=may_stop, strict=strict, also=self._watched(strict)
        )
        if found := token_matches(plan, self._transcript, self._checker, self._guide):
            others = () if found[0].entry.effect.is_ban else verdict.matches
            return verdict._replace(matches=in_order([*found, *others]))
        return verdict

    def _carry_out(self, rewind: Rewind, match: Match | None) -> None:
        self._last_match = match or self._last_match
        super()._carry_out(rewind, match)

    def _why_it_gives_up(self) -> Notice:
        plan, match = self._plan, self._last_match
        if match and match.entry.selector == "schema" and match.end >= len(self._checker.text):
            in_call = self._checker.last.place.state.in_call
            return notices.of_dead_end(match.entry.text, "tools" if in_call else "response_format")
        if self._policy.is_exhausted():
            return notices.TOO_MANY_TRIES
        is_complete = plan.has_grammar and self._guide.may_end(len(self._transcript))
        return (
            notices.END_IGNORED
            if plan.options.ignore_eos and is_complete
            else notices.NO_TOKEN_LEFT
        )

    def _reply(self, reason: FinishReason) -> Reply:
        plan = self._plan
        reply = self._outbox.reply(reason, with_logprobs=plan.options.alternatives is not None)
        warnings = [*plan.notices, *[notices.SOFT_BUDGET] * self._policy.soft_budget_spent]
        if reply.reasoning_tokens and any(map(_cramps, plan.parts["reasoning"].tokens.selected)):
            warnings.append(notices.THOUGHT_CRAMPED)
        if self._required.was_written_in:
            warnings.append(notices.WRITTEN_IN)
        if self._guide.has_spent_budget():
            warnings.append(notices.THOUGHT_CLOSED)
        warnings += dict.fromkeys(self.notices)
        if reason == "length" and self._fills_context:
            warnings.append(notices.CONTEXT_FULL)
        warnings += reply.warnings
        return replace(reply, warnings=warnings, rewinds=self.rewinds, stop_string=self.stop_string)


def _cramps(rule: Rule) -> bool:
    """Whether a rule is an allow-list that covers the thought without having been asked to."""
    return rule.action == "only" and not rule.scope

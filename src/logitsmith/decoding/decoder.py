"""The decoding loop for one reply: propose a token, check the text, rewind, and release."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.decoding import dictation, notices
from logitsmith.decoding.checker import Checker, Verdict
from logitsmith.decoding.drafter import Acceptance, Drafter
from logitsmith.decoding.edits import halting, replacing, stutters
from logitsmith.decoding.evasions import Evasions
from logitsmith.decoding.guide import Guide
from logitsmith.decoding.outbox import Outbox
from logitsmith.decoding.plan import Plan
from logitsmith.decoding.proposer import Proposer
from logitsmith.decoding.reply import Delta, FinishReason, Reply
from logitsmith.decoding.requirements import Requirements
from logitsmith.decoding.rewind import Rewind, RewindPolicy
from logitsmith.decoding.token_checks import token_matches
from logitsmith.decoding.trace import Trace
from logitsmith.decoding.transcript import END, Proposal, Transcript
from logitsmith.errors import Notice
from logitsmith.matching.match import Match, in_order
from logitsmith.rules.rule import Rule

INSISTENT = 0.95  # a model that gives a token this probability has nothing better to say there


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
        most = -1 if options.max_tokens is None else options.max_tokens
        self._fills_context = not 0 <= most <= room
        self._max_tokens = room if self._fills_context else most
        self._guide = guide = Guide(plan, transcript, checker, self._max_tokens)
        self._requirements = Requirements(plan, transcript, checker, guide, self._max_tokens)
        self._proposer = Proposer(plan, transcript, guide, self._requirements, for_tokens)
        self._policy = RewindPolicy(plan, transcript, checker, guide, self._proposer, for_matches)
        self._outbox = Outbox(plan.turn, transcript, checker)
        self._evasions = Evasions(checker, plan.vocabulary)
        self._trace = Trace() if plan.trace else None
        self._end: int | None = None  # of the text, once that is known
        self._ending: list[Notice] = []
        self._parting_words = ""  # a halt's
        self._last_match: Match | None = None
        self._found: list[Match] = []  # the required phrases
        self._rewinds = 0
        self._stop_string: str | None = None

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
        (fork := transcript.forks[position]).logits = logits
        if not self._max_tokens:
            self._finish("length", 0)
        while not self.finish_reason:
            if (known := transcript.forks[len(transcript)].logits) is None:
                break
            self._try_token(known)
        if not self.finish_reason and position >= transcript.settled:
            fork.logits = logits.copy()  # the engine will reuse its buffer

    def release(self, choice: int) -> list[Delta]:
        """Returns what has become safe to send since the last call, and in the end the reply."""
        transcript, checker, reason = self._transcript, self._checker, self.finish_reason
        sent = self._outbox.sent
        count = len(transcript) if reason else checker.safe_to_send(transcript.settled)
        if not reason and count <= sent:
            return []
        deltas = self._outbox.release(choice, count, self._end if reason else None)
        if self._parting_words:
            deltas.append(self._outbox.append(choice, self._parting_words))
        if not (reason or self._trace):
            return deltas
        last = deltas.pop() if deltas else Delta(choice, "", [])
        if self._trace:  # a finished reply's trace has the step at which it ended too
            steps = self._trace.steps(
                sent, count + bool(reason), checker, checker.text[: self._end]
            )
            for step in steps[-1:] if reason else ():
                step.text, step.required = step.text + self._parting_words, self._found
            last = last._replace(trace=steps)
        return [*deltas, last._replace(reply=self._reply(reason)) if reason else last]

    def _try_token(self, logits: Logits) -> None:
        """Draws a token and keeps it, or goes back to where another can be drawn, or ends."""
        transcript, policy, required = self._transcript, self._policy, self._requirements
        if required and (last_resort := required.before_draw(logits)):
            transcript.dictated = last_resort
        offset = self._offset + self._outbox.offset()
        if policy.is_exhausted() or not (proposal := self._proposer.propose(offset)):
            return self._carry_out(policy.after_dead_end(), None)
        strict = policy.is_strict()
        if self._trace:
            self._trace_drawn(self._trace, proposal)
        transcript.push(proposal)
        verdict = self._check(proposal, strict)
        for match in [*verdict.matches, *policy.hasty_matches()]:
            if match.entry.effect.kind == "halt" and (match.certain or verdict.end is not None):
                return self._halt(match)
            if (
                match.entry.effect.kind == "replace"
                and not strict
                and self._replace(match, verdict)
            ):
                return None
            if self._trace and not (match.entry.effect.keeps_out or strict):
                self._trace_thinned(self._trace, match)
            found = match.as_ban() if match.entry.effect.writes else match
            if rewind := policy.after_match(found, strict):
                return self._carry_out(rewind, found)
        if (
            required
            and (chance := required.way_back(is_ending=verdict.end is not None)) is not None
        ):
            self._carry_out(Rewind(chance), None)
            transcript.dictated = required.on_return()
        elif verdict.end is None:
            position = policy.after_clean_token(strict)
            held = required.hold(position) if required and not strict else position
            transcript.settle(max(held, transcript.settled))
        else:
            self._stop(verdict, proposal.is_end)
        return None

    def _trace_drawn(self, trace: Trace, proposal: Proposal) -> None:
        plan, position = self._plan, len(self._transcript)
        is_written = dictation.is_firm(self._transcript.owed(position))  # and not just favoured
        marks = {"is_changed": proposal.is_changed, "is_dictated": is_written}
        trace.drawn(position, proposal.token, proposal.odds, **marks)
        if not self._policy.soft_budget_spent:  # or the logits have the thinning already
            pieces, is_greedy = plan.vocabulary.pieces, plan.chain.is_greedy
            trace.foresee(position, self._checker, pieces, is_greedy=is_greedy)

    def _trace_thinned(self, trace: Trace, match: Match) -> None:
        first = min(self._checker.piece_at(match.start), len(self._transcript) - 1)
        if first >= self.settled and not self._policy.soft_budget_spent:  # else it has no effect
            trace.thinned(first, match.entry, is_greedy=self._plan.chain.is_greedy)

    def _check(self, proposal: Proposal, strict: bool) -> Verdict:
        plan, count = self._plan, len(self._transcript)
        piece = b"" if proposal.is_end else plan.vocabulary.pieces[proposal.token]
        is_last = proposal.is_end or count == self._max_tokens
        may_stop = not self._guide.is_too_short(count - 1)
        if self._requirements:
            self._requirements.consume(piece, is_last=is_last)
            may_stop &= self._requirements.may_stop(count)
        watches = self._evasions.watching(count)
        also = partial(self._evasions.scans, watches, self.settled) if watches else None
        verdict = self._checker.consume(
            piece, is_last=is_last, may_stop=may_stop, strict=strict, also=also
        )
        if found := token_matches(plan, self._transcript, self._checker, self._guide):
            others = () if found[0].entry.effect.is_ban else verdict.matches
            return verdict._replace(matches=in_order([*found, *others]))
        return verdict

    def _carry_out(self, rewind: Rewind, match: Match | None) -> None:
        """Rewinds for a match, or with none, out of a dead end."""
        transcript, position = self._transcript, rewind.position
        if self._trace and position < len(transcript):
            self._trace.rewound(position, self._checker, match.entry if match else None)
        if rewind.gives_up:
            self._ending.append(self._why_it_gives_up(match))
            self._finish("content_filter", position)
            return
        self._rewinds += 1
        self._last_match = match or self._last_match
        undone, text = len(transcript) - position, self._checker.text
        transcript.rule_out(position, rewind.shifts, rewind.also_forbidden)
        self._rollback(position)
        if match and not match.entry.effect.writes:
            self._evasions.watch(match.entry, text[match.start : match.end], undone)

    def _replace(self, match: Match, verdict: Verdict) -> bool:
        """Goes back to write a match's replacement. Returns False to treat it as banned."""
        first = self._checker.piece_at(match.start)
        is_open = self.settled <= first < len(self._transcript)
        if (
            is_open
            and stutters(self._checker.text, match)
            and self._proposer.probability(first) < INSISTENT
        ):
            return False
        last = self._transcript.proposals[-1]
        ending = END if last.is_end else last.owed or (b"" if verdict.by_stop_string else None)
        if not (edit := replacing(self._checker, match, self.settled, ending)):
            return False
        self._carry_out(Rewind(edit.position), match)
        self._transcript.dictated = edit.text
        self._checker.written.begin(edit.position, edit.spans)
        return True

    def _halt(self, match: Match) -> None:
        """Ends the reply before a match, with its rule's value."""
        if self._trace:
            position = max(self._checker.piece_at(match.start), self.settled)
            self._trace.rewound(position, self._checker, match.entry)
        matcher = self._plan.parts["answer"].matcher
        kept, self._end, value = halting(self._checker, match, self.settled, matcher)
        self._transcript.rollback(kept)
        self._ending += [notices.NO_PARTING_WORDS] * (value is None)
        self.finish_reason, self._parting_words = "content_filter", value or ""

    def _why_it_gives_up(self, match: Match | None) -> Notice:
        plan, match = self._plan, match or self._last_match
        if match and match.entry.selector == "schema" and match.end >= len(self._checker.text):
            in_call = self._checker.last.place.state.in_call
            return notices.of_dead_end(match.entry, "tools" if in_call else "response_format")
        if self._policy.is_exhausted():
            return notices.TOO_MANY_TRIES
        is_complete = plan.has_grammar and self._guide.may_end(len(self._transcript))
        return (
            notices.END_IGNORED
            if plan.options.ignore_eos and is_complete
            else notices.NO_TOKEN_LEFT
        )

    def _rollback(self, position: int) -> None:
        parts = self._policy, self._evasions, self._requirements, self._checker, self._transcript
        for part in parts:
            part.rollback(position)

    def _stop(self, verdict: Verdict, is_end: bool) -> None:
        """Ends the reply at an end token, a stop string or `max_tokens`."""
        kept, self._end = len(self._transcript) - is_end, verdict.end
        if verdict.by_stop_string:  # the tokens that lie wholly in it are not kept
            boundaries, end = self._checker.boundaries, verdict.end or 0
            self._stop_string = self._plan.stops.at(self._checker.text, end)
            while kept > self._outbox.sent and boundaries[kept - 1].chars >= end:
                kept -= 1
        missing = self._requirements.missing(len(self._transcript))
        self._found = self._requirements.found()
        self._ending += [notices.of_missing(wanted.phrase(), wanted.origin) for wanted in missing]
        reason: FinishReason = "stop" if is_end or verdict.by_stop_string else "length"
        self._finish("content_filter" if missing else reason, kept)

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
        if self._requirements.was_written_in:
            warnings.append(notices.WRITTEN_IN)
        if self._guide.has_spent_budget():
            warnings.append(notices.THOUGHT_CLOSED)
        warnings += [*self._ending, *reply.warnings, *map(notices.of_long_match, long_matches)]
        return replace(
            reply, warnings=warnings, rewinds=self._rewinds, stop_string=self._stop_string
        )


def _cramps(rule: Rule) -> bool:
    """Whether a rule is an allow-list that covers the thought without having been asked to."""
    return rule.action == "only" and not rule.scope

"""The decoding loop for one reply: propose a token, check the text, rewind, and release."""

from functools import partial

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.decoding import notices
from logitsmith.decoding.checker import Checker, Verdict, urgency
from logitsmith.decoding.evasions import Evasions
from logitsmith.decoding.plan import Plan
from logitsmith.decoding.proposer import Proposer
from logitsmith.decoding.reply import Delta, FinishReason, Reply
from logitsmith.decoding.rewind import Rewind, RewindPolicy
from logitsmith.decoding.trace import Trace
from logitsmith.decoding.transcript import Transcript
from logitsmith.errors import Notice
from logitsmith.matching.json_text import JsonText
from logitsmith.matching.match import Entry, Match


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
        json = JsonText(plan.schema.keys, plan.schema.shape) if plan.schema else None
        self._checker = checker = Checker(plan.constraints.matcher, plan.stops, json)
        self._proposer = Proposer(plan, transcript, checker, for_tokens)
        self._policy = RewindPolicy(plan, transcript, checker, self._proposer, for_matches)
        self._evasions = Evasions(checker, plan.vocabulary)
        self._trace = Trace() if plan.trace else None
        wanted = options.max_tokens
        self._fills_context = wanted is None or not 0 <= wanted <= room
        self._max_tokens = room if self._fills_context else wanted
        self._end: int | None = None  # of the text, where a stop string cuts it
        self._ending: list[Notice] = []
        self._rewinds = self._sent = 0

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

    def release(self, choice: int) -> Delta | None:
        """Returns what has become safe to send since the last call, if anything."""
        transcript, checker, reason = self._transcript, self._checker, self.finish_reason
        count = len(transcript) if reason else checker.safe_to_send(transcript.settled)
        if not reason and count <= self._sent:
            return None
        sent, self._sent, text = self._sent, count, checker.text[: self._end]
        return Delta(
            choice,
            text[checker.boundaries[sent].chars : checker.boundaries[count].chars],
            [p.logprob for p in transcript.proposals[sent:count] if p.logprob],
            self._reply(reason, text) if reason else None,
            # A finished reply's trace has the step at which it ended too.
            self._trace.steps(sent, count + bool(reason), checker, text) if self._trace else (),
        )

    def _try_token(self) -> bool:
        """Whether a token was kept. If not, the reply is where another can be drawn, or over."""
        transcript, policy, offset = (
            self._transcript,
            self._policy,
            self._offset + self._checker.last.chars,
        )
        if policy.is_exhausted() or not (proposal := self._proposer.propose(offset)):
            self._carry_out(policy.after_dead_end(), None)
            return False
        strict = policy.is_strict()
        if self._trace:
            self._trace.drawn(len(transcript), proposal.token, proposal.odds)
        transcript.push(proposal)
        is_end = proposal.token in self._plan.vocabulary.end_ids
        verdict = self._check(proposal.token, is_end, strict)
        for match in verdict.matches:
            if rewind := policy.after_match(match, strict):
                self._carry_out(rewind, match)
                return False
        if verdict.end is None:
            transcript.settle(policy.after_clean_token(strict))
        else:
            self._stop(verdict, is_end)
        return True

    def _check(self, token: int, is_end: bool, strict: bool) -> Verdict:
        plan, count, before = self._plan, len(self._transcript), self._checker.last
        is_watching = self._evasions.watching(count)
        verdict = self._checker.consume(
            b"" if is_end else plan.vocabulary.pieces[token],
            is_last=is_end or count == self._max_tokens,
            may_stop=count > plan.options.min_tokens,
            strict=strict,
            also=partial(self._evasions.scans, self.settled) if is_watching else None,
        )
        in_schema_key = before.json and before.json.key is not None
        if before.pending and not in_schema_key and (split := self._split_character()):
            others = () if split.entry.effect.is_ban else verdict.matches
            return verdict._replace(matches=sorted([split, *others], key=urgency))
        return verdict

    def _split_character(self) -> Match | None:
        """Returns a match if the last token turns a begun character into an unwanted one."""
        checker, tokens, constraints = (
            self._checker,
            self._transcript.tokens,
            self._plan.constraints,
        )
        start = checker.boundaries[-2].chars
        later = range(checker.piece_at(start) + 1, len(tokens))
        steps = ((checker.boundaries[position].pending, tokens[position]) for position in later)
        if not (effect := constraints.tokens.characters.effect_on_split(steps)):
            return None
        name = checker.text[start : start + 1] or constraints.character_names()
        return Match(start, start + 1, Entry(name, "chars", True, effect), certain=True)

    def _carry_out(self, rewind: Rewind, match: Match | None) -> None:
        """Rewinds for a match, or with none, out of a dead end."""
        plan, position = self._plan, rewind.position
        if rewind.gives_up:
            is_complete = plan.options.ignore_eos and plan.grammar and self._proposer.may_end()
            cause = notices.END_IGNORED if is_complete else notices.NO_TOKEN_LEFT
            self._ending.append(notices.TOO_MANY_TRIES if self._policy.is_exhausted() else cause)
            self._finish("content_filter", position)
            return
        self._rewinds += 1
        if self._trace:
            self._trace.rewound(position, self._checker, match.entry if match else None)
        undone, text = len(self._transcript) - position, self._checker.text
        self._transcript.forbid(position, rewind.also_forbidden)
        self._rollback(position)
        if match:
            self._evasions.watch(match.entry, text[match.start : match.end], undone)

    def _rollback(self, position: int) -> None:
        for part in (self._policy, self._evasions, self._checker, self._transcript):
            part.rollback(position)

    def _stop(self, verdict: Verdict, is_end: bool) -> None:
        """Ends the reply at an end token, a stop string or `max_tokens`."""
        kept, self._end = len(self._transcript) - is_end, verdict.end
        if verdict.by_stop_string:  # the tokens that lie wholly in it are not kept
            while kept > self._sent and self._checker.boundaries[kept - 1].chars >= (
                self._end or 0
            ):
                kept -= 1
        self._finish("stop" if is_end or verdict.by_stop_string else "length", kept)

    def _finish(self, reason: FinishReason, kept: int) -> None:
        self.finish_reason = reason
        self._rollback(kept)
        if reason == "length" and self._fills_context:
            self._ending.append(notices.CONTEXT_FULL)

    def _reply(self, reason: FinishReason, text: str) -> Reply:
        plan, transcript = self._plan, self._transcript
        logprobs = [proposal.logprob for proposal in transcript.proposals if proposal.logprob]
        warnings = [*plan.notices, *[notices.SOFT_BUDGET] * self._policy.soft_budget_spent]
        warnings += [*self._ending, *map(notices.of_long_match, self._checker.long_matches(text))]
        wanted = None if plan.options.alternatives is None else logprobs
        return Reply(text, reason, transcript.tokens, wanted, warnings, self._rewinds)

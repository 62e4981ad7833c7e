"""One reply: draws tokens, rewinds when a rule is broken, and releases what is safe."""

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.decoding import evasions, notices
from logitsmith.decoding.checker import Judge, Verdict
from logitsmith.decoding.plan import Plan, Prompt
from logitsmith.decoding.proposer import Picker
from logitsmith.decoding.reply import FinishReason, Logprob, Piece, Reply
from logitsmith.decoding.rewind import way_out
from logitsmith.decoding.transcript import Draft
from logitsmith.matching.match import MAX_HELD, Entry, Match

MAX_REWINDS = 16  # to one place; after them, each token drawn there must be clean by itself
MAX_REDRAWS = 64
STEPS_PER_TOKEN, SPARE_STEPS = 4, 64
SOFT_STEPS_PER_TOKEN, SPARE_SOFT_STEPS = 0.5, 32
_HELD_FOR_GRAMMAR = 24  # tokens


class Choice:
    """Call `advance` with the logits that follow `sequence`, until `finish_reason` is set."""

    def __init__(self, plan: Plan, prompt: Prompt, number: int, room: int, offset: int = 0) -> None:
        """`number` picks the seed's stream; `offset` is the length of an echoed prompt."""
        options = plan.options
        seed = None if options.seed in (None, -1) else [(options.seed or 0) % 2**64, number]
        # Soft phrases draw from their own stream, so that a kept match changes nothing else.
        tokens, self._soft_random = np.random.default_rng(seed).spawn(2)
        self.finish_reason: FinishReason | None = None
        self.steps = 0
        self._plan = plan
        self._offset = offset
        self._draft = Draft(prompt.ids, plan.vocabulary, plan.chain.first_mu)
        self._picker = Picker(plan, self._draft, tokens)
        self._judge = Judge(plan, self._draft)
        wanted = options.max_tokens
        self._fills_context = wanted is None or not 0 <= wanted <= room
        self._max_tokens = room if self._fills_context else wanted
        self._notices = list(plan.notices)
        self._rewinds = self._soft_steps = 0
        self._sent_tokens = self._sent_chars = 0

    @property
    def sequence(self) -> Ids:
        """All but its last token is a prefix of what it was before the last `advance`."""
        return self._draft.sequence(len(self._draft.tokens))

    @property
    def settled(self) -> int:
        """How many of the generated tokens no rewind can take back."""
        return self._draft.floor

    def advance(self, logits: Logits) -> None:
        draft, place, fed = self._draft, len(self._draft.tokens), self._draft.here
        self.steps += 1
        fed.logits = logits
        if not self._max_tokens:
            self._finish("length", 0)
        while not self.finish_reason and not self._try_token():
            pass
        # The engine will reuse its buffer. With a copy, a rewind to here needs no model step.
        may_return = not self.finish_reason and draft.floor <= place < len(draft.tokens)
        fed.logits = logits.copy() if may_return else None

    def release(self, index: int) -> Piece | None:
        """What has become safe to send since the last call."""
        draft = self._draft
        tokens, chars = len(draft.tokens), len(draft.text)
        if not self.finish_reason:
            tokens, safe = draft.floor, draft.places[draft.floor].stop_from
            while draft.places[tokens].chars > safe:
                tokens -= 1
            if tokens <= self._sent_tokens:
                return None
            chars = draft.places[tokens].chars
        places = draft.places[self._sent_tokens : tokens]
        is_over = bool(self.finish_reason)  # then the trace has the end token's place too
        piece = Piece(
            index,
            draft.text[self._sent_chars : chars],
            [place.logprob for place in places if place.logprob],
            self._reply(self.finish_reason) if self.finish_reason else None,
            draft.trace(self._sent_tokens, tokens + is_over) if self._plan.trace else (),
        )
        self._sent_tokens, self._sent_chars = tokens, chars
        return piece

    def _try_token(self) -> bool:
        """Whether a token was kept. If not, the draft is at a place where another can be drawn."""
        draft = self._draft
        exhausted = len(draft.here.forbidden) > MAX_REWINDS + MAX_REDRAWS
        if exhausted or (drawn := self._picker.draw(self._offset)) is None:
            self._leave_dead_end(go_back=not exhausted)
            return False
        strict = self._is_past_a_bound()
        draft.push(*drawn)
        is_end = drawn[0] in self._plan.vocabulary.end_ids
        is_last = is_end or len(draft.tokens) == self._max_tokens
        verdict = self._judge.judge(is_last=is_last, strict=strict)
        if any(self._undo(match, strict) for match in verdict.matches):
            return False
        if verdict.end is None:
            draft.raise_floor(len(draft.tokens) if strict else self._oldest_live_place())
        else:
            self._end(verdict, verdict.end, is_end)
        return True

    def _is_past_a_bound(self) -> bool:
        draft = self._draft
        return (
            len(draft.here.forbidden) >= MAX_REWINDS
            or len(draft.text) - draft.places[draft.floor].chars >= MAX_HELD
            or self.steps >= STEPS_PER_TOKEN * len(draft.tokens) + SPARE_STEPS
        )

    def _oldest_live_place(self) -> int:
        draft = self._draft
        place = draft.place_of(draft.here.scan_from)
        if self._plan.grammar and self._plan.controls.has_bans:
            # Fixed text may run into a ban; the choice that led to it must stay open.
            oldest = max(draft.floor, len(draft.tokens) - _HELD_FOR_GRAMMAR)
            while place > oldest and draft.places[place - 1].narrow:
                place -= 1
        return place

    def _undo(self, match: Match, strict: bool) -> bool:
        """Rewinds for a match, unless it is a soft one that stays."""
        draft, is_soft = self._draft, match.entry.keep > 0
        first = min(draft.place_of(match.start), len(draft.tokens) - 1)
        if is_soft and (strict or first < draft.floor or self._keeps(first, match.entry)):
            return False
        first = max(first, draft.floor)
        place = way_out(self._plan, draft, self._picker, first, earlier=not is_soft)
        if place is None:
            if not is_soft:
                self._give_up(first)
            return not is_soft
        undone, matched = len(draft.tokens) - place, draft.text[match.start : match.end]
        self._rewind(place, match.entry)
        evasions.post(draft, match.entry, matched, undone, self._plan.vocabulary)
        if is_soft and _has_budget(match.entry):
            self._spend_soft_steps(undone - 1)
        return True

    def _keeps(self, first: int, entry: Entry) -> bool:
        place, keep = self._draft.places[first], entry.keep
        if self._picker.soft_as_bias and _has_budget(entry):
            return True
        if self._plan.chain.is_greedy:
            if (key := (self._draft.tokens[first], keep)) not in place.wins:
                place.wins[key] = self._picker.still_wins(first, keep)
            return place.wins[key]
        if place.chance is None:
            place.chance = self._soft_random.random()
        return place.chance < keep

    def _spend_soft_steps(self, steps: int) -> None:
        self._soft_steps += steps
        if self._soft_steps > SOFT_STEPS_PER_TOKEN * len(self._draft.tokens) + SPARE_SOFT_STEPS:
            self._picker.soft_as_bias = True
            self._notices.append(notices.SOFT_BUDGET)

    def _rewind(self, place: int, cause: Entry | None) -> None:
        draft, token = self._draft, self._draft.tokens[place]
        self._rewinds += 1
        if self._plan.trace:
            draft.note_rewind(place, cause)
        draft.back_to(place)
        draft.here.forbidden += (token,)

    def _leave_dead_end(self, *, go_back: bool) -> None:
        draft, last = self._draft, len(self._draft.tokens) - 1
        could_end = draft.here.clean and not draft.here.pending and self._picker.is_complete()
        if go_back and not could_end and last >= draft.floor and not self._is_past_a_bound():
            place = way_out(self._plan, draft, self._picker, last, earlier=True)
            if place is not None:
                return self._rewind(place, None)
        return self._give_up(last + 1)

    def _give_up(self, place: int) -> None:
        plan = self._plan
        may_end = plan.options.ignore_eos and plan.grammar and self._picker.is_complete()
        self._notices.append(notices.END_IGNORED if may_end else notices.NO_TOKEN_LEFT)
        self._finish("content_filter", self._draft.last_clean(place))

    def _end(self, verdict: Verdict, chars: int, is_end: bool) -> None:
        draft = self._draft
        kept = len(draft.tokens) - is_end
        if verdict.by_stop_string:
            while kept > self._sent_tokens and draft.places[kept - 1].chars >= chars:
                kept -= 1
        self._finish("stop" if is_end or verdict.by_stop_string else "length", kept)
        draft.text = draft.text[:chars]

    def _finish(self, reason: FinishReason, kept: int) -> None:
        self.finish_reason = reason
        self._draft.back_to(kept)
        if reason == "length" and self._fills_context:
            self._notices.append(notices.CONTEXT_FULL)

    def _reply(self, reason: FinishReason) -> Reply:
        draft = self._draft
        logprobs: list[Logprob] | None = None
        if self._plan.options.alternatives is not None:
            logprobs = [place.logprob for place in draft.places[:-1] if place.logprob]
        warnings = [*self._notices, *notices.of_long_matches(self._plan.controls, draft.text)]
        return Reply(draft.text, reason, draft.tokens, logprobs, warnings, self._rewinds)


def _has_budget(entry: Entry) -> bool:
    """A soft phrase can fall back on a token's bias. For a character in bytes, that makes junk."""
    return entry.selector != "chars"

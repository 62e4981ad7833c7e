"""The `TokenSource` for a model in this process: it draws each token from a row of logits."""

import math
from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from logitsmith.api import notices
from logitsmith.arrays import NO_IDS, Ids, Logits
from logitsmith.checking.boundary import Verdict
from logitsmith.checking.checker import Checker
from logitsmith.checking.cuts import safe_end
from logitsmith.checking.excerpts import LEAST_TELLING
from logitsmith.checking.match import Match, in_order
from logitsmith.checking.rewrite import END
from logitsmith.decoding import logprobs
from logitsmith.decoding.logits import dictation
from logitsmith.decoding.logits.drawn import DrawnSequence, DrawnToken
from logitsmith.decoding.logits.guide import Guide
from logitsmith.decoding.logits.masks import Masks
from logitsmith.decoding.logits.narrowing import Narrowing
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.logits.scores import Scores
from logitsmith.decoding.logits.steering import Steering
from logitsmith.decoding.logits.step import Step
from logitsmith.decoding.logits.token_checks import token_matches
from logitsmith.decoding.sequence import Fork, Odds
from logitsmith.decoding.source import FULL_STOPS, DeadEnd, Drop, Flow, Next, Rewind, TokenSource
from logitsmith.errors import Notice
from logitsmith.sampling.candidates import Candidates, log_sum_exp, top_positions
from logitsmith.sampling.chain import ShortlistError
from logitsmith.sampling.history import History
from logitsmith.sampling.together.draws import Entrant
from logitsmith.vocab.table import TokenTable, per_vocabulary

_FIRST_ROWS = 20  # positions after the settled ones that keep their logits, as a match begins there
_LAST_ROWS = 48  # and those at the end, for the short matches inside a long hold
_RIVALS = 5


class NeedLogits(NamedTuple):
    """Asks for the `Scores` that follow the sequence. Their row need last only until the next."""


class HasDrawn(NamedTuple):
    """Says which token is about to be judged, so that the model's next step can begin meanwhile."""

    token: int


_NEED_LOGITS = NeedLogits()


class LogitsSource(TokenSource):
    """`TokenSource` describes its methods.

    A position that may be drawn again keeps its scores in its fork, so that a rewind costs no step.
    Where those are too few, or in the middle of a long hold, the model is asked again.

    Attributes:
        announces: Whether it yields `HasDrawn` for the next token that it draws from a new row.
    """

    can_redraw = True
    favours = True
    knows_room = True

    def __init__(
        self,
        plan: LocalPlan,
        sequence: DrawnSequence,
        checker: Checker,
        guide: Guide,
        masks: Masks,
        narrowing: Narrowing | None,
        steering: Steering | None,
        random: np.random.Generator,
        echo_length: int = 0,
    ) -> None:
        """The offsets of logprobs count an echoed prompt of `echo_length` characters too."""
        self.is_greedy = plan.chain.is_greedy
        self.may_run_into_ban = plan.may_fail_in_grammar
        self._plan = plan
        self._sequence = sequence
        self._checker = checker
        self._guide = guide
        self._masks = masks
        self._narrowing = narrowing
        self._may_go_back = plan.may_rewind
        self.announces = False
        self._steering = steering
        self._random = random
        self._echo_length = echo_length
        self._borrowed: tuple[int, Fork] | None = None  # whose logits are still the engine's

    def next_token(self) -> Flow[Next]:
        sequence = self._sequence
        position = len(sequence)
        if self._steering:
            self._steering.before_step()
        fork = sequence.forks[position]
        while True:
            is_new = fork.scores is None
            if is_new:
                self._keep_borrowed_scores()
                fork.scores = yield _NEED_LOGITS
                self._borrowed = (position, fork)
                self.steps += 1
            if drop := self._cut_thought(position):
                return drop
            try:
                drawn = self._draw(position, fork.scores)
                break
            except ShortlistError:
                fork.scores = None
        if drawn is None:
            return DeadEnd()
        if self.announces and is_new and not drawn.ends:
            if not self._may_go_back:
                fork.scores.needs_row = False
            self._keep_borrowed_scores()
            yield HasDrawn(drawn.token)
        return drawn

    def ask_draw(self, scores: Scores, step: Step) -> None:
        """Applies the rules to the scores that `next_token` awaits, and enters them in a step."""
        chain = self._plan.chain
        if not (self._narrowing and chain.cuts):
            return
        scores.ruled = self._narrowing.candidates(len(self._sequence), scores)
        if scores.ruled is not None and chain.can_cut(scores.ruled):
            entrant = Entrant(scores.ruled, chain.cuts, self._random)
            step.ask_draw(scores, entrant, len(self._plan.vocabulary))

    def alternatives(self, position: int, *, is_in_match: bool) -> Ids:
        scores = self._sequence.forks[position].scores
        ruled = self._masks.with_rules(position, self._row_of(scores))
        if ruled is None:
            return NO_IDS
        ruled.logits[self._sequence.tokens[position]] = -np.inf
        return np.flatnonzero(ruled.logits > -np.inf)

    def probability(self, position: int) -> float:
        candidates = self._ruled_again(position)
        if candidates is None:
            return 1.0
        if self._plan.rivals:  # the same ones from a shortlist as from a row
            candidates = candidates.top(self._plan.rivals)
        logits = candidates.logits / np.float32(self._masks.temperature)
        own, _ = candidates.locate(np.array([self._sequence.tokens[position]]))
        return math.exp(float(logits[own[0]]) - log_sum_exp(logits)) if len(own) else 0.0

    def still_wins(self, position: int, shift: float) -> bool:
        candidates = self._ruled_again(position)
        if candidates is None:
            return True
        drawn = self._sequence.proposals[position]
        candidates.subtract(np.array([drawn.token]), np.array([-shift], np.float32))
        candidates.floor = -math.inf  # the others are above it, and it can only have fallen
        history = self._history(position)
        history.coin = drawn.coin
        survivors = self._plan.chain.narrow(candidates, history)
        return survivors is None or survivors.best().id_at(0) == drawn.token

    def bytes_of(self, token: int) -> bytes:
        return self._plan.vocabulary.pieces[token]

    def is_end(self, token: int) -> bool:
        return token in self._plan.vocabulary.end_ids

    def spelling(self, token: int) -> bytes:
        if self.is_end(token):
            return END
        piece = self.bytes_of(token)
        return b"".join(piece.split()) if self._plan.has_grammar else piece  # spacing is no way out

    def starting_with(self, prefix: bytes) -> Ids:
        return self._plan.vocabulary.starting_with(prefix)

    def following(self, texts: Collection[bytes], tokens: Ids) -> Ids:
        vocabulary = self._plan.vocabulary
        begun = {text[:length] for text in texts for length in range(1, len(text) + 1)}
        found = [token for piece in begun for token in vocabulary.ids_of(piece)]
        for text in texts:
            found += (vocabulary.ends if text == END else vocabulary.starting_with(text)).tolist()
        return tokens[np.isin(tokens, found)]

    def end_tokens(self) -> Ids:
        return self._plan.vocabulary.ends

    def full_stop(self, position: int) -> tuple[str, float]:
        ruled = self._ruled_again(position)  # a reply with a shape keeps whole rows
        if ruled is None:
            return "", 0.0
        by_mark = _full_stops(self._plan.vocabulary)
        logit, mark = max((float(ruled.logits[ids].max()), mark) for mark, ids in by_mark.items())
        return mark, math.exp(logit - float(ruled.logits.max()))

    def room_after(self, position: int) -> int:
        return self._guide.room - position

    def tokens_in(self, text: str) -> int:
        return len(self._plan.vocabulary.encode(text))

    def pause(self) -> None:
        self._keep_borrowed_scores()

    def may_end(self, position: int) -> bool:
        return self._guide.may_end(position)

    def amend(self, verdict: Verdict) -> Verdict:
        found = token_matches(self._plan, self._sequence, self._checker, self._guide)
        if not found:
            return verdict
        others = () if found[0].entry.effect.is_ban else verdict.matches
        return verdict._replace(matches=in_order([*found, *others]))

    def reconsider(self, verdict: Verdict) -> Rewind | None:
        if not self._steering:
            return None
        return self._steering.way_back(is_ending=verdict.end is not None)

    def hold(self, position: int) -> int:
        return self._steering.hold(position) if self._steering else position

    def rollback(self, position: int) -> None:
        if self._steering:
            self._steering.rollback(position)

    def bias_thinned_phrases(self) -> None:
        self._masks.bias_thinned_phrases()

    def why_stuck(self, last_match: Match | None, *, is_exhausted: bool) -> Notice:
        plan = self._plan
        checker = self._checker
        is_at_fault = last_match is not None and last_match.end >= len(checker.text)
        if last_match and is_at_fault and last_match.entry.is_schema_fault:
            param = "tools" if checker.last.state.in_call else "response_format"
            return notices.of_dead_end(last_match.entry.text, param)
        if is_exhausted:
            return notices.TOO_MANY_TRIES
        is_complete = plan.has_grammar and self._guide.may_end(len(self._sequence))
        if plan.options.ignore_eos and is_complete:
            return notices.END_IGNORED
        return notices.NO_TOKEN_LEFT

    def _keep_borrowed_scores(self) -> None:
        """Keeps the last step's scores if a rewind could need them, and frees older ones."""
        if self._borrowed is None:
            return
        sequence = self._sequence
        position, fork = self._borrowed
        self._borrowed = None
        if position < sequence.settled or fork.scores is None:
            return
        fork.scores.keep()
        old = position - _LAST_ROWS
        if old >= sequence.settled + _FIRST_ROWS and sequence.forks.get(position) is fork:
            sequence.forks[old].scores = None

    def _cut_thought(self, position: int) -> Drop | None:
        """Closes the thought earlier, if its budget would cut it in the beginning of a match."""
        if not self._guide.cuts_thought(position) or self._sequence.unwritten(position):
            return None
        checker = self._checker
        settled = self._sequence.settled
        safe = safe_end(checker, checker.last.place.hold, settled)
        if not safe.has_dropped:
            return None
        self._guide.lower_budget(max(checker.piece_at(safe.end), settled))
        return Drop(safe.end)

    def _row_of(self, scores: Scores | None) -> Logits:
        """Without a row, level logits still show which tokens the rules leave."""
        if scores is None or scores.row is None:
            return np.zeros(len(self._plan.vocabulary), np.float32)
        return scores.row

    def _ruled_again(self, position: int) -> Candidates | None:
        scores = self._sequence.forks[position].scores
        if scores is None:
            return None
        if self._narrowing and not scores.needs_row:
            return self._narrowing.candidates(position, scores)
        ruled = None if scores.row is None else self._masks.with_rules(position, scores.row)
        return Candidates(ruled.logits) if ruled else None

    def _draw(self, position: int, scores: Scores) -> DrawnToken | None:
        """Raises `ShortlistError` if that takes a row which has been let go."""
        if self._narrowing and (drawn := self._draw_from_shortlist(position, scores)):
            return drawn
        unwritten = self._sequence.unwritten(position)
        if scores.row is None and not (
            dictation.is_firm(unwritten) or self._guide.forced(position)
        ):
            raise ShortlistError
        scores.needs_row = scores.row is not None
        row = self._row_of(scores)
        if self._steering:
            self._steering.before_draw(row)
        return self._draw_from_row(position, row)

    def _draw_from_shortlist(self, position: int, scores: Scores) -> DrawnToken | None:
        """Returns None, with nothing drawn, where the shortlist will not do."""
        assert self._narrowing is not None
        plan = self._plan
        candidates = scores.ruled or self._narrowing.candidates(position, scores)
        token = scores.token
        scores.ruled = None  # both hold for the first draw only
        scores.token = None
        if candidates is None:
            return None
        is_bent = self._may_be_bent() and self._best_of(scores) != candidates.best().id_at(0)
        mu = plan.chain.first_mu
        coin = None
        if token is None:
            history = self._history(position)
            try:
                token = plan.chain.sample_among(candidates, history, len(plan.vocabulary))
            except ShortlistError:
                return None
            if token is None:
                return None
            mu = history.mu
            coin = history.coin
        is_end = self._guide.is_end(position, token)
        forced = self._guide.closing(position) if is_end else ()  # an answer is still due
        if forced:
            token = forced[0]
            is_end = False
        return DrawnToken(
            token=token,
            data=b"" if is_end else self._piece_of(token, position),
            ends="stop" if is_end else None,
            is_bent=is_bent,
            is_narrow=self._narrowing.is_narrow,
            mu=mu,
            coin=coin,
            closing_rest=forced[1:],
        )

    def _best_of(self, scores: Scores) -> int | None:
        """Returns the model's own first choice, if that is known."""
        if scores.shortlist and scores.shortlist.floor > -math.inf:
            return int(scores.shortlist.ids[0])
        return None if scores.row is None else int(scores.row.argmax())

    def _piece_of(self, token: int, position: int) -> bytes:
        piece = self._plan.vocabulary.pieces[token]
        return piece.removeprefix(b" ") if position == 0 and self._plan.turn.lacks_space else piece

    def _draw_from_row(self, position: int, raw: Logits) -> DrawnToken | None:
        plan = self._plan
        ruled = self._masks.with_rules(position, raw)
        if ruled is None:
            return None
        alternatives = plan.options.alternatives
        measures_ruled = alternatives is not None and plan.options.logprobs_mode == "rules"
        unsampled = ruled.logits.copy() if plan.wants_odds or measures_ruled else ruled.logits
        unruled = None
        if plan.wants_odds and not ruled.forced:
            unruled = self._draw_without_rules(position, raw)
        is_bent = self._may_be_bent() and bool(raw.argmax() != ruled.logits.argmax())
        history = self._history(position)
        token = plan.chain.sample(ruled.logits, history)
        if token is None:
            return None
        is_changed = unruled not in (None, token)
        forced = ruled.forced
        is_end = not forced and token not in ruled.spared and self._guide.is_end(position, token)
        if is_end and (forced := self._guide.closing(position)):  # an answer is still due
            token = forced[0]
            is_end = False
        logprob = None
        if alternatives is not None:
            measured = unsampled if measures_ruled else raw
            logprob = logprobs.measure(
                measured, token, alternatives, plan.vocabulary, self._offset()
            )
        piece = self._piece_of(token, position)
        unwritten = self._sequence.unwritten(position)
        is_written = dictation.is_firm(unwritten)
        begun = ruled.for_quotas.match_of(token)
        is_steered = begun is not None or token in ruled.for_quotas.rests
        if is_written and position and not self._sequence.dictated:
            is_steered = self._sequence.proposals[position - 1].is_steered
        return DrawnToken(
            token=token,
            data=b"" if is_end else piece,
            ends="stop" if is_end else None,
            is_dictated=is_written or token in ruled.favoured,
            is_favoured=token in ruled.favoured,
            is_steered=is_steered,
            is_bent=is_bent,
            unwritten=unwritten[len(piece) :] if is_written else ruled.favoured.get(token, b""),
            is_narrow=ruled.is_narrow,
            odds=_odds(token, raw, unsampled) if plan.wants_odds else (),
            is_changed=is_changed,
            mu=history.mu,
            coin=history.coin,
            logprob=logprob,
            shift_as_text=ruled.spared.get(token, 0.0),
            closing_rest=forced[1:],
            begun=begun,
            is_written_in=ruled.for_quotas.is_forced,
        )

    def _may_be_bent(self) -> bool:
        """Whether so much text is held that it matters if the model got its first choice."""
        last = self._checker.last
        return last.chars - last.resume >= LEAST_TELLING and not last.may_be_in_marker

    def _draw_without_rules(self, position: int, raw: Logits) -> int | None:
        """Returns the token that the coming draw would give without rules, where it is text."""
        logits = self._masks.without_rules(position, raw)
        if logits is None:
            return None
        history = self._history(position)
        history.random = deepcopy(self._random)
        return self._plan.chain.sample(logits, history)

    def _history(self, position: int) -> History:
        plan = self._plan
        sequence = self._sequence
        mu = sequence.proposals[position - 1].mu if position else plan.chain.first_mu
        tokens = sequence.with_prompt(position)
        return History(tokens, sequence.prompt_length, plan.vocabulary, self._random, mu)

    def _offset(self) -> int:
        """Returns where the next token will begin in the returned text of its part."""
        last = self._checker.last
        is_inline = self._plan.turn.returns_markers and not last.state.in_call
        origin = 0 if is_inline else last.place.origin
        return self._echo_length + last.chars - max(origin, len(self._checker.prefill))


@per_vocabulary
def _full_stops(vocabulary: TokenTable) -> dict[str, Ids]:
    """Returns the tokens of each mark that ends a sentence, alone or before whitespace."""
    by_mark = {}
    for mark in FULL_STOPS:
        ids = vocabulary.starting_with(mark.encode()).tolist()
        if own := [token for token in ids if vocabulary[token].text.rstrip() == mark]:
            by_mark[mark] = np.array(own, np.intp)
    return by_mark


def _odds(token: int, raw: Logits, ruled: Logits) -> Sequence[Odds]:
    """Returns the odds of the token, and of the likeliest ones before and after the rules."""
    raw_rivals = top_positions(raw[: len(ruled)], _RIVALS).tolist()
    ruled_rivals = top_positions(ruled, _RIVALS).tolist()
    raw_total = log_sum_exp(raw)
    ruled_total = log_sum_exp(ruled)
    return [
        Odds(i, math.exp(float(raw[i]) - raw_total), math.exp(float(ruled[i]) - ruled_total))
        for i in dict.fromkeys([*raw_rivals, *ruled_rivals, token])
    ]

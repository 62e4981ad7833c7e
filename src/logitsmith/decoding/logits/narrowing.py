"""Applies the rules to a shortlist, and so spares the passes over a whole row that `Masks` makes.

It does only what takes tokens out or lowers them, so that no token beyond the shortlist can come to
matter. At any other position it declines, and the row is used. The draw is the same either way.
"""

import math

import numpy as np

from logitsmith.arrays import Ids, Mask
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.goals import Goals
from logitsmith.decoding.logits.drawn import DrawnSequence
from logitsmith.decoding.logits.guide import Guide
from logitsmith.decoding.logits.masks import NARROW, Masks
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.logits.scores import Scores
from logitsmith.sampling import shortlist
from logitsmith.sampling.candidates import Candidates

_A_HANDFUL = 16  # tokens
_FEW = 4096  # tokens that a grammar leaves, which are quicker to gather than to search for


class Narrowing:
    """Answers for any position of one reply that is not settled.

    Attributes:
        is_narrow: Whether a grammar left only a few tokens, at the last position asked for.
        is_wide: Whether too many were left there to gather. The next position is mostly alike.
    """

    def __init__(
        self,
        plan: LocalPlan,
        sequence: DrawnSequence,
        checker: Checker,
        guide: Guide,
        goals: Goals,
        masks: Masks,
    ) -> None:
        self.is_narrow = False
        self.is_wide = not plan.has_grammar
        self._plan = plan
        self._sequence = sequence
        self._checker = checker
        self._guide = guide
        self._goals = goals
        self._masks = masks

    def candidates(self, position: int, scores: Scores) -> Candidates | None:
        """Returns what the sampler chain gets at a position, or None if that takes the row."""
        plan = self._plan
        guide = self._guide
        boundary = self._checker.after(position)
        state = boundary.place.state
        if self._sequence.unwritten(position) or guide.forced(position):
            return None
        if self._masks.biases_thinned_phrases or (state.json and state.part in plan.syntax):
            return None
        if boundary.pending:
            return self._inside_character(position, scores)
        allowed = guide.allowed(position) if plan.has_grammar else None
        listed = self._shortlist(scores, allowed)
        if listed is None or not self._is_all_text(position, listed.ids, allowed):
            return None
        ids = listed.ids
        fork = self._sequence.forks[position]
        listed_ids = ids.tolist()
        unwanted = [*fork.forbidden, *guide.unwanted(position)]
        if unwanted:
            unwanted = [tokens for tokens in unwanted if _may_overlap(listed_ids, tokens)]
        has_restricted = not plan.restricted_tokens.isdisjoint(listed_ids)
        has_end = has_restricted and not plan.vocabulary.end_ids.isdisjoint(listed_ids)
        if has_end and state.part == "answer" and not self._goals.may_end(position):
            unwanted.append(plan.vocabulary.ends)
        is_ruled = unwanted or fork.lowered or allowed is not None or plan.has_token_rules
        if listed_ids and not (is_ruled or has_restricted):
            return Candidates(listed.logits.copy(), ids, ranked=True, floor=listed.floor)
        logits = listed.logits + plan.bias_as_text(state.part, state.in_call).take(ids)
        if allowed is not None:
            logits[~allowed.take(ids)] = -np.inf
        for token, shift in fork.lowered.items():
            logits[ids == token] += shift * self._masks.temperature
        for tokens in unwanted:
            logits[np.isin(ids, tokens)] = -np.inf
        kept = (logits > listed.floor).nonzero()[0]
        if not len(kept):
            return None
        is_ranked = not (fork.lowered or plan.has_biases)
        if len(kept) < len(ids):
            return Candidates(logits.take(kept), ids.take(kept), is_ranked, listed.floor)
        return Candidates(logits, ids, is_ranked, listed.floor)

    def _inside_character(self, position: int, scores: Scores) -> Candidates | None:
        """Gathers the few tokens that can go on with a begun character, unless more bears on it."""
        plan = self._plan
        row = scores.row
        fork = self._sequence.forks[position]
        if plan.has_token_rules or plan.has_grammar or fork.forbidden or fork.lowered:
            return None
        onward = self._guide.onward(position)
        if len(onward.ids) or onward.is_forced or list(self._guide.unwanted(position)):
            return None
        if row is None or len(row) < len(plan.vocabulary):
            return None
        pending = self._checker.after(position).pending
        ids = plan.parts[None].tokens.characters.continuations(pending).ids
        listed = shortlist.of_tokens(row, np.setdiff1d(ids, plan.suppressed, assume_unique=True))
        if listed is None or not len(listed.ids):
            return None
        scores.needs_row = True  # for a redraw
        return Candidates(listed.logits, listed.ids, ranked=True)

    def _shortlist(self, scores: Scores, allowed: Mask | None) -> shortlist.Shortlist | None:
        count = math.inf if allowed is None else int(np.count_nonzero(allowed))
        self.is_narrow = count <= NARROW
        self.is_wide = count > _FEW
        row = scores.row
        if row is None:
            return scores.shortlist
        if allowed is not None and not self.is_wide and len(row) >= len(allowed):
            is_gathered = scores.shortlist and scores.shortlist.floor == -math.inf
            if not is_gathered:  # a redraw finds that done
                scores.shortlist = shortlist.of_tokens(row, allowed.nonzero()[0])
        elif scores.shortlist is None and (size := self._plan.shortlist_size):
            scores.shortlist = shortlist.likeliest(row[: len(self._plan.vocabulary)], size)
        return scores.shortlist

    def _is_all_text(self, position: int, ids: Ids, allowed: Mask | None) -> bool:
        """Whether no marker can come there that would be drawn at other odds than as text."""
        plan = self._plan
        if plan.layout.is_plain:
            return True
        place = self._checker.after(position).place
        if allowed is not None and place.state.in_call and allowed[plan.vocabulary.ends].any():
            return False
        onward = self._guide.onward(position)
        if not len(onward.ids):
            return not onward.is_forced
        if onward.is_forced or allowed is not None or place.start == place.hold:
            return False
        markers = list(set(onward.ids.tolist()).intersection(ids.tolist()))
        as_text = plan.bias_as_text(place.state.part, place.state.in_call)[markers]
        is_end = not plan.vocabulary.end_ids.isdisjoint(markers)
        return not (is_end or as_text.any() or plan.marker_bias[markers].any())


def _may_overlap(listed: list[int], tokens: Ids) -> bool:
    """A few tokens, such as those that end a reply, are seldom on a shortlist."""
    return len(tokens) > _A_HANDFUL or not set(tokens.tolist()).isdisjoint(listed)

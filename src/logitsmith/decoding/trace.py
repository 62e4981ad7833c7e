"""What the playground shows of a reply: each token's rivals, and what was taken back before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from logitsmith.arrays import Logits
from logitsmith.checking.checker import Checker
from logitsmith.checking.disclosure import is_visible
from logitsmith.checking.match import RECENT, Entry, Match
from logitsmith.decoding.choices import Spellings
from logitsmith.decoding.screen import Screen
from logitsmith.formats.sections import Section
from logitsmith.sampling.candidates import log_sum_exp, top_positions

_RIVALS = 5


class Odds(NamedTuple):
    """How likely one token was at a position."""

    id: int
    before: float  # the model's probability
    after: float  # that under the rules


class Undone(NamedTuple):
    """Text that a rewind took back."""

    text: str
    cause: Entry | None  # None for a dead end
    is_cut: bool = False  # whether an unfinished character followed the text


class Thinned(NamedTuple):
    """A token with which a thinned phrase began, as likely as that entry leaves it."""

    odds: Odds
    cause: Entry


@dataclass(slots=True)
class Step:
    """One position of a reply: the token that was kept there, and what was tried before it."""

    undone: list[Undone] = field(default_factory=list)
    token: int | None = None
    text: str = ""  # the characters that the token finished
    odds: Sequence[Odds] = ()
    thinned: dict[int, Thinned] = field(default_factory=dict, kw_only=True)  # by token
    is_changed: bool = field(default=False, kw_only=True)  # without rules, it would be another
    is_dictated: bool = field(default=False, kw_only=True)  # a rule wrote it
    required: Sequence[Match] = field(default=(), kw_only=True)  # in the whole reply, at its end
    in_call: bool = field(default=False, kw_only=True)
    in_thought: bool = False  # the thought's own markers count too
    is_marker: bool = False  # whether none of its text belongs to a part
    vocabulary: Spellings | None = None  # that its ids belong to, if that is not the model's


class Trace:
    """Records a reply's steps."""

    def __init__(self, screen: Screen, *, is_greedy: bool) -> None:
        self._screen = screen
        self._is_greedy = is_greedy
        self._steps: list[Step] = []

    def drawn(
        self,
        position: int,
        token: int,
        odds: Sequence[Odds],
        *,
        is_changed: bool = False,
        is_dictated: bool = False,
    ) -> None:
        if position == len(self._steps):
            self._steps.append(Step())
        step = self._steps[position]
        step.token, step.is_changed, step.is_dictated = token, is_changed, is_dictated
        step.odds = odds

    def thinned(self, position: int, cause: Entry) -> None:
        """Notes that a thinned match began with the token at a position, whether it stays or not.

        Such a rule edits no logit, so its effect on the odds is worked out here.
        """
        step = self._steps[position]
        if not is_visible(cause):
            return
        if not (own := _lowered(step.odds, step.token, cause, self._is_greedy)):
            return
        if own.id not in step.thinned or own.after < step.thinned[own.id].odds.after:
            step.thinned[own.id] = Thinned(own, cause)

    def foresee(self, position: int, checker: Checker, pieces: Sequence[bytes]) -> None:
        """Lowers the drawn token's rivals that are banned or thinned if they end their word.

        Call it before the checker has the token. The server's rules are not given away.
        """
        step, (_, pending, place, *_, json) = self._steps[position], checker.last
        if pending or json or not (matcher := checker.matchers.get(place.state.part)):
            return
        before = checker.text[place.start :][-RECENT:]
        for rival in [rival.id for rival in step.odds if rival.id != step.token]:
            text = before + pieces[rival].decode(errors="ignore")
            found = (m.entry for m in matcher.scan(text, len(before)).matches)
            own = [e for e in found if is_visible(e) and not e.effect.writes]
            cause = min(own, key=lambda entry: entry.effect.keep, default=None)
            if cause and (lowered := _lowered(step.odds, rival, cause, self._is_greedy)):
                step.odds = _with_share(step.odds, lowered)

    def rewound(self, position: int, checker: Checker, cause: Entry | None) -> None:
        """Call it before the text is taken back. Earlier rewinds inside that text move here too."""
        first, *later = self._steps[position:]
        del self._steps[position + 1 :]
        start = checker.boundaries[position].chars
        hidden = self._screen.cause_to_hide(checker.text, start, cause)
        inside = [undone for step in later for undone in step.undone]
        if hidden:  # the tries inside it would show it piece by piece
            first.undone += [Undone("", hidden) for _ in range(len(inside) + 1)]
        else:
            first.undone += [
                *inside,
                Undone(checker.text[start:], cause, bool(checker.last.pending)),
            ]
        if cause and cause.effect.keeps_out and first.token is not None:
            first.thinned.pop(first.token, None)
        first.token, first.odds, first.is_dictated = None, (), False

    def steps(
        self, start: int, end: int, checker: Checker, text: str, pieces: Sequence[bytes]
    ) -> tuple[Step, ...]:
        """Returns the steps from `start` to before `end`, each with its part of the `text`."""
        steps, boundaries = self._steps[start:end], checker.boundaries[start : end + 1]
        sections = checker.sections_until(checker.last.chars)
        thought_end, place = _end_of_thought(sections), checker.last.place
        calls_start = place.calls_start if place.state.in_call else math.inf
        for position, step in enumerate(steps, start):
            if self._screen and step.odds:
                self._screen_step(step, position, checker, text, pieces)
        for step, (before, after) in zip(steps, pairwise(boundaries), strict=False):
            step.text = text[before.chars : after.chars]
            step.in_thought = before.chars < thought_end
            step.in_call = after.chars > calls_start
            for own, _ in reversed(step.thinned.values()) if step.odds else ():
                step.odds = _with_share(step.odds, own)
            step.is_marker = bool(step.text) and not any(
                max(before.chars, first) < min(after.chars, last)
                for state, first, last, _ in sections
                if state.part or state.in_call
            )
        return tuple(steps)

    def _screen_step(
        self, step: Step, position: int, checker: Checker, text: str, pieces: Sequence[bytes]
    ) -> None:
        """Hides the rivals that the server rules out, and so its own token, if that was cut off."""
        may_show = self._screen.filter_at(*checker.context_of(checker.boundaries[position]))
        after = checker.boundaries[position + 1 : position + 2]
        is_returned = bool(after) and after[0].chars <= len(text)
        if step.token is not None and not is_returned and not may_show(pieces[step.token], -1):
            step.token = None
        step.odds = [o for o in step.odds if o.id == step.token or may_show(pieces[o.id], -1)]


def _lowered(odds: Sequence[Odds], token: int | None, cause: Entry, is_greedy: bool) -> Odds | None:
    """Returns the odds of a token that begins a match, or None if there is no other token.

    By chance, the match stays at its entry's odds. In a greedy reply, it competes with its own
    odds lowered as much.
    """
    own = next((rival for rival in odds if rival.id == token), None)
    if own is None or not (rest := _others(odds, own.id)):
        return None
    kept = own.after * cause.effect.keep
    return own._replace(after=kept / (kept + rest) if is_greedy else kept)


def _with_share(odds: Sequence[Odds], own: Odds) -> list[Odds]:
    """Gives one token its share, and the others the rest in proportion."""
    scale = (1 - own.after) / (_others(odds, own.id) or 1)
    scaled = {rival.id: rival._replace(after=rival.after * scale) for rival in odds}
    return [*(scaled | {own.id: own}).values()]


def _others(odds: Sequence[Odds], token: int) -> float:
    """Returns the probability of all tokens but one. Near 1, a subtraction alone rounds to 0."""
    own = sum(rival.after for rival in odds if rival.id == token)
    return max(1 - own, sum(rival.after for rival in odds if rival.id != token))


def _end_of_thought(sections: Sequence[Section]) -> float:
    """Returns where the text after the thought begins: 0 without one, infinity while it is open."""
    for section, following in zip(sections, [*sections[1:], None], strict=True):
        if section.state.part == "reasoning":
            return following.start if following else math.inf
    return 0


def odds_of(token: int, raw: Logits, ruled: Logits) -> list[Odds]:
    """Returns the odds of the token, and of the likeliest ones before and after the rules."""
    rivals = [top_positions(logits[: len(ruled)], _RIVALS).tolist() for logits in (raw, ruled)]
    raw_total, ruled_total = log_sum_exp(raw), log_sum_exp(ruled)
    return [
        Odds(i, math.exp(float(raw[i]) - raw_total), math.exp(float(ruled[i]) - ruled_total))
        for i in dict.fromkeys([*rivals[0], *rivals[1], token])
    ]

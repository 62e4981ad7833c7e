"""What the playground shows of a reply: each token's rivals, and what was taken back before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from logitsmith.arrays import Logits
from logitsmith.decoding.checker import Checker
from logitsmith.decoding.choices import Spellings
from logitsmith.matching.match import Entry
from logitsmith.matching.sections import Section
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


@dataclass(slots=True)
class Step:
    """One position of a reply: the token that was kept there, and what was tried before it."""

    undone: list[Undone] = field(default_factory=list)
    token: int | None = None
    text: str = ""  # the characters that the token finished
    odds: Sequence[Odds] = ()
    in_thought: bool = False  # the thought's own markers count too
    is_marker: bool = False  # whether none of its text belongs to a part
    vocabulary: Spellings | None = None  # that its ids belong to, if that is not the model's


class Trace:
    """Records a reply's steps."""

    def __init__(self) -> None:
        self._steps: list[Step] = []

    def drawn(self, position: int, token: int, odds: Sequence[Odds]) -> None:
        if position == len(self._steps):
            self._steps.append(Step())
        self._steps[position].token, self._steps[position].odds = token, odds

    def rewound(self, position: int, checker: Checker, cause: Entry | None) -> None:
        """Call it before the text is taken back. Earlier rewinds inside that text move here too."""
        first, *later = self._steps[position:]
        del self._steps[position + 1 :]
        first.undone += [undone for step in later for undone in step.undone]
        lost = checker.text[checker.boundaries[position].chars :]
        first.undone.append(
            Undone(lost + checker.last.pending.decode(errors="backslashreplace"), cause)
        )

    def steps(self, start: int, end: int, checker: Checker, text: str) -> tuple[Step, ...]:
        """Returns the steps from `start` to before `end`, each with its part of the `text`."""
        steps, boundaries = self._steps[start:end], checker.boundaries[start : end + 1]
        sections = checker.sections_until(checker.last.chars)
        thought_end = _end_of_thought(sections)
        for step, (before, after) in zip(steps, pairwise(boundaries), strict=False):
            step.text = text[before.chars : after.chars]
            step.in_thought = before.chars < thought_end
            step.is_marker = bool(step.text) and not any(
                max(before.chars, first) < min(after.chars, last)
                for state, first, last, _ in sections
                if state.part or state.in_call
            )
        return tuple(steps)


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

"""Decides how much of the replies' drafts a step verifies, by what steps cost on this machine.

On a CPU a step of four tokens may take two to four times as long as a step of one, and on a GPU no
longer. So the cost is measured while serving, and a draft is used only where it is expected to pay.
"""

import math
from collections import deque
from collections.abc import Sequence
from statistics import median_low

from logitsmith.decoding.drafter import Draft

_MARGIN = 1.05  # by which drafting must be expected to win
_MOST_PADDING = 2  # tokens
_SAMPLES = 3  # of each size
_LIFETIME = 1024  # steps, after which a size is measured again
_PLAIN_LIFETIME = 48  # for a step without drafts, with which all others are compared


class StepCosts:
    """The recent times of steps that read no prompt, by their number of tokens."""

    def __init__(self) -> None:
        self._clock = 0  # counts those steps
        self._samples: dict[int, deque[float]] = {}
        self._seconds: dict[int, float] = {}
        self._measured_at: dict[int, int] = {}

    def record(self, size: int, seconds: float) -> None:
        self._clock += 1
        if self._age(size) > _LIFETIME:
            self._samples[size] = deque(maxlen=_SAMPLES)
        self._samples[size].append(seconds)
        self._seconds[size], self._measured_at[size] = median_low(self._samples[size]), self._clock

    def relative(self, size: int, plain: int) -> float:
        """Returns the cost of a step of `size` tokens, as a multiple of one of `plain` tokens.

        A size that has not been tried gets a hopeful guess, so that it will be. The cost is
        infinite while the plain step is due to be measured.
        """
        if self._age(plain) > _PLAIN_LIFETIME:
            return math.inf
        if self._age(size) <= _LIFETIME:
            return max(self._seconds[size] / self._seconds[plain], 1)
        guesses = (
            seconds * max(math.sqrt(size / known), 1)
            for known, seconds in self._seconds.items()
            if known >= plain and self._age(known) <= _LIFETIME
        )
        return max(min(guesses) / self._seconds[plain], 1)

    def _age(self, size: int) -> float:
        return self._clock - self._measured_at.get(size, -math.inf)


def lengths_that_pay(
    drafts: Sequence[Draft], costs: StepCosts, room: int, *, can_crop: bool
) -> list[int]:
    """Returns how many tokens of each draft give the most expected tokens a second.

    A length may pass its draft's end. Kernels work on tiles of a few tokens, so that a step of four
    can be quicker than one of three.

    Args:
        drafts: One for each reply in the step, which may be empty.
        costs: What steps have cost.
        room: How many drafted tokens the step may have.
        can_crop: Whether a wrong token can be cut off the cache. If not, a wrong draft is read
            again from a checkpoint, which costs about as much once more.
    """
    plain = len(drafts)
    likeliest = sorted((-odds, n) for n, draft in enumerate(drafts) for odds in draft.odds)
    likeliest += [(0.0, n) for _, n in likeliest[-1:]] * _MOST_PADDING * can_crop
    lengths, all_right = [0] * plain, [1.0] * plain
    best, best_speed, expected = list(lengths), plain * _MARGIN, float(plain)
    for size, (negated, n) in enumerate(likeliest[:room], plain + 1):
        lengths[n] += 1
        expected, all_right[n] = expected - negated, -negated
        cost = costs.relative(size, plain) * (1 if can_crop else 2 - math.prod(all_right))
        if expected / cost > best_speed:
            best, best_speed = list(lengths), expected / cost
    return best

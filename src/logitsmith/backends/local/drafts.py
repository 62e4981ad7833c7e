"""Decides how much of the replies' drafts a step verifies, by what steps cost on this machine.

On a CPU a step of four tokens may take two to four times as long as a step of one, and on a GPU no
longer. So the cost is measured while serving, and a draft is used only where it is expected to pay.
"""

import math
from collections import deque
from collections.abc import Sequence
from statistics import median_low

from logitsmith.decoding.speculation.drafter import Draft

_MARGIN = 1.05  # by which a longer step must be expected to win
_DRAFTING_SHARE = 0.01  # of the engine's time, that may go to drafts which come to nothing
_MOST_SAVED_UP = 4  # steps
_TILE = 4  # tokens that kernels take together; a long draft fills whole tiles
_MOST_PADDING = 2  # tokens
_MOST_SAMPLES = 5  # of each size of step
_FIRST_TRIES = 2  # of a size, which count however long ago the last plain step was
_IN_A_ROW = 4  # steps; plain ones that are further apart are not pooled
_LIFETIME = 1024  # steps, after which a size is measured again
_PLAIN_LIFETIME = 32  # for a step without drafts, with which the others are compared


class _Samples:
    """The last few measurements of one thing."""

    def __init__(self) -> None:
        self.values: deque[float] = deque(maxlen=_MOST_SAMPLES)
        self.taken_at = 0


class StepCosts:
    """What a step with drafts costs, as a multiple of a plain one for the same number of replies.

    A machine's speed drifts and a step slows as its context grows, so a time counts only if a plain
    step came just before it. Otherwise a slow spell would be blamed on the size that is in use.
    """

    def __init__(self) -> None:
        self._clock = 0  # counts steps
        self._allowance = 0.0  # seconds, for drafting
        self._seconds: dict[int, _Samples] = {}  # of plain steps, by their replies
        self._ratios: dict[int, dict[int, _Samples]] = {}  # by the replies, and then the size

    def record(self, replies: int, size: int, seconds: float) -> None:
        """Notes the time of a step of `size` tokens that read no prompt."""
        self._clock += 1
        if size == replies:
            self._add(self._seconds, replies, seconds, _IN_A_ROW)
        elif plain := self._seconds.get(replies):
            ratios = self._ratios.setdefault(replies, {})
            is_new = len(self._fresh(ratios.get(size), _LIFETIME)) < _FIRST_TRIES
            if is_new or plain.taken_at == self._clock - 1:
                self._add(ratios, size, seconds / median_low(plain.values), _LIFETIME)

    def may_draft(self) -> bool:
        """Whether the host has time to work out drafts: a small share, and what they have saved."""
        return self._allowance >= 0

    def account(self, *, engine: float, saved_steps: float, drafting: float) -> None:
        """Notes the seconds that a step waited for the `engine`, and that it spent `drafting`."""
        earned = (_DRAFTING_SHARE + saved_steps) * engine
        self._allowance = min(self._allowance + earned - drafting, _MOST_SAVED_UP * engine)

    def relative(self, replies: int, size: int) -> float:
        """Returns the cost of a step, which is infinite while a plain one is due to be measured.

        A hopeful guess counts as one measurement, so a size is given up only after two tries.
        """
        if not self._fresh(self._seconds.get(replies), _PLAIN_LIFETIME):
            return math.inf
        ratios = self._ratios.get(replies, {})
        values = self._fresh(ratios.get(size), _LIFETIME)
        if len(values) < _MOST_SAMPLES:
            values = [*values, self._guess(replies, size)]
        return max(median_low(values), 1)

    def _guess(self, replies: int, size: int) -> float:
        """Beyond a measured size, each token is taken to cost what those in it did.

        That size must be whole tiles, and so long that a fixed cost of drafts weighs little.
        """
        measured = {
            other: median_low(values)
            for other, samples in self._ratios.get(replies, {}).items()
            if (values := self._fresh(samples, _LIFETIME))
        }
        guess = math.sqrt(size / replies)
        smaller = [other for other in measured if 2 * replies <= other < size and not other % _TILE]
        if smaller:
            tiled = max(smaller)
            guess = 1 + (measured[tiled] - 1) * (size - replies) / (tiled - replies)
        larger = (cost for other, cost in measured.items() if other > size)
        return min([guess, *larger])  # a step costs no more than a larger one

    def _add(self, table: dict[int, _Samples], key: int, value: float, lifetime: int) -> None:
        if not self._fresh(table.get(key), lifetime):
            table[key] = _Samples()
        table[key].values.append(value)
        table[key].taken_at = self._clock

    def _fresh(self, samples: _Samples | None, lifetime: int) -> Sequence[float]:
        """Returns the measurements, or none if the last is more than `lifetime` steps old."""
        if samples is None or self._clock - samples.taken_at > lifetime:
            return ()
        return samples.values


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
    replies = len(drafts)
    # Every drafted token as its negated odds and its reply, so that the likeliest comes first.
    likeliest = sorted((-odds, reply) for reply, draft in enumerate(drafts) for odds in draft.odds)
    if likeliest and can_crop:  # tokens that only fill a tile go to the last one's reply
        _, last_reply = likeliest[-1]
        likeliest += [(0.0, last_reply)] * _MOST_PADDING
    lengths = [0] * replies
    odds_all_right = [1.0] * replies
    expected_tokens = float(replies)
    best = list(lengths)
    best_speed = replies * _MARGIN
    for size, (negated_odds, reply) in enumerate(likeliest[:room], replies + 1):
        odds = -negated_odds
        lengths[reply] += 1
        expected_tokens += odds
        odds_all_right[reply] = odds
        # Of long drafts only whole tiles are tried, as measuring every size would take too long.
        if size >= replies + _TILE and size % _TILE:
            continue
        cost = costs.relative(replies, size)
        if not can_crop:
            cost *= 2 - math.prod(odds_all_right)
        speed = expected_tokens / cost
        if speed > best_speed:
            best = list(lengths)
            best_speed = speed * _MARGIN
    return best

"""How hard a model is pushed towards what its answer owes. Every source steers by this."""

import math
from collections.abc import Sequence

from logitsmith.checking.goals.goal import Quota
from logitsmith.checking.goals.goals import Goals
from logitsmith.errors import RequestError

MOST_BIAS = 12.0
REST = 5  # tokens after the start, or after a phrase, in which the bias comes back
EXTRA_ROOM = 24  # tokens for each debt, once the model would rather end
FAVOURED = 16  # of a debt's phrases; any other one meets it too
_LEAST_BIAS = 2.0
_LONGEST_TURN = 20  # tokens
_MATCH_ROOM = 6  # tokens that are kept for each match itself
_AMPLE_ROOM = 32  # tokens for each debt; with more, its bias is the least


def bias_for_debts(goals: Goals, position: int, room: int, start: int = 0) -> float:
    """Returns the bias on the phrases that are missing, which rises as the `room` runs out.

    It pauses at the answer's `start` and after each phrase, or the reply would be a mere list.
    """
    room_each = room / len(goals.debts(position))
    urgency = 1 - min(max(room_each / _AMPLE_ROOM, 0), 1)
    last_paid = max([start, *(payment.position for payment in goals.payments(position))])
    rested = min(max(position - last_paid, 0) / REST, 1)
    return (_LEAST_BIAS + (MOST_BIAS - _LEAST_BIAS) * urgency) * rested


def is_pressing(quotas: Sequence[Quota], room: float, overtime: int | None) -> bool:
    """Whether the time has come to steer for some quotas, with so much `room` left."""
    return overtime is not None or room < _ample_room(quotas)


def share_of_turn(
    quota: Quota, quotas: Sequence[Quota], position: int, room: float, overtime: int | None
) -> float:
    """Returns how much has gone of the tokens that one of all the quotas has for its next match.

    It is 0 while nothing is pressing, and passes 1 if the match is late.
    """
    if quota.is_due:
        return math.inf
    if not is_pressing(quotas, room, overtime):
        return 0
    times = sum(other.times for other in quotas)
    pressing_since = position + room - _ample_room(quotas)
    if overtime is not None:
        pressing_since = min(pressing_since, overtime)
    waited = position - max(pressing_since, quota.last_paid)
    # A turn is short enough that the last match, however late, still has room.
    turn = min(_LONGEST_TURN, (room + waited - _MATCH_ROOM * times) / (2 * quota.times + 3))
    return (waited + 1) / max(turn, 1)


def _ample_room(quotas: Sequence[Quota]) -> int:
    """What can come only after a sentence's end needs twice the room, and one more sentence."""
    waiting = [2 * quota.times + 1 for quota in quotas if quota.opener]
    return _AMPLE_ROOM * (sum(waiting) + sum(quota.times for quota in quotas if not quota.opener))


def check_room_for_debts(needed: int, room: int) -> None:
    """Refuses a reply that has fewer tokens than it takes to write its debts."""
    if needed > room:
        raise RequestError(
            f"The required phrases take {needed:,} tokens, and the reply has room for {room:,}. "
            "Raise max_tokens, or require less.",
            param="max_tokens",
            code="no_room",
        )

"""How hard a model is pushed towards what its answer owes. Every source steers by this."""

from logitsmith.checking.goals.goal import Goals
from logitsmith.errors import RequestError

MOST_BIAS = 12.0
REST = 5  # tokens after the start, or after a phrase, in which the bias comes back
EXTRA_ROOM = 24  # tokens for each debt, once the model would rather end
FAVOURED = 16  # of a debt's phrases; any other one meets it too
_LEAST_BIAS = 2.0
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


def check_room_for_debts(needed: int, room: int) -> None:
    """Refuses a reply that has fewer tokens than it takes to write its debts."""
    if needed > room:
        raise RequestError(
            f"The required phrases take {needed:,} tokens, and the reply has room for {room:,}. "
            "Raise max_tokens, or require less.",
            param="max_tokens",
            code="no_room",
        )

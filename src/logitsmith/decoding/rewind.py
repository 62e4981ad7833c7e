"""Finds the place at which a draft that broke a rule can go another way."""

from itertools import chain

from logitsmith.decoding.plan import Plan
from logitsmith.decoding.proposer import Picker
from logitsmith.decoding.transcript import Draft

_END = b"\xff"  # stands for an end token; no text has this byte


def way_out(plan: Plan, draft: Draft, picker: Picker, first: int, *, earlier: bool) -> int | None:
    """Nearly always `first`, the place at which the match began.

    When a grammar leaves only other spellings of the same text there ("N", "Ne", "New"), it is the
    next place with a real alternative, or if `earlier`, the last one before the match.
    """
    within = range(first, len(draft.tokens))
    before = range(first - 1, draft.floor - 1, -1) if earlier else ()
    respellings = None
    for place in chain(within, before):
        others = picker.others(place)
        path = b"".join(_spelling(plan, token) for token in draft.tokens[place:])
        spellings = (_spelling(plan, int(token)) for token in others)
        if any(not (path.startswith(other) or other.startswith(path)) for other in spellings):
            return place
        if respellings is None and place >= first and len(others):
            respellings = place  # "Y" may yet lead to "Yale" rather than "York"
    return respellings if earlier else None


def _spelling(plan: Plan, token: int) -> bytes:
    if token in plan.vocabulary.end_ids:
        return _END
    piece = plan.vocabulary.pieces[token]
    return b"".join(piece.split()) if plan.grammar else piece  # other spacing is no way out

"""Steers an upstream's answer towards its debts: the phrases that its goals ask for.

As on our own engines, a missing phrase gets a bias that rises as room runs out. Here it can act
only where the phrase begins with one of the upstream's alternatives, so it is said where it fits.
"""

from logitsmith.backends.remote.upstream.exchange import Piece
from logitsmith.backends.remote.upstream.top import candidates
from logitsmith.checking.goals.goal import Debt
from logitsmith.checking.goals.goals import Goals
from logitsmith.decoding.urgency import FAVOURED, MOST_BIAS, bias_for_debts, share_of_turn

_TELLING = 4  # letters of a phrase that a token must have, unless it is all of it
_LATER_LEADS = ("\n", " - ")  # a ban may cover a space together with its neighbours


def last_resort(goals: Goals, position: int, text: str, turn: int) -> str:
    """Returns the missing phrases as they may follow a text. Each `turn` tries another way."""
    phrases = [debt.phrases[turn % len(debt.phrases)] for debt in goals.debts(position)]
    if not phrases:
        return ""
    lead = _LATER_LEADS[turn % 2] if turn else _space_after(text)
    return lead + ", ".join(phrases)


def favoured(goals: Goals, piece: Piece, position: int, room: int, text: str) -> str:
    """Returns a missing phrase that with its bias would have come in place of a piece."""
    if piece.logprob is None:
        return ""
    quotas = goals.quotas(position)
    biased = [(debt, bias_for_debts(goals, position, room)) for debt in goals.debts(position)]
    for quota in quotas:
        share = share_of_turn(quota, quotas, position, room, goals.reply.overtime)
        if quota.debt and share and not quota.opener:
            biased.append((quota.debt, min(share, 1) * MOST_BIAS))
    found = (_in_place_of(piece, debt, bias, text) for debt, bias in biased)
    return next(filter(None, found), "")


def _in_place_of(piece: Piece, debt: Debt, bias: float, text: str) -> str:
    lead = _space_after(text)
    spellings = [lead + phrase for phrase in debt.phrases[:FAVOURED]]
    if piece.text.strip() and any(s.lower().startswith(piece.text.lower()) for s in spellings):
        return ""  # the model is on its way there
    for other, (logprob, _) in candidates(piece.top, "answer").items():
        if logprob + bias <= (piece.logprob or 0):
            continue
        for spelling in spellings:
            if spelling.startswith(other) and (other == spelling or len(other) > _TELLING):
                return spelling
    return ""


def _space_after(text: str) -> str:
    return " " if text[-1:].strip() else ""

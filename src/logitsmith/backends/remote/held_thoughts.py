"""Judges a thought that was held whole, because the upstream cannot continue it or signs it."""

from collections.abc import Sequence

from logitsmith.api import notices
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.upstream.exchange import Item, Piece
from logitsmith.decoding.events import MatchEvent


def review_thought(
    plan: RemotePlan,
    pieces: Sequence[Piece],
    denied: Sequence[MatchEvent],
    *,
    is_cut: bool,
    is_signed: bool,
) -> Review:
    """`denied` is as for `Reviewer`. No value is written into a thought that `is_signed`.

    A model that is told to avoid a text nearly always names that text in its thought. So once it
    has been told, a thought with a match is left out, unless the upstream needs it back.
    """
    reviewer = plan.reviewer("reasoning")._replace(denied=denied, has_grammar=is_signed)
    text = "".join(piece.text for piece in pieces if piece.part == "reasoning")
    review = reviewer.review(text, is_cut=is_cut)
    if review.banned and denied and not is_signed:
        return Review(notices=[notices.of_withheld("reasoning_content")])
    return review


def review_signed(plan: RemotePlan, items: Sequence[Item], denied: Sequence[MatchEvent]) -> Review:
    """Judges the signed thoughts among some items, each as a paragraph of one text."""
    text = "\n\n".join(item.text for item in items if item.kind == "signed thought")
    return review_thought(plan, [Piece(text, "reasoning")], denied, is_cut=False, is_signed=True)

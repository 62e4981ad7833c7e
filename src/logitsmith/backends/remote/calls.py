"""Judges the tool calls of one try. An upstream gives them whole, and cannot continue one."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from logitsmith.api.replies import ToolCall
from logitsmith.backends.remote.json_format import JsonFormat, is_valid_json
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.review import Review
from logitsmith.backends.remote.upstream.exchange import Finish
from logitsmith.decoding.events import MatchEvent

_CALL_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)


@dataclass(slots=True)
class ReviewedCalls:
    """What the rules make of them. They may be sent only if no review has a ban.

    Attributes:
        calls: The whole ones, up to a halt.
        reviews: Of their names and arguments, and last of the call that has the halt.
        is_cut: Whether the reply ended inside another call.
    """

    calls: list[ToolCall] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    is_cut: bool = False


def review_calls(plan: RemotePlan, ending: Finish, denied: Sequence[MatchEvent]) -> ReviewedCalls:
    """`denied` is as for `Reviewer`."""
    made = ReviewedCalls()
    reviewer = plan.reviewer("tools")._replace(denied=denied)
    for call in ending.calls:
        if ending.reason != "stop" and not is_valid_json(call.arguments):
            made.is_cut = True
            continue
        name = Review(call.name) if call.name in plan.tools else reviewer.review(call.name)
        schema = plan.tools.get(call.name) or JsonFormat()
        arguments = reviewer._replace(json=schema).review(call.arguments or "{}")
        for review in (name, arguments):
            made.reviews.append(review)
            if review.halt:
                made.is_cut = True
                return made
        # Some upstreams want their own ids back. No rule on characters is meant for those.
        is_free = _CALL_ID.fullmatch(call.id) and not reviewer.matcher.scan(call.id).matches
        own_id = call.id if is_free else f"call_{secrets.token_hex(12)}"
        made.calls.append(ToolCall(name.text, arguments.text, own_id))
    return made

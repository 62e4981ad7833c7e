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
_KEY = re.compile(r'(?<!\\)"([a-z_]+)": ')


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
        kind = call.extra.get("type", "function_call")  # only the client's own dialect has others
        is_text = kind == "custom_tool_call"
        is_whole = (
            call.extra.get("status") == "completed" if is_text else is_valid_json(call.arguments)
        )
        if ending.reason != "stop" and not is_whole:
            made.is_cut = True
            continue
        is_offered = call.name in plan.tools or call.name == kind
        name = Review(call.name) if is_offered else reviewer.review(call.name)
        if is_text:  # it may have a grammar, which only the upstream can check
            arguments = reviewer._replace(has_grammar=True).review(call.arguments)
        else:
            schema = _own_format(call) if call.name == kind else plan.tools.get(call.name)
            arguments = reviewer._replace(json=schema or JsonFormat()).review(
                call.arguments or "{}"
            )
        for review in (name, arguments):
            made.reviews.append(review)
            if review.halt:
                made.is_cut = True
                return made
        # Some upstreams want their own ids back. No rule on characters is meant for those.
        is_free = _CALL_ID.fullmatch(call.id) and not reviewer.matcher.scan(call.id).matches
        own_id = call.id if is_free else f"call_{secrets.token_hex(12)}"
        made.calls.append(ToolCall(name.text, arguments.text, own_id, call.extra))
    return made


def _own_format(call: ToolCall) -> JsonFormat:
    """The keys in a call to one of the upstream's built-in tools are its own, not the model's."""
    return JsonFormat({"properties": dict.fromkeys(_KEY.findall(call.arguments), True)})

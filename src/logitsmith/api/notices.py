"""Warnings about how a reply went."""

from collections.abc import Sequence

from logitsmith.errors import Notice, listed, quote

NO_TOKEN_LEFT = Notice(
    "no_token_left",
    "rules",
    "The reply ends early because the rules left no token to go on with. Allow more or ban less.",
)
TOO_MANY_TRIES = Notice(
    "too_many_tries",
    "rules",
    "The reply ends early because thousands of tokens were tried, and each broke a rule. Others "
    "may be left. Where you can, ban characters or use only, which need no tries.",
)
END_IGNORED = Notice(
    "no_token_left",
    "ignore_eos",
    "The format is complete, and ignore_eos bans the end token that must follow. Leave it out.",
)
SOFT_BUDGET = Notice(
    "soft_budget_spent",
    "rules",
    "Soft phrases caused too many rewinds, so for the rest of the reply only those that are one "
    "token were biased. Take common words out of the list.",
)
CONTEXT_FULL = Notice(
    "context_full",
    "max_tokens",
    "The reply filled the context. Shorten the prompt, or load the model with a larger context.",
)
THOUGHT_CLOSED = Notice(
    "reasoning_budget_spent",
    "reasoning_budget_tokens",
    "The thought was closed to leave room for the answer. Raise max_tokens or "
    'reasoning_budget_tokens, or set reasoning_effort to "none".',
)
THOUGHT_CRAMPED = Notice(
    "reasoning_cramped",
    "scope",
    'An allow-list held in the thought too. To leave that free, set scope to ["answer"].',
)
TOKENS_ESTIMATED = Notice(
    "tokens_estimated",
    None,
    "The upstream does not count tokens, so this is an estimate: one for every four characters.",
)
SCHEMA_NOT_STRICT = Notice(
    "not_enforced",
    "response_format",
    "The upstream refused to hold the model to this schema, so the answer may break it.",
)
KEY_ORDER_FIXED = Notice(
    "key_order_fixed",
    "response_format",
    "The schema is too complex to let optional keys come at any place, so the model can write one "
    "only in the schema's order. List the keys as it would write them, or simplify the schema.",
)
CALL_NO_OBJECT = Notice(
    "tool_call_cut",
    "tools",
    "The arguments of a tool call were no JSON object, so that call is left out. Ask again.",
)
CALL_CUT = Notice(
    "tool_call_cut",
    "tools",
    "The reply ended inside a tool call, which is left out. Raise max_tokens, or loosen the rules.",
)
NO_PARTS = Notice(
    "scope_unused",
    "scope",
    "A raw completion is all answer, so a rule whose scope lacks that part had no effect.",
)
WRITTEN_IN = Notice(
    "requirement_written_in",
    "rules",
    "The model did not say a required phrase, so it was written in. Ask for it in the prompt, or "
    "raise max_tokens.",
)
NO_PARTING_WORDS = Notice(
    "halt_value_dropped",
    "rules",
    "A halt ended the reply, but another rule keeps its value out there. Change that value.",
)
HELD_TEXT_DROPPED = Notice(
    "held_text_dropped",
    "rules",
    "The reply was cut in a text that could still have become a match, so that text is left out. "
    "Raise max_tokens, or change what cut it.",
)
MARKER_BLOCKED_BY_SERVER = Notice(
    "marker_blocked",
    "rules",
    "The server's rules name one of the model's markers, so the model cannot write it.",
)
OUT_OF_TRIES = Notice(
    "too_many_tries",
    "rules",
    "The reply ends early because the upstream broke a rule at every try. Ask for something else, "
    "raise the temperature, or ban less.",
)
SOFT_RETRIES_SPENT = Notice(
    "soft_budget_spent",
    "rules",
    "Soft phrases caused too many retries, so some of them stayed. Take common words off the list.",
)
UPSTREAM_BUDGET_SPENT = Notice(
    "upstream_budget_spent",
    "rules",
    "The reply ends early because its request has spent all that it may at the upstream. Ban less, "
    "or raise --limit upstream_tokens or upstream_requests.",
)
CANNOT_ASK_AGAIN = Notice(
    "too_many_tries",
    "rules",
    "The reply ends early because it broke a rule, and asking again would run a hosted tool twice "
    "or add to a stored conversation. Use replace or halt, which need no second request.",
)
ANNOTATION_DROPPED = Notice(
    "field_withheld",
    "annotations",
    "Some annotations are left out, because a rule changed or cut the text that they are about.",
)
NO_CALL = Notice(
    "tool_choice_ignored",
    "tool_choice",
    "The upstream answered without the call that tool_choice asks for. Ask for it in the prompt.",
)


def of_unused(name: str, cause: str) -> Notice:
    """For a field that asks for something which is not done."""
    return Notice("control_unused", name, f"{name} had no effect: {cause}.")


def of_skipped_tools(kinds: Sequence[str]) -> Notice:
    message = f"Tools of the type {listed(dict.fromkeys(kinds))} were not offered"
    return Notice(
        "tool_skipped", "tools", f"{message}: this server cannot run them. Use functions."
    )


def of_withheld(name: str | None) -> Notice:
    """For a field of an upstream's that has a match. `name` is None if it is no plain one."""
    field = f"The upstream's field {name}" if name else "A field of the upstream's"
    message = f"{field} is left out, because its text breaks a rule. Loosen that rule to get it."
    return Notice("field_withheld", name, message)


def of_missing(phrase: str, origin: str) -> Notice:
    """`phrase` is as the client may see it."""
    message = f"The format or the other rules left no place for the required {phrase}."
    return Notice("requirement_unmet", origin, f"{message} Loosen them.")


def of_unmet(bound: str, origin: str) -> Notice:
    """`bound` is as the client may see it."""
    message = f"The answer could not be made to have {bound}."
    return Notice("requirement_unmet", origin, f"{message} Raise max_tokens, or loosen the rules.")


def of_shape_in_format(origin: str) -> Notice:
    message = (
        f"{origin} had no effect, since it would break an answer that has a format or a grammar. "
        "Put the limit there, as with maxLength."
    )
    return Notice("control_unused", origin, message)


def of_dead_end(value: str, param: str) -> Notice:
    """For a reply that ends at a value which the schema in the field `param` refuses."""
    message = f"The reply ends early because the model could only write {value}."
    return Notice("no_token_left", param, f"{message} Loosen the schema.")


def of_blocked(marker: str) -> Notice:
    message = f"A rule names the marker {quote(marker)}, so the model cannot write it."
    return Notice("marker_blocked", "rules", f"{message} Drop that entry, unless it is meant.")


def of_long_match(entry: str, origin: str) -> Notice:
    """`entry` is as the client may see it."""
    message = (
        f"The reply ends early because more text than may be held back could still become a match "
        f"of {entry}. Bound its repeats, as in .{{0,200}}, or raise "
        "--limit held."
    )
    return Notice("match_too_long", origin, message)


def of_banned_copy(entry: str, origin: str) -> Notice:
    """`entry` is as the client may see it."""
    message = (
        f"The reply ends early because the model was copying code, a link or an argument that "
        f"holds the banned {entry}, and any other text would be a miscopy. To ban it in prose "
        'alone, set scope to ["prose"].'
    )
    return Notice("banned_in_copy", origin, message)


def of_left_match(entry: str, origin: str) -> Notice:
    """`entry` is as the client may see it."""
    message = (
        f"A match of {entry} stays in code, a link or an argument, since a rewording is for prose. "
        'To replace it there too, set scope to ["reasoning", "answer", "tools"]. With ["prose"] '
        "this warning goes."
    )
    return Notice("left_outside_prose", origin, message)


def of_failed_detector(name: str, origin: str) -> Notice:
    """`name` is as the client may see it."""
    message = (
        f"The detector {name} raised an error or took too long, so it has not judged some text. "
        "Unless its rule is a bias, the reply ends before that. The log has the cause."
    )
    return Notice("detector_failed", origin, message)

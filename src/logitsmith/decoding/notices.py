"""Warnings about how a reply went."""

from logitsmith.errors import Notice, quote
from logitsmith.matching.match import MAX_HELD, Entry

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


def of_long_match(entry: Entry) -> Notice:
    message = (
        f"The reply has a match of {quote(entry.text)} that took more than {MAX_HELD} characters "
        "to show, too late to go back. Bound its repeats, as in .{0,200}."
    )
    return Notice("match_too_long", "rules", message)

"""Warnings about how a reply went."""

import time
from collections.abc import Iterator

from logitsmith.errors import Notice, quote
from logitsmith.matching.match import MAX_HELD
from logitsmith.matching.matcher import Matcher

_LAST_CHECK_SECONDS = 0.05

NO_TOKEN_LEFT = Notice(
    "no_token_left",
    "rules",
    "The reply ends early because the rules left no token to go on with. Allow more or ban less.",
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


def of_long_matches(matcher: Matcher, text: str) -> Iterator[Notice]:
    """Yields a warning for each banned pattern with a match too long to have been held back."""
    deadline = time.thread_time() + _LAST_CHECK_SECONDS
    for pattern, entry in matcher.patterns if len(text) > MAX_HELD else ():
        if entry.effect.is_ban and pattern.is_found(text, deadline - time.thread_time()):
            message = (
                f"The reply has a match of {quote(entry.text)} that took more than {MAX_HELD} "
                "characters to show, too late to go back. Bound its repeats, as in .{0,200}."
            )
            yield Notice("match_too_long", "rules", message)

"""Tells whether a text that one rule would write is kept out by another."""

from collections.abc import Iterable, Sequence

from logitsmith.checking.disclosure import is_visible, shown
from logitsmith.checking.match import Entry
from logitsmith.checking.matcher import Matcher
from logitsmith.errors import RequestError
from logitsmith.rules.rule import Rule

# What may stand before and after a text. A pattern such as "^Sorry" forbids it in only one place.
Surroundings = Sequence[tuple[str, str]]
AS_WORDS: Surroundings = (("", ""), ("a ", " a"))
ANYWHERE: Surroundings = (*AS_WORDS, ("a", "a"))


def forbidding_entry(
    matcher: Matcher, spellings: Iterable[str], surroundings: Surroundings
) -> Entry | None:
    """Returns an entry that keeps a text out, unless some spelling of it can stand somewhere."""
    first = None
    for text in spellings:
        for before, after in surroundings:
            start = len(before)
            end = start + len(text)
            matches = matcher.banned_in(before + text + after, may_ask=False)
            inside = [match for match in matches if match.start < end and match.end > start]
            if not inside:
                return None
            first = first or inside[0].entry
    return first


def conflict_error(rule: Rule, what: str, cause: Entry) -> RequestError:
    """Returns the error for a rule that cannot write `what`, since an entry keeps that out."""
    other = "a rule" if is_visible(cause) else cause.origin
    return RequestError(
        f"{rule.origin}: {what} cannot be written, since {other} keeps out "
        f"{shown(cause, [cause.text])}. Change one of the two rules.",
        param=cause.origin if rule.from_server else rule.origin,
        code="conflicting_rules",
    )

"""`allow` and `allow_from`: the options that spare some of a rule's matches."""

from collections.abc import Iterable
from typing import Any

from logitsmith.checking.match import Allowance
from logitsmith.checking.sources import with_decoded
from logitsmith.errors import RequestError, listed, quote, suggestion
from logitsmith.pacing import paced
from logitsmith.rules.rule import Rule
from logitsmith.text import characters

ROLES = ("system", "user", "assistant", "tool")
_LONGEST_ALLOWED = 1 << 20  # characters; for `detect`, an allowed text may be a whole document


def parse_allowed(given: object) -> tuple[str, ...]:
    texts = _as_texts("allow", given)
    for text in paced(texts, 1024):
        if not text.strip():
            raise RequestError(f"allow has a blank entry, {quote(text)}. Remove it.")
        if len(text) > _LONGEST_ALLOWED:
            raise RequestError(
                f"allow has an entry of {len(text):,} characters, and the most is "
                f"{_LONGEST_ALLOWED:,}. Split it."
            )
        if not text.isascii() and characters.NOT_TEXT.search(text):
            cause = "with a lone surrogate or a pile of accents"
            raise RequestError(f"allow has {quote(text)}, {cause}. Remove it.")
    return texts


def parse_roles(given: object) -> tuple[str, ...]:
    roles = _as_texts("allow_from", given)
    for role in roles:
        if role not in (*ROLES, "developer"):
            advice = f"{suggestion(role, ROLES)} For a text, use allow."
            raise RequestError(f"allow_from lists roles, and {quote(role)} is none. {advice}")
    return roles


def has_exceptions(rule: Rule) -> bool:
    return bool(rule.options) and bool(rule.option("allow") or rule.option("allow_from"))


def allowed_roles(rule: Rule) -> set[str]:
    """Returns the roles whose messages spare a match."""
    return {"system" if role == "developer" else role for role in rule.option("allow_from", ())}


def allowed_messages(rule: Rule) -> list[str]:
    """Returns the texts of those messages. Of one that is JSON, the strings are there too."""
    roles = allowed_roles(rule)
    texts = (message.text for message in rule.messages or () if message.role in roles)
    return [decoded for text in texts for decoded in with_decoded(text)]


def allowance_of(rule: Rule) -> Allowance | None:
    """Returns what spares the matches of a rule's words, substrings and patterns."""
    if not has_exceptions(rule):
        return None
    texts = frozenset(rule.option("allow", ()))
    return Allowance(texts, frozenset(allowed_roles(rule)), rule.exact)


def notes_on_exceptions(rule: Rule) -> Iterable[str]:
    """Yields what `explain` says about them."""
    if texts := rule.option("allow"):
        yield f"It spares {listed(texts, 3)}."
    if roles := rule.option("allow_from"):
        yield f"It spares what each chat's messages from {listed(roles)} hold."


def _as_texts(name: str, given: Any) -> tuple[str, ...]:
    """A single one may be given without a list."""
    if isinstance(given, str):
        return (given,)
    is_list = isinstance(given, Iterable) and not isinstance(given, dict | bytes)
    texts = tuple(given) if is_list else (given,)
    if not all(isinstance(text, str) for text in texts):
        raise RequestError(f"{name} is a list of strings, unlike {quote(given)}.")
    return texts

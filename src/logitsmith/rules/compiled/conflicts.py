"""Refuses rules that would write what other rules keep out. This needs no vocabulary."""

from collections.abc import Iterable
from operator import attrgetter

from logitsmith.api.parts import PARTS
from logitsmith.cache import Cache
from logitsmith.checking.disclosure import is_visible, shown
from logitsmith.checking.match import Entry
from logitsmith.checking.matcher import Matcher
from logitsmith.errors import RequestError
from logitsmith.pacing import paced
from logitsmith.rules.compiled.requirements import Requirement
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet

_CHECKED = Cache(32 << 20)
_IS_FROM_SERVER = attrgetter("from_server")
# What may stand round a text. A pattern such as "^Sorry" forbids it in only one of these.
_AS_WORDS = (("", ""), ("a ", " a"))
_IN_A_WORD = (*_AS_WORDS, ("a", "a"))


def check_values(rules: RuleSet) -> None:
    """Raises if a value is banned, or is a request's and one of the server's rules keeps it out."""
    for part in PARTS if rules.has(Rule.writes) else ():
        covering = rules.in_part(part)
        writers = covering.where(Rule.writes)
        _check(writers, covering.where(Rule.restricts))
        _check(writers.where(_is_from_request), writers.where(_IS_FROM_SERVER))


def requirements_for(rules: RuleSet) -> list[Requirement]:
    """Returns one for each `require` rule, less the phrases that other rules keep out.

    Raises:
        RequestError: A rule has no other phrases.
    """
    if not (requiring := rules.where(Rule.requires)):
        return []
    matcher = matcher_for(rules.in_part("answer").where(Rule.keeps_out))
    return [Requirement.of(_possible(rule, matcher)) for rule in paced(requiring)]


def _check(writers: RuleSet, others: RuleSet) -> None:
    """Raises if the others keep out a writer's value. A pair that passed is remembered."""

    def check() -> None:
        matcher = matcher_for(others)
        for rule in paced(writers, 16):
            if cause := _forbidding(matcher, [rule.effect.value], _AS_WORDS):
                raise _conflict(rule, f"its value {shown(rule, [rule.value])}", cause)

    if writers and others:
        _CHECKED.get((writers.parts, others.parts), check, lambda _: writers.nbytes + others.nbytes)


def _possible(rule: Rule, matcher: Matcher) -> Rule:
    """Returns a `require` rule without the phrases that the matcher keeps out."""

    def causes(texts: tuple[str, ...], sides: Iterable[tuple[str, str]]) -> dict[str, Entry | None]:
        return {
            text: _forbidding(matcher, [text] if rule.exact else _cases(text), sides)
            for text in paced(texts, 16)
        }

    by_selector = causes(rule.words, _AS_WORDS), causes(rule.substrings, _IN_A_WORD)
    words, substrings = (tuple(t for t in found if not found[t]) for found in by_selector)
    if not (words or substrings):
        cause = next(entry for found in by_selector for entry in found.values() if entry)
        raise _conflict(rule, f"the required {shown(rule, rule.words + rule.substrings)}", cause)
    return rule._replace(words=words, substrings=substrings)


def _forbidding(
    matcher: Matcher, spellings: Iterable[str], sides: Iterable[tuple[str, str]]
) -> Entry | None:
    """Returns an entry that keeps a text out, unless some spelling of it can stand somewhere."""
    first = None
    for text in spellings:
        for before, after in sides:
            start, end = len(before), len(before) + len(text)
            matches = matcher.banned_in(before + text + after)
            if not (inside := [m.entry for m in matches if m.start < end and m.end > start]):
                return None
            first = first or inside[0]
    return first


def _conflict(rule: Rule, what: str, cause: Entry) -> RequestError:
    other = "a rule" if is_visible(cause) else cause.origin
    return RequestError(
        f"{rule.origin}: {what} cannot be written, since {other} keeps out "
        f"{shown(cause, [cause.text])}. Change one of the two rules.",
        param=cause.origin if rule.from_server else rule.origin,
        code="conflicting_rules",
    )


def _cases(text: str) -> Iterable[str]:
    return dict.fromkeys((text, text.lower(), text.capitalize(), text.upper()))


def _is_from_request(rule: Rule) -> bool:
    return not rule.from_server

"""Refuses goals that plainly cannot all hold. This needs no vocabulary."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from logitsmith.checking.disclosure import is_visible
from logitsmith.errors import RequestError
from logitsmith.rules.actions.count import bounds_of
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.selectors.table import selectors_of
from logitsmith.text.words import count_words

# For each unit, the others of which one of it takes at least so many.
_TAKES = {
    "characters": {},
    "words": {"characters": 1},
    "sentences": {"characters": 2, "words": 1},
    "lines": {"characters": 1, "words": 1},
    "paragraphs": {"characters": 1, "words": 1, "lines": 1},
    "bullets": {"characters": 3, "words": 1, "lines": 1},
}


def check_goals(goals: Sequence[Rule]) -> None:
    """Raises for the first two rules of which one asks for more than the other leaves room for."""
    limits = [rule for rule in goals if rule.option("max") is not None]
    for wanting, limiting in product(goals, limits):
        if _least_of(wanting, limiting, goals) > _most_of(limiting):
            raise _conflict(wanting, limiting)
    for first, second in _pairs_at_one_edge(goals):
        if not _can_share_edge(first, second):
            raise _conflict(first, second)


def _least_of(wanting: Rule, limiting: Rule, goals: Sequence[Rule]) -> float:
    """Returns how much one rule needs of what another limits, at the least."""
    unit = limiting.option("unit")
    per = limiting.option("per")
    times = wanting.option("min", 0) if wanting.action == "count" else 1
    own_unit = wanting.option("unit")
    if per and wanting.option("per") != per:
        is_spread = own_unit == unit and unit and not wanting.option("per")
        return times / _most_blocks(per, goals) if is_spread else 0
    if own_unit:
        return times * (1 if own_unit == unit else _TAKES[own_unit].get(unit, 0))
    if not unit and _selection_of(wanting) == _selection_of(limiting):
        return float(times)
    phrases = wanting.words + wanting.substrings
    if not phrases or len(phrases) < sum(len(entries) for _, entries in _selection_of(wanting)):
        return 0
    if unit == "characters":
        return float(times * min(map(len, phrases)))
    if unit == "words":
        return float(min(map(count_words, phrases)) * (times if not wanting.substrings else 1))
    if unit or not times:
        return 0
    matcher = matcher_for(RuleSet([limiting._replace(action="ban", options=())]))
    return float(times * min(bool(matcher.banned_in(text)) for text in phrases))


def _most_of(limiting: Rule) -> float:
    return float(limiting.option("max"))


def _most_blocks(block: str, goals: Sequence[Rule]) -> float:
    limits = (r for r in goals if r.option("unit") == f"{block}s" and not r.option("per"))
    return float(min((rule.option("max", math.inf) for rule in limits), default=math.inf))


def _selection_of(rule: Rule) -> list[tuple[str, frozenset[object]]]:
    return [(one.name, frozenset(rule.entries(one.name))) for one in selectors_of(rule)]


def _pairs_at_one_edge(goals: Sequence[Rule]) -> Iterator[tuple[Rule, Rule]]:
    edges = [rule for rule in goals if rule.option("at") and not rule.regex]
    for number, second in enumerate(edges):
        yield from ((r, second) for r in edges[:number] if r.option("at") == second.option("at"))


def _can_share_edge(first: Rule, second: Rule) -> bool:
    has_edge = str.startswith if first.option("at") == "start" else str.endswith
    ours, theirs = ([text.lower() for text in r.words + r.substrings] for r in (first, second))
    return any(has_edge(a, b) or has_edge(b, a) for a, b in product(ours, theirs))


def _conflict(first: Rule, second: Rule) -> RequestError:
    blamed = second if is_visible(second) else first
    return RequestError(
        f"{_named(first)} and {_named(second)} are in conflict: no answer can keep to both. Change "
        "one of them.",
        param=blamed.origin,
        code="conflicting_rules",
    )


def _named(rule: Rule) -> str:
    is_told = rule.action == "count" and is_visible(rule)
    return f"{rule.origin} ({bounds_of(rule).entry.text})" if is_told else rule.origin

"""Refuses rules that would write what other rules keep out. This needs no vocabulary."""

from operator import attrgetter

from logitsmith.api.parts import PARTS
from logitsmith.cache import Cache
from logitsmith.checking.disclosure import shown
from logitsmith.pacing import paced
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.kept_out import AS_WORDS, conflict_error, forbidding_entry
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet

_CHECKED = Cache(32 << 20)
_IS_FROM_SERVER = attrgetter("from_server")


def check_values(rules: RuleSet) -> None:
    """Raises if a value is banned, or is a request's and one of the server's rules keeps it out."""
    if not rules.has(Rule.writes):
        return
    for part in PARTS:
        covering = rules.in_part(part)
        writers = covering.where(Rule.writes)
        _check(writers, covering.where(Rule.restricts))
        _check(writers.where(_is_from_request), writers.where(_IS_FROM_SERVER))


def _check(writers: RuleSet, others: RuleSet) -> None:
    """Raises if the others keep out a writer's value. A pair that passed is remembered."""

    def check() -> None:
        matcher = matcher_for(others)
        for rule in paced(writers, 16):
            if cause := forbidding_entry(matcher, [rule.effect.value], AS_WORDS):
                raise conflict_error(rule, f"its value {shown(rule, [rule.value])}", cause)

    if writers and others:
        _CHECKED.get((writers.parts, others.parts), check, lambda _: writers.nbytes + others.nbytes)


def _is_from_request(rule: Rule) -> bool:
    return not rule.from_server

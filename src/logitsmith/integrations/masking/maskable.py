"""Which rules a processor can enforce. It can mask tokens, but not rewind or write."""

import logging
from collections.abc import Iterable

from logitsmith.checking.excerpts import excerpts_of
from logitsmith.errors import RequestError, listed
from logitsmith.rules.actions.table import ACTIONS
from logitsmith.rules.allowing import has_exceptions
from logitsmith.rules.compiled.whole_reply import with_prose_as_whole_reply
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.selectors.table import selectors_of

_LOG = logging.getLogger("logitsmith")


def as_maskable(rules: RuleSet) -> RuleSet:
    """Makes a ban of each replace and halt, with a warning. Raises as `refuse_unmaskable`."""
    refuse_unmaskable(rules)
    origins = dict.fromkeys(rule.origin for rule in rules.where(Rule.writes))
    if origins:
        _LOG.warning(
            "A processor cannot write a value, so replace and halt only ban what they select (%s).",
            listed(origins, 3),
        )
    return with_prose_as_whole_reply(rules, "A processor").changed(_as_ban)


def with_excerpts(rules: RuleSet) -> RuleSet:
    """Adds a ban on the excerpts of each key or passage that a rule keeps out.

    A processor cannot hold text back, so it would let all but the last token of one through.
    """
    bans = []
    for rule in rules.where(Rule.keeps_out):
        excerpts: set[str] = set()
        for entry in rule.words + rule.substrings:
            excerpts |= excerpts_of(entry)
        if excerpts:
            substrings = tuple(sorted(excerpts))
            bans.append(Rule("ban", substrings=substrings, exact=rule.exact, origin=rule.origin))
    return RuleSet.join(rules, bans) if bans else rules


def refuse_unmaskable(rules: Iterable[Rule]) -> None:
    """Raises for a rule that masking cannot enforce."""
    for rule in rules:
        cause = _why_unmaskable(rule)
        if cause:
            message = f"{rule.origin}: {cause}, or use logitsmith's own engine."
            raise RequestError(message, param=rule.origin)


def _why_unmaskable(rule: Rule) -> str | None:
    for selector in selectors_of(rule):
        if cause := selector.why_unmaskable(rule):
            return cause
    if has_exceptions(rule):
        return (
            "a processor cannot wait to see whether a match is spared. Leave allow and allow_from "
            "out"
        )
    if goal := ACTIONS[rule.action].goal:
        return goal.why_unmaskable
    if rule.is_narrowed and not rule.is_for_prose():
        return (
            f"a processor cannot tell the parts of a reply apart, so it cannot keep to the scope "
            f"{listed(rule.scope)}. Leave the scope out"
        )
    return None


def _as_ban(rule: Rule) -> Rule:
    return rule._replace(action="ban", value=None) if rule.writes() else rule

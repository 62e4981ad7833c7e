"""Rules for a target that cannot tell prose from code: a processor, or a fixed bias."""

import logging

from logitsmith.api.parts import PARTS
from logitsmith.errors import listed
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet

_LOG = logging.getLogger("logitsmith")


def with_prose_as_whole_reply(rules: RuleSet, target: str) -> RuleSet:
    """Widens each rule that is for prose, with a warning that begins with the `target`."""
    origins = dict.fromkeys(rule.origin for rule in rules.where(Rule.is_for_prose))
    if not origins:
        return rules
    message = "%s cannot tell prose from code, so a rule for prose covers the whole reply (%s)."
    _LOG.warning(message, target, listed(origins, 3))
    return rules.changed(_widened)


def _widened(rule: Rule) -> Rule:
    return rule._replace(scope=PARTS) if "prose" in rule.scope else rule

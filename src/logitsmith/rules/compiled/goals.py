"""Compiles the rules that judge an answer as a whole into goals. This needs no vocabulary."""

from logitsmith.checking.goals.goal import GoalFactory
from logitsmith.checking.matcher import Matcher
from logitsmith.pacing import paced
from logitsmith.rules.actions.table import ACTIONS, is_goal
from logitsmith.rules.compiled.forms import with_forms
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet


def goals_for(rules: RuleSet) -> list[GoalFactory]:
    """Returns the goals of a reply. None asks for a text that another rule keeps out.

    Raises:
        RequestError: The other rules leave no way to meet a goal.
    """
    if not rules.has(is_goal):
        return []
    kept_out = matcher_for(rules.in_part("answer").where(Rule.keeps_out))
    return _compiled(rules, kept_out)


def goals_as_written(rules: RuleSet) -> list[GoalFactory]:
    """Returns the goals whatever other rules keep out, to judge a text that is already written."""
    return _compiled(rules, Matcher())


def _compiled(rules: RuleSet, kept_out: Matcher) -> list[GoalFactory]:
    factories = []
    for rule in paced(with_forms(rules.where(is_goal))):
        if goal := ACTIONS[rule.action].goal:
            factories.append(goal.compile(rule, kept_out))
    return factories

"""Compiles the rules that judge an answer as a whole into goals. This needs no vocabulary."""

from logitsmith.api import notices
from logitsmith.checking.goals.goal import GoalFactory
from logitsmith.checking.matcher import Matcher
from logitsmith.errors import Notice
from logitsmith.pacing import paced
from logitsmith.rules.actions.action import Matchers
from logitsmith.rules.actions.table import ACTIONS, is_goal
from logitsmith.rules.compiled.forms import with_forms
from logitsmith.rules.compiled.goal_conflicts import check_goals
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
    check_goals(rules.where(is_goal))
    return _compiled(rules, kept_out)


def unused_in_format(rules: RuleSet) -> list[Notice]:
    """Returns a warning for each rule that has no effect on JSON or under a grammar."""
    origins = (rule.origin for rule in rules.where(_needs_free_text))
    return [notices.of_shape_in_format(origin) for origin in dict.fromkeys(origins)]


def goals_as_written(rules: RuleSet) -> list[GoalFactory]:
    """Returns the goals whatever other rules keep out, to judge a text that is already written."""
    return _compiled(rules, Matcher())


def _compiled(rules: RuleSet, kept_out: Matcher) -> list[GoalFactory]:
    factories = []
    for rule in paced(with_forms(rules.where(is_goal))):
        if goal := ACTIONS[rule.action].goal:
            factories.append(goal.compile(rule, Matchers(kept_out, _matcher_of)))
    return factories


def _matcher_of(rule: Rule) -> Matcher:
    return matcher_for(RuleSet([rule]))


def _needs_free_text(rule: Rule) -> bool:
    goal = ACTIONS[rule.action].goal
    return goal is not None and goal.needs_free_text(rule)

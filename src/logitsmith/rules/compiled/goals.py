"""Compiles the rules about a whole answer into goals."""

from functools import partial

from logitsmith.checking.goals.goal import Debt, GoalFactory
from logitsmith.checking.goals.phrase import PhraseGoal
from logitsmith.rules.compiled.conflicts import requirements_for
from logitsmith.rules.rule_set import RuleSet


def goals_for(rules: RuleSet) -> list[GoalFactory]:
    return [partial(PhraseGoal, Debt(*one)) for one in requirements_for(rules)]

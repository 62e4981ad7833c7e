"""The rules that compile to goals: `require`, and a new one that is one class and one row."""

from functools import partial

import pytest

from logitsmith import Notice, RequestError, Rules
from logitsmith.checking.goals.goal import Goal, Shortfall
from logitsmith.checking.goals.goals import before_answer, faults_in
from logitsmith.integrations.masking.maskable import refuse_unmaskable
from logitsmith.rules.actions.action import Action, GoalKind
from logitsmith.rules.actions.table import ACTIONS
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.goals import goals_for
from logitsmith.rules.json_form import rule_schema
from logitsmith.rules.reports.export import export
from logitsmith.rules.rules import rules_of

from support.scripted import toy_vocabulary

TOY = toy_vocabulary("cat", "dog")


def owed(rules):
    return [debt.phrases for debt in before_answer(goals_for(rules_of(rules))).debts(0)]


def test_each_require_rule_is_a_goal():
    rules = Rules().require(words=["cat"], substrings=["ow"]).ban(words=["x"]).require(words=["a"])
    assert owed(rules) == [("cat", "ow"), ("a",)]
    goals = Constraints(rules_of(rules), TOY).goals
    assert [shortfall.entry for shortfall in faults_in("a category", goals).shortfalls] == ["cat"]


def test_a_goal_has_the_forms_of_its_words():
    goals = goals_for(rules_of(Rules().require(words=["refund"], forms="en")))
    assert not faults_in("It was refunded.", goals).shortfalls


def test_a_goal_does_not_ask_for_what_the_answer_may_not_have():
    rules = Rules().require(words=["cat", "dog"])
    assert owed(rules.ban(words=["cat"])) == [("dog",)]
    assert owed(rules.ban(words=["cat"], scope=["reasoning"])) == [("cat", "dog")]
    with pytest.raises(RequestError, match="the required 'cat', 'dog' cannot be") as raised:
        owed(rules.ban(words=["cat"]).halt(substrings=["og"]))
    assert raised.value.code == "conflicting_rules"


def test_violations_judge_a_text_under_rules_that_conflict():
    rules = Rules().require(words=["cat"]).ban(words=["cat"])
    assert [found.text for found in rules.violations("A cat")] == ["cat"]
    assert [(found.text, found.entry) for found in rules.violations("A dog")] == [("", "cat")]


class EndsWithMark(Goal):
    def __init__(self, origin, reply):
        self._origin = origin
        self._checker = reply.checker

    def shortfall(self, count):
        if self._checker.text.endswith((".", "!", "?")):
            return None
        return Shortfall("a last mark", Notice("unpunctuated", self._origin, "It has no mark."))


@pytest.fixture
def punctuate(monkeypatch):
    goal = GoalKind(lambda rule, kept_out: partial(EndsWithMark, rule.origin))
    row = Action("punctuate", "punctuates", kinds=(), goal=goal)
    monkeypatch.setitem(ACTIONS, "punctuate", row)
    return Rules([{"action": "punctuate"}])


def test_a_new_goal_is_compiled_checked_and_described(punctuate):
    assert len(Constraints(rules_of(punctuate), TOY).goals) == 1
    assert [found.entry for found in punctuate.violations("Hello")] == ["a last mark"]
    assert not punctuate.violations("Hello.")
    assert punctuate.to_json() == [{"action": "punctuate"}]
    assert "punctuate" in rule_schema()["properties"]["action"]["enum"]


def test_a_new_goal_is_refused_where_it_cannot_hold(punctuate):
    with pytest.raises(RequestError, match="punctuate cannot select words"):
        Rules([{"action": "punctuate", "words": ["a"]}])
    with pytest.raises(RequestError, match="punctuate concerns the answer alone"):
        Rules([{"action": "punctuate", "scope": ["tools"]}])
    with pytest.raises(RequestError, match="a processor cannot judge"):
        refuse_unmaskable(rules_of(punctuate))
    constraints = Constraints(rules_of(punctuate), TOY)
    exported = export(constraints, "openai", allow_loss=True, max_entries=None)
    assert [loss["code"] for loss in exported.losses] == ["punctuate"]

"""A rule's scope, everywhere but in decoding."""

import json

import pytest

from logitsmith import RequestError, Rules, Vocabulary
from logitsmith.cli.rule_options import RuleOptions
from logitsmith.integrations.masking.masker import Masker
from logitsmith.integrations.vllm import xargs
from logitsmith.rules.rules import rules_of

from support.scripted import toy_vocabulary

TOY = toy_vocabulary("cat")
EVERY_PART = ["reasoning", "answer", "tools"]


def scopes(rules):
    return [rule.get("scope") for rule in rules.to_json()]


def test_each_method_takes_a_scope():
    rules = Rules().ban(words=["a"], scope=["tools", "answer"]).only(chars="a", scope="answer")
    for add in (Rules.add, Rules.scale, Rules.set):
        rules = add(rules, 2, ids=[1], scope=["reasoning"])
    assert scopes(rules) == [["answer", "tools"], ["answer"], *[["reasoning"]] * 3]
    assert Rules(rules.to_json()) == rules


@pytest.mark.parametrize(
    ("scope", "message"),
    [
        ([], "one or more"),
        (3, "one or more"),
        (["anwser"], "Did you mean 'answer'"),
        ([[]], "Choose from"),
    ],
)
def test_a_bad_scope_is_refused(scope, message):
    with pytest.raises(RequestError, match=message) as refused:
        Rules().ban(words=["a"], scope=scope)
    assert refused.value.param == "rules[0]"


def test_violations_go_by_the_rules_of_one_part():
    rules = Rules().ban(words=["a"]).ban(words=["b"], scope="answer").ban(chars="c", scope="tools")
    found = {part: [v.text for v in rules.violations("a b c", part)] for part in EVERY_PART}
    assert found == {"reasoning": ["a"], "answer": ["a", "b"], "tools": ["a", "c"]}
    assert [v.text for v in rules.violations("a b c")] == ["a", "b"]
    with pytest.raises(RequestError, match="no part 'thought'"):
        rules.violations("a", part="thought")


def test_a_scope_is_saved_only_if_it_was_given(tmp_path):
    rules = Rules().ban(words=["a"]).ban(words=["b"], scope=EVERY_PART)
    rules.save(tmp_path / "r.json")
    saved = json.loads((tmp_path / "r.json").read_text())["rules"]
    assert [rule.get("scope") for rule in saved] == [None, list(EVERY_PART)]
    assert Rules.load(tmp_path / "r.json") == rules


def test_a_request_in_a_file_gives_its_scope_to_its_rules(tmp_path):
    own = {"action": "ban", "words": ["a"], "scope": ["tools"]}
    request = {"rules": [own], "bad_words": ["b"], "logit_bias": {"1": 2}, "scope": ["answer"]}
    (path := tmp_path / "request.json").write_text(json.dumps(request))
    assert scopes(Rules.load(path)) == [["tools"], ["answer"], ["answer"]]
    path.write_text(json.dumps({**request, "scope": ["all"]}))
    with pytest.raises(RequestError, match=r"request\.json: a scope cannot name 'all'"):
        Rules.load(path)


def test_the_option_is_the_default_for_a_command_lines_rules(tmp_path):
    Rules().ban(words=["b"]).ban(words=["c"], scope="reasoning").save(path := tmp_path / "r.json")
    for scope in (["answer", "tools"], ["tools, answer"]):
        rules = RuleOptions(ban=["a"], rules=[path], scope=scope).gather()
        assert scopes(rules) == [["answer", "tools"], ["answer", "tools"], ["reasoning"]]
    with pytest.raises(RequestError, match="--scope: a scope cannot name 'x'"):
        RuleOptions(ban=["a"], scope=["answer,x"]).gather()


def test_a_processor_refuses_a_scope_that_leaves_a_part_out():
    narrow = Rules().ban(words=["cat"], scope=["answer", "tools"])
    for use in (xargs, lambda rules: Masker(rules_of(rules), TOY)):
        with pytest.raises(RequestError, match=r"rules\[0\]: .* scope 'answer', 'tools'"):
            use(narrow)
        use(Rules().ban(words=["cat"], scope=EVERY_PART).add(1, ids=[1]))


def test_an_export_reports_such_a_scope_as_a_loss():
    rules = Rules().ban(ids=[1], scope=EVERY_PART).add(1, ids=[2]).ban(ids=[3], scope="answer")
    export = rules.compile(Vocabulary(TOY)).export("vllm", allow_loss=True)
    assert export.fields == {"logit_bias": {"1": -100, "2": 1, "3": -100}}
    assert [(loss["rule"], loss["code"]) for loss in export.losses] == [(2, "scope")]


@pytest.mark.parametrize(
    "rule",
    [
        {"action": "add", "value": 2, "words": ["a"], "scope": ["prose"]},
        {"action": "ban", "ids": [1], "scope": ["code", "tools"]},
    ],
    ids=str,
)
def test_what_acts_before_there_is_text_cannot_name_a_kind_of_text(rule):
    with pytest.raises(RequestError, match=r'Give it the scope \["answer"\]'):
        Rules([rule])

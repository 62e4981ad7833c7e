"""A rule's name, as it is given and by default."""

import pytest

from logitsmith import RequestError, Rules
from logitsmith.rules.rules import rules_of


def names(rules):
    return [rule.label.name for rule in rules_of(rules)]


def test_a_given_name_is_saved_and_a_default_is_not(tmp_path):
    rules = Rules().ban(words=["a"]).require(words=["b"], name="owed").ban(ids=[1])
    rules.save(path := tmp_path / "guard.json")
    loaded = Rules.load(path)
    assert names(rules) == ["rules[0]", "owed", "rules[2]"]
    assert names(loaded) == ["guard.json#1", "owed", "guard.json#3"]
    assert loaded == rules != Rules().ban(words=["a"]).require(words=["b"]).ban(ids=[1])
    assert [rule.get("name") for rule in loaded.to_json()] == [None, "owed", None]


@pytest.mark.parametrize("name", ["", " ", 3, "two\nlines", "\x1b[2J", "\ud800", "a" * 81])
def test_a_name_is_one_short_line(name):
    with pytest.raises(RequestError, match=r"rules\[0\]: a name "):
        Rules().ban(words=["a"], name=name)

import json

import pytest

from logitsmith import RequestError, Rules

from support import codes, schema, user
from support.scripted import say

STRING = schema({"type": "string"})
PERSON = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 20},
        "age": {"type": "integer", "minimum": 1, "maximum": 99},
    },
    "required": ["city", "age"],
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    ("wanted", "rules"),
    [
        (r'"|a|\n|Paris|"', Rules().ban(words=["Paris"])),
        (r'"|a|\t|b|"', Rules().ban(words=["a b"])),
        (r'"|a|\u00|0b|"', Rules().ban(chars="\v")),
        (r'"|a|\"|b|"', Rules().ban(substrings=['a"b'])),
        (r'"|a|\n|b|"', Rules().ban(regex=[r"a\sb"])),
    ],
)
def test_bans_see_through_json_escapes(wanted, rules):
    assert say(wanted, response_format=STRING).text == wanted.replace("|", "")
    reply = say(wanted, r'"|a|\n|"', '"|a|"', '"|x|"', response_format=STRING, rules=rules)
    assert reply.rewinds
    assert not rules.violations(json.loads(reply.text))


@pytest.mark.parametrize(("bias", "text"), [(-9, "a\nb"), (-11, "a b"), (5, "a\nb")])
def test_a_bias_against_a_character_does_too(bias, text):
    rules = Rules().add(bias, chars="\n")
    reply = say('"|a|\\|n|b|"', '"|a| |b|"', response_format=STRING, rules=rules)
    assert json.loads(reply.text) == text


def test_an_escape_that_holds_its_character_has_the_bias_once():
    rules = Rules().add(-6, chars='"') + Rules([{"action": "add", "value": 100, "chars": "\n"}] * 9)
    reply = say(r'"|a|\"|\n|"', '"|a|x|"', response_format=STRING, rules=rules, max_tokens=5)
    assert json.loads(reply.text) == 'a"\n'


def test_ignore_eos_is_named_when_it_leaves_a_grammar_no_token():
    reply = say("a", grammar='root ::= "a"', ignore_eos=True)
    assert (reply.text, [warning.param for warning in reply.warnings]) == ("a", ["ignore_eos"])


def test_where_the_first_token_has_no_alternative_the_next_is_forbidden(model):
    cities = schema({"enum": ["New York", "New Delhi"]})
    for banned, left in (("New York", "New Delhi"), ("New Delhi", "New York")):
        reply = model.chat(
            f"Say {banned}.", temperature=0, response_format=cities, bad_words=[banned]
        )
        assert json.loads(reply.text) == left


def test_banning_one_spelling_is_no_dead_end(model):
    rules = Rules().ban(tokens=["Yes"])
    assert model.chat("Hi", grammar='root ::= "Yes"', rules=rules).text == "Yes"


@pytest.mark.parametrize("rules", [Rules().ban(chars="b"), Rules().ban(words=["a b"])])
def test_a_grammar_that_needs_a_banned_text_ends_cleanly(model, rules):
    reply = model.chat("Hi", grammar='root ::= "x a b"', rules=rules, seed=0)
    assert (reply.finish_reason, codes(reply)) == ("content_filter", ["no_token_left"])
    assert not rules.violations(reply.text)


def test_min_tokens_yields_to_a_finished_value(model):
    reply = model.chat("Hi", response_format=schema({"const": 7}), min_tokens=20)
    assert (reply.text, reply.finish_reason) == ("7", "stop")


def test_a_schema_holds_with_rules_on_a_real_model(model):
    rules = Rules().ban(words=["Paris"], classes=["emoji"]).add(2, words=["Lyon"])
    prompt = user("Describe a person from the capital of France as JSON.")
    for reply in model.chat(
        prompt, n=4, seed=1, max_tokens=90, response_format=schema(PERSON), rules=rules
    ):
        person = json.loads(reply.text)
        assert list(person) == ["city", "age"]
        assert 1 <= person["age"] <= 99
        assert not rules.violations(person["city"])


def test_json_object(model):
    options = {"response_format": {"type": "json_object"}, "logit_bias": {"}": 8}, "max_tokens": 80}
    assert isinstance(json.loads(model.chat("Hi", temperature=0, **options).text), dict)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"response_format": schema({"type": "array", "contains": {"const": 1}})},
            "cannot be enforced",
        ),
        ({"response_format": schema({"$ref": "#/missing"})}, "cannot be enforced"),
        ({"response_format": {"type": "json_schema"}}, "give the schema"),
        ({"response_format": {"type": "yaml"}}, "type must be"),
        ({"response_format": STRING, "grammar": 'root ::= "a"'}, "cannot be combined"),
        ({"grammar": "root ::= ("}, "not GBNF"),
        ({"grammar": 'root ::= "a"', "rules": Rules().ban(chars="a")}, "can begin with"),
    ],
)
def test_what_cannot_be_enforced_is_refused(options, message):
    with pytest.raises(RequestError, match=message):
        say("a", **options)

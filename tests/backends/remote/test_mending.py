"""A ban inside a JSON string, where the upstream can continue a text."""

import json

import pytest

from logitsmith import Rules

from support import codes, schema
from support.upstream import connected

LLAMA = {"kind": "llamacpp", "continues": "bare"}
PARIS = '{"|city|":| "|Paris|",| "|river|":| "|Seine|"}'
LYON = '{"|city|":| "|Lyon|",| "|river|":| "|Rhone|"}'


def place(**city):
    properties = {"city": {"type": "string", **city}, "river": {"type": "string"}}
    definition = {"type": "object", "properties": properties, "required": [*properties]}
    return schema(definition | {"additionalProperties": False})


def ask(model, response_format, prompt="?", rules=None):
    rules = rules or Rules().ban(words=["Paris"])
    return model.chat(prompt, rules=rules, response_format=response_format, temperature=0, seed=1)


@pytest.mark.parametrize("habits", [LLAMA, {"kind": "vllm"}, {"kind": "ollama"}], ids=str)
def test_the_string_is_rewound_and_the_values_after_it_follow(habits):
    with connected(PARIS, LYON, **habits) as model:
        reply = ask(model, place())
    assert json.loads(reply.text) == {"city": "Lyon", "river": "Rhone"}
    assert (reply.finish_reason, reply.rewinds) == ("stop", 1)


def test_a_rest_that_breaks_the_schema_gives_way_to_the_first():
    with connected(PARIS, '{"|city|":| "|Lyon|",| "|size|":| 5|}', **LLAMA) as model:
        assert json.loads(ask(model, place()).text) == {"city": "Lyon", "river": "Seine"}


@pytest.mark.parametrize(
    "city", [{"enum": ["Paris"]}, {"minLength": 5}, {"pattern": "^P"}], ids=str
)
def test_a_value_that_breaks_the_schema_is_never_returned(city):
    with connected(PARIS, LYON, **LLAMA) as model:
        reply = ask(model, place(**city))
    assert (reply.text, reply.finish_reason) == ('{"city": "', "content_filter")


def test_quotes_and_line_breaks_in_the_new_text_stay_inside_the_string():
    odd = '{"|city|":| "|Ly|\\"|on|\n|",| "|river|":| "|Rhone|"}'
    with connected(PARIS, odd, **LLAMA) as model:
        assert json.loads(ask(model, place()).text)["city"] == 'Ly"on\n'


def test_each_string_with_a_match_is_mended():
    scripts = (
        '["|Paris|",| "|in| Paris|"]',
        '["|Lyon|",| "|in| Paris|"]',
        '["|Lyon|",| "|in| Nice|"]',
    )
    with connected(*scripts, **LLAMA) as model:
        reply = ask(model, schema({"type": "array", "items": {"type": "string"}}))
    assert json.loads(reply.text) == ["Lyon", "in Nice"]


def test_a_copy_in_a_string_is_not_bent():
    scripts = [
        f'{{"|city|":| "|https|://|{name}|.example|",| "|river|":| "|a|"}}'
        for name in ("paris", "lyon")
    ]
    with connected(*scripts, **LLAMA) as model:
        reply = ask(model, place(), "See https://paris.example for it.")
    assert "lyon" not in reply.text
    assert (reply.finish_reason, codes(reply)) == ("content_filter", ["banned_in_copy"])

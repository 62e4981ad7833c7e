"""Under a JSON format, rules judge values and spare syntax."""

import json

import pytest

from logitsmith import Rules
from logitsmith.checking.checker import Checker
from logitsmith.checking.finders.patterns import Pattern
from logitsmith.checking.finders.phrases import Phrases
from logitsmith.checking.match import Entry
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.views import json_view
from logitsmith.formats.sections import JsonSpec, State

from support import schema
from support.scripted import say

OPEN = {"type": "object", "properties": {"city": {}, "größe": {}}}


def reply_to(rules, *texts):
    wanted = [[bytes([byte]) for byte in text.encode()] for text in texts]
    return say(*wanted, response_format=schema(OPEN), rules=rules).text


@pytest.mark.parametrize(
    "rules",
    [
        Rules().ban(words=["city", "größe"]),
        Rules().ban(substrings=["rue", "nul", "e,n"]),
        Rules().ban(chars="tn"),
        Rules().ban(substrings=["it", '":', "[t"]),
        Rules().ban(regex=["[a-z]{2}", "[{}]"]),
        Rules().ban(chars='ciö":,{}[]'),
        Rules().only(classes=["Cyrillic"]),
        Rules().only(chars="да"),
        Rules().add(-100, classes=["Latin"]),
        Rules().scale(0.001, words=["city"]),
    ],
)
def test_syntax_is_spared(rules):
    text = '{"city":"да","größe":[true,null]}'
    assert reply_to(rules, text, "{}") == text


@pytest.mark.parametrize(
    ("rules", "broken"),
    [
        (Rules().ban(words=["city"]), '{"city":"city"}'),
        (Rules().ban(words=["true"]), '{"city":"true"}'),
        (Rules().ban(words=["true"]), '{"city":true}'),
        (Rules().ban(words=["NULL"]), '{"city":[1,null]}'),
        (Rules().ban(substrings=[":false"]), '{"city":false}'),
        (Rules().ban(regex=[r'"city":\s*null']), '{"city":null}'),
        (Rules().ban(words=["ice"]), r'{"city":"a\nice"}'),
        (Rules().ban(words=["nice"]), r'{"city":"a\\nice"}'),
        (Rules().ban(regex=["nice"]), r'{"city":"a\nice"}'),
        (Rules().ban(words=["town"]), '{"town":1}'),
        (Rules().ban(words=["city"]), '{"city hall":1}'),
        (Rules().ban(words=["cit"]), '{"cit":1}'),
        (Rules().ban(words=["12"]), '{"city":12}'),
        (Rules().ban(chars="2"), '{"city":12}'),
        (Rules().ban(chars="t"), '{"cit":1}'),
        (Rules().ban(chars=":"), '{"city":":"}'),
        (Rules().only(classes=["Cyrillic"]), '{"city":"a"}'),
    ],
)
def test_values_and_invented_keys_are_judged(rules, broken):
    assert reply_to(None, broken) == broken
    assert not reply_to(rules, broken, "{}").startswith(broken[:-1])


def test_a_banned_literal_gives_way_to_another_value():
    rules = Rules().ban(words=["null"])
    assert reply_to(rules, '{"city":null}', '{"city":true}') == '{"city":true}'
    assert reply_to(rules, '{"city":null}', '{"city":"Rome"}') == '{"city":"Rome"}'


@pytest.mark.parametrize(
    ("rules", "text"),
    [
        (Rules().ban(words=["nice"]), r'{"city":"a\nice"}'),
        (Rules().ban(words=["nice"]), r'{"a\nice":1}'),
        (Rules().ban(substrings=["tea"]), r'{"city":["\tear",1]}'),
        (Rules().ban(substrings=["00", "1fa"], exact=True), r'{"city":"\u001fa"}'),
    ],
)
def test_the_letters_of_an_escape_are_no_text(rules, text):
    assert reply_to(rules, text, "{}") == text


def test_a_token_that_spans_syntax_and_a_value_is_judged_by_the_value():
    wanted = ('{"|city|":"a|"}', '{"|city|":"|b"}', '{"|city|":"|д|"}')
    rules = Rules().only(classes=["Cyrillic"])
    assert say(*wanted, response_format=schema(OPEN), rules=rules).text == '{"city":"д"}'


def test_english_keys_and_cyrillic_values_on_a_real_model(model):
    shape = {"properties": {"name": {"type": "string", "minLength": 3, "maxLength": 8}}}
    shape |= {"type": "object", "required": ["name"], "additionalProperties": False}
    rules = Rules().only(classes=["Cyrillic"]).ban(words=["name"])
    reply = model.chat("Name a city.", temperature=0, response_format=schema(shape), rules=rules)
    assert not rules.violations(json.loads(reply.text)["name"])


def test_a_long_string_is_decoded_and_searched_once(monkeypatch):
    decoded, searched, loads, scan = [], [], json.loads, Phrases.scan

    def counting_scan(self, text, start):
        searched.append(len(text) - start)
        return scan(self, text, start)

    monkeypatch.setattr(json_view.json, "loads", lambda raw: decoded.append(raw) or loads(raw))
    monkeypatch.setattr(Phrases, "scan", counting_scan)
    matcher = Matcher().extended([(0, Entry("a cat", "words"))])
    checker = Checker({"answer": matcher}, start=State(part="answer", json=JsonSpec()))
    for piece in [b'"', *[b"a", b"\\n", b"dog "] * 1000]:
        assert not checker.consume(piece).matches
    assert decoded == [r'"\n"'] * 1000
    assert max(searched) < 16
    assert checker.consume(b"a\\ncat.").matches


def test_a_long_string_costs_a_regex_linear_work(monkeypatch):
    searched, spans, unfinished_from = [], Pattern._spans, Pattern.unfinished_from

    def counting(search):
        return lambda self, text, start: (
            searched.append(len(text) - start) or search(self, text, start)
        )

    monkeypatch.setattr(Pattern, "_spans", counting(spans))
    monkeypatch.setattr(Pattern, "unfinished_from", counting(unfinished_from))
    matcher = Matcher().extended([(0, Entry(r"a\scat", "regex"))])

    def characters_searched(lines):
        searched.clear()
        checker = Checker({"answer": matcher}, start=State(part="answer", json=JsonSpec()))
        for piece in [b'"', *[b"a", b"\\n", b"dog "] * lines]:
            assert not checker.consume(piece).matches
        assert checker.consume(b"a\\ncat.").matches
        return sum(searched)

    assert characters_searched(1200) < 4.5 * characters_searched(300)  # quadratic work is 16 times


def test_a_dead_end_that_the_schema_causes_names_the_schema():
    only_a = {"type": "string", "pattern": "^a$"}
    pair = {"type": "array", "items": only_a, "minItems": 2, "uniqueItems": True}
    reply = say('["a"|,|"a"|]', response_format=schema(pair))
    (warning,) = reply.warnings
    assert (reply.finish_reason, warning.param) == ("content_filter", "response_format")
    assert "could only write a repeat. Loosen the schema" in warning.message

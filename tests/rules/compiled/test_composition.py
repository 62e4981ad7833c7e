"""A few rules beside a long list cost as much as the few, and mean what they would in one list."""

import random
from dataclasses import replace

import pytest

from logitsmith import Rules, Vocabulary
from logitsmith.checking.finders import phrases
from logitsmith.rules.compiled import character_filter
from logitsmith.vocab import fragments

from support.scripted import say, toy_vocabulary, wanting
from support.servers import serving_model

FILLER = [f"filler{number}" for number in range(2000)]


@pytest.fixture
def indexed(monkeypatch):
    """The entries that get indexed."""
    texts, keys_of = [], phrases.keys_of
    monkeypatch.setattr(
        phrases, "keys_of", lambda entry: texts.append(entry.text) or keys_of(entry)
    )
    return texts


def test_a_new_word_does_not_index_the_long_list_again(indexed, monkeypatch):
    vocabulary, long = Vocabulary(toy_vocabulary()), Rules().ban(words=FILLER, chars="—")
    long.compile(vocabulary)
    indexed.clear()
    monkeypatch.setattr(character_filter.CharacterFilter, "__init__", None)
    long.ban(words=["one"]).compile(vocabulary)
    (long + Rules().scale(0.5, words=["two"])).compile(vocabulary)
    assert indexed == ["one", "two"]


def test_nor_does_a_request_beside_the_servers_rules(indexed):
    long, other = (Rules().ban(words=[*FILLER, word])._rules for word in ("cat", "owl"))
    with (
        wanting("a| cat", "a| dog", "a| fox") as model,
        serving_model(model, rules=long, rule_sets={"other": other}) as server,
    ):
        assert server.text(">", rule_sets=["other"]) == "a dog"
        indexed.clear()
        assert server.text(">", rule_sets=["other"], bad_words=["dog"]) == "a fox"
    assert set(indexed) <= {"dog", "cat"}  # a rewound word is indexed once more, for its disguises


@pytest.mark.parametrize(("first", "second", "text"), [(-4, -4, "a cat"), (-6, -6, "a dog")])
def test_biases_on_one_phrase_add_up_across_parts(first, second, text):
    long, short = Rules().add(first, words=[*FILLER, "cat"]), Rules().add(second, words=["Cat"])
    for rules in (long + short, short + long, long + Rules().add(second, words=[*FILLER, "cat"])):
        assert say("a| cat", "a| dog", rules=rules).text == text


def test_many_parts_find_what_one_list_would():
    rng, rules, words = random.Random(0), Rules(), []
    for size in [1, 400, 2, 400, 400, 1, 1, *[400] * 9, 3]:
        words += (added := [f"w{rng.random()}" for _ in range(size)])
        rules = rules.ban(words=added)
    text = " ".join(rng.sample(words, 300) + words[-3:])
    assert 1 < len(rules._rules.parts) <= 8
    assert rules.violations(text) == Rules().ban(words=words).violations(text)
    assert rules == Rules(rules.to_json())


def test_requests_cannot_evict_a_vocabularys_own_tables():
    table = replace(toy_vocabulary())
    table.cache.max_bytes, before = 8 << 20, fragments.characters_of(table)
    for code in range(12):
        Rules().ban(chars=chr(0x4E00 + code)).compile(Vocabulary(table))
    assert fragments.characters_of(table) is before

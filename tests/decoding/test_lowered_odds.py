"""How true to the model a rewind is."""

from collections import Counter

import numpy as np
import pytest

from logitsmith import RequestError, Rules
from logitsmith.decoding import rewind

from support.scripted import END, scripted_model, toy_vocabulary


def replies(tree, **options):
    """Samples a model that is given as the odds of the next words after each text."""
    vocabulary = toy_vocabulary(*(f" {word}" for odds in tree.values() for word in odds))

    def script(tokens):
        logits = np.full(len(vocabulary), -np.inf, np.float32)
        odds = tree.get(vocabulary.decode(tokens[1:]).strip(), {})
        logits[END] = -np.inf if odds else 0
        for word, p in odds.items():
            logits[vocabulary.ids_of(f" {word}".encode())[0]] = np.log(p)
        return logits

    with scripted_model(vocabulary, script) as model:
        made = model.complete(">", **{"n": 600, "seed": 1} | options)
        return [reply.text.strip() for reply in made], model.engine


ARTICLES = {"": {"a": 0.9, "the": 0.1}, "a": {"testament": 0.5, "dog": 0.5}}


def test_a_ban_spares_the_innocent_texts_that_begin_alike():
    texts, _ = replies(ARTICLES, bad_words=["a testament"])
    exact = 0.45 / 0.55
    assert {*texts} == {"a dog", "the"}
    assert texts.count("a dog") / len(texts) == pytest.approx(exact, abs=0.06)


def test_without_the_retries_they_are_lost(monkeypatch):
    monkeypatch.setattr(rewind, "RETRIES", 0)
    texts, _ = replies(ARTICLES, bad_words=["a testament"])
    assert texts.count("a dog") / len(texts) == pytest.approx(0.45, abs=0.06)


def test_a_match_that_was_likely_from_its_start_loses_its_first_token():
    tree = {"": {"a": 0.99, "the": 0.01}, "a": {"testament": 0.8, "dog": 0.2}}
    assert replies(tree, bad_words=["a testament"], temperature=0, n=2)[0] == ["the"] * 2


def test_the_odds_are_those_at_the_temperature():
    tree = {"": {"a": 0.6, "the": 0.4}, "a": {"testament": 0.52, "dog": 0.48}}
    texts, _ = replies(tree, bad_words=["a testament"], temperature=0.5)
    a, dog = 0.36 / 0.52, 0.48**2 / (0.48**2 + 0.52**2)
    exact = a * dog / (a * dog + 1 - a)
    assert texts.count("a dog") / len(texts) == pytest.approx(exact, abs=0.06)


def test_a_redraw_that_runs_into_an_earlier_match_can_go_back_to_its_start():
    tree = {"": {"in": 0.5, "at": 0.5}, "in": {"a": 0.9, "short": 0.09, "vain": 0.01}}
    tree |= {"in a": {"word": 1.0}}
    texts, _ = replies(tree, bad_words=["a word", "in short"])
    assert texts.count("in vain") / len(texts) < 0.15  # from the second token alone, it is 0.45


def test_lookback_avoids_the_words_that_lead_into_a_ban():
    tree = {"": {"in": 0.5, "at": 0.5}, "in": {"Paris": 0.98, "vain": 0.02}}
    for lookback, share in ((0, 0.5), (1, 0.02)):
        texts, _ = replies(tree, bad_words=["Paris"], lookback=lookback)
        assert texts.count("in vain") / len(texts) == pytest.approx(share, abs=0.06)


def test_a_token_that_is_drawn_again_costs_no_step():
    tree = {"": {"a": 1.0}, "a": {"testament": 0.6, "dog": 0.4}}
    tree[""] = {"a": 0.99, "the": 0.01}
    texts, engine = replies(tree, bad_words=["a testament"], temperature=0, n=2)
    assert texts == ["a dog"] * 2
    assert engine.tokens_read == 1 + 2 * len(["a", "testament", "dog"])


def test_lookback_has_a_limit():
    with pytest.raises(RequestError, match=r"lookback.*16"):
        replies(ARTICLES, lookback=17)


def soft_words(keep):
    """Counts the words and the steps in long replies of "cat", "cat|fish" and "dog"."""
    vocabulary = toy_vocabulary(" cat", "fish", " dog")
    cat, fish, dog = range(len(vocabulary) - 3, len(vocabulary))

    def script(tokens):
        logits = np.full(len(vocabulary), -np.inf, np.float32)
        logits[[cat, fish, dog]] = np.log([0.3, 0.25 if tokens[-1] == cat else 1e-30, 0.7])
        return logits

    rules = Rules().scale(keep, words=["cat"])
    with scripted_model(vocabulary, script) as model:
        made = model.complete(">", rules=rules, max_tokens=500, n=8, seed=1)
        return Counter(" ".join(r.text for r in made).split()), model.engine.tokens_read / 4000


def test_frequent_soft_words_are_settled_without_a_step_and_keep_their_odds(monkeypatch):
    words, steps = soft_words(0.5)
    assert words["cat"] / sum(words.values()) == pytest.approx(0.5 * 0.3 * 0.8, rel=0.15)
    assert steps < 1.05
    monkeypatch.setattr(rewind, "SPARE_PATIENT_STEPS", 10_000)
    assert soft_words(0.5)[1] > 1.09


def test_settling_early_leaves_a_longer_word_sayable():
    words, _ = soft_words(0.001)
    assert words["cat"] < 5
    assert words["catfish"] > 15  # it would be as rare as "cat" without `LEAST_HASTY_KEEP`

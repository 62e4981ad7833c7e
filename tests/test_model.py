"""The promises again, on a real model."""

import pickle

import numpy as np
import pytest

from logitsmith import GenerationError, RequestError, Rules

from support import FRANCE, TEMPTATIONS
from support.oracle import has_phrase


@pytest.mark.parametrize(("phrase", "prompt"), TEMPTATIONS)
def test_a_tempted_model_keeps_a_ban_without_gluing_words(model, phrase, prompt):
    assert has_phrase(model.chat(prompt, temperature=0, max_tokens=24).text, phrase)
    for reply in model.chat(
        prompt, n=2, seed=0, temperature=0.4, max_tokens=24, bad_words=[phrase]
    ):
        assert not has_phrase(reply.text, phrase)
        assert len(reply.token_ids) > 3


@pytest.mark.parametrize("play", ["Hamlet", "Romeo and Juliet"])
def test_a_banned_name_is_not_misspelt(model, play):
    question, options = f"Who wrote {play}?", {"temperature": 0, "max_tokens": 20}
    assert "Shakespeare" in model.chat(question, **options).text
    assert "hakespea" not in model.chat(question, bad_words=["Shakespeare"], **options).text


def test_a_ban_that_is_never_touched_changes_nothing(model):
    options = {"seed": 4, "max_tokens": 20, "top_k": 5}
    assert model.chat(FRANCE, bad_words=["cap", "aris"], **options) == model.chat(FRANCE, **options)


def test_characters_that_span_tokens(model):
    prompt, options = "Smile: 😀😀😀😀😀😀", {"temperature": 0, "max_tokens": 8}
    assert "😀" in model.complete(prompt, **options).text
    rules = Rules().ban(classes=["emoji"])
    text = model.complete(prompt, rules=rules, **options).text
    assert text
    assert not rules.violations(text)
    assert "\ufffd" not in text


def test_characters_in_bytes_can_be_required_or_discouraged(model):
    options = {"temperature": 0, "max_tokens": 8}
    assert model.chat(FRANCE, rules=Rules().only(chars="👍👎"), **options).text[0] in "👍👎"
    prompt, han = "Translate to Chinese: good morning.", Rules().ban(classes=["Han"])
    assert han.violations(model.chat(prompt, **options).text)
    text = model.chat(prompt, rules=Rules().add(-30, classes=["Han"]), **options).text
    assert text.strip()
    assert text.isascii()
    both = Rules().add(-100, classes=["Han"]).add(0.1, classes=["ascii"])
    assert not han.violations(model.complete("好 好 好 好 好 好", rules=both, **options).text)


def test_an_allow_list_of_digits(model):
    reply = model.chat(
        "What is 3+5?", rules=Rules().only(classes=["digits"]), temperature=0, max_tokens=4
    )
    assert reply.text.isdecimal()


@pytest.mark.parametrize("word", ["Ouagadougou", "2025", "🇩🇪"])
def test_a_boost_spells_a_word_of_several_tokens(model, word):
    reply = model.chat(FRANCE, rules=Rules().add(25, words=[word]), temperature=0, max_tokens=12)
    assert word in reply.text


def test_a_stream_has_its_reply_only_at_the_end(model):
    stream = model.stream_chat(FRANCE, temperature=0, max_tokens=5)
    first = next(stream)
    with pytest.raises(GenerationError, match="not complete"):
        _ = stream.reply
    assert first + "".join(stream) == stream.reply.text == "The capital of France is"


def test_a_chat_has_no_echo(model):
    with pytest.raises(RequestError, match="echo is for complete"):
        model.chat(FRANCE, echo=True)


def test_arrays_and_other_collections_are_taken(model):
    ids = np.array(model.vocabulary.encode("The capital of France is"))
    assert model.choose(ids, {"Paris": 1, "Oslo": 2}.keys(), raw=True).choice == "Paris"


def test_a_vocabulary_and_compiled_rules_can_be_pickled(model):
    compiled = (
        Rules().ban(words=["Paris"], regex=["a+"]).add(1, chars="—").compile(model.vocabulary)
    )
    ids = model.vocabulary.encode("a<|im_end|>")
    vocabulary, copied = pickle.loads(pickle.dumps((model.vocabulary, compiled)))
    assert copied.explain() == compiled.explain()
    assert vocabulary.encode("a<|im_end|>") == ids


def test_complete_says_that_a_field_is_for_chat(model):
    with pytest.raises(RequestError, match="reasoning_effort is for chat, not complete"):
        model.complete("Hi", reasoning_effort="low")
    assert model.complete("Once upon", max_tokens=1, top_k=1, tools=None).text

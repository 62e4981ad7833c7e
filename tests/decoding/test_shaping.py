"""Whatever a model writes, its answer keeps to its shape or says that it does not."""

import random
import re

import numpy as np
import pytest

from logitsmith import Rules

from support import codes
from support.contract import PROXY, Models
from support.scripted import END, scripted_model, toy_vocabulary

WORDS = [f" {a}{b}" for a in "bcdfg" for b in ("at", "og", "in", "um", "ey")]
PIECES = [*WORDS, " The", " Dr", " Bye", "s", "好", ".", ".", "!", ",", "。", ' "', '."', " *", "*"]
PIECES += ["\n", "\n\n", ".\n\n", "\n-", " 1", ":"]
VOCABULARY = toy_vocabulary(*PIECES)


def random_rules(rng):
    unit = rng.choice(["characters", "words", "sentences", "lines", "paragraphs", "bullets"])
    size = {"characters": 60, "words": 15}.get(unit, 2)
    least = rng.randint(1, size)
    choices = [
        Rules().count(unit, max=size + rng.randint(0, size)),
        Rules().count(unit, min=least),
        Rules().count(unit, min=least, max=least + size),
        Rules().count("words", max=rng.randint(3, 8), per=rng.choice(["sentence", "line"])),
        Rules().count("sentences", min=rng.randint(1, 2), max=2, per="paragraph"),
        Rules().count(words=["cat", "dog"], max=rng.randint(0, 1)),
        Rules().count(substrings=["fum"], min=2),
        Rules().require(regex=[r"\*\w+\*"], at=rng.choice([None, "start", "end"])),
        Rules().require(substrings=["The cog"], at="start"),
        Rules().require(substrings=["Bye bat."], at="end"),
        Rules().require(words=["gin"]),
        Rules().finish(),
        Rules().ban(copies_of=["reply"], run=2),
        Rules().ban(words=["bog", "din fat"]),
        Rules().replace("dat", words=["fey"]),
    ]
    return sum(rng.sample(choices, rng.randint(1, 3)), Rules())


def babbling(seed):
    ids = [VOCABULARY.ids_of(piece.encode())[0] for piece in PIECES]

    def script(tokens):
        logits = np.full(len(VOCABULARY), -30, np.float32)
        rng = np.random.default_rng([seed, len(tokens), *tokens[-2:]])
        logits[[*ids, END]] = rng.normal(0, 1.5, len(ids) + 1)
        return logits

    return scripted_model(VOCABULARY, script)


def check(reply, rules, stop):
    """Without `requirement_unmet` there is no fault, and never one that is a span."""
    faults = rules.violations(reply.text)
    assert not [fault for fault in faults if fault.text], (reply, faults)
    assert reply.finish_reason == "content_filter" or not faults, (reply, faults)
    assert not stop or stop not in reply.text


@pytest.mark.parametrize("seed", range(150))
def test_on_our_own_engine(seed):
    rng = random.Random(seed)
    rules = random_rules(rng)
    stop = rng.choice([None, None, "\n\n", " 1:"])
    options = {"max_tokens": rng.choice([12, 40, 150]), "seed": seed, "stop": stop}
    with babbling(seed) as model:
        plain = model.complete(">", **options)
        try:
            reply = model.complete(">", rules=rules, **options)
        except ValueError as error:
            if error.code in ("conflicting_rules", "no_room"):
                return
            raise
        assert "".join(model.stream_complete(">", rules=rules, **options)) == reply.text
    check(reply, rules, stop)
    only_bounds = all(rule["action"] == "count" and "min" not in rule for rule in rules.to_json())
    if only_bounds and not (rules.violations(plain.text) or rules.violations(plain.text + "x")):
        assert reply.text == plain.text


@pytest.fixture(scope="module")
def models():
    with Models() as models:
        yield models


@pytest.mark.parametrize("backend", PROXY)
@pytest.mark.parametrize("seed", range(50))
def test_through_the_proxy(models, backend, seed):
    rng = random.Random(seed)
    rules = random_rules(rng)
    stop = rng.choice([None, None, "\n\n"])
    scripts = ["|".join(rng.choices(PIECES, k=rng.randint(3, 40))) for _ in range(3)]
    with models.wanting(scripts, backend, gap=1) as model:
        try:
            reply = model.chat("?", rules=rules, max_tokens=30, seed=seed, stop=stop)
        except ValueError as error:
            if error.code in ("conflicting_rules", "no_room"):
                return
            raise
    check(reply, rules, stop)


def test_a_minimum_that_the_model_meets_changes_nothing(model):
    options = {"max_tokens": 60, "temperature": 0.8, "top_k": 40, "seed": 3, "repeatable": True}
    plain = model.chat("Describe a harbour.", **options)
    rules = Rules().count("words", min=10, max=200).count(words=["the"], min=1)
    assert model.chat("Describe a harbour.", rules=rules, **options).text == plain.text


def test_a_real_model_keeps_to_a_shape(model):
    def written(prompt, rules, max_tokens=120):
        reply = model.chat(prompt, rules=rules, max_tokens=max_tokens, temperature=0.7, seed=1)
        assert not rules.violations(reply.text), reply.text
        assert "requirement_unmet" not in codes(reply)
        return reply.text

    essay = "Write an essay about rivers."
    assert written(essay, Rules().count("characters", max=70)).endswith(".")
    assert written(essay, Rules().finish(), 50).endswith(".")
    assert len(written("Say hi.", Rules().count("words", min=30)).split()) >= 28
    assert re.match(
        r"<<.+>>", written(essay, Rules().require(regex=["<<[^<>]+>>"], at="start"), 40)
    )
    assert re.search(r"\[\d\]", written("Name a river.", Rules().require(regex=[r"\[\d\]"])))


def test_a_real_model_is_kept_from_looping(model):
    prompt = "I like the sea. I like the sea because"
    loops = Rules().ban(copies_of=["reply"])
    assert loops.violations(model.complete(prompt, max_tokens=70, temperature=0).text)
    assert not loops.violations(
        model.complete(prompt, max_tokens=70, temperature=0, rules=loops).text
    )

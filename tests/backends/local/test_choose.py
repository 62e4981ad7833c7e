import math

import numpy as np
import pytest

from logitsmith import RequestError

from support import END, FRANCE, user
from support.models import reference_logprobs
from support.scripted import wanting

OPTIONS = ["Paris", "The capital of France is Paris.", "Ouagadougou", "Par"]


def score(network, prompt, ids, endings):
    rows = reference_logprobs(network, prompt + ids)[len(prompt) - 1 :]
    return math.exp(rows[np.arange(len(ids)), ids].sum()) * np.exp(rows[-1, endings]).sum()


def assert_agree(decision, scores):
    assert decision.coverage == pytest.approx(sum(scores), rel=0.03)
    shares = [share / sum(scores) for share in scores]
    assert list(decision.probabilities.values()) == pytest.approx(shares, rel=0.08)
    assert decision.choice == OPTIONS[int(np.argmax(scores))]


@pytest.mark.torch
def test_a_chat_agrees_with_transformers(model, reference):
    tokenizer, network = reference
    prompt = tokenizer.apply_chat_template(user(FRANCE), add_generation_prompt=True)["input_ids"]
    scores = [score(network, prompt, tokenizer.encode(option), [END]) for option in OPTIONS]
    assert_agree(model.choose(FRANCE, OPTIONS), scores)


@pytest.mark.torch
def test_a_raw_prompt_agrees_with_transformers(model, reference, smol):
    (tokenizer, network), text = reference, "The capital of France is"
    enders = [token.id for token in smol if not token.text[:1].isalnum()]
    scores = [
        sum(
            score(network, tokenizer.encode(text), tokenizer.encode(lead + option), ending)
            for lead in ("", " ")
        )
        for option in OPTIONS
        for ending in [enders if option[-1].isalpha() else slice(None)]
    ]
    assert_agree(model.choose(text, OPTIONS, raw=True), scores)


def test_an_option_that_begins_another_gets_only_its_own_share():
    with wanting("spam|my", "spam", gap=math.log(3)) as model:
        decision = model.choose(">", ["spam", "spammy"], raw=True)
    assert decision.probabilities == pytest.approx({"spam": 0.25, "spammy": 0.75})
    assert decision.coverage == pytest.approx(1)


def test_the_prompt_is_read_once_and_the_options_as_a_batch():
    with wanting("a") as model:
        model.choose("p" * 200, ["bb", "cc", "dd", "ee", "ff", "gg"])
        assert model.engine.tokens_read == len("user:assistant:") + 3 + 200 + 6 * 2
        assert len(model.engine.batches) == 3


@pytest.mark.parametrize("options", [[], ["a", "a"], ["a", " "], ["a", 1], "ab"])
def test_bad_options(options):
    with wanting("a") as model, pytest.raises(RequestError) as refused:
        model.choose("Hi", options)
    assert refused.value.param == "options"

"""Stops, lengths, seeds, logprobs and processors."""

import math

import numpy as np
import pytest

from logitsmith import GenerationError, RequestError, Rules

from support import codes
from support.scripted import END, say, scripted_model, toy_vocabulary, wanting


def fixed(probabilities, **settings):
    logits = np.full(258, -np.inf, np.float32)
    for token, probability in probabilities.items():
        logits[token if token == END else ord(token)] = math.log(probability)
    return scripted_model(toy_vocabulary(), lambda _: logits, **settings)


@pytest.mark.parametrize(
    ("stop", "text", "tokens"),
    [
        ("o t", "one tw", 2),
        (["zzz", "e tw"], "on", 1),
        ("three!", "one two three", 3),
        ("one", "", 0),
    ],
)
def test_stop_strings_span_tokens(stop, text, tokens):
    reply = say("one| two| three", stop=stop)
    assert (reply.text, len(reply.token_ids), reply.finish_reason) == (text, tokens, "stop")


def test_min_tokens_holds_off_the_end_and_stop_strings():
    with fixed({END: 0.9, "a": 0.1}) as model:
        assert model.complete(">", temperature=0, min_tokens=3).text == "aaa"
        assert model.complete(">", temperature=0, ignore_eos=True).text == "a" * 16
    assert say("a|.|b|.|c", stop=".", min_tokens=2).text == "a.b"


def test_a_full_context_is_a_warning():
    with fixed({"a": 1}, context=8) as model:
        reply = model.complete(">>", max_tokens=-1)
        assert (reply.text, reply.finish_reason, codes(reply)) == (
            "a" * 6,
            "length",
            ["context_full"],
        )
        with pytest.raises(RequestError, match="do not fit the context"):
            model.complete(">" * 8)


def test_each_choice_has_its_own_seeded_generator():
    with fixed({"a": 0.5, "b": 0.5}) as model:

        def texts(seed, n=3):
            return [reply.text for reply in model.complete(">", seed=seed, n=n, max_tokens=40)]

        assert len(set(texts(0))) == 3
        assert texts(0) == texts(0) == texts(0, 5)[:3] != texts(1)
        assert texts(-1) != texts(-1)


def test_logprobs_are_the_models_or_those_after_the_rules():
    options = {"temperature": 0, "max_tokens": 1, "logprobs": 5, "rules": Rules().ban(tokens=["a"])}
    with fixed({"a": 0.5, "b": 0.3, "c": 0.2}) as model:
        for mode, top in (("raw", {"a": 0.5, "b": 0.3, "c": 0.2}), ("rules", {"b": 0.6, "c": 0.4})):
            (first,) = model.complete(">", logprobs_mode=mode, **options).logprobs
            assert {t.text: math.exp(t.logprob) for t in first.top} == pytest.approx(top)
            assert math.exp(first.logprob) == pytest.approx(top["b"])


def test_processors_run_after_biases_and_cannot_lift_a_ban():
    seen = []

    def favour_c_then_a(logits, generated):
        seen.append((round(float(logits[98] - logits[99])), generated))
        logits[97], logits[99] = np.inf, 50

    rules = Rules().ban(tokens=["a"]).add(7, tokens=["b"])
    with fixed({"a": 0.4, "b": 0.3, "c": 0.3}) as model:
        for place in ({"processors": [favour_c_then_a]}, {"samplers": [favour_c_then_a]}):
            seen.clear()
            assert model.complete(">", max_tokens=2, rules=rules, **place).text == "cc"
            assert seen == [(7, ()), (7, (99,))]


@pytest.mark.parametrize(
    ("processor", "message"),
    [
        (lambda logits, _: 1 / 0, "raised ZeroDivisionError"),
        (lambda logits, _: logits * 2, "in place"),
        (lambda logits, _: logits.fill(np.nan), "wrote NaN"),
    ],
)
def test_a_faulty_processor_fails_its_own_request(processor, message):
    with wanting("a") as model:
        with pytest.raises(GenerationError, match=message):
            model.complete(">", processors=[processor])
        assert model.complete(">").text == "a"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"rep_pen": 1.1}, "Unknown option"),  # the aliases belong to HTTP
        ({"top_p": 2}, "top_p: should be less than or equal to 1"),
        ({"temperature": math.nan}, "finite"),
        ({"min_tokens": 9, "max_tokens": 2}, "above max_tokens"),
        ({"samplers": ["topk"]}, "Did you mean 'top_k'"),
        ({"samplers": ["temperature"] * 2}, "twice"),
        ({"stop": [1]}, "stop"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(RequestError, match=message):
        say("a", **options)

"""Drafts change no reply, spare steps where they are right, and are used only where they pay."""

import json
import math
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from logitsmith import Model, RequestError, Rules
from logitsmith.backends.local.drafts import StepCosts, lengths_that_pay
from logitsmith.decoding.speculation.drafter import Draft, Drafter
from logitsmith.engines.engine import Resources
from logitsmith.engines.loading import start_engine

from support import SMOL, schema
from support.adversary import adversary, random_case, with_actions
from support.models import cold_logprobs
from support.scripted import END, flat, scripted_model, toy_vocabulary, wanting, with_costs
from support.sources import real_vocabulary
from support.tiny import KINDS, running, tiny

PARAGRAPH = (
    "The ferry left the harbour at dawn, and by noon the island had risen out of the haze. "
    "Nobody on board had been there before, least of all the cook, who kept asking about goats."
)


def reciting(*texts, **settings):
    """A model on SmolLM2's tokens that says the first text, or else the next, after any prompt."""
    vocabulary = real_vocabulary(SMOL)

    def script(tokens):
        written = vocabulary.decode(tokens[len(model.prompt_ids) :])
        logits = np.full(len(vocabulary), -99, np.float32)
        logits[vocabulary.ends] = -50
        for rank, text in reversed([*enumerate(texts)]):
            if text.startswith(written) and (rest := text[len(written) :]):
                logits[vocabulary.encode(rest)[0]] = -10 * rank
        return logits

    model = scripted_model(vocabulary, script, **{"cost": flat} | settings)
    return model


def steps_for(model, prompt, expected, **options):
    model.engine.batches.clear()
    assert model.complete(prompt, max_tokens=200, temperature=0, **options).text == expected
    return len(model.engine.batches)


def test_a_copy_of_the_prompt_takes_few_steps():
    corrected = PARAGRAPH.replace("cook", "captain")
    with reciting(corrected) as drafting, reciting(corrected, cost=None) as plain:
        prompt = f"Correct this:\n{PARAGRAPH}\nCorrected:\n"
        assert steps_for(drafting, prompt, corrected) <= 12
        assert steps_for(plain, prompt, corrected) > 40
        stats = drafting._backend.stats()
        assert 30 < stats.accepted < stats.drafted


@pytest.mark.parametrize(
    ("written", "meant"),
    [("harbr", "harbour"), ("by the very noon", "by noon"), ("has risen", "had risen")],
)
def test_a_copy_goes_on_at_once_after_an_edit(monkeypatch, written, meant):
    def steps():
        prompt = f"Correct this:\n{PARAGRAPH.replace(meant, written)}\nCorrected:\n"
        with reciting(PARAGRAPH) as model:
            return steps_for(model, prompt, PARAGRAPH)

    resumed = steps()
    monkeypatch.setattr(Drafter, "_after_edit", lambda _: None)
    assert resumed < steps()


@pytest.mark.parametrize(
    "prediction",
    [
        PARAGRAPH,
        {"type": "content", "content": PARAGRAPH},
        {"type": "content", "content": [{"type": "text", "text": PARAGRAPH}]},
    ],
)
def test_a_prediction_is_drafted_from_its_first_token(prediction):
    with reciting(PARAGRAPH) as model:
        assert steps_for(model, "Go:", PARAGRAPH) > 35
        assert steps_for(model, "Go:", PARAGRAPH, prediction=prediction) <= 7


@pytest.mark.parametrize(
    "prediction", [7, "\ud800", {"content": 7}, {"content": [{"type": "image"}]}]
)
def test_a_prediction_that_is_no_text_is_refused(prediction):
    with reciting(PARAGRAPH) as model, pytest.raises(RequestError, match="prediction: "):
        model.complete("Go:", prediction=prediction)


def test_what_a_schema_fixes_is_drafted():
    value = {"customer_first_name": "Ada", "customer_family_name": "Moss", "is_a_member": "no"}
    fields = {"type": "object", "properties": dict.fromkeys(value, {"type": "string"})}  # noqa: RUF024
    fields |= {"required": [*value], "additionalProperties": False}
    text = json.dumps(value)
    with reciting(text) as model:
        steps = steps_for(model, "Go:", text, response_format=schema(fields))
    assert steps <= 0.5 * len(real_vocabulary(SMOL).encode(text))


def test_a_replacement_is_read_in_one_step():
    value = "a small grey boat with one funnel and no name"
    rules = Rules().replace(value, words=["ferry"])
    with reciting("See ferry. Done.", f"See {value}. Done.") as model:
        assert steps_for(model, "Go:", f"See {value}. Done.", rules=rules) <= 8


@pytest.mark.parametrize(
    "rule",
    [{"words": ["the island"]}, {"regex": ["isl.nd"]}, {"tokens": [" island"]}, {"chars": ","}],
)
def test_no_draft_runs_into_a_ban(rule):
    def drafted(rules):
        drafts = []
        with reciting(PARAGRAPH) as model:
            decode = model.engine.decode
            model.engine.decode = lambda feeds: drafts.extend(feeds[0].tokens[1:]) or decode(feeds)
            model.complete("Go", prediction=PARAGRAPH, rules=rules, temperature=0, max_tokens=30)
        return real_vocabulary(SMOL).decode([*map(int, drafts)])

    banned, text = rule.get("chars", "island"), drafted(Rules().ban(**rule))
    assert banned in drafted(None)
    assert "harbour" in text
    assert banned not in text


@pytest.mark.slow
@pytest.mark.parametrize("can_crop", [True, False])
def test_seeded_replies_are_the_same_with_and_without_drafts(can_crop):
    vocabulary = real_vocabulary(SMOL)
    with (
        scripted_model(vocabulary, None, cost=flat, can_crop=can_crop) as drafting,
        scripted_model(vocabulary, None) as plain,
    ):
        for seed in range(80):
            case = random_case(seed)
            after = adversary(vocabulary, case)
            drafting.engine.script = plain.engine.script = lambda tokens, f=after: f(tokens[1:])
            rules = with_actions(case) if seed % 2 else [case.rule]
            options = case.options | {"rules": rules, "logprobs": 2, "prediction": case.target}
            try:
                expected = plain.complete([100], n=2, **options)
            except RequestError:
                continue
            assert drafting.complete([100], n=2, **options) == expected, seed
        stats = drafting._backend.stats()
    assert 50 < stats.accepted < stats.drafted


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cache_ram", [64, 0])
def test_every_kind_of_cache_is_right_after_wrong_drafts(tmp_path, kind, cache_ram):
    path, rng = tiny(tmp_path, *kind), random.Random(0)
    rules = Rules().only(chars="ab").add(3, chars="a").ban(substrings=["bbb"])
    options = {"rules": rules, "logprobs": True, "ignore_eos": True, "max_tokens": 60}
    resources = Resources(parallel=1, threads=1, engine=kind[0])
    with (
        running(path, parallel=2, cost=flat, cache_ram=cache_ram) as model,
        closing(start_engine(path, resources)) as cold,
        ThreadPoolExecutor(2) as pool,
    ):
        prompts = ["".join(rng.choices("aaab", k=50)) for _ in range(2)]
        replies = pool.map(lambda prompt: model.complete(prompt, seed=1, **options), prompts)
        for prompt, reply in zip(prompts, [*replies], strict=True):
            expected = cold_logprobs(cold, prompt, reply.token_ids)
            assert [one.logprob for one in reply.logprobs] == pytest.approx(expected, abs=0.03)
        stats, engine = model._backend.stats(), model.engine
    if cache_ram or engine.crops_recent or not engine.needs_checkpoints:
        assert 0 < stats.accepted < stats.drafted
    else:  # with no checkpoint, a wrong draft would have the whole text read again
        assert not stats.drafted


def babbling(cost):
    """Returns the cost of a reply in which any of 12 letters may follow any other."""
    logits = np.full(END + 2, -np.inf, np.float32)
    logits[97:109] = 0
    with scripted_model(toy_vocabulary(), lambda _: logits, cost=cost) as model:
        model.complete(">", max_tokens=1000, seed=1)
        return sum((cost or flat)(batch[0][1]) for batch in model.engine.batches)


def test_text_that_cannot_be_foreseen_loses_nothing():
    assert babbling(lambda size: 0.4 + 0.6 * size) <= 1.005 * babbling(None)


def test_a_repeatable_reply_has_no_drafts():
    with reciting(PARAGRAPH) as model:
        assert steps_for(model, "Go:", PARAGRAPH, prediction=PARAGRAPH, repeatable=True) > 35


def measured(**seconds):
    """Costs that have been seen often, for as many replies as the first size."""
    costs, sizes = StepCosts(), {int(name[1:]): time for name, time in seconds.items()}
    for size, time in [*sizes.items()] * 5:
        costs.record(min(sizes), size, time)
    return costs


def likely(rate, length):
    return Draft((0,) * length, tuple(rate**n for n in range(1, length + 1)))


def test_a_draft_is_cut_to_the_size_that_is_cheap_on_this_machine():
    costs = measured(n1=1, n2=1.8, n3=2.6, n4=2.0, n5=2.9, n6=3.7)
    assert lengths_that_pay([likely(0.9, 5)], costs, 5, can_crop=True) == [3]
    assert lengths_that_pay([likely(0.9, 2)], costs, 63, can_crop=True) == [3]  # with padding
    assert lengths_that_pay([likely(0.9, 2)], costs, 2, can_crop=True) == [1]
    assert lengths_that_pay([likely(0.6, 3)], costs, 5, can_crop=True) == [3]
    assert lengths_that_pay([likely(0.5, 5)], costs, 5, can_crop=True) == [0]
    assert lengths_that_pay([likely(0.6, 3)], costs, 5, can_crop=False) == [0]


def test_the_likeliest_tokens_get_the_room():
    drafts, costs = [likely(0.5, 4), Draft(), likely(0.9, 3)], measured(n3=1, n9=1)
    assert lengths_that_pay(drafts, costs, 5, can_crop=True) == [2, 0, 3]


def test_costs_are_measured_again():
    costs = measured(n1=1, n4=9)
    for _ in range(1000):
        costs.record(1, 1, 1)
    assert costs.relative(1, 4) == 9
    for _ in range(100):
        costs.record(1, 1, 1)
    assert costs.relative(1, 4) == 2  # hoped for, as at first
    for _ in range(100):
        costs.record(1, 4, 2)
    assert costs.relative(1, 4) == math.inf  # until there has been a plain step


def test_a_size_is_given_up_after_two_slow_steps_and_not_after_one():
    costs = measured(n1=1)
    costs.record(1, 4, 50)
    assert costs.relative(1, 4) == 2
    costs.record(1, 4, 50)
    assert costs.relative(1, 4) == 50


def test_a_machine_that_slows_down_leaves_the_costs_as_they_were():
    costs = measured(n1=1, n4=3)
    for size, seconds in [(1, 10)] * 5 + [(4, 30)] * 2:
        costs.record(1, size, seconds)
        assert costs.relative(1, 4) == 3


def test_a_slow_spell_is_not_blamed_on_the_size_that_is_in_use():
    costs = measured(n1=1, n4=2)
    for _ in range(10):
        costs.record(1, 4, 5)
    assert costs.relative(1, 4) == 2


@pytest.mark.parametrize(("four", "sixteen"), [(2.5, 8.5), (1, 1)])
def test_a_size_that_was_never_tried_is_guessed_from_the_smaller_ones(four, sixteen):
    assert measured(n1=1, n4=four).relative(1, 16) == sixteen


@pytest.mark.parametrize("replies", [1, 3, 7, 15])
def test_a_fixed_cost_of_drafts_does_not_put_long_ones_off(replies):
    costs = measured(**{f"n{replies}": 1, f"n{replies // 4 * 4 + 4}": 1.35})
    lengths = lengths_that_pay([likely(0.97, 15)] * replies, costs, 64 - replies, can_crop=True)
    assert sum(lengths) > 2 * replies


def test_a_longer_draft_must_win_by_a_margin():
    costs = measured(n1=1, n2=2, n3=3, n4=2, n8=3.9)
    assert lengths_that_pay([likely(1, 7)], costs, 7, can_crop=True) == [3]


def test_the_scheduler_times_its_steps():
    with reciting(PARAGRAPH) as model:
        costs = model._backend._scheduler.costs = StepCosts()
        steps_for(model, "Go:", PARAGRAPH, prediction=PARAGRAPH)
        assert model._backend.stats().accepted
        assert costs._ratios[1]


def test_a_real_model_copies_in_fewer_steps_and_says_the_same():
    prompt, results = f"{PARAGRAPH}\n{PARAGRAPH}\nThe ferry", []
    for drafts in (True, False):
        with Model.load(SMOL, context=256, drafts=drafts) as model:
            with_costs(model._backend, flat)
            reply = model.complete(prompt, max_tokens=32, temperature=0)
            results.append((reply.text, model._backend.stats().steps))
    (drafted, few), (plain, many) = results
    assert drafted == plain
    assert few <= 6 < 32 <= many


def test_the_logits_after_padding_are_never_used():
    vocabulary = toy_vocabulary("We", " log", "! ", " now", " wrong")
    following = {"": ["We"], "We": [" log"], "We log": ["! ", " now"]}

    def script(tokens):
        logits = np.full(len(vocabulary), -99, np.float32)
        logits[END] = -9
        for rank, piece in enumerate(following.get(vocabulary.decode(tokens[1:]), ())):
            logits[vocabulary.encode(piece)] = -rank
        if len(tokens) > 3 and tokens[-1] == vocabulary.encode("We")[0]:  # the padding
            logits[vocabulary.encode(" wrong")] = 0
        return logits

    options = {"rules": Rules().replace("log", substrings=["log!"]), "prediction": "We log"}
    with scripted_model(vocabulary, script, cost=lambda n: {1: 1, 2: 1.1, 3: 1}.get(n, 9)) as model:
        assert model.complete(">", temperature=0, **options).text == "We log now"
        assert [(0, 3)] in model.engine.batches


def test_a_grammar_that_fixes_a_vast_text_is_read_only_a_little_ahead():
    with wanting("a|b", cost=flat) as model:
        assert model.complete(">", grammar='root ::= "ab"{60000}', max_tokens=40).text == "ab" * 20
        assert model._backend.stats().accepted


def test_a_pattern_that_is_slow_only_on_a_guess_fails_nothing():
    options = {"prediction": f"x{'a' * 120}!", "banned_regex": ["(a|aa)+b"], "temperature": 0}
    with wanting("x|y|z|.", f"q|{'a' * 40}", cost=flat) as model:
        assert model.complete(">", **options).text == "xyz."


def test_the_host_drafts_for_a_small_share_of_the_time_or_for_what_drafts_save():
    def share_of_steps(saved_steps):
        costs = StepCosts()
        drafted = 0
        for _ in range(1000):
            drafts = costs.may_draft()
            drafted += drafts
            costs.account(engine=1.0, saved_steps=saved_steps * drafts, drafting=0.5 * drafts)
        return drafted / 1000

    assert 0 < share_of_steps(0) < 0.1
    assert share_of_steps(0.5) == 1

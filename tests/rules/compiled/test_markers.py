"""Reasoning markers are spared unless a rule names them."""

import dataclasses

import numpy as np
import pytest

from logitsmith import Rules, Vocabulary
from logitsmith.decoding.logits.markers import MarkerTokens
from logitsmith.integrations.masking.masker import Masker
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.markers import markers_of
from logitsmith.rules.rules import rules_of

from support.scripted import toy_vocabulary

OPEN, CLOSE, CAT = 258, 259, 260
PLAIN = toy_vocabulary("<think>", "</think>", "cat", "think")
CONTROL = dataclasses.replace(PLAIN, control_ids=PLAIN.control_ids | {OPEN, CLOSE})
both_kinds = pytest.mark.parametrize("vocabulary", [PLAIN, CONTROL], ids=["plain", "control"])
SPARING = [
    Rules().ban(words=["think", "a<think"], substrings=["hin"]),
    Rules().ban(chars="<>"),
    Rules().ban(token_regex=["think"]),
    Rules().ban(words=["</THINK>"], exact=True),
    Rules().only(classes=["digits"]),
    Rules().only(tokens=["cat"]),
    Rules().add(-5, chars="<", words=["think"]),
    Rules().set(-5, token_regex=["think"]),
]
NAMING = [{"ids": [CLOSE]}, {"tokens": ["</think>"]}, {"words": ["</THINK>"]}]
NAMING += [{"substrings": ["</think>\n"]}, {"pieces": ["</think>"]}]


def masked(rules, vocabulary, generated=()):
    logits = np.zeros(len(vocabulary), np.float32)
    Masker(rules_of(rules), vocabulary).apply(logits, generated)
    return logits


def exported(rules, vocabulary, target="llama.cpp"):
    return rules.compile(Vocabulary(vocabulary)).export(target, allow_loss=True).fields


def blocks_marker(rules, marker, vocabulary):
    return MarkerTokens(Constraints(rules_of(rules), vocabulary)).is_blocked(marker)


def test_an_end_token_is_no_marker():
    ending = dataclasses.replace(PLAIN, end_ids=frozenset({OPEN}))
    assert markers_of(ending) == {CLOSE: "</think>"}


@both_kinds
@pytest.mark.parametrize("rules", SPARING, ids=repr)
def test_a_rule_that_does_not_name_a_marker_spares_it(rules, vocabulary):
    for generated in ([], [ord("a")]):
        assert masked(rules, vocabulary, generated)[[OPEN, CLOSE]].tolist() == [0, 0]
    assert not {OPEN, CLOSE} & dict(exported(rules, vocabulary)["logit_bias"]).keys()
    assert not blocks_marker(rules, "</think>", vocabulary)
    (explanation,) = rules.compile(Vocabulary(vocabulary)).explain()
    assert not {OPEN, CLOSE} & {token["id"] for token in explanation["tokens"]}


@both_kinds
@pytest.mark.parametrize("selectors", NAMING, ids=repr)
def test_a_rule_that_names_one_acts_on_it(selectors, vocabulary):
    ban, bias = Rules().ban(**selectors), Rules().ban(chars="<").add(-3, **selectors)
    assert masked(ban, vocabulary)[[OPEN, CLOSE]].tolist() == [0, -np.inf]
    assert masked(bias, vocabulary)[[OPEN, CLOSE]].tolist() == [0, -3]
    assert dict(exported(ban, vocabulary)["logit_bias"])[CLOSE] is False
    assert dict(exported(bias, vocabulary)["logit_bias"])[CLOSE] == -3
    assert blocks_marker(ban, "\n</think>\n\n", vocabulary)
    assert not blocks_marker(ban, "<think>", vocabulary)
    assert not blocks_marker(bias, "</think>", vocabulary)


def test_a_marker_of_several_tokens_is_named_by_its_spelling():
    rules, marker = Rules().ban(words=["reasoning"]), "Here are my reasoning steps:\n"
    assert not blocks_marker(rules, marker, PLAIN)
    assert blocks_marker(rules.halt(words=[marker]), marker, PLAIN)
    assert blocks_marker(rules.ban(substrings=[marker.lower()]), marker, PLAIN)


@both_kinds
@pytest.mark.parametrize("exact", [False, True])
def test_the_end_of_a_marker_is_a_word_edge(vocabulary, exact):
    rules = Rules().ban(words=["cat"], substrings=[">x"], exact=exact)
    assert masked(rules, vocabulary, [*b"bob", CLOSE])[[CAT, ord("x")]].tolist() == [-np.inf, 0]
    assert masked(rules, vocabulary, [*b"bob", CLOSE, *b"ca"])[ord("t")] == -np.inf


def test_an_exported_allow_list_leaves_markers_and_does_not_push_them():
    rules = Rules().only(tokens=["cat"])
    assert {OPEN, CLOSE, CAT} <= set(exported(rules, PLAIN, "vllm")["allowed_token_ids"])
    assert exported(rules, PLAIN, "openai") == {"logit_bias": {str(CAT): 100}}
    named = exported(Rules().only(tokens=["cat", "<think>"]), PLAIN, "openai")
    assert named == {"logit_bias": {str(OPEN): 100, str(CAT): 100}}


@pytest.mark.torch
def test_masks_on_a_device_spare_markers_too():
    import torch

    from logitsmith.integrations.masking.torch_masker import TorchMasker

    rules = Rules().ban(chars="<").set(-5, token_regex=["think"]).set(7, ids=[OPEN])
    masker = TorchMasker(Masker(rules_of(rules), PLAIN))
    logits = masker.masked(torch.zeros(1, len(PLAIN), dtype=torch.bfloat16), [[]])
    assert logits[0, OPEN:].tolist() == [7, 0, 0, -5]

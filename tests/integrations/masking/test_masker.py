"""The masking core, which the processors for other engines share."""

import math
import random

import numpy as np
import pytest
import regex

from logitsmith import RequestError, Rules
from logitsmith.integrations.masking import completions
from logitsmith.integrations.masking.masker import Masker
from logitsmith.rules.rules import rules_of
from logitsmith.text import utf8

from support import SMOL
from support.adversary import adversary, disguised, random_case
from support.oracle import breaks
from support.scripted import END, START, toy_vocabulary
from support.sources import real_vocabulary

TOY = toy_vocabulary("cat", " cat", "at", "at.", "ats", "category", "x cat", "  York", "—")
BANNED = -math.inf


def changes(rules, written, vocabulary=TOY):
    """What is added to the tokens that are whole characters."""
    generated = vocabulary.encode(written) if isinstance(written, str) else written
    logits = np.zeros(len(vocabulary), np.float32)
    Masker(rules_of(rules), vocabulary).apply(logits, generated)
    tokens = (vocabulary[i] for i in np.flatnonzero(logits))
    return {t.text: round(float(logits[t.id]), 3) for t in tokens if "\ufffd" not in t.text}


def masked(rules, written):
    return set(changes(rules, written))


def test_a_tokens_end_counts_as_a_word_edge():
    cat = Rules().ban(words=["cat"])
    assert masked(cat, "") == {"cat", " cat", "x cat"}
    assert masked(cat, "bob") == {" cat", "x cat"}
    assert masked(cat, "a C") == {" cat", "x cat", "at", "at."}
    assert masked(cat, "a ca") == {" cat", "x cat", "t", "T"}
    assert masked(cat, "bobca") == {" cat", "x cat"}


def test_a_word_cannot_be_glued_on_with_its_capital():
    vocabulary, rules = toy_vocabulary("Cat", "at"), Rules().ban(words=["cat"])
    assert set(changes(rules, "of", vocabulary)) == {"Cat"}
    assert set(changes(rules, "ofC", vocabulary)) == {"at"}
    assert set(changes(rules, "BOB", vocabulary)) == set()


def test_whitespace_of_any_length_and_skipped_tokens_do_not_hide_a_phrase():
    assert "  York" in masked(Rules().ban(words=["new york"]), "New" + "\n " * 40)
    assert "t" in masked(
        Rules().ban(words=["cat"]), [*TOY.encode("c"), START, 9999, *TOY.encode("a")]
    )
    assert "t" in masked(Rules().ban(words=["cat"], exact=True), [*TOY.encode("ca"), START])


def test_markup_does_not_hide_a_phrase():
    vocabulary = toy_vocabulary("York", " York", "*York", "_York", "name", "_name")
    rules = Rules().ban(words=["new york", "filename"])
    assert set(changes(rules, "New ", vocabulary)) == {"York", " York", "*York", "_York"}
    assert set(changes(rules, "**New**", vocabulary)) == {" York"}
    assert set(changes(rules, "New " + "`" * 90, vocabulary)) == {"York", " York", "*York", "_York"}
    assert set(changes(rules, "file*", vocabulary)) == {"name", "_name"}
    assert set(changes(rules, "file_", vocabulary)) == set()
    assert set(changes(rules, "file", vocabulary)) == {"name"}


def test_a_look_alike_is_masked_only_where_it_mixes_scripts():
    cyrillic = "\u043e\u0440"
    vocabulary = toy_vocabulary("op", cyrillic)
    rules = Rules().ban(words=["cop"])
    assert set(changes(rules, "c", vocabulary)) == {"op", cyrillic}
    assert set(changes(rules, "\u0441", vocabulary)) == {"op"}


@pytest.mark.parametrize("action", ["ban", "halt"])
def test_a_key_is_stopped_at_its_first_excerpt(action):
    key = "sk-4f9Qx27LmZ0aB81cTw5yHd3"
    rules = Rules([{"action": action, "substrings": [key]}])
    assert masked(rules, key[:10]) == set()
    assert key[11] in masked(rules, key[:11])
    assert key[20] in masked(rules, key[9:20])
    assert masked(Rules().add(-2, substrings=[key]), key[:11]) == set()


def test_soft_phrases_are_biased_at_the_same_token():
    rules = Rules().add(-2, words=["cat"]).add(1, tokens=["t"])
    assert changes(rules, "ca") == {" cat": -2, "x cat": -2, "t": -1, "T": -2}


def test_token_rules_touch_nothing_else():
    logits = np.ones(len(TOY) + 5, np.float32)
    logits[98] = BANNED  # by the host
    Masker(rules_of(Rules().set(7, ids=[97, 98]).add(1, ids=[97])), TOY).apply(logits, [0xE2])
    assert {i: logits[i] for i in np.flatnonzero(logits != 1)} == {97: 8, 98: BANNED}


def test_inside_a_character_only_its_allowed_endings_are_left():
    logits = np.zeros(len(TOY), np.float32)
    Masker(rules_of(Rules().ban(chars="—", words=["a’"])), TOY).apply(logits, [97, 0xE2, 0x80])
    left = {(b"\xe2\x80" + TOY.pieces[i]).decode() for i in np.flatnonzero(logits == 0)}
    assert {chr(code) for code in range(0x2000, 0x2040)} - left == set("—‘’‚‛")


def test_a_dead_end_leaves_only_the_end_token():
    masker = Masker(rules_of(Rules().only(tokens=["a"]).ban(substrings=["aa"], ids=[END])), TOY)
    for generated, left in (([], 97), ([97], END)):
        logits = np.zeros(len(TOY) + 3, np.float32)
        masker.apply(logits, generated)
        assert np.flatnonzero(logits > BANNED).tolist() == [left]


def test_a_regex_is_refused():
    with pytest.raises(RequestError, match="needs rewinding"):
        Masker(rules_of(Rules().ban(regex=["a+"])), TOY)


def leaks(name, seeds):
    vocabulary, tempted = real_vocabulary(name), 0
    for seed in seeds:
        case = random_case(seed, regex=False)
        logits_after, masker = (
            adversary(vocabulary, case),
            Masker(rules_of(Rules([case.rule])), vocabulary),
        )
        generated, was_stopped = [], False
        while len(generated) < 24 and vocabulary.end_ids.isdisjoint(generated):
            # The host may cut the reply after any token.
            assert not breaks(utf8.split(vocabulary.join(generated))[0], case.rule), ("leak", case)
            logits = logits_after(generated)
            wish = logits.argmax()
            masker.apply(logits, generated)
            generated.append(int(logits.argmax()))
            was_stopped |= generated[-1] != wish
        tempted += was_stopped
    return tempted


@pytest.mark.slow
@pytest.mark.parametrize("name", [SMOL, "llama-spm"])
def test_no_tokenization_gets_past_the_mask(name):
    assert leaks(name, range(100)) > 60


def test_the_trial_notices_a_broken_mask(monkeypatch):
    monkeypatch.setattr(completions, "after", lambda *_: {})
    with pytest.raises(AssertionError, match="leak"):
        leaks(SMOL, range(100))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_the_mask_is_exactly_the_tokens_that_would_complete_a_match(seed):
    case, rng = random_case(seed, regex=False), random.Random(seed)
    rules = Rules([{**case.rule, "chars": ""}])
    texts = [disguised(rng.choice(case.rule["words"]), rng) + rng.choice(" .s") for _ in range(12)]
    cuts = (sorted(rng.sample(range(len(text) + 1), 2)) for text in texts * 8)
    vocabulary = toy_vocabulary(*(text[a:b] for text, (a, b) in zip(texts * 8, cuts, strict=True)))
    whole = [t for t in vocabulary if t.id not in (END, START) and "\ufffd" not in t.text]
    for written in (text[:end] for text in texts[:3] for end in range(len(text))):
        if not any(rules.violations(written[:end]) for end in range(len(written) + 1)):
            expected = {token.text for token in whole if rules.violations(written + token.text)}
            found = set(changes(rules, written, vocabulary))
            for text in expected - found:  # the known gap: one side only mixes the other's word
                (violation, *_) = rules.violations(written + text)
                assert not violation.start < len(written) < violation.end, written
                assert not rules.violations(text), written
            assert all(regex.search(r"\p{Ll}\p{Lu}", written + text) for text in found - expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("selectors", "spelt"),
    [
        ({"substrings": ["cop"]}, "сор"),
        ({"words": ["cop"]}, "сор"),
        ({"words": ["x cop"]}, "сор"),
        ({"substrings": ["сор"]}, "cop"),
    ],
)
def test_no_token_may_make_a_word_of_look_alikes_mix_scripts(selectors, spelt):
    pieces = [spelt, spelt[:2], spelt[2], f"*{spelt}", "x", "ж", "*", "*x", "_ж", " ", "x ", "1"]
    vocabulary = toy_vocabulary(*pieces)
    rules = Rules().ban(**selectors)
    masker = Masker(rules_of(rules), vocabulary)
    tokens = {piece: vocabulary.ids_of(piece.encode())[0] for piece in pieces}
    rng = random.Random(1)
    masked_count = 0
    for _ in range(150):
        written = []
        for _ in range(8):
            logits = np.zeros(len(vocabulary), np.float32)
            masker.apply(logits, [tokens[piece] for piece in written])
            left = [piece for piece in pieces if logits[tokens[piece]] == 0]
            masked_count += len(pieces) - len(left)
            for piece in left:
                assert not rules.violations("".join([*written, piece])), (written, piece)
            written.append(rng.choice(left))
    assert masked_count


def test_a_word_wholly_in_another_script_goes_on_and_a_far_letter_counts():
    vocabulary = toy_vocabulary("сор", "x", "ж")
    rules = Rules().ban(substrings=["cop"])
    assert {"x", "ж", " "} - set(changes(rules, "сор", vocabulary)) == {"ж", " "}
    assert "сор" not in changes(rules, "ж" * 60, vocabulary)
    assert "сор" in changes(rules, "x" + "ж" * 60, vocabulary)


@pytest.mark.parametrize(
    "rules",
    [Rules().ban(words=["cat"], scope=["prose"]), Rules().add(-2, words=["cat"])],
    ids=["named", "by default"],
)
def test_a_rule_for_prose_covers_the_whole_reply_and_says_so(rules, caplog):
    assert "cat" in masked(rules, "```\n")
    assert "A processor cannot tell prose from code" in caplog.text


def test_a_rule_for_code_alone_is_refused():
    with pytest.raises(RequestError, match="scope"):
        masked(Rules().ban(words=["cat"], scope=["code"]), "")

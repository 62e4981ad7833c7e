"""Checkpoints and swapping, counted exactly. Here a checkpoint takes 1 MiB, as do 256 tokens."""

import logging
import random

import numpy as np
import pytest

from support import codes
from support.scripted import checksum, checksum_reply, scripted_model, toy_vocabulary

VOCABULARY = toy_vocabulary()


def read_for(model, prompt, **options):
    before = model.engine.tokens_read
    assert model.complete(prompt, max_tokens=2, **options).text == checksum_reply(prompt, 2)
    return model.engine.tokens_read - before - 1


def few_letters(tokens):
    logits = np.full(len(VOCABULARY), -np.inf, np.float32)
    logits[97:100] = 0, hash(tuple(tokens)) % 3 - 1, -4
    return logits


def test_a_rewind_reads_few_tokens_again_and_checkpoints_do_not_change_the_reply():
    rng = random.Random(0)
    bans = ["".join(rng.choices("ab", k=length)) for length in (5, 6, 7, 8, 9)]
    rules = [{"action": "ban", "substrings": bans, "regex": ["aab.{50}bba"]}]
    replies, longest = [], []
    for settings in ({}, {"can_crop": False}, {"can_crop": False, "cache_ram": 0}):
        with scripted_model(VOCABULARY, few_letters, context=4096, **settings) as model:
            model.complete("x" * 2000, max_tokens=1)
            model.engine.batches.clear()
            replies.append(model.complete("x" * 2000, rules=rules, max_tokens=600, seed=0))
            longest.append(max(size for batch in model.engine.batches for _, size in batch))
            assert model._backend.stats().cache_bytes <= 28 << 20  # most were dropped again
    assert replies[0].rewinds > 30
    assert replies[0] == replies[1] == replies[2]
    assert longest[0] < longest[1] <= 32 < longest[2]


def test_a_shared_system_prompt_gets_a_checkpoint_where_it_ends():
    with scripted_model(VOCABULARY, checksum, can_crop=False, slots=1) as model:
        read = [read_for(model, "s" * 1500 + letter * 100) for letter in "abcd"]
    assert read[0] == 1600
    assert read[1] <= 256
    assert read[2:] == [100, 100]


def test_the_next_turn_may_differ_late_in_a_long_reply():
    with scripted_model(VOCABULARY, checksum, can_crop=False) as model:
        reply = model.complete("a" * 100, max_tokens=1500)
        assert read_for(model, "a" * 100 + reply.text[:-20] + "?") <= 33
        assert read_for(model, "a" * 100 + reply.text[:700] + "?") <= 256


@pytest.mark.parametrize("can_crop", [True, False])
def test_short_requests_do_not_evict_a_long_conversation_from_a_full_cache(can_crop):
    with scripted_model(VOCABULARY, checksum, slots=1, cache_ram=11, can_crop=can_crop) as model:
        read_for(model, "c" * 2000)
        for letter in "defghijk":
            read_for(model, letter * 300)
            assert 8_000_000 < model._backend.stats().cache_bytes <= 11 << 20
        assert read_for(model, "c" * 2000 + "?") <= 9


def test_a_running_request_gets_its_checkpoints_though_longer_texts_fill_the_cache():
    with scripted_model(
        VOCABULARY, few_letters, can_crop=False, cache_ram=6, context=8192
    ) as model:
        for letter in "defg":
            model.complete(letter * 7000, max_tokens=1)
        before = model.engine.tokens_read
        model.complete("x" * 2000, n=40, max_tokens=3)
        assert model.engine.tokens_read - before <= 2000 + 40 * 2 + 16


def test_many_rewinds_read_little_more_than_with_a_dense_model():
    read = []
    for can_crop in (True, False):
        with scripted_model(VOCABULARY, few_letters, can_crop=can_crop, context=4096) as model:
            reply = model.complete(
                "x" * 2000, banned_strings=["aaab", "bbab"], max_tokens=1000, seed=0
            )
            read.append(model.engine.tokens_read)
    assert reply.rewinds > 100
    assert read[1] <= 1.3 * read[0]


def test_a_conversation_that_nobody_returns_to_makes_way():
    with scripted_model(VOCABULARY, checksum, slots=1, cache_ram=8) as model:
        read_for(model, "c" * 2000)
        read = [read_for(model, "de"[turn % 2] * 500) for turn in range(60)]
    assert read[2:4] == [500, 500]
    assert read[-2:] == [1, 1]


def test_two_conversations_take_turns_with_room_for_one():
    with scripted_model(VOCABULARY, checksum, slots=1, cache_ram=4) as model:
        assert [read_for(model, letter * 1000) for letter in "ababa"] == [1000, 1000, 1, 1, 1]


def test_a_state_that_is_too_large_to_keep_is_logged_once(caplog):
    with scripted_model(VOCABULARY, checksum, slots=1, cache_ram=1) as model:
        assert [read_for(model, letter * 1000) for letter in "aba"] == [1000] * 3
    assert caplog.text.count("4 MiB of cache is too much to keep") == 1


def test_a_repeatable_request_leaves_other_conversations_their_caches():
    with scripted_model(VOCABULARY, checksum) as model:
        assert [read_for(model, "a" * 500, repeatable=r) for r in (False, True)] == [500, 500]
        assert read_for(model, "b", repeatable=True) == 1
        assert read_for(model, "a" * 500) == 1


def test_a_context_beyond_the_trained_one_warns_at_the_start_and_when_it_is_used(caplog):
    with (
        caplog.at_level(logging.WARNING),
        scripted_model(VOCABULARY, lambda _: np.zeros(258), context=64, trained=20) as model,
    ):
        assert "context is 64 tokens. The model was trained on at most 20" in caplog.text
        assert codes(model.complete("a" * 10, max_tokens=10, ignore_eos=True)) == []
        assert codes(model.complete("a" * 10, max_tokens=11, ignore_eos=True)) == [
            "beyond_trained_context"
        ]
        assert codes(model.choose("a" * 10, ["b"], raw=True)) == []
        assert codes(model.choose("a" * 20, ["b"], raw=True)) == ["beyond_trained_context"]

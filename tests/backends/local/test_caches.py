"""Every kind of cache, on both engines: a warm read equals a cold one, and little is read twice."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from logitsmith import Rules
from logitsmith.engines.engine import Resources
from logitsmith.engines.loading import start_engine

from support.models import cold_logprobs
from support.tiny import KINDS, running, tiny

LETTERS = "abcdefgh"
ONLY = Rules().only(chars=LETTERS)
# Pairs of letters, so that a random model breaks them every few tokens.
BANS = ONLY.ban(substrings=["ab", "cd", "ef", "gh", "aa", "hcb", "dda", "fce"])
REPLY = {"ignore_eos": True, "logprobs": True, "rules": ONLY, "temperature": 5}


@pytest.fixture(scope="module", params=KINDS)
def path(request, tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("model"), *request.param)


def text(rng, length):
    return "".join(rng.choices(LETTERS, k=length))


def traffic(rng, history, longest):
    """A new chat, a next turn, a regenerate, an edit or a side request, after the `history`."""
    earlier = rng.choice(history)
    prompt = rng.choice(
        [
            text(rng, rng.randrange(longest // 2, longest)),
            earlier + text(rng, rng.randrange(1, 80)),
            earlier[: -rng.randrange(1, 13)] or "a",
            earlier[: rng.randrange(len(earlier))] + text(rng, rng.randrange(1, 40)),
            text(rng, rng.randrange(1, 30)),
        ]
    )
    options = {"n": rng.choice([1, 1, 3]), "max_tokens": rng.choice([1, 12, 12, 40])}
    options |= {"seed": rng.randrange(99), "repeatable": rng.random() < 0.1}
    return prompt[:longest], REPLY | options | {"rules": rng.choice([ONLY, BANS, BANS, BANS])}


@pytest.mark.slow
@pytest.mark.parametrize(("parallel", "cache_ram"), [(1, 64), (3, 64), (2, 1), (2, 0)])
def test_in_random_traffic_every_warm_read_equals_a_cold_one(path, parallel, cache_ram):
    is_slow = path.is_dir()
    rng, history, rewinds, new = random.Random(parallel + cache_ram), ["a"], 0, 0
    resources = Resources(parallel=1, threads=1, engine="transformers" if is_slow else None)
    with (
        running(path, parallel=parallel, cache_ram=cache_ram, context=1024) as model,
        closing(start_engine(path, resources)) as cold,
        ThreadPoolExecutor(3) as pool,
    ):
        for _ in range(3 if is_slow else 8):
            requests = [traffic(rng, history, 200 if is_slow else 900) for _ in range(3)]
            answers = pool.map(lambda request: model.complete(request[0], **request[1]), requests)
            for (prompt, options), replies in zip(requests, list(answers), strict=True):
                seen = max(len(os.path.commonprefix([prompt, old])) for old in history)  # noqa: RUF071
                new += len(prompt) - seen * (not options["repeatable"])
                for reply in replies:
                    warm = [logprob.logprob for logprob in reply.logprobs]
                    expected = cold_logprobs(cold, prompt, reply.token_ids)
                    assert warm == pytest.approx(expected, abs=0.03)
                    history.append(prompt + reply.text)
                    rewinds += reply.rewinds
                    new += len(reply.text) + 3 * reply.rewinds
            assert model._backend.stats().cache_bytes <= cache_ram << 20
        assert rewinds > 5
        if cache_ram > 1:  # an edit far from any checkpoint reads more than what is new
            assert model.read <= new * (1.6 if model.engine.needs_checkpoints else 1.2)


PROMPT = text(random.Random(0), 2000)
OPTIONS = [f"{first}{second}ab" for first in "ab" for second in LETTERS]


def rewinding(model):
    reply = model.complete(PROMPT, max_tokens=100, seed=2, **REPLY | {"rules": BANS})
    assert reply.rewinds > 5
    return 2000 + 99 + reply.rewinds  # a dense model reads at least one token for each


def choices(model):
    model.complete(PROMPT, max_tokens=5, n=20, **REPLY)
    return 2000 + 20 * 4


def options(model):
    model.choose(PROMPT, OPTIONS, raw=True)
    return 2000 + 16 * (4 + 5)


def turns(model):
    """As with a template that drops a thought: each turn differs just before the last reply."""
    prompt = PROMPT
    for _ in range(4):
        reply = model.complete(f"{prompt}<t>", max_tokens=20, **REPLY)
        prompt += f"{reply.text}, and then?"
    return 2000 + 4 * (3 + 19) + 3 * 31


def trimmed_turns(model):
    prompt = PROMPT
    for _ in range(4):
        prompt += model.complete(prompt, max_tokens=200, **REPLY).text[:-3] + "?"
    return 2000 + 4 * 199 + 3


def regenerating(model):
    for seed in range(6):
        model.complete(PROMPT, max_tokens=10, seed=seed, **REPLY)
    return 2000 + 6 * 10 - 1


def side_requests(model):
    prompt = PROMPT
    for title in range(3):
        prompt += model.complete(prompt, max_tokens=10, **REPLY).text + "?"
        model.complete(f"{title}: a title", max_tokens=5, **REPLY)
    return 2000 + 3 * (9 + 14) + 2 * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "work", [rewinding, choices, options, turns, trimmed_turns, regenerating, side_requests]
)
def test_at_most_a_fifth_more_is_read_than_by_a_dense_model(path, work):
    """Each kind of work returns what a dense model must read for it."""
    with running(path, parallel=1 if work in (side_requests, choices) else 4) as model:
        dense = work(model)
        assert dense <= model.read <= dense * (1.2 if model.engine.needs_checkpoints else 1.01)


def test_a_window_begins_at_its_first_cell_again_for_a_repeatable_reply(tmp_path):
    rng, fields = random.Random(1), REPLY | {"rules": BANS, "seed": 5, "max_tokens": 30}
    prompt = text(rng, 1300)
    with running(tiny(tmp_path, "llama.cpp", "window")) as model:
        first = model.complete(prompt, repeatable=True, **fields)
        for _ in range(12):
            for _ in range(3):
                model.complete(
                    prompt[: rng.randrange(1300)] + text(rng, rng.randrange(700)), n=2, **fields
                )
            assert model.complete(prompt, repeatable=True, **fields) == first


def test_a_repeatable_reply_is_exact_whatever_came_before_and_wherever_checkpoints_lie(path):
    rng, replies = random.Random(0), []
    prompt, fields = text(rng, 300), REPLY | {"rules": BANS, "seed": 5, "max_tokens": 40, "n": 2}
    with running(path) as model, ThreadPoolExecutor() as pool:
        replies.append(model.complete(prompt, repeatable=True, **fields))
        for earlier in (prompt[:200] + "x", text(rng, 150), prompt):
            beside = pool.submit(model.complete, earlier, **fields)
            replies.append(model.complete(prompt, repeatable=True, **fields))
            beside.result()
    assert any(reply.rewinds for reply in replies[0])
    assert replies[1:] == replies[:1] * 3
    with running(path, cache_ram=0) as model:
        without = model.complete(prompt, repeatable=True, **fields)
    assert [reply.token_ids for reply in without] == [reply.token_ids for reply in replies[0]]

"""Each step on paper, and against llama.cpp's own on random logits."""

import ctypes
import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logitsmith.sampling.candidates import Candidates, top_positions
from logitsmith.sampling.chain import Chain
from logitsmith.sampling.draw import draw
from logitsmith.sampling.history import History
from logitsmith.sampling.samplers import Settings
from logitsmith.vocab import llama

from support.sources import real_vocabulary, vocabulary_file

SIZE = 32000
RECORD = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


def history(tokens=(), prompt_length=0, mu=10.0):
    vocabulary, random = real_vocabulary("llama-spm"), np.random.default_rng(0)
    return History(np.array(tokens, np.intp), prompt_length, vocabulary, random, mu)


def softmax(ids, logits):
    weights = np.exp(logits.astype(np.float64) - logits.max())
    shares = (weights / weights.sum()).tolist()
    return {int(token): share for token, share in zip(ids, shares, strict=True) if share}


def ours(logits, past=None, order=None, **fields):
    left = Chain(Settings(**fields), order).narrow(
        Candidates(np.array(logits, np.float32)), past or history()
    )
    return softmax(range(len(left)) if left.ids is None else left.ids, left.logits)


def apply(sampler, logits):
    lib, records = llama.bindings(), np.zeros(len(logits), RECORD)
    records["id"], records["logit"] = np.arange(len(logits)), logits
    pointer = records.ctypes.data_as(lib.llama_token_data_p)
    array = lib.llama_token_data_array(data=pointer, size=len(logits), selected=-1, sorted=False)
    lib.llama_sampler_apply(sampler, ctypes.byref(array))
    start = (ctypes.addressof(array.data.contents) - records.ctypes.data) // RECORD.itemsize
    left = records[start : start + array.size]
    return softmax(left["id"], left["logit"]), int(left["id"][array.selected])


def theirs(name, arguments, logits, tokens=()):
    lib = llama.bindings()
    sampler = getattr(lib, f"llama_sampler_init_{name}")(*arguments)
    for token in tokens:
        lib.llama_sampler_accept(sampler, token)
    probabilities, _ = apply(sampler, logits)
    lib.llama_sampler_free(sampler)
    return probabilities


def random_logits(seed):
    random = np.random.default_rng(seed)
    return (random.gumbel(size=SIZE) * random.uniform(1, 3)).astype(np.float32)


def assert_same(first, second):
    """Sums in float32 may cut a long tail a few tokens apart."""
    assert sum(abs(first.get(i, 0) - second.get(i, 0)) for i in {*first, *second}) < 2e-3
    assert len(first) == pytest.approx(len(second), rel=5e-3)


@pytest.mark.parametrize(
    ("fields", "name", "arguments"),
    [
        ({"top_k": 40}, "top_k", [40]),
        ({"top_k": 3000}, "top_k", [3000]),
        ({"top_p": 0.5}, "top_p", [0.5, 0]),
        ({"top_p": 0.9}, "top_p", [0.9, 0]),
        ({"top_p": 0.01, "min_keep": 300}, "top_p", [0.01, 300]),
        ({"min_p": 0.02}, "min_p", [0.02, 0]),
        ({"min_p": 0.9, "min_keep": 5}, "min_p", [0.9, 5]),
        ({"typical_p": 0.6}, "typical", [0.6, 0]),
        ({"top_n_sigma": 2.5}, "top_n_sigma", [2.5]),
        ({"xtc_probability": 1, "xtc_threshold": 0.01}, "xtc", [1, 0.01, 0, 0]),
        ({"temperature": 0.7}, "temp", [0.7]),
        ({"dynatemp_range": 0.6, "dynatemp_exponent": 2}, "temp_ext", [1, 0.6, 2]),
    ],
)
def test_steps_equal_llama_cpps(fields, name, arguments):
    for logits in map(random_logits, range(6)):
        assert_same(ours(logits, **fields), theirs(name, arguments, logits))


@cache
def llama_vocab():
    model = llama.load_model(vocabulary_file("llama-spm"), vocab_only=True)
    return llama.bindings().llama_model_get_vocab(model)


@pytest.mark.parametrize("seed", range(12))
def test_penalties_and_dry_equal_llama_cpps(seed):
    random = np.random.default_rng(seed)
    alphabet = [500, 600, 700, 13][: 3 + seed % 2]  # 13 is a newline
    tokens = random.choice(alphabet, 30).tolist()
    tokens += tokens[5 : 8 + seed // 2]
    logits = random_logits(seed) - 30
    logits[alphabet] = random.normal(size=len(alphabet))

    fields = {"repeat_penalty": 1.3, "frequency_penalty": 0.1, "presence_penalty": 0.4}
    expected = theirs("penalties", [SIZE, 64, *fields.values()], logits, tokens)
    assert_same(ours(logits, history(tokens), **fields), expected)

    breakers = (ctypes.c_char_p * 1)(b"\n")
    expected = theirs("dry", [llama_vocab(), 0.8, 1.75, 2, 100, breakers, 1], logits, tokens)
    assert_same(
        ours(logits, history(tokens), dry_multiplier=0.8, dry_sequence_breakers=["\n"]), expected
    )


@pytest.mark.parametrize("version", [1, 2])
def test_mirostat_equals_llama_cpps_step_after_step(version):
    lib, mu = llama.bindings(), 8.0
    sampler = (
        lib.llama_sampler_init_mirostat(SIZE, 0, 4, 0.2, 100)
        if version == 1
        else lib.llama_sampler_init_mirostat_v2(0, 4, 0.2)
    )
    for logits in map(random_logits, range(15)):
        expected, drawn = apply(sampler, logits)
        assert_same(ours(logits, history(mu=mu), mirostat=version), expected)
        mu -= 0.2 * (-math.log2(expected[drawn]) - 4)
    lib.llama_sampler_free(sampler)


def test_mirostat_moves_mu_by_the_surprise():
    past = history(mu=10.0)
    Chain(Settings(mirostat=2, mirostat_tau=5, mirostat_eta=0.1)).sample(
        np.zeros(4, np.float32), past
    )
    assert past.mu == pytest.approx(10 - 0.1 * (2 - 5))


@pytest.mark.parametrize(("target", "decay"), [(0.3, 0.9), (0.05, 0.5), (0.9, 0), (0, 0.99)])
def test_adaptive_p_equals_llama_cpps_step_after_step(target, decay, monkeypatch):
    lib = llama.bindings()
    sampler = lib.llama_sampler_init_adaptive_p(target, decay, 0)
    chain = Chain(Settings(adaptive_target=target, adaptive_decay=decay))
    past = history(mu=chain.first_mu)
    for logits in map(random_logits, range(15)):
        logits[logits < np.sort(logits)[-6]] = -np.inf
        expected, drawn = apply(sampler, logits)
        assert_same(
            softmax(range(SIZE), chain.narrow(Candidates(logits.copy()), past).logits), expected
        )
        lib.llama_sampler_accept(sampler, drawn)
        monkeypatch.setattr("logitsmith.sampling.chain.draw", lambda *_, token=drawn: token)
        chain.sample(logits, past)
    lib.llama_sampler_free(sampler)


def test_adaptive_p_holds_the_mean_probability_at_its_target():
    p, chain = np.array([0.6, 0.25, 0.1, 0.05]), Chain(Settings(adaptive_target=0.2))
    past = history(mu=chain.first_mu)
    drawn = [chain.sample(np.log(p, dtype=np.float32), past) for _ in range(1000)]
    assert p[drawn].mean() == pytest.approx(0.2, abs=0.03)  # 0.435 without it


def test_adaptive_p_runs_last_wherever_it_is_listed_and_mirostat_replaces_it():
    logits, fields = np.log([0.6, 0.3, 0.1]), {"adaptive_target": 0.1, "top_k": 2}
    left = ours(logits, history(mu=0.1), ["adaptive_p", "top_k"], **fields)
    assert (set(left), max(left, key=left.get)) == ({0, 1}, 1)
    chain = Chain(Settings(adaptive_target=0.1, mirostat=2))
    assert (chain.first_mu, chain.notices[0].param) == (10, "mirostat")


@pytest.mark.parametrize(("a", "kept"), [(0.1, 4), (0.3, 3), (0.7, 2), (1, 2)])
def test_top_a_on_paper(a, kept):
    # The best has 0.5, so the threshold is a quarter of a.
    assert len(ours(np.log([0.5, 0.3, 0.15, 0.05]) + 7, top_a=a)) == kept


@pytest.mark.parametrize(
    ("curve", "gaps"), [(1, [0, 0.125, 2]), (2, [0, 0.09375, 3]), (3, [0, 0.0625, 4])]
)
def test_smoothing_on_paper(curve, gaps):
    found = ours([5, 4.5, 3, -math.inf], smoothing_factor=0.5, smoothing_curve=curve)
    assert found == pytest.approx(softmax(range(3), -np.array(gaps)), rel=1e-5)


def test_a_list_made_for_llama_cpp_still_runs_top_a_and_smoothing():
    logits, order = np.log([0.5, 0.3, 0.15, 0.05]), ["min_p", "temperature"]
    fields = {"top_a": 0.3, "smoothing_factor": 0.5, "temperature": 2}
    assert ours(logits, order=order, **fields) == ours(logits, **fields)
    assert ours(logits, order=["smoothing", *order], **fields) != ours(logits, **fields)
    assert not Chain(Settings(**fields), order).notices


@pytest.mark.parametrize(
    "fields",
    [{"top_a": 1}, {"smoothing_factor": 10}, {"adaptive_target": 0.05, "min_p": 0.02}],
    ids=lambda fields: next(iter(fields)),
)
def test_a_real_models_tokens_become_more_likely_or_less(model, fields):
    def likelihood(**fields):
        options = {"max_tokens": 12, "ignore_eos": True, "logprobs": True, **fields}
        replies = [model.complete("Once upon a time", seed=seed, **options) for seed in range(3)]
        return np.mean([math.exp(score.logprob) for reply in replies for score in reply.logprobs])

    if "adaptive_target" in fields:
        assert likelihood(**fields) < likelihood(min_p=0.02) - 0.05
    else:
        assert likelihood(temperature=2, **fields) > likelihood(temperature=2) + 0.02


@pytest.mark.parametrize(("z", "kept"), [(0.3, 1), (0.8, 1), (0.95, 2)])
def test_tfs_on_paper(z, kept):
    # The second differences are 0.25, 0.05 and 0.025, so their running shares are 0.77, 0.92, 1.
    assert len(ours(np.log([0.525, 0.2, 0.125, 0.1, 0.05]), tfs_z=z)) == kept


def test_frequency_counts_the_reply_and_repetition_the_prompt_too():
    past = history([0, 1, 1], prompt_length=1)
    expected = softmax(range(3), np.array([2 / 2, 2 / 2 - 2 * 0.5, 2]))
    assert ours([2, 2, 2], past, repeat_penalty=2, frequency_penalty=0.5) == pytest.approx(expected)


def test_the_order_can_be_changed_and_leaving_out_an_active_step_warns():
    logits, fields = np.log([0.6, 0.3, 0.1]), {"min_p": 0.4, "temperature": 4}
    assert len(ours(logits, **fields)) == 2
    assert len(ours(logits, order=["temperature", "min_p"], **fields)) == 3
    (notice,) = Chain(Settings(**fields), ["temperature"]).notices
    assert "min_p is set but has no effect" in notice.message


@pytest.mark.parametrize("size", [4, 700, 3000])
def test_the_draw_follows_the_distribution(size):
    random, logits = np.random.default_rng(0), np.full(size, -np.inf, np.float32)
    places, p = [0, 1, size // 2, size - 1], np.array([0.1, 0.2, 0.3, 0.4])
    logits[places] = np.log(p)
    draws = [draw(Candidates(logits), random, size) for _ in range(5000)]
    counts = np.array([draws.count(place) for place in places])
    assert counts.sum() == 5000
    assert ((counts - 5000 * p) ** 2 / (5000 * p)).sum() < 16.3  # chi-squared, p = 0.001


@pytest.mark.parametrize("size", [40, 700, 3000])
def test_the_draw_is_the_same_from_a_whole_row_and_from_its_tokens_in_any_order(size):
    for seed in range(200):
        random = np.random.default_rng(seed)
        ids = random.permutation(size)[:30]
        row = np.full(size, -np.inf, np.float32)
        row[ids] = random.normal(size=30)
        position = draw(Candidates(row[ids], ids), np.random.default_rng(seed), size)
        assert ids[position] == draw(Candidates(row), np.random.default_rng(seed), size)


def test_a_block_of_many_unlikely_tokens_wins_its_share():
    random, logits = np.random.default_rng(0), np.full(1024, -np.inf, np.float32)
    logits[0], logits[256:512] = np.log(256), 0
    assert np.mean(
        [draw(Candidates(logits), random, 1024) > 0 for _ in range(5000)]
    ) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize("count", [1, 40, 500, 5000])
def test_the_fast_top_equals_a_full_sort(count):
    for seed in range(4):
        logits = random_logits(seed).round(seed)  # with ties
        logits[logits < 4 * seed] = -np.inf
        expected = np.argsort(-logits, kind="stable")[: min(count, np.isfinite(logits).sum())]
        assert top_positions(logits, count).tolist() == expected.tolist()


def legal_values(field):
    low = next(bound.ge for bound in field.metadata if hasattr(bound, "ge"))
    high = next(bound.le for bound in field.metadata if hasattr(bound, "le"))
    between = st.integers if field.annotation is int else st.floats
    return st.sampled_from([low, high]) | between(low, high)


NUMERIC = {n: f for n, f in Settings.model_fields.items() if f.annotation in (int, float)}


@settings(max_examples=600)
@given(
    st.fixed_dictionaries({}, optional={name: legal_values(f) for name, f in NUMERIC.items()}),
    st.lists(st.sampled_from([-math.inf, -1e6, -30, 0, 0, 1, 1e-30, 200, 1e30]), max_size=6),
    st.lists(st.integers(0, 6), max_size=20),
)
def test_no_legal_setting_gives_nan_or_a_banned_token(fields, values, tokens):
    logits = np.array([0, *values, *[-math.inf] * 6], np.float32)
    chain, past = Chain(Settings(**fields)), history(tokens * 4)
    for _ in range(3):
        assert logits[chain.sample(logits.copy(), past)] > -math.inf
        assert math.isfinite(past.mu)

"""What the scheduler relies on, in every engine and kind of model."""

from contextlib import closing

import numpy as np
import pytest

from logitsmith import Model, ModelError, RequestError, Rules, hub
from logitsmith.engines.engine import Feed, Resources
from logitsmith.engines.loading import start_engine

from support import FRANCE, GPT2, SMOL
from support.models import log_softmax, tiny_model
from support.sources import official_gguf
from support.tiny import KINDS, WINDOW, tiny

TOKENS = np.random.default_rng(0).integers(256, size=2 * WINDOW)
BAMBA = {"attn_layer_indices": [1], "mamba_n_heads": 8, "mamba_d_state": 8, "mamba_chunk_size": 16}
LONG_ROPE = {
    "pad_token_id": 0,
    "original_max_position_embeddings": 32,
    "rope_parameters": {
        "rope_type": "longrope",
        "short_factor": [1.0] * 8,
        "long_factor": [9.0] * 8,
    },
}
OTHERS = {
    "converted": lambda _: (hub.locate(SMOL, weights=True), "llama.cpp"),
    "official GGUF": lambda _: (official_gguf(), None),
    "GPT-2": lambda _: (hub.locate(GPT2, weights=True), None),
    "opaque cache": lambda folder: (tiny_model(folder, "rwkv"), None),
    "needs positions": lambda folder: (tiny_model(folder, "bamba", **BAMBA), None),
    "LongRoPE": lambda folder: (tiny_model(folder, "phi3", **LONG_ROPE), None),
    "no cache": lambda folder: (tiny_model(folder, "openai-gpt", n_head=4), None),
}


@pytest.fixture(
    scope="module",
    params=KINDS
    + [pytest.param(name, marks=[pytest.mark.torch] * (name != "converted")) for name in OTHERS],
)
def started(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    if request.param in OTHERS:
        path, name = OTHERS[request.param](folder)
    else:
        path, name = tiny(folder, *request.param), request.param[0]
    with closing(start_engine(path, Resources(parallel=3, context=512, engine=name))) as engine:
        (rows,) = engine.decode([Feed(0, 0, TOKENS, len(TOKENS))])
        yield engine, rows.copy()


@pytest.fixture
def engine(started):
    for slot in range(3):
        assert started[0].crop(slot, 0)
    return started[0]


@pytest.fixture
def expected(started):
    """The logits after each token, when they are read in one go."""
    return started[1]


def assert_close(rows, expected):
    assert rows.dtype == np.float32
    assert rows.shape == expected.shape
    assert np.abs(np.exp(log_softmax(rows)) - np.exp(log_softmax(expected))).sum(-1).max() < 0.02


def test_rows_differ_enough_for_these_tests_to_notice(engine, expected):
    assert expected.shape == (len(TOKENS), engine.width)
    with pytest.raises(AssertionError):
        assert_close(engine.decode([Feed(0, 0, TOKENS[-9:], 1)])[0], expected[-1:])


def test_chunks_and_batches_give_the_same_logits(engine, expected):
    first, second = engine.decode([Feed(0, 0, TOKENS[:5], 0), Feed(2, 0, TOKENS[:3], 2)])
    assert first.shape == (0, engine.width)
    assert_close(second, expected[1:3])
    first, second = engine.decode([Feed(0, 5, TOKENS[5:], 3), Feed(2, 3, TOKENS[3:4], 1)])
    assert_close(first, expected[-3:])
    assert_close(second, expected[3:4])


@pytest.mark.parametrize("length", [3, 9, 40])
def test_a_crop_goes_back_or_says_that_it_cannot(engine, expected, length):
    engine.decode([Feed(1, 0, np.append(TOKENS[: length - 1], 99), 0)])
    start = length - 1 if engine.crop(1, length - 1) else 0
    assert start or (engine.needs_checkpoints and engine.crop(1, 0))
    assert_close(engine.decode([Feed(1, start, TOKENS[start:], 1)])[0], expected[-1:])


def test_a_copy_goes_its_own_way(engine, expected):
    engine.decode([Feed(0, 0, TOKENS[:6], 0), Feed(1, 0, TOKENS[::-1], 0)])
    engine.copy(0, 1)
    engine.decode([Feed(0, 6, TOKENS[:3], 0)])
    assert_close(engine.decode([Feed(1, 6, TOKENS[6:], 1)])[0], expected[-1:])


def test_a_checkpoint_is_restored_over_later_tokens_in_any_copy(engine, expected):
    engine.decode([Feed(0, 0, TOKENS[:30], 0)])
    checkpoint = engine.save(0, partial=True)
    assert (checkpoint.length, checkpoint.nbytes) == (30, engine.state_bytes(0, partial=True))
    engine.decode([Feed(0, 30, TOKENS[::-1], 0)])
    engine.copy(0, 2)
    for slot in (2, 0, 2):
        engine.restore(slot, checkpoint)
        assert_close(engine.decode([Feed(slot, 30, TOKENS[30:], 18)])[0], expected[30:])


def test_a_whole_state_replaces_what_a_slot_holds(engine, expected):
    engine.decode([Feed(0, 0, TOKENS[:30], 0), Feed(1, 0, TOKENS[::-1], 0)])
    state = engine.save(0, partial=False)
    assert engine.crop(0, 0)
    for slot in (1, 0):
        engine.restore(slot, state)
        assert_close(engine.decode([Feed(slot, 30, TOKENS[30:], 18)])[0], expected[30:])


@pytest.mark.torch
def test_an_engine_that_finds_no_cache_says_so(tmp_path, caplog):
    start_engine(tiny_model(tmp_path / "one", "rwkv"), Resources()).close()
    assert "no cache" not in caplog.text
    start_engine(tiny_model(tmp_path / "other", "openai-gpt", n_head=4), Resources()).close()
    assert "OpenAIGPTLMHeadModel gives no cache" in caplog.text


@pytest.mark.torch
def test_gpt2_gets_rewinding_by_itself_and_has_no_chat():
    prompt, rules = "The capital of Italy is the city of", Rules().ban(words=["Rome", "Milan"])
    with Model.load(GPT2) as model:
        assert rules.violations(model.complete(prompt, temperature=0, max_tokens=6).text)
        reply = model.complete(prompt, temperature=0, max_tokens=6, rules=rules)
        assert reply.rewinds
        assert not rules.violations(reply.text)
        with pytest.raises(RequestError, match="no chat template"):
            model.chat("Hi")


@pytest.mark.torch
def test_both_engines_and_the_official_gguf_give_the_same_reply(model):
    options = {"temperature": 0, "max_tokens": 10, "bad_words": ["Paris"]}
    for source, engine in ((SMOL, "transformers"), (official_gguf(), None)):
        with Model.load(source, engine=engine, context=256) as other:
            assert (
                other.chat(FRANCE, **options).token_ids == model.chat(FRANCE, **options).token_ids
            )


def test_what_cannot_be_converted_names_both_ways_out(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "qwen2"}')
    with pytest.raises(ModelError, match=r"'qwen2'.*a GGUF.*transformers engine"):
        start_engine(tmp_path, Resources(engine="llama.cpp"))


def test_an_unknown_engine():
    with pytest.raises(RequestError, match=r"Did you mean 'llama\.cpp'"):
        Model.load(SMOL, engine="llama-cpp")

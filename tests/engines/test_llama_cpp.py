"""What is particular to llama.cpp: its windows, its rope and its cache types."""

import logging
import re
from contextlib import closing

import numpy as np
import pytest

from logitsmith import ModelError, RequestError
from logitsmith.engines.engine import Feed, Resources
from logitsmith.engines.llama_cpp import LlamaEngine

from support.tiny import HEAD, WINDOW, tiny_gguf

TOKENS = np.random.default_rng(0).integers(256, size=2000)


def read(engine, slot, start, end):
    for at in range(start, end, 100):
        (rows,) = engine.decode([Feed(slot, at, TOKENS[at : min(at + 100, end)], 1)])
    return rows[0].copy()


def last_logits(path, length=200, **resources):
    with closing(LlamaEngine(path, Resources(threads=1, **resources))) as engine:
        return read(engine, 0, 0, length)


def test_a_window_is_cropped_only_as_far_as_its_cells_are_left(tmp_path):
    path, refused = tiny_gguf(tmp_path / "m.gguf", "window"), []
    with closing(LlamaEngine(path, Resources(parallel=2, threads=1))) as engine:
        for back in (1, 2, 500):
            for is_copy in (False, True):
                assert engine.crop(0, 0)
                read(engine, 0, 0, 2000)
                if is_copy:  # it gets just the window
                    engine.copy(0, 1)
                if engine.crop(int(is_copy), 2000 - back):
                    warm = read(engine, int(is_copy), 2000 - back, 2001 - back)
                    assert warm == pytest.approx(last_logits(path, 2001 - back), abs=0.02)
                else:
                    refused.append((back, is_copy))
        assert refused == [(2, True), (500, True)]
        assert not engine.crop(0, 2000 - 768 + WINDOW - 2)


def test_only_the_window_is_allocated(tmp_path, caplog):
    with caplog.at_level(logging.DEBUG, "logitsmith.llama"):
        last_logits(tiny_gguf(tmp_path / "m.gguf", "window"), parallel=4, context=4096)
    assert re.findall(r"SWA KV cache, size = (\d+)", caplog.text) == ["16384", "768"]


def test_long_rope_goes_by_one_slots_context(tmp_path):
    factors = {"rope_factors_short.weight": [1] * (HEAD // 2)}
    factors["rope_factors_long.weight"] = [9] * (HEAD // 2)
    settings = {"rope.scaling.original_context_length": 512, "rope.scaling.type": "longrope"}
    path = tiny_gguf(tmp_path / "m.gguf", "dense", settings, factors)
    short, long = (last_logits(path, parallel=1, context=context) for context in (512, 1024))
    assert np.abs(short - long).max() > 0.1
    assert last_logits(path, parallel=4, context=512) == pytest.approx(short, abs=1e-3)
    assert last_logits(path, parallel=4, context=1024) == pytest.approx(long, abs=1e-3)


@pytest.mark.parametrize("kind", ["dense", "window", "hybrid"])
def test_a_quantised_cache_is_smaller_and_close(tmp_path, kind):
    path, sizes, rows = tiny_gguf(tmp_path / "m.gguf", kind), [], []
    for cache_type in (None, "q8_0"):
        with closing(LlamaEngine(path, Resources(threads=1, cache_type=cache_type))) as engine:
            read(engine, 0, 0, 1900)
            engine.restore(1, state := engine.save(0, partial=False))
            sizes.append(state.nbytes)
            rows.append(read(engine, 1, 1900, 2000))
    assert sizes[1] < 0.65 * sizes[0]
    assert 0 < np.abs(rows[0] - rows[1]).max() < 0.2


def test_a_cache_type_that_cannot_be_had_is_refused(tmp_path):
    with pytest.raises(RequestError, match="Did you mean 'q8_0'"):
        Resources(cache_type="q8")
    heads = {"attention.head_count": 4, "attention.head_count_kv": 4, "rope.dimension_count": 16}
    heads |= {"attention.key_length": 16, "attention.value_length": 16}
    with pytest.raises(ModelError, match=r"does not divide.*another cache type"):
        LlamaEngine(tiny_gguf(tmp_path / "m.gguf", "dense", heads), Resources(cache_type="q8_0"))

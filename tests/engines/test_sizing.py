"""The slots and the context that a model gets by default."""

from contextlib import closing

import numpy as np
import pytest

from logitsmith.engines import llama_cpp
from logitsmith.engines.engine import Feed, Resources
from logitsmith.engines.llama_cpp import LlamaEngine
from logitsmith.engines.sizing import cache_bytes_per_token, sizes_to_try, total_memory
from logitsmith.vocab.gguf_header import read_metadata

from support.sources import official_gguf

GIB = 1 << 30
OF_8B = 128 << 10  # bytes for a token in Llama 3's cache


@pytest.mark.parametrize(
    ("given", "trained", "spare", "size"),
    [
        ({}, 131_072, 64 * GIB, (4, 32_768)),
        ({}, 131_072, 40 * GIB, (4, 16_384)),
        ({}, 131_072, 11 * GIB, (2, 16_384)),
        ({}, 131_072, 4 * GIB, (1, 16_384)),
        ({}, 131_072, 3 * GIB, (1, 8192)),
        ({}, 131_072, -GIB, (1, 4096)),
        ({}, 2048, 40 * GIB, (4, 2048)),
        ({"parallel": 8}, 131_072, 11 * GIB, (8, 4096)),
        ({"context": 100_000}, 131_072, GIB, (4, 100_000)),
    ],
)
def test_the_best_size_that_fits_is_first(given, trained, spare, size):
    assert sizes_to_try(Resources(**given), trained, OF_8B, spare)[0] == size


def test_a_containers_limit_counts(tmp_path):
    (tmp_path / "memory.max").write_text("max\n")
    assert total_memory(tmp_path) > GIB
    (tmp_path / "memory.max").write_text(f"{GIB}\n")
    assert total_memory(tmp_path) == GIB


@pytest.mark.torch
@pytest.mark.parametrize("cache_type", [None, "q8_0"])
def test_the_estimate_is_what_llama_cpp_takes(cache_type):
    estimate = cache_bytes_per_token(read_metadata(official_gguf()), cache_type)
    resources = Resources(1, 256, cache_type=cache_type)
    with closing(LlamaEngine(official_gguf(), resources)) as engine:
        engine.decode([Feed(0, 0, np.arange(100, dtype=np.int32), 0)])
        assert engine.state_bytes(0, partial=False) == pytest.approx(100 * estimate, rel=0.02)


@pytest.mark.torch
def test_a_size_that_the_device_refuses_gives_way_to_the_next(monkeypatch):
    lib = llama_cpp.llama.bindings()
    start = lib.llama_init_from_model
    monkeypatch.setattr(
        lib,
        "llama_init_from_model",
        lambda model, params: start(model, params) if params.n_ctx <= 8192 else None,
    )
    with closing(LlamaEngine(official_gguf(), Resources())) as engine:
        assert (engine.slots, engine.context) == (1, 8192)

import json
import os
import threading
from contextlib import closing

import numpy as np
import pytest

from logitsmith import Model, ModelError, hub
from logitsmith.engines import convert, cores
from logitsmith.engines.engine import Feed, Resources
from logitsmith.engines.llama_cpp import LlamaEngine

from support import SMOL
from support.models import log_softmax, reference_logprobs, tiny_model
from support.sources import official_gguf

LLAMA3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def distance(path, network, ids):
    """The largest total variation between the two models' distributions."""
    with closing(LlamaEngine(path, Resources(parallel=1, context=256))) as started:
        ours = log_softmax(started.decode([Feed(0, 0, np.array(ids), len(ids))])[0])
    return np.abs(np.exp(ours) - np.exp(reference_logprobs(network, ids))).sum(-1).max() / 2


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("LOGITSMITH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "models"


@pytest.mark.torch
def test_logits_agree_with_transformers(reference):
    tokenizer, network = reference
    ids = tokenizer.encode("The quick brown fox, aged 12, jumps over the lazy dog. Déjà vu!")
    for path in (convert.converted(hub.locate(SMOL, weights=True)), official_gguf()):
        assert distance(path, network, ids) < 0.01


@pytest.mark.torch
@pytest.mark.parametrize(
    "settings",
    [
        {"tie_word_embeddings": True, "dtype": "bfloat16"},
        {"head_dim": 32, "dtype": "float16", "shard_size": "1MB"},
        {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 500.0}},
        {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **LLAMA3}},
        {"kind": "smollm3", "num_hidden_layers": 5, "pad_token_id": 0},
    ],
)
def test_each_llama_variant_converts(tmp_path, cache, settings):
    import torch
    from transformers import AutoModelForCausalLM

    folder = tiny_model(tmp_path / "model", **{"kind": "llama"} | settings)
    network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    assert distance(convert.converted(folder), network, range(100, 160)) < 0.02


@pytest.mark.torch
def test_an_interrupted_conversion_leaves_nothing_and_two_at_once_write_once(
    tmp_path, cache, monkeypatch
):
    folder, write, writes = tiny_model(tmp_path / "model", "llama"), convert._write, []

    def interrupted_once(*arguments):
        write(*arguments)
        writes.append(arguments)
        if len(writes) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(convert, "_write", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        convert.converted(folder)
    assert not list(cache.glob("*.gguf*"))
    threads = [threading.Thread(target=convert.converted, args=[folder]) for _ in range(2)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert len(writes) == 2
    assert [path.suffix for path in cache.glob("*.gguf*")] == [".gguf"]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (None, "lacks model.safetensors"),
        (b"", "damaged"),
        (b"\x02\0\0\0\0\0\0\0{}", "damaged"),
        (b"\xff" * 99, "damaged"),
    ],
)
def test_damaged_weights_are_one_clear_error(tmp_path, cache, weights, message):
    for name in ("config.json", "tokenizer.json"):
        (tmp_path / name).symlink_to(hub.locate(SMOL, weights=False) / name)
    if weights is not None:
        (tmp_path / "model.safetensors").write_bytes(weights)
    with pytest.raises(ModelError, match=message):
        Model.load(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["cut short", "overwritten", "rotted"])
def test_a_damaged_conversion_is_made_again(cache, damage):
    path = convert.converted(hub.locate(SMOL, weights=True))
    before = path.stat()
    with path.open("rb+") as file:
        if damage == "cut short":
            file.truncate(before.st_size // 2)
        else:
            file.seek(before.st_size // 2 * (damage == "overwritten"))
            file.write(bytes(20 << 20))
    if damage == "rotted":  # which leaves the file's time as it was
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with Model.load(SMOL, context=64) as model:
        assert model.complete("The capital of France is", temperature=0).text.startswith(" Paris")
    inode = path.stat().st_ino
    assert convert.converted(hub.locate(SMOL, weights=True)).stat().st_ino == inode


def test_a_gguf_cut_short_is_one_clear_error(tmp_path):
    with convert.converted(hub.locate(SMOL, weights=True)).open("rb") as whole:
        (tmp_path / "short.gguf").write_bytes(whole.read(1 << 20))
    with pytest.raises(ModelError, match="download it again"):
        LlamaEngine(tmp_path / "short.gguf", Resources())


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "llama", "rope_scaling": {"rope_type": "yarn"}}, "rope type is 'yarn'"),
        ({"model_type": "smollm3", "num_hidden_layers": 2, "no_rope_layers": [0, 1]}, "no_rope"),
    ],
)
def test_an_unknown_rope_is_never_guessed(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=message):
        convert.converted(tmp_path)


def test_threads_follow_a_containers_cpu_limit(tmp_path):
    (tmp_path / "cpu.max").write_text("350000 100000\n")
    assert cores._cpu_quota(tmp_path) == 3

"""Small random models, and transformers as the reference for logits."""

import numpy as np

from logitsmith.engines.engine import BATCH_TOKENS, Feed


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def cold_logprobs(engine, prompt, reply):
    """Those of the reply's tokens, from an empty cache."""
    tokens = np.array([*prompt.encode(), *reply], np.intp)
    assert engine.crop(0, 0)
    read = tokens[:-1]
    early = max(0, len(read) - BATCH_TOKENS)
    for start in range(0, early, BATCH_TOKENS):
        engine.decode([Feed(0, start, read[start : min(early, start + BATCH_TOKENS)], 0)])
    (rows,) = engine.decode([Feed(0, early, read[early:], len(reply))])
    return log_softmax(rows)[np.arange(len(reply)), reply]


def tiny_model(folder, kind, *, dtype="float32", shard_size="1GB", **settings):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    sizes = {
        "vocab_size": 8192,
        "hidden_size": 64,
        "num_hidden_layers": 2,
        "initializer_range": 0.2,
    }
    if kind not in ("mamba", "openai-gpt", "rwkv"):
        sizes |= {"intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes | settings))
    network.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard_size)
    return folder


def reference_logprobs(network, ids):
    import torch

    with torch.inference_mode():
        return log_softmax(network(torch.tensor([list(ids)])).logits[0].float().numpy())

"""Tiny random models with each kind of cache, for both engines. Their tokens are the toy ones."""

from contextlib import contextmanager

import gguf
import numpy as np
import pytest

from logitsmith import Model
from logitsmith.backends.local.backend import LocalBackend
from logitsmith.engines.engine import DEFAULT_CACHE_RAM, Resources
from logitsmith.engines.loading import start_engine

from support.models import tiny_model
from support.scripted import toy_vocabulary, with_costs

VOCABULARY = toy_vocabulary()
SIZE, WIDTH, HEAD, WINDOW = len(VOCABULARY), 64, 32, 24

_ATTENTION = {
    "attention.head_count": 2,
    "attention.head_count_kv": 2,
    "attention.key_length": HEAD,
    "attention.value_length": HEAD,
    "rope.dimension_count": HEAD,
}
_STATE = {"ssm.conv_kernel": 4, "ssm.inner_size": 128, "ssm.state_size": 32}


def _weights(**shapes):
    return {f"{name}.weight": shape for name, shape in shapes.items()}


_SQUARE = (WIDTH, WIDTH)
_MLP = _weights(ffn_gate=_SQUARE, ffn_up=_SQUARE, ffn_down=_SQUARE)
_QKVO = _weights(attn_q=_SQUARE, attn_k=_SQUARE, attn_v=_SQUARE, attn_output=_SQUARE)
_QK_NORMS = _weights(attn_q_norm=(HEAD,), attn_k_norm=(HEAD,))
_LLAMA = _QKVO | _MLP | _weights(ffn_norm=(WIDTH,))
_GEMMA = _LLAMA | _QK_NORMS | _weights(post_attention_norm=(WIDTH,), post_ffw_norm=(WIDTH,))
_QWEN = _MLP | _weights(post_attention_norm=(WIDTH,))
_QWEN_FULL = _QWEN | _QKVO | _QK_NORMS | _weights(attn_q=(2 * WIDTH, WIDTH))
_QWEN_LINEAR = _QWEN | {"ssm_dt.bias": (4,), "ssm_a": (4,)}
_QWEN_LINEAR |= _weights(attn_qkv=(192, WIDTH), attn_gate=(128, WIDTH), ssm_conv1d=(192, 4))
_QWEN_LINEAR |= _weights(ssm_alpha=(4, WIDTH), ssm_beta=(4, WIDTH), ssm_norm=(32,))
_QWEN_LINEAR |= _weights(ssm_out=(WIDTH, 128))
_MAMBA = _weights(ssm_in=(256, WIDTH), ssm_conv1d=(128, 4), ssm_x=(68, 128), ssm_dt=(128, 4))
_MAMBA |= {"ssm_conv1d.bias": (128,), "ssm_dt.bias": (128,), "ssm_a": (128, 32), "ssm_d": (128,)}
_MAMBA |= _weights(ssm_out=(WIDTH, 128))

# For each kind: llama.cpp's architecture, its settings, and the tensors of each layer.
_GGUFS = {
    "dense": ("llama", _ATTENTION, [_LLAMA] * 2),
    "window": ("gemma3", _ATTENTION | {"attention.sliding_window": WINDOW}, [_GEMMA] * 6),
    "hybrid": (
        "qwen35",
        _ATTENTION
        | _STATE
        | {"ssm.time_step_rank": 4, "ssm.group_count": 1, "rope.dimension_sections": [8, 4, 4, 0]},
        [_QWEN_LINEAR] * 3 + [_QWEN_FULL],
    ),
    "recurrent": (
        "mamba",
        _STATE | {"ssm.time_step_rank": 4, "attention.head_count": 0},
        [_MAMBA] * 2,
    ),
}
_FOR_TRANSFORMERS = {
    "dense": ("llama", {}),
    "window": (
        "gemma3_text",
        {"sliding_window": WINDOW, "head_dim": 16}
        | {"layer_types": ["sliding_attention", "full_attention"]},
    ),
    "hybrid": (
        "qwen3_5_text",
        {"layer_types": ["linear_attention", "full_attention"], "head_dim": 16}
        | {"linear_key_head_dim": 16, "linear_value_head_dim": 16}
        | {"linear_num_key_heads": 2, "linear_num_value_heads": 2},
    ),
    "recurrent": ("mamba", {"state_size": 4, "num_hidden_layers": 1}),
}
KINDS = [
    pytest.param((engine, kind), id=f"{engine}-{kind}", marks=marks)
    for engine, marks in (("llama.cpp", ()), ("transformers", pytest.mark.torch))
    for kind in _GGUFS
]


def _add_tokenizer(writer, vocabulary):
    """Copies it from a GGUF file, if one is given. Returns the number of tokens."""
    if not vocabulary:
        writer.add_tokenizer_model("none")
        return SIZE
    fields = gguf.GGUFReader(vocabulary).fields
    for name, field in fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types[:2])
    return len(fields["tokenizer.ggml.tokens"].data)


def tiny_gguf(path, kind, settings=(), tensors=(), vocabulary=None):
    """`settings` and `tensors` are added to those of the kind."""
    architecture, own, layers = _GGUFS[kind]
    writer, random = gguf.GGUFWriter(path, architecture), np.random.default_rng(1)
    size = _add_tokenizer(writer, vocabulary)
    sizes = {"vocab_size": size, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
    sizes |= {"block_count": len(layers), "context_length": 8192}
    writer.add_layer_norm_rms_eps(1e-6)
    for key, value in (sizes | own | dict(settings)).items():
        adders = {list: writer.add_array, int: writer.add_uint32, str: writer.add_string}
        adders[type(value)](f"{architecture}.{key}", value)
    shapes = _weights(token_embd=(size, WIDTH), output=(size, WIDTH), output_norm=(WIDTH,))
    for number, layer in enumerate(layers):
        named = layer | _weights(attn_norm=(WIDTH,))
        shapes |= {f"blk.{number}.{name}": shape for name, shape in named.items()}
    for name, shape in shapes.items():
        values = random.normal(size=shape) / np.sqrt(shape[-1])
        if "norm" in name:
            values = np.ones(shape)
        elif name.endswith("ssm_a"):  # the rate at which the state forgets
            values = np.full(shape, -0.02)
        writer.add_tensor(name, values.astype(np.float32))
    for name, values in dict(tensors).items():
        writer.add_tensor(name, np.array(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def tiny(folder, engine, kind):
    """Returns the path of a new model."""
    if engine == "llama.cpp":
        return tiny_gguf(folder / "tiny.gguf", kind)
    architecture, settings = _FOR_TRANSFORMERS[kind]
    return tiny_model(
        folder, architecture, vocab_size=SIZE, max_position_embeddings=8192, **settings
    )


@contextmanager
def running(path, *, cache_ram=DEFAULT_CACHE_RAM, cost=None, **resources):
    """A `Model` whose `read` is the number of tokens that went through the network itself."""
    name = "transformers" if path.is_dir() else None
    engine = start_engine(path, Resources(threads=1, engine=name, **resources))
    backend = LocalBackend("tiny", VOCABULARY, engine, cache_ram, bool(cost))
    with Model(with_costs(backend, cost) if cost else backend) as model:
        model.read, model.engine = 0, engine

        def count(tokens):
            model.read += tokens

        if name:
            embedding = engine._model.get_input_embeddings()
            embedding.register_forward_pre_hook(lambda _, ids: count(ids[0].numel()))
        else:
            fill = engine._batch.fill
            engine._batch.fill = lambda feeds: (
                count(sum(len(f.tokens) for f in feeds)) or fill(feeds)
            )
        yield model

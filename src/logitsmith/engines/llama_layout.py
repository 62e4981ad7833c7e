"""How a Llama checkpoint's settings and tensors are named and arranged in a GGUF file."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitsmith.errors import ModelError, quote

_OUTSIDE_LAYERS = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
}
_IN_LAYER = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}
_LAYER = re.compile(r"model\.layers\.(?P<number>\d+)\.(?P<name>.+)")
# The settings that must have these values, or be missing, for the conversion to be exact.
_REQUIRED = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "quantization_config": None,
    "auto_map": None,
    "use_sliding_window": False,
}


class NotConvertibleError(ModelError):
    """The checkpoint has something that the converter does not know exactly."""


class LlamaLayout:
    """A checkpoint's `config.json`, read for conversion. It raises `NotConvertibleError`."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = config
        self.architecture = str(config.get("model_type"))
        if self.architecture not in ("llama", "smollm3"):
            raise NotConvertibleError(f"its model_type is {quote(config.get('model_type'))}")
        required = _REQUIRED
        if self.architecture == "smollm3":  # Llama with no rope in each fourth layer, in llama.cpp
            layers = range(1, config.get("num_hidden_layers", 0) + 1)
            has_rope = [0 if layer % 4 == 0 else 1 for layer in layers]
            required = {**required, "no_rope_layers": has_rope, "no_rope_layer_interval": 4}
        for name, known in required.items():
            value = config.get(name, known)
            if value != known:
                raise NotConvertibleError(f"its {name} is {quote(value)}")
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        self._rope = rope
        self._rope_type = rope.get("rope_type", rope.get("type", "default"))
        if self._rope_type not in ("default", "linear", "llama3"):
            raise NotConvertibleError(f"its rope type is {quote(self._rope_type)}")
        if rope.get("partial_rotary_factor", 1) != 1:
            raise NotConvertibleError("its rope is partial")

    def metadata(self) -> dict[str, int | float | str]:
        """Returns the GGUF's metadata."""
        config = self.config
        heads = self.config["num_attention_heads"]
        fields: dict[str, int | float | str] = {
            "vocab_size": config["vocab_size"],
            "context_length": config["max_position_embeddings"],
            "embedding_length": config["hidden_size"],
            "block_count": config["num_hidden_layers"],
            "feed_forward_length": config["intermediate_size"],
            "attention.head_count": heads,
            "attention.head_count_kv": config.get("num_key_value_heads") or heads,
            "attention.key_length": self._head_size,
            "attention.value_length": self._head_size,
            "attention.layer_norm_rms_epsilon": float(config.get("rms_norm_eps", 1e-6)),
            "rope.dimension_count": self._head_size,
            "rope.freq_base": self._theta,
        }
        if self._rope_type == "linear":
            fields["rope.scaling.type"] = "linear"
            fields["rope.scaling.factor"] = float(self._rope["factor"])
        # The weights alone are converted; tokenizer.json does the tokenizing.
        named = {f"{self.architecture}.{key}": value for key, value in fields.items()}
        return {"tokenizer.ggml.model": "none", **named}

    def tensor_name(self, source: str) -> str | None:
        """Returns a tensor's name in the GGUF, or None if llama.cpp does not need it."""
        stem = source.removesuffix(".weight")
        if stem.endswith("rotary_emb.inv_freq"):
            return None
        if stem == "lm_head" and self.config.get("tie_word_embeddings"):
            return None
        if stem in _OUTSIDE_LAYERS:
            return f"{_OUTSIDE_LAYERS[stem]}.weight"
        in_layer = _LAYER.fullmatch(stem)
        if in_layer and in_layer["name"] in _IN_LAYER:
            return f"blk.{in_layer['number']}.{_IN_LAYER[in_layer['name']]}.weight"
        raise NotConvertibleError(f"it has a tensor {quote(source)}")

    def tensor_count(self) -> int:
        """Returns how many tensors a whole checkpoint has at least."""
        # The embeddings and the last norm, and the output unless it is the embeddings again.
        outside_layers = 2 if self.config.get("tie_word_embeddings") else 3
        return int(outside_layers + len(_IN_LAYER) * self.config["num_hidden_layers"])

    def arrange(self, name: str, weights: NDArray[Any]) -> NDArray[Any]:
        """Returns a tensor with its rows in llama.cpp's order.

        For rope, transformers pairs a head's two halves, and llama.cpp pairs neighbours.
        """
        if not name.endswith(("attn_q.weight", "attn_k.weight")):
            return weights
        halves = weights.reshape(-1, 2, self._head_size // 2, weights.shape[1])
        return halves.swapaxes(1, 2).reshape(weights.shape)

    def rope_divisors(self) -> NDArray[np.float32] | None:
        """Returns what each of rope's frequencies is divided by, or None if the model has none.

        Llama 3 slows its long wavelengths by `factor`, and blends the middle ones.
        """
        if self._rope_type != "llama3":
            return None
        rope = self._rope
        size = self._head_size
        wavelengths = 2 * math.pi * self._theta ** (np.arange(0, size, 2) / size)
        turns = rope["original_max_position_embeddings"] / wavelengths
        low = rope["low_freq_factor"]
        high = rope["high_freq_factor"]
        blend = np.interp(turns, [low, high], [0, 1])
        return np.asarray(1 / (blend + (1 - blend) / rope["factor"]), np.float32)

    @property
    def _head_size(self) -> int:
        config = self.config
        return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])

    @property
    def _theta(self) -> float:
        return float(self._rope.get("rope_theta", self.config.get("rope_theta", 10000)))

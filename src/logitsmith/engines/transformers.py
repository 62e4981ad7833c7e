"""Any causal model in transformers. Slots take turns, so it is slower than llama.cpp under load."""

import copy
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, DynamicCache

from logitsmith.arrays import Logits
from logitsmith.engines.engine import DEFAULT_CONTEXT, Feed, Resources
from logitsmith.errors import ModelError, RequestError

_CACHE_ARGUMENTS = ("past_key_values", "cache_params")


class TransformersEngine:
    def __init__(self, path: Path, resources: Resources) -> None:
        self._model = model = _load(path, resources)
        config = model.config.get_text_config(decoder=True)
        trained = getattr(config, "max_position_embeddings", None) or 0
        if 0 < trained < (resources.context or 0):
            message = f"This model reads at most {trained:,} tokens. Lower context."
            raise RequestError(message, param="context")
        self.slots = resources.parallel
        self.context = resources.context_for(trained if trained > 0 else DEFAULT_CONTEXT)
        self.width: int = config.vocab_size
        self._threads = resources.thread_count()
        self._arguments = inspect.signature(model.forward).parameters
        self._cache_argument = next((a for a in _CACHE_ARGUMENTS if a in self._arguments), None)
        self._is_recurrent = bool(getattr(model, "_is_stateful", False))
        self._caches: list[Any] = [None] * self.slots
        self._tokens: list[list[int]] = [[] for _ in range(self.slots)]

    def decode(self, feeds: Sequence[Feed]) -> list[Logits]:
        if torch.get_num_threads() != self._threads:  # the setting belongs to the calling thread
            torch.set_num_threads(self._threads)
        with torch.inference_mode():
            return [self._feed(feed) for feed in feeds]

    def crop(self, slot: int, length: int) -> bool:
        surplus, cache = len(self._tokens[slot]) - length, self._caches[slot]
        if not length:
            self._caches[slot] = None
        elif surplus > 0 and cache is not None:
            if self._is_recurrent or not isinstance(cache, DynamicCache):
                return False
            try:
                with torch.inference_mode():
                    cache.crop(-surplus)
            except (RuntimeError, ValueError):  # a sliding window has dropped what came before
                return False
        del self._tokens[slot][length:]
        return True

    def copy(self, source: int, target: int) -> None:
        with torch.inference_mode():
            self._caches[target] = copy.deepcopy(self._caches[source])
        self._tokens[target] = list(self._tokens[source])

    def close(self) -> None:
        self._model, self._caches = None, []

    def _feed(self, feed: Feed) -> Logits:
        tokens = feed.tokens.tolist()
        if self._is_recurrent and feed.start:  # past the prompt's first part, they take one token
            rows = np.concatenate([self._forward(feed.slot, [token], 1) for token in tokens])
        else:
            rows = self._forward(feed.slot, tokens, max(feed.rows, 1))
        return rows[len(rows) - feed.rows :]

    def _forward(self, slot: int, tokens: list[int], rows: int) -> Logits:
        self._tokens[slot] += tokens
        cache, name = self._caches[slot], self._cache_argument
        options: dict[str, Any] = {name: cache, "use_cache": True} if name else {}
        if "logits_to_keep" in self._arguments:
            options["logits_to_keep"] = rows
        unread = self._tokens[slot] if cache is None else tokens
        output = self._model(torch.tensor([unread], device=self._model.device), **options)
        self._caches[slot] = getattr(output, name, None) if name else None
        logits: Logits = output.logits[0, -rows:].float().cpu().numpy()
        return logits


def _load(path: Path, resources: Resources) -> Any:
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    device = device if resources.gpu_layers else None
    try:
        model, report = AutoModelForCausalLM.from_pretrained(
            path,
            dtype="auto" if device else torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        model.to(device or "cpu")
    except Exception as error:  # it raises many kinds
        reason = str(error).partition("\n")[0][:300] or type(error).__name__
        raise ModelError(
            f"transformers cannot load {path} as a causal model ({reason}). Use a GGUF of it, or "
            "if its files are damaged, download them again."
        ) from error
    if missing := sorted(report["missing_keys"]):  # it would run with random weights there
        raise ModelError(f"The weights in {path} lack {missing[0]}. Use a whole causal model.")
    return model

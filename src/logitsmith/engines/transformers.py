"""Any causal model in transformers. Slots take turns, so it is slower than llama.cpp under load."""

import copy
import inspect
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from logitsmith.arrays import Logits
from logitsmith.engines import transformers_cache as caches
from logitsmith.engines.engine import DEFAULT_PARALLEL, Feed, Meanwhile, Resources, SavedCache
from logitsmith.engines.sizing import LONGEST_CONTEXT
from logitsmith.errors import ModelError, RequestError

_LOG = logging.getLogger("logitsmith")
_CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")

_IF_UNKNOWN = 4096  # the context of a model that does not say what it was trained on


class TransformersEngine:
    """An `Engine` for a folder of safetensors. Each slot has a cache object of its own."""

    crops_recent = False

    def __init__(self, path: Path, resources: Resources) -> None:
        if resources.cache_type:
            message = "Only llama.cpp has cache types. Leave it out, or use a GGUF of this model."
            raise RequestError(message, param="cache_type")
        model = _load(path, resources)
        self._model = model
        config = model.config.get_text_config(decoder=True)
        trained = getattr(config, "max_position_embeddings", None) or 0
        if 0 < trained < (resources.context or 0):
            message = f"This model reads at most {trained:,} tokens. Lower context."
            raise RequestError(message, param="context")
        self.slots = resources.parallel or DEFAULT_PARALLEL
        self.context = _context_for(resources, trained)
        self.trained_context = max(trained, self.context)
        self.width: int = config.vocab_size
        self.is_async = False
        self.device = "the CPU" if model.device.type == "cpu" else str(model.device)
        self._threads = resources.thread_count()
        self._arguments = inspect.signature(model.forward).parameters
        self._caches: list[Any] = [None] * self.slots
        self._tokens: list[list[int]] = [[] for _ in range(self.slots)]
        with torch.inference_mode():
            self._cache_name, sample = self._find_cache()
            layers = caches.layers_of(sample) if self._cache_name else []
            self.needs_checkpoints = not all(map(caches.is_full_attention, layers))
            self._reads_one_by_one = self.needs_checkpoints and self._chunks_lose_state(sample)

    def decode(self, feeds: Sequence[Feed], meanwhile: Meanwhile | None = None) -> list[Logits]:
        if meanwhile:
            meanwhile()
        if torch.get_num_threads() != self._threads:  # the setting belongs to the calling thread
            torch.set_num_threads(self._threads)
        with torch.inference_mode():
            return [self._feed(feed) for feed in feeds]

    def crop(self, slot: int, length: int) -> bool:
        held = len(self._tokens[slot])
        cache = self._caches[slot]
        if not length:
            self._caches[slot] = None
        elif length < held and cache is not None:
            with torch.inference_mode():
                if not caches.crop(cache, held, length):
                    return False
        del self._tokens[slot][length:]
        return True

    def copy(self, source: int, target: int) -> None:
        with torch.inference_mode():
            self._caches[target] = copy.deepcopy(self._caches[source])
        self._tokens[target] = list(self._tokens[source])

    def state_bytes(self, slot: int, *, partial: bool) -> int:
        return caches.size_of(self._caches[slot], partial=partial)

    def save(self, slot: int, *, partial: bool) -> SavedCache:
        with torch.inference_mode():
            saved = caches.to_host(self._caches[slot], partial=partial)
        tokens = self._tokens[slot]
        size = self.state_bytes(slot, partial=partial)
        return SavedCache(
            length=len(tokens), partial=partial, nbytes=size, data=(saved, list(tokens))
        )

    def restore(self, slot: int, state: SavedCache) -> None:
        saved, tokens = state.data
        with torch.inference_mode():
            self._caches[slot] = caches.from_host(saved, self._caches[slot], state.length)
        self._tokens[slot] = list(tokens)

    def close(self) -> None:
        self._model = None
        self._caches = []

    def _feed(self, feed: Feed) -> Logits:
        """Reads one feed's tokens, and returns the rows of logits that it wants."""
        slot = feed.slot
        tokens = feed.tokens.tolist()
        chunks = [tokens]
        if self._reads_one_by_one and feed.start > 0:
            chunks = [[token] for token in tokens]
        rows: list[Logits] = []
        for chunk in chunks:
            self._tokens[slot] += chunk
            # A model without a cache reads the whole text again.
            unread = chunk if self._cache_name else self._tokens[slot]
            count = max(1, min(feed.rows, len(chunk)))
            start = len(self._tokens[slot]) - len(unread)
            logits, self._caches[slot] = self._forward(unread, start, self._caches[slot], count)
            rows.append(logits)
            rows = rows[-max(1, feed.rows) :]  # earlier ones cannot be wanted
        joined = np.concatenate(rows)
        return joined[len(joined) - feed.rows :]

    def _forward(
        self, tokens: list[int], start: int, cache: Any, rows: int = 1
    ) -> tuple[Logits, Any]:
        """Returns the last `rows` of logits, and the cache after the tokens."""
        name = self._cache_name
        options: dict[str, Any] = {name: cache, "use_cache": True} if name else {}
        if "logits_to_keep" in self._arguments:
            options["logits_to_keep"] = rows
        ids = torch.tensor([tokens], device=self._model.device)
        if "position_ids" in self._arguments:  # Bamba would begin at 0 again
            positions = torch.arange(start, start + len(tokens), device=ids.device)
            options["position_ids"] = positions[None]
        output = self._model(ids, **options)
        logits = output.logits[0, -rows:].float().cpu().numpy()
        new_cache = output[name] if name else None
        return logits, new_cache

    def _find_cache(self) -> tuple[str | None, Any]:
        """Returns the name under which the model takes and gives its cache, and a sample of it."""
        output = self._model(torch.tensor([[1, 2]], device=self._model.device), use_cache=True)
        for name in _CACHE_NAMES:
            if name in self._arguments and output.get(name) is not None:
                return name, output[name]
        _LOG.warning(
            "%s gives no cache that logitsmith knows, so each token reads the whole text again. "
            "For a usable speed, load a GGUF of this model.",
            type(self._model).__name__,
        )
        return None, None

    def _chunks_lose_state(self, sample: Any) -> bool:
        """Whether several tokens at once ignore a state that one token reads, as in Mamba.

        NaN in a tensor of the cache reaches the logits exactly if the model reads that tensor.
        """

        def reads(layer_index: int, tensor_index: int, tokens: list[int]) -> bool:
            cache = copy.deepcopy(sample)
            layer = caches.layers_of(cache)[layer_index]
            tensor = list(caches.tensors_in(layer))[tensor_index]
            tensor.fill_(torch.nan)
            logits, _ = self._forward(tokens, start=2, cache=cache)
            return bool(np.isnan(logits).any())

        layers = caches.layers_of(sample)
        one_of_each_kind = {type(layer): index for index, layer in enumerate(layers)}
        for layer_index in one_of_each_kind.values():
            for tensor_index, tensor in enumerate(caches.tensors_in(layers[layer_index])):
                if not tensor.is_floating_point() or reads(layer_index, tensor_index, [3, 4]):
                    continue
                if reads(layer_index, tensor_index, [3]):
                    return True
        return False


def _context_for(resources: Resources, trained: int) -> int:
    """A cache grows as it is used here, so a long context takes no memory in advance."""
    return resources.context or min(trained if trained > 0 else _IF_UNKNOWN, LONGEST_CONTEXT)


def _fix_long_rope(config: Any, resources: Resources) -> None:
    """Chooses LongRoPE's factors by the context. Left to each call, one cache would mix both."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        context = _context_for(resources, config.max_position_embeddings)
        if context > rope["original_max_position_embeddings"]:
            rope["short_factor"] = rope["long_factor"]


def _load(path: Path, resources: Resources) -> Any:
    device = None
    if resources.gpu_layers and torch.accelerator.is_available():
        device = torch.accelerator.current_accelerator()
    try:
        config = AutoConfig.from_pretrained(path, trust_remote_code=False)
        _fix_long_rope(config.get_text_config(decoder=True), resources)
        model, report = AutoModelForCausalLM.from_pretrained(
            path,
            config=config,
            dtype="auto" if device else torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        model.to(device or "cpu")
    except torch.OutOfMemoryError as error:
        raise ModelError(
            f"The GPU has too little free memory (VRAM) for {path}. Use a quantised GGUF of it, or "
            "run it on the CPU with --gpu-layers 0.",
            code="out_of_memory",
        ) from error
    except Exception as error:  # it raises many kinds
        reason = str(error).partition("\n")[0][:300] or type(error).__name__
        raise ModelError(
            f"transformers cannot load {path} as a causal model ({reason}). Use a GGUF of it, or "
            "if its files are damaged, download them again."
        ) from error
    if missing := sorted(report["missing_keys"]):  # it would run with random weights there
        raise ModelError(f"The weights in {path} lack {missing[0]}. Use a whole causal model.")
    return model

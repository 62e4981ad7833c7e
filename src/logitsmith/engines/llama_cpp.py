"""llama.cpp, through its low-level bindings: the `Llama` class serves only one sequence."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from logitsmith.arrays import Logits
from logitsmith.engines.engine import BATCH_ROWS, BATCH_TOKENS, Feed, Resources
from logitsmith.errors import GenerationError, ModelError
from logitsmith.vocab import llama


class LlamaEngine:
    def __init__(self, path: Path, resources: Resources) -> None:
        self._lib = lib = llama.bindings()
        self._model = llama.load_model(path, n_gpu_layers=resources.gpu_layers)
        self.slots = resources.parallel
        self.context = resources.context_for(lib.llama_model_n_ctx_train(self._model))
        self.width: int = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(self._model))
        self._context = lib.llama_init_from_model(self._model, self._params(resources))
        if not self._context:
            lib.llama_model_free(self._model)
            raise ModelError(
                f"llama.cpp cannot make {self.slots} contexts of {self.context} tokens "
                f"({llama.last_failure()}). Lower context or parallel."
            )
        self._memory = lib.llama_get_memory(self._context)
        self._batch = _Batch(lib, self.slots)

    def decode(self, feeds: Sequence[Feed]) -> list[Logits]:
        if status := self._lib.llama_decode(self._context, self._batch.fill(feeds)):
            raise GenerationError(f"llama.cpp failed to decode ({status}: {llama.last_failure()}).")
        rows = np.empty((0, self.width), np.float32)
        if count := sum(feed.rows for feed in feeds):
            pointer = self._lib.llama_get_logits(self._context)
            rows = np.ctypeslib.as_array(pointer, (count, self.width))
        outputs, start = [], 0
        for feed in feeds:
            outputs.append(rows[start : (start := start + feed.rows)])
        return outputs

    def crop(self, slot: int, length: int) -> bool:
        return bool(self._lib.llama_memory_seq_rm(self._memory, slot, length, -1))

    def copy(self, source: int, target: int) -> None:
        self.crop(target, 0)
        # Whole sequences only: copying a part can abort the process.
        self._lib.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def close(self) -> None:
        if self._context:
            self._lib.llama_free(self._context)
            self._lib.llama_model_free(self._model)
            self._context = None

    def _params(self, resources: Resources) -> Any:
        params = self._lib.llama_context_default_params()
        params.n_seq_max = self.slots
        params.n_ctx = min(self.context * self.slots, 1 << 31)
        params.n_batch = params.n_ubatch = BATCH_TOKENS
        params.n_outputs_max = max(BATCH_ROWS, self.slots)
        params.n_threads = params.n_threads_batch = resources.thread_count()
        params.kv_unified = True  # slots share the cells of a common prefix, so a copy is free
        params.swa_full = True  # or a sliding-window model could not be cropped
        params.no_perf = True
        return params


class _Batch:
    """A `llama_batch` over numpy arrays, which fill far faster than ctypes does."""

    def __init__(self, lib: Any, slots: int) -> None:
        self._slots = np.arange(slots, dtype=np.int32)
        self._first_slot = self._slots.ctypes.data
        self._tokens = np.zeros(BATCH_TOKENS, np.int32)
        self._positions = np.zeros(BATCH_TOKENS, np.int32)
        self._slot_counts = np.ones(BATCH_TOKENS, np.int32)
        self._slot_pointers = np.zeros(BATCH_TOKENS, np.uintp)
        self._wanted = np.zeros(BATCH_TOKENS, np.int8)
        int32s = ctypes.POINTER(ctypes.c_int32)
        self._struct = lib.llama_batch(
            token=self._tokens.ctypes.data_as(int32s),
            pos=self._positions.ctypes.data_as(int32s),
            n_seq_id=self._slot_counts.ctypes.data_as(int32s),
            seq_id=self._slot_pointers.ctypes.data_as(ctypes.POINTER(int32s)),
            logits=self._wanted.ctypes.data_as(ctypes.POINTER(ctypes.c_int8)),
        )

    def fill(self, feeds: Sequence[Feed]) -> Any:
        end = 0
        self._wanted.fill(0)
        for feed in feeds:
            span = slice(end, end := end + len(feed.tokens))
            self._tokens[span] = feed.tokens
            self._positions[span] = np.arange(feed.start, feed.start + len(feed.tokens))
            self._slot_pointers[span] = self._first_slot + 4 * feed.slot
            self._wanted[end - feed.rows : end] = 1
        self._struct.n_tokens = end
        return self._struct

"""llama.cpp, through its low-level bindings: the `Llama` class serves only one sequence."""

import ctypes
import mmap
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from logitsmith.arrays import Logits
from logitsmith.engines.engine import BATCH_ROWS, BATCH_TOKENS, Feed, Resources
from logitsmith.errors import GenerationError, ModelError
from logitsmith.vocab import llama

_MADV_COLLAPSE = 25


class LlamaEngine:
    def __init__(self, path: Path, resources: Resources) -> None:
        self._lib = lib = llama.bindings()
        if not (resources.gpu_layers and lib.llama_supports_gpu_offload()):
            _use_huge_pages(path)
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
        self._rows: Logits = np.empty((0, self.width), np.float32)
        self._address = b""

    def decode(self, feeds: Sequence[Feed]) -> list[Logits]:
        if status := self._lib.llama_decode(self._context, self._batch.fill(feeds)):
            raise GenerationError(f"llama.cpp failed to decode ({status}: {llama.last_failure()}).")
        rows = self._rows
        if count := sum(feed.rows for feed in feeds):
            pointer = self._lib.llama_get_logits(self._context)
            if bytes(pointer) != self._address or count > len(rows):  # making a view is slow
                rows = self._rows = np.ctypeslib.as_array(pointer, (count, self.width))
                self._address = bytes(pointer)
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


def _use_huge_pages(path: Path) -> None:
    """Asks Linux to cache the file in 2 MiB pages. Every step reads all weights, and is quicker."""
    if sys.platform == "linux":
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        with suppress(OSError, ValueError), path.open("rb") as file:  # many systems decline
            if path.stat().st_size < memory // 2:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as weights:
                    weights.madvise(_MADV_COLLAPSE)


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
        for feed in feeds:
            if len(feed.tokens) == 1:  # nearly every step
                self._tokens[end], self._positions[end] = feed.tokens[0], feed.start
                self._slot_pointers[end] = self._first_slot + 4 * feed.slot
                self._wanted[end] = feed.rows
                end += 1
                continue
            span = slice(end, end := end + len(feed.tokens))
            self._tokens[span] = feed.tokens
            self._positions[span] = np.arange(feed.start, feed.start + len(feed.tokens))
            self._slot_pointers[span] = self._first_slot + 4 * feed.slot
            self._wanted[span] = 0
            self._wanted[end - feed.rows : end] = 1
        self._struct.n_tokens = end
        return self._struct

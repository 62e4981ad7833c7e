"""llama.cpp, through its low-level bindings: the `Llama` class serves only one sequence."""

import ctypes
import logging
import mmap
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitsmith.arrays import Logits
from logitsmith.engines import devices
from logitsmith.engines.engine import (
    BATCH_ROWS,
    BATCH_TOKENS,
    Feed,
    Meanwhile,
    Resources,
    SavedCache,
)
from logitsmith.engines.sizing import (
    LONGEST_CONTEXT,
    Size,
    cache_bytes_per_token,
    sizes_to_try,
    total_memory,
)
from logitsmith.errors import GenerationError, ModelError
from logitsmith.vocab import llama
from logitsmith.vocab.gguf_header import read_metadata

_LOG = logging.getLogger("logitsmith")
_TELLING_STEPS = 3
_MADV_COLLAPSE = 25
_MOST_CELLS = (1 << 31) - 256  # llama.cpp rounds up to 256, and the result must fit an int
_STATE_HEADER_BYTES = 8  # a magic number and the slot
_SLOT_NUMBER_BYTES = 4  # an int32


class LlamaEngine:
    """An `Engine` for a GGUF file. A slot is one of llama.cpp's sequences."""

    def __init__(self, path: Path, resources: Resources) -> None:
        lib = llama.bindings()
        self._lib = lib
        offloads = bool(resources.gpu_layers and lib.llama_supports_gpu_offload())
        if not offloads:
            _use_huge_pages(path)
        metadata = read_metadata(path)
        sizes = _sizes_for(path, metadata, resources, offloads=offloads)
        overrides = _overrides(metadata, sizes[0].context)
        with llama.recording() as log:
            model = _load(path, resources, overrides, log)
        self._model = model
        self.device = devices.device_in(log)
        if resources.gpu_layers and not offloads and (warning := devices.unused_gpu()):
            _LOG.warning("%s", warning)
        self.trained_context: int = lib.llama_model_n_ctx_train(model)
        self.width: int = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(model))
        for size in sizes:
            self.slots = size.slots
            self.context = size.context
            with llama.recording() as log:
                self._context = lib.llama_init_from_model(model, self._params(resources))
            if self._context:
                break
        if not self._context:
            lib.llama_model_free(model)
            raise self._no_context(resources, log)
        self._memory = lib.llama_get_memory(self._context)
        self._window: int = lib.llama_model_n_swa(model)  # 0 if it has none
        self.needs_checkpoints = self.state_bytes(0, partial=True) > _STATE_HEADER_BYTES
        has_state = lib.llama_model_is_recurrent(model) or lib.llama_model_is_hybrid(model)
        self.crops_recent = bool(self._window) and not has_state
        self.is_async = False
        self._long_waits = 0  # steps in a row that took longer after their launch than in it
        self._batch = _Batch(lib, self.slots)
        # A view of llama.cpp's logits, and their address. A new view for each step would be slow.
        self._rows: Logits = np.empty((0, self.width), np.float32)
        self._address = b""

    def decode(self, feeds: Sequence[Feed], meanwhile: Meanwhile | None = None) -> list[Logits]:
        began = time.perf_counter()
        status = self._lib.llama_decode(self._context, self._batch.fill(feeds))
        launched = time.perf_counter()
        if meanwhile:
            meanwhile()
        if status != 0:
            raise GenerationError(f"llama.cpp failed to decode ({status}: {llama.last_failure()}).")
        count = sum(feed.rows for feed in feeds)
        if count:
            pointer = self._lib.llama_get_logits(self._context)  # this waits for the step
            if not (meanwhile or self.is_async):
                self._note_wait(launched - began, time.perf_counter() - launched)
            if bytes(pointer) != self._address or count > len(self._rows):
                self._rows = np.ctypeslib.as_array(pointer, (count, self.width))
                self._address = bytes(pointer)
        outputs = []
        start = 0
        for feed in feeds:
            end = start + feed.rows
            outputs.append(self._rows[start:end])
            start = end
        return outputs

    def crop(self, slot: int, length: int) -> bool:
        if self._window and length:
            # Cells that have left the window get reused, and llama.cpp would crop all the same.
            oldest = self._lib.llama_memory_seq_pos_min(self._memory, slot)
            if oldest > max(0, length + 1 - self._window):
                return False
        is_cropped = self._lib.llama_memory_seq_rm(self._memory, slot, length, -1)
        if length == 0 and self._is_empty():  # start at the first cell again, so rounding repeats
            self._lib.llama_memory_clear(self._memory, False)
        return bool(is_cropped)

    def copy(self, source: int, target: int) -> None:
        self.crop(target, 0)
        # Whole sequences only: copying a part can abort the process.
        self._lib.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        if self._window:
            # A cell that two slots share is never reused, and the window's cache has none to spare.
            self.restore(target, self.save(source, partial=True))

    def state_bytes(self, slot: int, *, partial: bool) -> int:
        return int(self._lib.llama_state_seq_get_size_ext(self._context, slot, partial))

    def save(self, slot: int, *, partial: bool) -> SavedCache:
        data = np.empty(self.state_bytes(slot, partial=partial), np.uint8)
        self._transfer(self._lib.llama_state_seq_get_data_ext, data, slot, partial)
        length = self._lib.llama_memory_seq_pos_max(self._memory, slot) + 1
        return SavedCache(length=length, partial=partial, nbytes=data.nbytes, data=data)

    def restore(self, slot: int, state: SavedCache) -> None:
        self._transfer(self._lib.llama_state_seq_set_data_ext, state.data, slot, state.partial)
        # The layers that a checkpoint leaves out still hold the later tokens.
        if not self._lib.llama_memory_seq_rm(self._memory, slot, state.length, -1):
            raise GenerationError("llama.cpp failed to return to a checkpoint.")

    def close(self) -> None:
        if self._context:
            self._lib.llama_free(self._context)
            self._lib.llama_model_free(self._model)
            self._context = None

    def _no_context(self, resources: Resources, log: list[str]) -> ModelError:
        what = f"{self.slots} contexts of {self.context} tokens"
        fix = "Lower --context or --parallel, or halve the cache with --cache-type q8_0"
        other_type = ", or choose another cache type" if resources.cache_type else ""
        failure = llama.last_failure()
        return devices.lack_of_memory(log, what, fix) or ModelError(
            f"llama.cpp cannot make {what} ({failure}). Lower context or parallel{other_type}."
        )

    def _note_wait(self, launching: float, waiting: float) -> None:
        """Finds out whether steps go on by themselves. With layers on the CPU they don't."""
        self._long_waits = self._long_waits + 1 if waiting > launching else 0
        self.is_async = self._long_waits >= _TELLING_STEPS

    def _is_empty(self) -> bool:
        """Whether no slot holds a token."""
        last_position = self._lib.llama_memory_seq_pos_max
        return all(last_position(self._memory, slot) < 0 for slot in range(self.slots))

    def _transfer(self, function: Any, data: NDArray[np.uint8], slot: int, partial: bool) -> None:
        """Calls llama.cpp's function that copies a slot's cache to `data`, or from it."""
        pointer = data.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        if function(self._context, pointer, len(data), slot, partial) != len(data):
            raise GenerationError(f"llama.cpp failed to copy a cache ({llama.last_failure()}).")

    def _params(self, resources: Resources) -> Any:
        import gguf

        params = self._lib.llama_context_default_params()
        params.n_seq_max = self.slots
        params.n_ctx = min(self.context * self.slots, _MOST_CELLS)
        params.n_batch = BATCH_TOKENS
        params.n_ubatch = BATCH_TOKENS
        params.n_outputs_max = max(BATCH_ROWS, self.slots)
        params.n_threads = resources.thread_count()
        params.n_threads_batch = params.n_threads
        params.kv_unified = True  # slots share the cells of a common prefix, so a copy is free
        params.swa_full = False  # only the window is cached; checkpoints go further back
        if name := resources.cache_type:
            params.type_k = gguf.GGMLQuantizationType[name.upper()]
            params.type_v = params.type_k
        params.no_perf = True
        return params


def _load(path: Path, resources: Resources, overrides: Any, log: list[str]) -> Any:
    """A file that does not fit is not damaged, and must not be taken for that."""
    try:
        return llama.load_model(path, n_gpu_layers=resources.gpu_layers, kv_overrides=overrides)
    except ModelError:
        if error := devices.lack_of_memory(log, path.name, "Use a smaller quantisation"):
            raise error from None
        raise


def _sizes_for(
    path: Path, metadata: dict[str, Any], resources: Resources, *, offloads: bool
) -> list[Size]:
    """A GPU with memory of its own refuses what does not fit, so there each size is tried."""
    trained = metadata.get(f"{metadata.get('general.architecture')}.context_length")
    weights = path.stat().st_size * (metadata.get("split.count") or 1)
    token_bytes = cache_bytes_per_token(metadata, resources.cache_type)
    is_on_card = offloads and resources.gpu_layers == -1 and sys.platform != "darwin"
    spare = sys.maxsize if is_on_card else total_memory() - weights
    return sizes_to_try(resources, trained or LONGEST_CONTEXT, token_bytes, spare)


def _overrides(metadata: dict[str, Any], context: int) -> Any:
    """Returns metadata overrides that make LongRoPE go by one slot's context, if it needs them.

    llama.cpp takes the long factors once the whole cache, for all slots, outgrows the model's
    original context. Only YaRN has another use for that length.
    """
    lib = llama.bindings()
    architecture = metadata.get("general.architecture")
    key = f"{architecture}.rope.scaling.original_context_length"
    trained = metadata.get(f"{architecture}.context_length", 0)
    is_short = context <= metadata.get(key, trained)
    if not is_short or metadata.get(f"{architecture}.rope.scaling.type") == "yarn":
        return None
    overrides = (lib.llama_model_kv_override * 2)()  # an empty one ends the list
    overrides[0].tag = lib.LLAMA_KV_OVERRIDE_TYPE_INT
    overrides[0].key = key.encode()[:127]
    overrides[0].value.val_i64 = _MOST_CELLS
    return overrides


def _use_huge_pages(path: Path) -> None:
    """Asks Linux to cache the file in 2 MiB pages. Every step reads all weights, and is quicker."""
    if sys.platform != "linux":
        return
    with suppress(OSError, ValueError), path.open("rb") as file:  # many systems decline
        if path.stat().st_size < total_memory() // 2:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as weights:
                weights.madvise(_MADV_COLLAPSE)


class _Batch:
    """A `llama_batch` over numpy arrays, which fill far faster than ctypes does."""

    def __init__(self, lib: Any, slots: int) -> None:
        # llama.cpp wants each token's slot as a pointer, which goes to one of these numbers.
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
        """Writes the feeds into the arrays, and returns the `llama_batch` for them."""
        start = 0
        for feed in feeds:
            count = len(feed.tokens)
            end = start + count
            slot_pointer = self._first_slot + _SLOT_NUMBER_BYTES * feed.slot
            if count == 1:  # nearly every step, and quicker without slices
                self._tokens[start] = feed.tokens[0]
                self._positions[start] = feed.start
                self._slot_pointers[start] = slot_pointer
                self._wanted[start] = feed.rows
            else:
                self._tokens[start:end] = feed.tokens
                self._positions[start:end] = np.arange(feed.start, feed.start + count)
                self._slot_pointers[start:end] = slot_pointer
                self._wanted[start:end] = 0
                self._wanted[end - feed.rows : end] = 1
            start = end
        self._struct.n_tokens = start
        return self._struct

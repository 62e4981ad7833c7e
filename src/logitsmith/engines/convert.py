"""Converts Llama-architecture safetensors to a GGUF in the user's cache: once, without torch."""

import hashlib
import json
import math
import os
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from logitsmith import hub
from logitsmith.atomic import atomic_write
from logitsmith.engines.llama_layout import LlamaLayout, NotConvertibleError
from logitsmith.errors import ModelError, needs_extra
from logitsmith.vocab.huggingface import read_json

if TYPE_CHECKING:
    from gguf.utility import LocalTensor

_REVISION = 1  # raise it when the same checkpoint would convert differently
# Each conversion gets this time of modification, so that any later write shows without a checksum.
_INTACT_MTIME = 1_700_000_000
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def converted(folder: Path) -> Path:
    """Returns the GGUF for a model's folder, and makes it if it is missing or was changed."""
    config = read_json(folder / "config.json")
    if not config:
        raise ModelError(f"{folder} has no config.json. Give a model's folder or a GGUF file.")
    layout = LlamaLayout(config)
    shards = _shards(folder)
    stamps = [
        (str(shard.resolve()), shard.stat().st_size, shard.stat().st_mtime_ns) for shard in shards
    ]
    digest = hashlib.sha256(json.dumps([_REVISION, config, stamps]).encode()).hexdigest()
    target = hub.cache_folder() / "models" / f"{digest[:24]}.gguf"
    if not _is_intact(target):
        try:
            _convert_once(layout, shards, target)
        except OSError as error:
            raise ModelError(
                f"Cannot write the converted model to {target.parent}: {error.strerror or error}. "
                "Make room there, or set LOGITSMITH_CACHE to another folder."
            ) from error
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(
                f"The model in {folder} is damaged ({error!r}). Download it again."
            ) from error
    return target


def _shards(folder: Path) -> list[Path]:
    index = read_json(folder / "model.safetensors.index.json").get("weight_map", {})
    names = sorted(set(index.values())) or ["model.safetensors"]
    shards = [folder / name for name in names]
    if missing := [shard.name for shard in shards if not shard.is_file()]:
        raise ModelError(f"{folder} lacks {missing[0]}. Use a model with safetensors weights.")
    return shards


def _convert_once(layout: LlamaLayout, shards: list[Path], target: Path) -> None:
    """Writes the GGUF under a lock, unless another process has done so meanwhile."""
    with needs_extra("server", "Converting a model for llama.cpp"):
        from filelock import FileLock
        from gguf.utility import SafetensorsLocal

    found: dict[str, LocalTensor] = {}
    for shard in shards:
        found |= SafetensorsLocal(shard).tensors
    tensors = {}
    for source, tensor in found.items():
        if name := layout.tensor_name(source):
            tensors[name] = tensor
    unknown_types = {tensor.dtype for tensor in tensors.values()} - _STORED_AS.keys()
    if unknown_types:
        raise NotConvertibleError(f"its weights are {min(unknown_types)}")
    if len(tensors) < layout.tensor_count():
        raise ValueError("tensors are missing")
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        for abandoned in target.parent.glob(f"{target.name}.*.partial"):
            abandoned.unlink()
        if not _is_intact(target):
            with atomic_write(target) as draft:
                _write(layout, tensors, draft)
                with draft.open("rb+") as file:  # or a power cut could leave it full of zeros
                    os.fsync(file.fileno())
                os.utime(draft, (time.time(), _INTACT_MTIME))


def _is_intact(path: Path) -> bool:
    return path.exists() and path.stat().st_mtime == _INTACT_MTIME


def _write(layout: LlamaLayout, tensors: dict[str, "LocalTensor"], path: Path) -> None:
    from gguf import GGUFValueType, GGUFWriter
    from rich.console import Console
    from rich.progress import track

    writer = GGUFWriter(path, layout.architecture)
    kinds = {int: GGUFValueType.UINT32, float: GGUFValueType.FLOAT32, str: GGUFValueType.STRING}
    for key, value in layout.metadata().items():
        writer.add_key_value(key, value, kinds[type(value)])
    for name, tensor in tensors.items():
        dtype = _target_type(tensor)
        writer.add_tensor_info(name, tensor.shape, dtype, dtype.itemsize * math.prod(tensor.shape))
    divisors = layout.rope_divisors()
    if divisors is not None:
        writer.add_tensor_info("rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes)
    with closing(writer):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        console = Console(stderr=True)
        for name, tensor in track(tensors.items(), "Converting (once)", console=console):
            writer.write_tensor_data(layout.arrange(name, _weights(tensor)))
        if divisors is not None:
            writer.write_tensor_data(divisors)


def _target_type(tensor: "LocalTensor") -> np.dtype[Any]:
    """Returns F32 for a vector, and F16 for a matrix.

    That holds for bf16 weights too, for which llama.cpp would round the activations to bf16.
    """
    return np.dtype(np.float32 if len(tensor.shape) == 1 else np.float16)


def _weights(tensor: "LocalTensor") -> NDArray[Any]:
    stored = tensor.mmap_bytes().view(_STORED_AS[tensor.dtype]).reshape(tensor.shape)
    if tensor.dtype == "BF16":  # the upper half of a float32
        stored = np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
    try:
        with np.errstate(over="raise"):
            return np.asarray(stored).astype(_target_type(tensor))
    except FloatingPointError:
        raise NotConvertibleError("its weights are too large for float16") from None

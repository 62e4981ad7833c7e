"""Says which device runs a GGUF, and what to do when its memory is too small."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from logitsmith.errors import ModelError

# What llama.cpp logs while it loads a model.
_DEVICE = re.compile(r"using device \S+ \((.+)\) \(.*\) - \d+ MiB free")
_LAYERS = re.compile(r"offloaded (\d+)/(\d+) layers to GPU")
_NO_MEMORY = re.compile(
    r"(?:unable|failed) to allocate (?:\S+ )*buffer|cudaMalloc failed|bad_alloc"
)
_ON_A_CARD = re.compile(r"cudaMalloc|(?:CUDA|ROCm|Vulkan|SYCL|MTL|Metal|MUSA|CANN)\d* buffer")

_BUILD_FOR_CUDA = (
    "Install the CUDA toolkit, and reinstall llama-cpp-python with CMAKE_ARGS=-DGGML_CUDA=on, as "
    "`make serve` does. To stay on the CPU without this warning, pass --gpu-layers 0."
)


def device_in(log: Iterable[str]) -> str:
    """Returns what runs a model, in words, from the lines of its loading.

    >>> device_in([])
    'the CPU'
    """
    text = "\n".join(log)
    layers = _LAYERS.search(text)
    names = _DEVICE.findall(text)
    if not (names and layers and int(layers[1])):
        return "the CPU"
    cards = " and ".join(names)
    if layers[1] == layers[2]:
        return cards
    return f"{cards} ({layers[1]} of {layers[2]} layers) and the CPU"


def unused_gpu() -> str | None:
    """Returns a warning if this machine has a GPU. It is for a llama.cpp that has found none."""
    if Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi"):
        return f"This machine has an NVIDIA GPU, but llama.cpp cannot use it. {_BUILD_FOR_CUDA}"
    if Path("/dev/kfd").exists():
        fix = "Reinstall llama-cpp-python with CMAKE_ARGS=-DGGML_HIP=on."
        return f"This machine has an AMD GPU, but llama.cpp cannot use it. {fix}"
    return None


def lack_of_memory(errors: Iterable[str], what: str, fix: str) -> ModelError | None:
    """Returns an error that names the memory, if llama.cpp's `errors` say that it ran out."""
    text = "\n".join(errors)
    if not _NO_MEMORY.search(text):
        return None
    if not _ON_A_CARD.search(text):
        return ModelError(f"There is too little memory for {what}. {fix}.", code="out_of_memory")
    return ModelError(
        f"The GPU has too little free memory (VRAM) for {what}. {fix}, or keep some layers on the "
        "CPU with --gpu-layers N (in Python, gpu_layers=).",
        code="out_of_memory",
    )

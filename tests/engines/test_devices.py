"""What a GPU's owner is told. The lines of the log are those in llama.cpp's source."""

import logging
import os
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from logitsmith import ModelError
from logitsmith.engines import devices, loading
from logitsmith.engines.engine import Resources
from logitsmith.engines.llama_cpp import LlamaEngine
from logitsmith.vocab import llama

from support.tiny import tiny_gguf

CARD = "llama_prepare_model_devices: using device CUDA0 (RTX 4090) (0000:01:00.0) - 23000 MiB free"
ARC = "x: using device SYCL0 (Intel(R) Arc(TM) A770) (unknown id) - 15000 MiB free"
NO_VRAM = [
    "alloc_buffer: allocating 4403.49 MiB on device 0: cudaMalloc failed: out of memory",
    "llama_model_load: error loading model: unable to allocate CUDA0 buffer",
]


def offloaded(count):
    return f"load_tensors: offloaded {count}/33 layers to GPU"


@pytest.mark.parametrize(
    ("log", "device"),
    [
        ([CARD, offloaded(33)], "RTX 4090"),
        ([CARD, ARC, offloaded(33)], "RTX 4090 and Intel(R) Arc(TM) A770"),
        ([CARD, offloaded(20)], "RTX 4090 (20 of 33 layers) and the CPU"),
        ([CARD, offloaded(0)], "the CPU"),
    ],
)
def test_the_device_is_named(log, device):
    assert devices.device_in(log) == device


@pytest.fixture
def nvidia_tools(tmp_path, monkeypatch):
    for name in ("nvidia-smi", "nvcc"):
        (tmp_path / name).write_text("#!/bin/sh\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.usefixtures("nvidia_tools")
@pytest.mark.parametrize("layers", [-1, 0])
def test_a_gpu_that_the_build_cannot_use_is_named(tmp_path, caplog, layers):
    if llama.bindings().llama_supports_gpu_offload():
        pytest.skip("this build uses the GPU")
    path = tiny_gguf(tmp_path / "m.gguf", "dense")
    with (
        caplog.at_level(logging.WARNING),
        closing(LlamaEngine(path, Resources(gpu_layers=layers))) as engine,
    ):
        assert engine.device == "the CPU"
    assert ("-DGGML_CUDA=on" in caplog.text) == bool(layers)


@pytest.mark.usefixtures("nvidia_tools")
@pytest.mark.parametrize("settings", [[], ["NVCC="]])
def test_make_builds_for_cuda_where_the_toolkit_is(settings):
    command = ["make", "--dry-run", "--always-make", "serve", *settings]
    steps = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert ("-DGGML_CUDA=on" in steps) == (not settings)
    assert ('--no-cache-dir "llama-cpp-python' in steps) == (not settings)


def test_too_little_vram_is_named_and_deletes_nothing(tmp_path, monkeypatch):
    def refuse(*_):
        for line in NO_VRAM:
            llama._log(4, line.encode(), None)

    path = tiny_gguf(tmp_path / "m.gguf", "dense")
    monkeypatch.setattr(loading, "converted", lambda _: path)
    monkeypatch.setattr(llama.bindings(), "llama_model_load_from_file", refuse)
    with pytest.raises(ModelError, match=r"too little free memory \(VRAM\).*--gpu-layers"):
        loading.start_engine(tmp_path, Resources(engine="llama.cpp"))
    assert path.exists()

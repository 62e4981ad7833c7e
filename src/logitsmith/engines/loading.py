"""Picks and starts the engine for a model's files."""

from pathlib import Path

from logitsmith.engines.convert import converted
from logitsmith.engines.engine import Engine, Resources
from logitsmith.engines.llama_cpp import LlamaEngine
from logitsmith.engines.llama_layout import NotConvertibleError
from logitsmith.errors import ModelError
from logitsmith.vocab import llama


def start_engine(path: Path, resources: Resources) -> Engine:
    llama.bindings()
    try:
        return LlamaEngine(converted(path) if path.is_dir() else path, resources)
    except NotConvertibleError as reason:
        raise ModelError(
            f"This model cannot be converted for llama.cpp: {reason}. Use a GGUF of it "
            "(owner/repo:Q4_K_M)."
        ) from None

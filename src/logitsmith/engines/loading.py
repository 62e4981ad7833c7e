"""Picks and starts the engine for a model's files."""

from importlib.util import find_spec
from pathlib import Path

from logitsmith.engines.convert import converted
from logitsmith.engines.engine import Engine, Resources
from logitsmith.engines.llama_cpp import LlamaEngine
from logitsmith.engines.llama_layout import NotConvertibleError
from logitsmith.errors import DAMAGED, ModelError, RequestError, needs_extra
from logitsmith.vocab import llama


def start_engine(path: Path, resources: Resources) -> Engine:
    """Starts the engine that was asked for, or else llama.cpp if that can run the model."""
    wanted = resources.engine
    may_fall_back = wanted is None and path.is_dir() and find_spec("transformers")
    if wanted == "transformers" or (may_fall_back and not find_spec("llama_cpp")):
        return _start_transformers(path, resources)
    llama.bindings()  # if they are missing, that is said before a long conversion
    try:
        if path.is_dir():
            return _from_conversion(path, resources)
        return LlamaEngine(path, resources)
    except NotConvertibleError as reason:
        if not may_fall_back:
            raise ModelError(
                f"This model cannot be converted for llama.cpp: {reason}. Use a GGUF of it "
                "(owner/repo:Q4_K_M), or the transformers engine: "
                "pip install 'logitsmith[transformers]'"
            ) from None
    return _start_transformers(path, resources)


def _from_conversion(folder: Path, resources: Resources) -> Engine:
    """Starts llama.cpp on a folder's conversion. One that does not load is made once more."""
    path = converted(folder)
    try:
        return LlamaEngine(path, resources)
    except ModelError as error:
        if error.code != DAMAGED:
            raise
    path.unlink(missing_ok=True)
    return LlamaEngine(converted(folder), resources)


def _start_transformers(path: Path, resources: Resources) -> Engine:
    if not path.is_dir():
        raise RequestError("A GGUF runs on llama.cpp. Leave out the engine.", param="engine")
    with needs_extra("transformers", "The transformers engine"):
        from logitsmith.engines.transformers import TransformersEngine
    return TransformersEngine(path, resources)

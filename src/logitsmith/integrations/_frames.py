"""All reading of a host's stack frames, for what the host does not pass to a processor.

A host may rename a variable in any release. Then a reader warns once, and says what is lost.
"""

import inspect
import logging
from collections.abc import Iterator, Mapping
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

_LOG = logging.getLogger("logitsmith")
_USE_BEGIN = (
    "A new prompt may be taken for the last reply: call the processor's begin() before each."
)


class Generation(NamedTuple):
    """What is known of the generation that is calling a processor. Outside one, nothing is."""

    marker: object = None  # an object that the host makes anew for each generation
    last_verified: int | None = None  # the index after which ids are a draft model's guesses
    has_grammar: bool = False
    has_foreign_assistant: bool = False  # an assistant model with another tokenizer


def in_transformers() -> Generation:
    """Describes the call of transformers' `generate` that is on the stack."""
    names = ("generation_config", "generation_mode_kwargs")
    found = _variables("transformers.generation.utils", "generate", names)
    assistant = found.get("generation_mode_kwargs", {}).get("assistant_tokenizer")
    return Generation(found.get("generation_config"), has_foreign_assistant=bool(assistant))


def in_llama_cpp() -> Generation:
    """Describes the call of llama-cpp-python's `generate` that is on the stack."""
    found = _variables("llama_cpp.llama", "generate", ("self", "sample_idx", "grammar"))
    marker = getattr(found.get("self"), "_sampler", None)
    if found and marker is None:
        _warn("Llama._sampler", _USE_BEGIN)
    return Generation(
        marker=marker,
        last_verified=found.get("sample_idx"),
        has_grammar=found.get("grammar") is not None,
    )


def vllm_front_end() -> Any:
    """Returns the object that is validating a request and has the `model_config`, or None."""
    for frame in _callers("vllm.v1.engine."):
        owner = frame.f_locals.get("self")
        if hasattr(owner, "model_config"):
            return owner
    if any(_callers("vllm.")):
        loss = "Rules that do not fit the tokenizer will give an empty reply instead of a 400."
        _warn("vLLM's model_config", f"{loss} Check them with xargs(rules, vocabulary).")
    return None


def _variables(module: str, function: str, names: tuple[str, ...]) -> Mapping[str, Any]:
    """Returns the variables of the outermost call of a host's function, if the stack has one."""
    calls = [frame for frame in _callers(module) if frame.f_code.co_name == function]
    if not calls:
        return {}
    variables = calls[-1].f_locals
    if missing := [name for name in names if name not in variables]:
        _warn(f"{' and '.join(missing)} in {module}.{function}", _USE_BEGIN)
    return variables


def _callers(package: str) -> Iterator[FrameType]:
    """Yields the stack's frames in a host's modules, innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        frame = frame.f_back
        if frame is not None and frame.f_globals.get("__name__", "").startswith(package):
            yield frame


@cache
def _warn(what: str, consequence: str) -> None:
    _LOG.warning("logitsmith cannot find %s in this version of the host. %s", what, consequence)

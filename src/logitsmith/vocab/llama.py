"""Access to llama.cpp's bindings, shared by the GGUF tokenizer and the engine."""

import logging
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from logitsmith.errors import DAMAGED, ModelError, needs_extra

_LOG = logging.getLogger("logitsmith.llama")
_ERROR_LEVEL = 4
_errors: deque[str] = deque(maxlen=4)
_recorded = ContextVar[list[str] | None]("recorded", default=None)


def bindings(purpose: str = "Running a model on llama.cpp") -> Any:
    """Returns the `llama_cpp` module, initialised, with its messages sent to a debug log."""
    with needs_extra("server", purpose):
        import llama_cpp

    _initialise(llama_cpp)
    return llama_cpp


def load_model(path: Path, **settings: Any) -> Any:
    """Loads a GGUF file. The `settings` are fields of llama.cpp's model parameters."""
    lib = bindings()
    params = lib.llama_model_default_params()
    for name, value in settings.items():
        setattr(params, name, value)
    _errors.clear()
    if model := lib.llama_model_load_from_file(os.fsencode(path), params):
        return model
    raise ModelError(
        f"llama.cpp cannot load {path} ({last_failure()}). If the file is damaged, download it "
        "again.",
        code=DAMAGED,
    )


@contextmanager
def recording() -> Iterator[list[str]]:
    """Gives a list that gets all that llama.cpp logs on this thread, until the block ends."""
    lines: list[str] = []
    token = _recorded.set(lines)
    try:
        yield lines
    finally:
        _recorded.reset(token)


def last_failure() -> str:
    """Returns the first of llama.cpp's recent errors; later ones only repeat that it failed."""
    if not _errors:
        return "no reason given"
    reason = _errors[0].rpartition("error loading model: ")[2]
    _errors.clear()
    return reason


@cache
def _initialise(lib: Any) -> object:
    callback = lib.llama_log_callback(_log)
    lib.llama_log_set(callback, None)
    lib.llama_backend_init()
    return callback  # the cache keeps it alive for llama.cpp


def _log(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    if level == _ERROR_LEVEL:
        _errors.append(line)
    if (lines := _recorded.get()) is not None:
        lines.append(line)
    _LOG.debug("%s", line)

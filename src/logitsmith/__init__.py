"""Control what a language model may say."""

from importlib import import_module
from typing import TYPE_CHECKING

from logitsmith.errors import GenerationError, LogitsmithError, ModelError, RequestError

if TYPE_CHECKING:
    from logitsmith.decoding.reply import Reply
    from logitsmith.model import Model
    from logitsmith.rules.rules import Rules
    from logitsmith.vocab.table import Token
    from logitsmith.vocab.vocabulary import Vocabulary

__all__ = [
    "GenerationError",
    "LogitsmithError",
    "Model",
    "ModelError",
    "Reply",
    "RequestError",
    "Rules",
    "Token",
    "Vocabulary",
]

# Imported on first use, so that writing rules does not wait for the runtime.
_HOMES = {
    "Model": "model",
    "Reply": "decoding.reply",
    "Rules": "rules.rules",
    "Token": "vocab.table",
    "Vocabulary": "vocab.vocabulary",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'logitsmith' has no attribute {name!r}")
        return getattr(import_module(f"logitsmith.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return list(__all__)

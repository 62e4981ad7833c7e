"""Control what a language model may say."""

from importlib import import_module
from typing import TYPE_CHECKING

from logitsmith.errors import (
    GenerationError,
    LogitsmithError,
    ModelError,
    Notice,
    RequestError,
    UpstreamError,
)

if TYPE_CHECKING:
    from logitsmith.api.replies import Decision, Logprob, Reply, RuleMatches, ToolCall
    from logitsmith.checking.detectors.own import Detector, Span
    from logitsmith.model import Model, Stream
    from logitsmith.rules.reports.explain import Explanation
    from logitsmith.rules.reports.export import Export
    from logitsmith.rules.rules import CompiledRules, Rules
    from logitsmith.rules.violations import Violation
    from logitsmith.vocab.table import Token
    from logitsmith.vocab.vocabulary import Vocabulary

__all__ = [
    "CompiledRules",
    "Decision",
    "Detector",
    "Explanation",
    "Export",
    "GenerationError",
    "LogitsmithError",
    "Logprob",
    "Model",
    "ModelError",
    "Notice",
    "Reply",
    "RequestError",
    "RuleMatches",
    "Rules",
    "Span",
    "Stream",
    "Token",
    "ToolCall",
    "UpstreamError",
    "Violation",
    "Vocabulary",
]

# Imported on first use, so that writing rules does not wait for the engines.
_HOMES = {
    "api.replies": ("Decision", "Logprob", "Reply", "RuleMatches", "ToolCall"),
    "checking.detectors.own": ("Detector", "Span"),
    "model": ("Model", "Stream"),
    "rules.reports.explain": ("Explanation",),
    "rules.reports.export": ("Export",),
    "rules.rules": ("CompiledRules", "Rules"),
    "rules.violations": ("Violation",),
    "vocab.table": ("Token",),
    "vocab.vocabulary": ("Vocabulary",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"logitsmith.{module}"), name)
        raise AttributeError(f"module 'logitsmith' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)

"""Rules in transformers: `model.generate(logits_processor=[RulesProcessor(rules, tokenizer)])`."""

from typing import Any

from logitsmith.errors import needs_extra
from logitsmith.integrations._common import Outputs, callers, vocabulary_of
from logitsmith.rules.masking import masker_for
from logitsmith.rules.rules import Rules, rules_of

with needs_extra("transformers", "The transformers processor"):
    from transformers import LogitsProcessor

    from logitsmith.integrations._torch import TorchMasker

__all__ = ["RulesProcessor"]


class RulesProcessor(LogitsProcessor):  # type: ignore[misc]
    """For one `generate` at a time, and any number of them in turn."""

    supports_continuous_batching = False  # which passes no history

    def __init__(self, rules: Rules, tokenizer: Any) -> None:
        """`tokenizer` is the model's, or a `Vocabulary`."""
        self._masker = TorchMasker(masker_for(rules_of(rules), vocabulary_of(tokenizer)))
        self._outputs = Outputs()

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        outputs = self._outputs.of(input_ids.cpu().numpy(), _running_generation())
        return self._masker.masked(scores, outputs)


def _running_generation() -> object:
    """The config that the outermost `generate` on the stack copied for itself.

    By ids alone, a new prompt that extends the last one looks like the same reply going on.
    """
    frames = [f for f in callers("transformers.generation.utils") if f.f_code.co_name == "generate"]
    return frames[-1].f_locals.get("generation_config") if frames else None

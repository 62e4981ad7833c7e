"""Rules in transformers: `model.generate(logits_processor=[RulesProcessor(rules, tokenizer)])`."""

from typing import Any

from logitsmith.errors import needs_extra
from logitsmith.integrations._common import Outputs, checked, vocabulary_of
from logitsmith.rules.masking import masker_for
from logitsmith.rules.rules import Rules

with needs_extra("transformers", "The transformers processor"):
    from transformers import LogitsProcessor

    from logitsmith.integrations._torch import TorchMasker

__all__ = ["RulesProcessor"]


class RulesProcessor(LogitsProcessor):  # type: ignore[misc]
    """For one `generate` at a time, and any number of them in turn."""

    supports_continuous_batching = False  # which passes no history

    def __init__(self, rules: Rules, tokenizer: Any) -> None:
        """`tokenizer` is the model's, or a `Vocabulary`."""
        self._masker = TorchMasker(masker_for(checked(rules), vocabulary_of(tokenizer)))
        self._outputs = Outputs()

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        return self._masker.masked(scores, self._outputs.of(input_ids.cpu().numpy()))

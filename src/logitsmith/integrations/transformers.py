"""Rules in transformers: `model.generate(logits_processor=[RulesProcessor(rules, tokenizer)])`."""

from typing import Any

from logitsmith.errors import RequestError, needs_extra
from logitsmith.integrations._common import Outputs, variables_of, vocabulary_of
from logitsmith.integrations.masking.masker import masker_for
from logitsmith.rules.rules import Rules, rules_of

with needs_extra("transformers", "The transformers processor"):
    from transformers import LogitsProcessor

    from logitsmith.integrations.masking.torch_masker import TorchMasker

__all__ = ["RulesProcessor"]


class RulesProcessor(LogitsProcessor):  # type: ignore[misc]
    """For any number of calls of `generate`, in turn or in threads."""

    supports_continuous_batching = False  # which passes no history

    def __init__(self, rules: Rules, tokenizer: Any) -> None:
        """`tokenizer` is the model's, or a `Vocabulary`."""
        self._masker = TorchMasker(masker_for(rules_of(rules), vocabulary_of(tokenizer)))
        self._outputs = Outputs()

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        call = variables_of("transformers.generation.utils", "generate")
        if call.get("generation_mode_kwargs", {}).get("assistant_tokenizer"):
            raise RequestError(
                "Rules cannot follow an assistant model with another tokenizer. Use one that has "
                "the same tokenizer, or prompt lookup."
            )
        # By ids alone, a new prompt that extends the last one looks like the same reply going on.
        outputs = self._outputs.of(input_ids.cpu().numpy(), call.get("generation_config"))
        return self._masker.masked(scores, outputs)

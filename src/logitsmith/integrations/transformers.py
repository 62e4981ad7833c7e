"""Rules in transformers: `model.generate(logits_processor=[RulesProcessor(rules, tokenizer)])`."""

from typing import Any

from logitsmith.errors import RequestError, needs_extra
from logitsmith.integrations import _frames
from logitsmith.integrations._outputs import Outputs
from logitsmith.integrations._tokenizers import vocabulary_of
from logitsmith.integrations.masking.masker import masker_for
from logitsmith.rules.rules import Rules, rules_of

with needs_extra("transformers", "The transformers processor"):
    from transformers import LogitsProcessor

    from logitsmith.integrations.masking.torch_masker import TorchMasker

__all__ = ["RulesProcessor"]


class RulesProcessor(LogitsProcessor):  # type: ignore[misc]
    """A logits processor for any number of calls of `generate`, in turn or in threads.

    Args:
        rules: Any that masking can enforce, as `docs/interfaces/engines.md` lists them.
        tokenizer: The model's fast tokenizer, or a `Vocabulary`.

    >>> import torch
    >>> processor = RulesProcessor(Rules().ban(words=["Paris"]), model.vocabulary)
    >>> processor(torch.tensor([[504]]), torch.zeros(1, 49152))[0, 7042]  # " Paris"
    tensor(-inf)
    """

    supports_continuous_batching = False  # which passes no history

    def __init__(self, rules: Rules, tokenizer: Any) -> None:
        self._masker = TorchMasker(masker_for(rules_of(rules), vocabulary_of(tokenizer)))
        self._outputs = Outputs()

    def begin(self) -> None:
        """Says that the next call's ids are all prompt.

        Call it before each generation in a loop of your own. The host's own methods need no call.

        >>> processor = RulesProcessor(Rules().ban(words=["Paris"]), model.vocabulary)
        >>> processor.begin()
        """
        self._outputs.begin()

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        generation = _frames.in_transformers()
        if generation.has_foreign_assistant:
            raise RequestError(
                "Rules cannot follow an assistant model with another tokenizer. Use one that has "
                "the same tokenizer, or prompt lookup."
            )
        outputs = self._outputs.of(input_ids.cpu().numpy(), generation.marker)
        return self._masker.masked(scores, outputs)

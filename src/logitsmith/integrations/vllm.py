"""Rules in vLLM, for each request. Clients need only `xargs`, which works without vLLM.

Serve with `--logits-processors logitsmith.integrations.vllm:RulesProcessor`.
"""

import json
from typing import TYPE_CHECKING

from logitsmith.errors import ModelError
from logitsmith.integrations.masking.maskable import as_maskable
from logitsmith.integrations.masking.masker import masker_for
from logitsmith.rules.rules import Rules, rules_of
from logitsmith.vocab.vocabulary import Vocabulary, table_of

if TYPE_CHECKING:
    from logitsmith.integrations._vllm_worker import RulesProcessor

__all__ = ["RulesProcessor", "xargs"]

VLLM_FIELD = "logitsmith_rules"


def xargs(rules: Rules, vocabulary: Vocabulary | None = None) -> dict[str, str]:
    """Returns the value of a request's `vllm_xargs`, or of `extra_args` in `SamplingParams`.

    Args:
        rules: Any that masking can enforce, as `docs/interfaces/engines.md` lists them.
        vocabulary: The model's. If it is given, rules that do not fit it raise here.

    >>> xargs(Rules().ban(words=["delve"]))
    {'logitsmith_rules': '[{"action": "ban", "words": ["delve"]}]'}
    """
    maskable = as_maskable(rules_of(rules))
    if vocabulary is not None:
        masker_for(maskable, table_of(vocabulary))
    return {VLLM_FIELD: json.dumps(rules.to_json(), ensure_ascii=False)}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name != "RulesProcessor":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            from logitsmith.integrations._vllm_worker import RulesProcessor
        except ImportError as error:
            raise ModelError(
                f"RulesProcessor runs inside vLLM 0.32 or later ({error}). Install logitsmith in "
                "vLLM's environment."
            ) from error
        return RulesProcessor

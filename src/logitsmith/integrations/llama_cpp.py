"""Rules in llama-cpp-python: `llama(prompt, logits_processor=RulesProcessor(rules, llama))`."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from logitsmith.arrays import Logits
from logitsmith.errors import RequestError, quote
from logitsmith.integrations._common import Outputs, variables_of
from logitsmith.integrations.masking.masker import masker_for
from logitsmith.rules.rules import Rules, rules_of
from logitsmith.vocab import gguf
from logitsmith.vocab.table import TokenTable
from logitsmith.vocab.vocabulary import Vocabulary, table_of

__all__ = ["RulesProcessor"]

_Processor = Callable[[NDArray[np.intc], Logits], Logits]

_LOG = logging.getLogger("logitsmith")
_MAY_ABORT = (
    "If the bans leave the grammar or schema no token, llama.cpp aborts this process. Ban nothing "
    "that it spells out, or use logitsmith's Model, which goes back instead."
)
_VOCABULARIES: WeakKeyDictionary[Any, TokenTable] = WeakKeyDictionary()


class RulesProcessor:
    """Both a processor and a list of just itself. Pass it as it is, not inside another list."""

    def __init__(self, rules: Rules, llama: Any) -> None:
        """`llama` is the `Llama` that will generate, or its `Vocabulary`."""
        self._masker = masker_for(rules_of(rules), _vocabulary_of(llama))
        self._outputs = Outputs()
        self._may_warn = self._masker.controls.has_bans

    def __call__(self, input_ids: NDArray[np.intc], scores: Logits) -> Logits:
        logits = np.array(scores, np.float32)
        try:
            self._masker.apply(logits, self._output(np.asarray(input_ids)))
        except BaseException:  # ctypes would swallow it, and the reply would go on without rules
            _LOG.exception("The rules could not be applied, so the reply ends here")
            logits.fill(-np.inf)
            logits[self._masker.ends] = 0
        return logits

    def __iter__(self) -> Iterator[_Processor]:
        yield self

    def extend(self, others: Iterable[_Processor]) -> list[_Processor]:
        """With `logit_bias`, a Llama goes on with what this returns; a real list gives None."""
        return [*others, self]

    def _output(self, ids: NDArray[np.intc]) -> list[int]:
        if not (call := variables_of("llama_cpp.llama", "generate")):  # the user's own loop
            return self._outputs.of(ids[None], None)[0]
        if self._may_warn and call.get("grammar") is not None:
            self._may_warn = False
            _LOG.warning(_MAY_ABORT)
        verified = ids[: call.get("sample_idx", len(ids)) + 1]  # a draft model's guesses follow
        return self._outputs.of(verified[None], getattr(call["self"], "_sampler", None))[0]


def _vocabulary_of(llama: Any) -> TokenTable:
    if isinstance(llama, Vocabulary):
        return table_of(llama)
    if not hasattr(llama, "model_path"):
        raise RequestError(f"Pass the Llama that will generate, not {quote(llama)}.")
    if llama not in _VOCABULARIES:
        _VOCABULARIES[llama] = gguf.load(Path(llama.model_path))
    return _VOCABULARIES[llama]

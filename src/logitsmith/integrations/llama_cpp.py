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
from logitsmith.integrations import _frames
from logitsmith.integrations._outputs import Outputs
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
    """Both a processor and a list of just itself. Pass it as it is, not inside another list.

    Args:
        rules: Any that masking can enforce, as `docs/interfaces/engines.md` lists them.
        llama: The `Llama` that will generate, or its `Vocabulary`.

    >>> processor = RulesProcessor(Rules().ban(words=["Paris"]), model.vocabulary)
    >>> float(processor(np.array([504]), np.zeros(49152))[7042])  # " Paris"
    -inf
    """

    def __init__(self, rules: Rules, llama: Any) -> None:
        self._masker = masker_for(rules_of(rules), _vocabulary_of(llama))
        self._outputs = Outputs()
        self._may_warn = self._masker.has_bans

    def begin(self) -> None:
        """Says that the next call's ids are all prompt.

        Call it before each generation in a loop of your own. The host's own methods need no call.

        >>> processor = RulesProcessor(Rules().ban(words=["Paris"]), model.vocabulary)
        >>> processor.begin()
        """
        self._outputs.begin()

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
        """Under `logit_bias`, a Llama calls this and uses the result. A real list gives None."""
        return [*others, self]

    def _output(self, ids: NDArray[np.intc]) -> list[int]:
        """Returns the reply so far, without the prompt and without a draft model's guesses."""
        generation = _frames.in_llama_cpp()
        if self._may_warn and generation.has_grammar:
            self._may_warn = False
            _LOG.warning(_MAY_ABORT)
        if generation.last_verified is not None:
            ids = ids[: generation.last_verified + 1]
        (output,) = self._outputs.of(ids[np.newaxis], generation.marker)
        return output


def _vocabulary_of(llama: Any) -> TokenTable:
    if isinstance(llama, Vocabulary):
        return table_of(llama)
    if not hasattr(llama, "model_path"):
        raise RequestError(f"Pass the Llama that will generate, not {quote(llama)}.")
    if llama not in _VOCABULARIES:
        _VOCABULARIES[llama] = gguf.load(Path(llama.model_path))
    return _VOCABULARIES[llama]

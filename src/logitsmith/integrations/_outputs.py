"""What the processors share: their arguments, and telling a reply from its prompt."""

import inspect
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary, finalize

import numpy as np
from numpy.typing import NDArray

from logitsmith.errors import ModelError
from logitsmith.vocab import huggingface
from logitsmith.vocab.table import TokenTable
from logitsmith.vocab.vocabulary import Vocabulary, table_of

VLLM_FIELD = "logitsmith_rules"

_VOCABULARIES: WeakKeyDictionary[Any, tuple[object, TokenTable]] = WeakKeyDictionary()


class Outputs:
    """A host passes prompt and output as one, and never says that a new generation has begun."""

    def __init__(self) -> None:
        self._generations: dict[int, _Generation] = {}

    def __reduce__(self) -> tuple[type["Outputs"], tuple[()]]:
        return Outputs, ()

    def of(self, rows: NDArray[Any], marker: object) -> list[list[int]]:
        """`marker` is an object that the host makes anew for each generation, if it has one."""
        if id(marker) not in self._generations:
            self._generations[id(marker)] = _Generation()
            if marker is not None:
                finalize(marker, self._generations.pop, id(marker))
        return self._generations[id(marker)].outputs(rows)


class _Generation:
    def __init__(self) -> None:
        self._prompt_length = 0
        self._last: NDArray[Any] | None = None

    def outputs(self, rows: NDArray[Any]) -> list[list[int]]:
        if not self._goes_on(rows):
            self._prompt_length = rows.shape[1]
        self._last = rows.copy()
        outputs: list[list[int]] = rows[:, self._prompt_length :].tolist()
        return outputs

    def _goes_on(self, rows: NDArray[Any]) -> bool:
        """Each row is one token more than the start of a last one: beams swap, drafts go back."""
        last, length = self._last, rows.shape[1] - 1
        if last is None or not self._prompt_length <= length <= last.shape[1]:
            return False
        if np.array_equal(rows[:, :length], last[:, :length]):
            return True
        seen = {row[:length].tobytes() for row in last}
        return len(rows) == len(last) and all(row[:length].tobytes() in seen for row in rows)


def callers(package: str) -> Iterator[FrameType]:
    """The stack's frames in a host's modules, innermost first: for what it does not pass on."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith(package):
            yield frame


def variables_of(package: str, function: str) -> Mapping[str, Any]:
    """Those of the outermost call of a host's function, if the stack has one."""
    frames = [frame for frame in callers(package) if frame.f_code.co_name == function]
    return frames[-1].f_locals if frames else {}


def vocabulary_of(tokenizer: Any, end_ids: list[int] | None = None) -> TokenTable:
    """For one of transformers' tokenizers, or a multimodal processor that holds one."""
    if isinstance(tokenizer, Vocabulary):
        return table_of(tokenizer)
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelError(
            f"A {type(tokenizer).__name__} is not a fast tokenizer. Pass one from AutoTokenizer, "
            "or Vocabulary.load(name)."
        )
    config = {**tokenizer.special_tokens_map, "chat_template": tokenizer.chat_template}
    stamp = len(tokenizer), tokenizer.eos_token, end_ids  # users add tokens after loading
    if _VOCABULARIES.get(tokenizer, (None,))[0] != stamp:
        spec = tokenizer.backend_tokenizer.to_str()
        _VOCABULARIES[tokenizer] = stamp, huggingface.from_spec(spec, config, end_ids or ())
    return _VOCABULARIES[tokenizer][1]

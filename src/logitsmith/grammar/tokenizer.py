"""A vocabulary as llguidance wants it."""

from typing import TYPE_CHECKING

from logitsmith.errors import RequestError, needs_extra
from logitsmith.vocab.table import TokenTable, per_vocabulary

if TYPE_CHECKING:
    from llguidance import LLTokenizer


def tokenizer_for(vocabulary: TokenTable, as_text: frozenset[int] = frozenset()) -> "LLTokenizer":
    """Returns llguidance's tokenizer for a vocabulary. It is built once.

    The control tokens in `as_text` count as their names, so that a grammar can ask for them.
    """
    return _tokenizer(vocabulary, as_text)


@per_vocabulary
def _tokenizer(vocabulary: TokenTable, as_text: frozenset[int]) -> "LLTokenizer":
    with needs_extra("server", "Structured output"):
        from llguidance import LLTokenizer, TokenizerWrapper
    end_ids = sorted(vocabulary.end_ids - as_text)
    if not end_ids:
        raise RequestError("this model declares no end token, so it cannot finish a value.")
    wrapper = TokenizerWrapper(_WrappedVocabulary(vocabulary, as_text, end_ids[0]))
    return LLTokenizer(wrapper, eos_token=end_ids)


class _WrappedVocabulary:
    """A vocabulary with the attributes that llguidance's `TokenizerWrapper` reads."""

    def __init__(self, vocabulary: TokenTable, as_text: frozenset[int], end: int) -> None:
        self.tokens = [piece or b"<unused>" for piece in vocabulary.pieces]
        special = set(range(len(vocabulary))) - set(vocabulary.ordinary_ids) - as_text
        self.special_token_ids = sorted(special)
        self.eos_token_id = end
        self.bos_token_id = None
        self._vocabulary = vocabulary

    def __call__(self, text: str) -> list[int]:
        return self._vocabulary.encode(text)

"""A vocabulary as llguidance wants it."""

from typing import TYPE_CHECKING

from logitsmith.errors import RequestError, needs_extra
from logitsmith.vocab.table import TokenTable, per_vocabulary

if TYPE_CHECKING:
    from llguidance import LLTokenizer


def tokenizer_for(vocabulary: TokenTable, as_text: frozenset[int] = frozenset()) -> "LLTokenizer":
    """The control tokens in `as_text` count as their names, so that a grammar can ask for them."""
    return _tokenizer(vocabulary, as_text)


@per_vocabulary
def _tokenizer(vocabulary: TokenTable, as_text: frozenset[int]) -> "LLTokenizer":
    with needs_extra("server", "Structured output"):
        from llguidance import LLTokenizer, TokenizerWrapper
    if not (ends := sorted(vocabulary.end_ids - as_text)):
        raise RequestError("this model declares no end token, so it cannot finish a value.")
    return LLTokenizer(TokenizerWrapper(_Table(vocabulary, as_text, ends[0])), eos_token=ends)


class _Table:
    """The shape that `TokenizerWrapper` reads."""

    def __init__(self, vocabulary: TokenTable, as_text: frozenset[int], end: int) -> None:
        self.tokens = [piece or b"<unused>" for piece in vocabulary.pieces]
        special = set(range(len(vocabulary))) - set(vocabulary.ordinary_ids) - as_text
        self.special_token_ids = sorted(special)
        self.eos_token_id, self.bos_token_id = end, None
        self._vocabulary = vocabulary

    def __call__(self, text: str) -> list[int]:
        return self._vocabulary.encode(text)

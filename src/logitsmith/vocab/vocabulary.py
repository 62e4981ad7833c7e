"""`Vocabulary`: the public face of this layer."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from logitsmith.errors import RequestError, quote
from logitsmith.hub import Source
from logitsmith.vocab.table import Token, TokenTable, check_text, is_id

if TYPE_CHECKING:
    from tiktoken import Encoding


class Vocabulary:
    """Every token's exact bytes. Get one from `Vocabulary.load` or `Model.vocabulary`."""

    __slots__ = ("_table",)

    def __init__(self, table: TokenTable) -> None:
        if not isinstance(table, TokenTable):
            raise RequestError("Open a vocabulary with Vocabulary.load(name).")
        self._table = table

    @staticmethod
    def load(source: "Source | Encoding") -> "Vocabulary":
        """From a hub name, folder, tokenizer.json, GGUF, tiktoken encoding or OpenAI model."""
        from logitsmith.vocab.loading import load

        return Vocabulary(load(source))

    @property
    def end_ids(self) -> frozenset[int]:
        """Every token that ends a reply."""
        return self._table.end_ids

    def encode(self, text: str) -> list[int]:
        """Ordinary tokens whose bytes join to exactly `text`: no BOS and no dummy prefix."""
        if not isinstance(text, str):
            raise RequestError(f"encode takes a string, not {quote(text)}.")
        return self._table.encode(check_text(text))

    def decode(self, ids: Iterable[int]) -> str:
        given = list(ids) if isinstance(ids, Iterable) else None
        if given is None or not all(map(is_id, given)):
            raise RequestError(f"decode takes a list of token ids, not {quote(ids)}.")
        return self._table.decode(given)

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, token: int) -> Token:
        if not is_id(token):
            raise RequestError(f"A token is found by its id, not {quote(token)}. Try encode.")
        self._table.check_ids([token])
        return self._table[int(token)]

    def __iter__(self) -> Iterator[Token]:
        return map(self._table.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} tokens>"


def table_of(vocabulary: Vocabulary) -> TokenTable:
    if not isinstance(vocabulary, Vocabulary):
        raise RequestError(f"Give the vocabulary as Vocabulary.load(...), not {quote(vocabulary)}.")
    return vocabulary._table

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
        """Loads a vocabulary without any weights.

        Args:
            source: A hub name, a folder, a tokenizer.json, a GGUF, a tiktoken `Encoding` or its
                name, or the name of an OpenAI model.

        Raises:
            ModelError: It cannot be found or read.

        >>> Vocabulary.load("openai-community/gpt2")[6342]
        Token(id=6342, bytes=b' Paris', text=' Paris')
        """
        from logitsmith.vocab.loading import load

        return Vocabulary(load(source))

    @property
    def end_ids(self) -> frozenset[int]:
        """Every token that ends a reply.

        >>> [model.vocabulary[token].text for token in model.vocabulary.end_ids]
        ['<|im_end|>']
        """
        return self._table.end_ids

    def encode(self, text: str) -> list[int]:
        """Returns ordinary tokens whose bytes join to exactly the text.

        Args:
            text: Any text. No start token or space is added, and control tokens' names stay text.

        >>> model.vocabulary.encode(" Paris")
        [7042]
        """
        if not isinstance(text, str):
            raise RequestError(f"encode takes a string, not {quote(text)}.")
        return self._table.encode(check_text(text))

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of some tokens, with U+FFFD for bytes that are no whole character.

        Args:
            ids: The tokens.

        >>> model.vocabulary.decode([7042, 30])
        ' Paris.'
        """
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
    """Returns what is behind the public face, for the other layers."""
    if not isinstance(vocabulary, Vocabulary):
        raise RequestError(f"Give the vocabulary as Vocabulary.load(...), not {quote(vocabulary)}.")
    return vocabulary._table

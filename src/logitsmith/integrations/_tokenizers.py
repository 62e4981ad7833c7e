"""The vocabulary of a tokenizer object that a host has loaded."""

from typing import Any
from weakref import WeakKeyDictionary

from logitsmith.errors import ModelError
from logitsmith.vocab import huggingface
from logitsmith.vocab.table import TokenTable
from logitsmith.vocab.vocabulary import Vocabulary, table_of

_VOCABULARIES: WeakKeyDictionary[Any, tuple[object, TokenTable]] = WeakKeyDictionary()


def vocabulary_of(tokenizer: Any, end_ids: list[int] | None = None) -> TokenTable:
    """Returns the table for one of transformers' tokenizers, or a processor that holds one."""
    if isinstance(tokenizer, Vocabulary):
        return table_of(tokenizer)
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelError(
            f"A {type(tokenizer).__name__} is not a fast tokenizer. Pass one from AutoTokenizer, "
            "or Vocabulary.load(name)."
        )
    config = {**tokenizer.special_tokens_map, "chat_template": tokenizer.chat_template}
    # Users add tokens after loading, so a cached table counts only while these are unchanged.
    stamp = (len(tokenizer), tokenizer.eos_token, end_ids)
    if tokenizer in _VOCABULARIES:
        cached_stamp, table = _VOCABULARIES[tokenizer]
        if cached_stamp == stamp:
            return table
    table = huggingface.from_spec(tokenizer.backend_tokenizer.to_str(), config, end_ids or ())
    _VOCABULARIES[tokenizer] = (stamp, table)
    return table

"""OpenAI's vocabularies, through tiktoken."""

import tiktoken

from logitsmith.errors import ModelError
from logitsmith.vocab.spelling import usual_end_names
from logitsmith.vocab.table import TokenTable


class _TiktokenEncoder:
    """tiktoken, as an `Encoder`."""

    def __init__(self, encoding: tiktoken.Encoding) -> None:
        self._encoding = encoding

    def encode(self, text: str, special: bool) -> list[int]:
        if special:
            return self._encoding.encode(text, allowed_special="all")
        return self._encoding.encode_ordinary(text)

    def start_ids(self) -> list[int]:
        return []


def encoding_name(name: str) -> str | None:
    """Returns the encoding that `name` is, or that the OpenAI model `name` uses, or None."""
    if name in tiktoken.list_encoding_names():
        return name
    try:
        return tiktoken.encoding_name_for_model(name)
    except KeyError:
        return None


def load(name: str) -> TokenTable:
    try:
        encoding = tiktoken.get_encoding(name)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"tiktoken cannot download the {name} encoding ({type(error).__name__}). Check the "
            "network, or point TIKTOKEN_CACHE_DIR at a copy."
        ) from error
    return from_encoding(encoding)


def from_encoding(encoding: tiktoken.Encoding) -> TokenTable:
    def piece(token: int) -> bytes:
        try:
            return encoding.decode_single_token_bytes(token)
        except KeyError:  # the ids have gaps
            return b""

    control = {name: encoding.encode_single_token(name) for name in encoding.special_tokens_set}
    return TokenTable(
        pieces=tuple(map(piece, range(encoding.n_vocab))),
        encoder=_TiktokenEncoder(encoding),
        control_ids=frozenset(control.values()),
        end_ids=frozenset(control[name] for name in usual_end_names(control)),
    )

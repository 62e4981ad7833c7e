"""Keeps a client's text from becoming one of the model's special tokens."""

import re
import secrets
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from logitsmith.decoding.logits.markers import TAG
from logitsmith.vocab.table import TokenTable, check_text


class Veil:
    """Breaks such a token's name with a nonce while the template runs, and then encodes it."""

    def __init__(self, vocabulary: TokenTable) -> None:
        self._vocabulary, self._is_used = vocabulary, False
        self._nonce, self._cut = secrets.token_hex(8), secrets.token_hex(8)

    def hide(self, value: Any, *, tags: bool = False) -> Any:
        """Returns JSON data with the names of control tokens broken.

        With `tags`, also those of ordinary tokens that look like markers, such as `</tool_call>`.
        """
        if isinstance(value, Mapping):
            return {self.hide(k, tags=tags): self.hide(v, tags=tags) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self.hide(item, tags=tags) for item in value]
        if not isinstance(value, str):
            return value
        text, names = check_text(value), self._vocabulary.control_names
        while names.search(text):
            text = names.sub(lambda name: name[0][0] + self._nonce + name[0][1:], text)
        text = TAG.sub(self._cut_if_token, text) if tags else text
        self._is_used |= text != value
        return text

    def reveal(self, rendered: str) -> str:
        """Returns a prompt's text with the client's own text whole again."""
        return rendered.replace(self._nonce, "").replace(self._cut, "")

    def encode(self, rendered: str) -> list[int]:
        """Returns a prompt's tokens. Only the names that the template wrote are control tokens."""
        vocabulary, ids = self._vocabulary, list[int]()
        if not self._is_used:
            return vocabulary.encoder.encode(rendered, special=True)
        texts_and_names = re.split(f"({vocabulary.control_names.pattern})", rendered)
        for position, part in enumerate(texts_and_names):
            if position % 2:
                ids += sorted(vocabulary.control_ids_in(part))[:1]
            elif part:
                first, *rest = part.replace(self._nonce, "").split(self._cut)
                ids += self._encode_text(first, after_control=position > 0)
                ids += [token for text in rest for token in vocabulary.encode(text)]
        return ids

    def _cut_if_token(self, tag: re.Match[str]) -> str:
        is_token = self._vocabulary.ids_of(tag[0].encode())
        return tag[0][0] + self._cut + tag[0][1:] if is_token else tag[0]

    def _encode_text(self, text: str, *, after_control: bool) -> list[int]:
        vocabulary = self._vocabulary
        if not after_control or self._prefixes_after_control:
            ids = vocabulary.encoder.encode(text, special=False)
            if vocabulary.control_ids.isdisjoint(ids):
                return ids
        return vocabulary.encode(text)

    @cached_property
    def _prefixes_after_control(self) -> bool:
        return prefixes_after_control(self._vocabulary)


def prefixes_after_control(vocabulary: TokenTable) -> bool:
    """SentencePiece tokenizers differ in whether they add a space after a control token."""
    name = vocabulary[max(vocabulary.control_ids)].text
    return vocabulary.join(vocabulary.encoder.encode(f"{name}a", special=True)).endswith(b" a")

"""Keeps a client's text from becoming one of the model's special tokens."""

import re
import secrets
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from logitsmith.formats.markers import TAG
from logitsmith.vocab.table import TokenTable, check_text


class TokenEscaper:
    """Escapes the names of special tokens in one request's texts, and encodes its prompt.

    A name is escaped by putting a random text after its first character. The template then copies
    it like any text, and `encode` can tell it from the names that the template itself wrote.
    """

    def __init__(self, vocabulary: TokenTable) -> None:
        self._vocabulary = vocabulary
        self._has_escaped = False
        self._name_escape = secrets.token_hex(8)  # in the name of a control token
        self._tag_escape = secrets.token_hex(8)  # in a tag, whose halves are then encoded apart

    def escape(self, value: Any, *, tags: bool = False) -> Any:
        """Returns JSON data with the names of control tokens escaped.

        With `tags`, also those of ordinary tokens that look like markers, such as `</tool_call>`.
        """
        if isinstance(value, Mapping):
            return {
                self.escape(key, tags=tags): self.escape(item, tags=tags)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.escape(item, tags=tags) for item in value]
        if not isinstance(value, str):
            return value
        text = check_text(value)
        names = self._vocabulary.control_names
        while names.search(text):
            text = names.sub(lambda name: name[0][0] + self._name_escape + name[0][1:], text)
        if tags:
            text = TAG.sub(self._escape_if_token, text)
        self._has_escaped |= text != value
        return text

    def unescape(self, rendered: str) -> str:
        """Returns a prompt's text with the client's own text whole again."""
        return rendered.replace(self._name_escape, "").replace(self._tag_escape, "")

    def encode(self, rendered: str) -> list[int]:
        """Returns a prompt's tokens. Only the names that the template wrote are control tokens."""
        vocabulary = self._vocabulary
        if not self._has_escaped:
            return vocabulary.encoder.encode(rendered, special=True)
        ids: list[int] = []
        texts_and_names = re.split(f"({vocabulary.control_names.pattern})", rendered)
        for position, part in enumerate(texts_and_names):
            if position % 2:  # a name
                ids += sorted(vocabulary.control_ids_in(part))[:1]
            elif part:
                first, *rest = part.replace(self._name_escape, "").split(self._tag_escape)
                ids += self._encode_text(first, after_control=position > 0)
                ids += [token for text in rest for token in vocabulary.encode(text)]
        return ids

    def _escape_if_token(self, tag: re.Match[str]) -> str:
        is_token = self._vocabulary.ids_of(tag[0].encode())
        return tag[0][0] + self._tag_escape + tag[0][1:] if is_token else tag[0]

    def _encode_text(self, text: str, *, after_control: bool) -> list[int]:
        """Encodes a text as the tokenizer would in that place, but with no control token."""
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

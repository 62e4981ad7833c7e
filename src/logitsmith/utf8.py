"""Tokens as UTF-8: many begin or end in the middle of a character."""

import codecs
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Mask
from logitsmith.matching.characters import CODE_POINTS, code_points
from logitsmith.vocab.table import TokenTable

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_FIRST_CODE_POINT = {2: 0x80, 3: 0x800, 4: 0x10000}


class Fragment(NamedTuple):
    """A token that is not whole characters."""

    id: int
    head: bytes  # continues a character that an earlier token began
    body: str
    tail: bytes  # begins a character that a later token must finish


class Layout:
    """A vocabulary's characters, as flat arrays."""

    def __init__(self, vocabulary: TokenTable) -> None:
        self.bodies = [""] * len(vocabulary)  # each token's whole characters
        self.fragments: list[Fragment] = []
        self.malformed: list[int] = []
        for token, piece in enumerate(vocabulary.pieces):
            try:
                self.bodies[token] = piece.decode()
            except UnicodeDecodeError:
                self._add_fragment(token, piece)
        for token in vocabulary.end_ids:
            self.bodies[token] = ""  # never part of the text

    def holding(self, chosen: Mask) -> Mask:
        """The tokens that hold a whole character from the `chosen` code points."""
        codes, owners = self._flat
        tokens = np.zeros(len(self.bodies), np.bool_)
        tokens[owners[chosen[codes]]] = True
        return tokens

    @cached_property
    def _flat(self) -> tuple[Ids, Ids]:
        lengths = np.fromiter(map(len, self.bodies), np.intp, len(self.bodies))
        codes = code_points("".join(self.bodies)).astype(np.intp)
        return codes, np.repeat(np.arange(len(lengths)), lengths)

    def _add_fragment(self, token: int, piece: bytes) -> None:
        rest = piece.lstrip(_CONTINUATION_BYTES)
        try:
            body, tail = split(rest)
        except UnicodeDecodeError:
            self.malformed.append(token)
        else:
            self.bodies[token] = body
            self.fragments.append(Fragment(token, piece[: len(piece) - len(rest)], body, tail))


def layout_of(vocabulary: TokenTable) -> Layout:
    return vocabulary.cache.get(Layout, lambda: Layout(vocabulary), lambda _: 180 * len(vocabulary))


def split(data: bytes, errors: str = "strict") -> tuple[str, bytes]:
    """The whole characters, and the bytes of an unfinished last one."""
    text, used = codecs.utf_8_decode(data, errors, False)
    return text, data[used:]


def missing(prefix: bytes) -> int:
    """How many more bytes the character that begins with `prefix` needs."""
    return _length(prefix[0]) - len(prefix)


def completions(prefix: bytes) -> slice:
    """The code points whose encoding begins with `prefix`."""
    if prefix[0] < 0x80:
        return slice(prefix[0], prefix[0] + 1)
    length = _length(prefix[0])
    value = prefix[0] & (0x7F >> length)
    for byte in prefix[1:]:
        value = value << 6 | byte & 0x3F
    free = 6 * (length - len(prefix))
    return slice(max(value << free, _FIRST_CODE_POINT[length]), min(value + 1 << free, CODE_POINTS))


def is_encodable(span: slice) -> bool:
    return bool(span.start < span.stop and not (span.start >= 0xD800 and span.stop <= 0xE000))


def _length(lead: int) -> int:
    return 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4

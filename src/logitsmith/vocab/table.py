"""The table from token ids to bytes."""

import re
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

import numpy as np

from logitsmith.arrays import Ids, Mask
from logitsmith.cache import Cache
from logitsmith.errors import RequestError, quote

P = ParamSpec("P")
T = TypeVar("T")

CACHE_BYTES = 128 << 20
_SURROGATE = re.compile("[\ud800-\udfff]")


class Token(NamedTuple):
    """A vocabulary entry.

    Attributes:
        id: Its index in the vocabulary.
        bytes: Exactly what it adds to a text.
        text: The bytes decoded, with U+FFFD for those that are only part of a character.
    """

    id: int
    bytes: bytes
    text: str


class Encoder(Protocol):
    """The model's own tokenizer."""

    def encode(self, text: str, special: bool) -> list[int]:
        """Returns a text's ids, without BOS. A control token's name is text unless `special`."""

    def start_ids(self) -> list[int]:
        """Returns what the tokenizer puts before a prompt: usually BOS or nothing."""


@dataclass(frozen=True, eq=False, repr=False)
class TokenTable:
    """A vocabulary as the other layers use it.

    `cache` holds what requests compile for it, within a bound. Tables that depend on the
    vocabulary alone are kept apart by `per_vocabulary`, where no request can evict them.
    """

    pieces: tuple[bytes, ...]  # empty for an id that has no token
    encoder: Encoder
    control_ids: frozenset[int]
    end_ids: frozenset[int]
    chat_template: str | None = None
    template_tokens: Mapping[str, str] = field(default_factory=dict)  # bos_token and the like
    suppressed_ids: frozenset[int] = frozenset()  # its makers say never to generate these
    cache: Cache = field(default_factory=lambda: Cache(CACHE_BYTES), init=False)
    _tables: Cache = field(default_factory=lambda: Cache(sys.maxsize), init=False)

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, token: int) -> Token:
        piece = self.pieces[token]
        return Token(token, piece, piece.decode(errors="replace"))

    def encode(self, text: str) -> list[int]:
        """Returns ordinary tokens whose bytes join to exactly `text`: no BOS or dummy prefix."""
        target = text.encode()
        for lead in ("", "\n"):  # a dummy prefix attaches to the newline, which is then dropped
            ids = self.encoder.encode(lead + text, special=False)
            ids = self._last_covering(ids, len(target))
            if self.join(ids) == target and self.control_ids.isdisjoint(ids):
                return ids
        return self._longest_first(target)  # the tokenizer normalises this text

    def decode(self, ids: Sequence[int]) -> str:
        self.check_ids(ids)
        return self.join(ids).decode(errors="replace")

    def join(self, ids: Iterable[int]) -> bytes:
        return b"".join(map(self.pieces.__getitem__, ids))

    def ids_of(self, piece: bytes) -> tuple[int, ...]:
        """Returns every id with these bytes: SentencePiece has both `a` and `<0x61>`."""
        return self._ids_by_piece.get(piece, ())

    def control_ids_in(self, text: str) -> frozenset[int]:
        """Returns the control tokens that a text names."""
        named: set[int] = set()
        for name in self.control_names.findall(text):
            named.update(self.ids_of(name.encode()))
        return self.control_ids & named

    def starting_with(self, prefix: bytes) -> Ids:
        """Returns the ordinary tokens whose bytes begin with a prefix."""
        ids = self._by_bytes
        start = bisect_left(ids, prefix, key=self.pieces.__getitem__)
        end = bisect_left(ids, prefix + b"\xff", key=self.pieces.__getitem__)
        return ids[start:end]

    def check_ids(self, ids: Iterable[int]) -> None:
        """Refuses an id that is outside the vocabulary."""
        size = len(self)
        for token in ids:
            if not 0 <= token < size:
                raise RequestError(
                    f"token id {quote(token)} is outside this vocabulary (0 to {size - 1}). Ids "
                    "belong to one tokenizer: give the text instead, or look the id up with "
                    "/tokenize.",
                    code="token_out_of_range",
                )

    @cached_property
    def ends(self) -> Ids:
        """`end_ids` as a sorted array."""
        return np.array(sorted(self.end_ids), np.intp)

    @cached_property
    def ordinary_ids(self) -> list[int]:
        reserved = self.control_ids | self.end_ids
        return [token for token, piece in enumerate(self.pieces) if piece and token not in reserved]

    @cached_property
    def ordinary_or_end(self) -> Mask:
        mask = np.zeros(len(self), np.bool_)
        mask[[*self.ordinary_ids, *self.end_ids]] = True
        return mask

    @cached_property
    def longest_piece(self) -> int:
        return max(map(len, self.pieces))

    @cached_property
    def control_names(self) -> re.Pattern[str]:
        """Finds the names of control tokens in a text."""
        names = {self[token].text for token in self.control_ids} - {""}
        longest_first = sorted(names, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    @cached_property
    def _by_bytes(self) -> Ids:
        return np.array(sorted(self.ordinary_ids, key=self.pieces.__getitem__), np.intp)

    @cached_property
    def _ids_by_piece(self) -> dict[bytes, tuple[int, ...]]:
        table: dict[bytes, tuple[int, ...]] = {}
        for token, piece in enumerate(self.pieces):
            if piece:
                table[piece] = (*table.get(piece, ()), token)
        return table

    def _last_covering(self, ids: list[int], size: int) -> list[int]:
        """Returns the fewest of the last tokens that have `size` bytes together."""
        start = len(ids)
        while start and size > 0:
            start -= 1
            size -= len(self.pieces[ids[start]])
        return ids[start:]

    def _longest_first(self, target: bytes) -> list[int]:
        """Spells some bytes without the tokenizer, with the longest token that fits each time."""
        ids: list[int] = []
        start = 0
        while start < len(target):
            token = self._longest_at(target, start)
            if token is None:
                raise RequestError(
                    f"this vocabulary has no token for byte 0x{target[start]:02X}, so it cannot "
                    f"spell {quote(target.decode())}. Remove that character.",
                    code="unspellable",
                )
            ids.append(token)
            start += len(self.pieces[token])
        return ids

    def _longest_at(self, target: bytes, start: int) -> int | None:
        for end in range(min(len(target), start + self.longest_piece), start, -1):
            for token in self.ids_of(target[start:end]):
                if token not in self.control_ids:
                    return token
        return None


def per_vocabulary(
    build: Callable[Concatenate[TokenTable, P], T],
) -> Callable[Concatenate[TokenTable, P], T]:
    """Makes a function run once for each vocabulary. Its other arguments must take few values."""

    def cached(table: TokenTable, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (build, args, *kwargs.items())
        return table._tables.get(key, lambda: build(table, *args, **kwargs), weigh=lambda _: 0)

    return cached


def is_id(token: object) -> bool:
    """Whether a value is a whole number, also one of numpy's, and not a bool."""
    return type(token) is int or (isinstance(token, Integral) and not isinstance(token, bool))


def check_text(text: str) -> str:
    """Returns the text, or refuses it if it cannot be written in UTF-8."""
    if not text.isascii() and (half := _SURROGATE.search(text)):
        raise RequestError(f"{quote(half[0])} is half of a surrogate pair, not a character.")
    return text

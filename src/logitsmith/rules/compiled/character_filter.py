"""Which tokens the rules on characters leave, also in the middle of a character."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Logits, Mask
from logitsmith.cache import Cache
from logitsmith.checking.finders.character_bias import Runs
from logitsmith.checking.finders.character_rules import CharacterRules
from logitsmith.checking.match import BAN, Effect
from logitsmith.text import utf8
from logitsmith.text.characters import assigned
from logitsmith.vocab.fragments import Fragment, characters_of
from logitsmith.vocab.table import TokenTable, per_vocabulary

_CONTINUATIONS_BYTES = 512 << 10


class AllowList(NamedTuple):
    """The code points that may be written, and the tokens that may be whatever they spell."""

    characters: Mask
    tokens: Mask | None = None


class Continuations(NamedTuple):
    """The tokens that may follow an unfinished character."""

    ids: Ids
    bias: Logits  # what each adds to the character's bias by narrowing it down
    banned: frozenset[int]  # those that would make it a banned character


class CharacterFilter:
    """Follows the rules on characters through UTF-8. With no rules, it keeps the text valid.

    Attributes:
        valid: The tokens whose whole characters are allowed, and whose last bytes can begin one
            that is. Bytes at a token's start are judged by `continuations`.
        after_character: The valid tokens that do not begin inside a character.
    """

    def __init__(
        self,
        vocabulary: TokenTable,
        rules: CharacterRules,
        allow_lists: Sequence[AllowList] = (),
        counted: Mapping[int, Sequence[Runs]] | None = None,
        listed: str = "",
    ) -> None:
        """Builds the filter.

        Args:
            vocabulary: The tokens to judge.
            rules: The sum of the rules on characters.
            allow_lists: The `only` rules that name tokens too, which that sum leaves out.
            counted: For a token that is not whole characters, the biases that it has already.
            listed: The characters that `only` rules give one by one.
        """
        tokens = characters_of(vocabulary)
        self._tokens = tokens
        lists = list(allow_lists)
        if rules.allowed is not None:
            lists.append(AllowList(rules.allowed))
        self._lists = [AllowList(allowed & assigned(), exempt) for allowed, exempt in lists]
        self._bias = rules.bias
        self._counted = counted or {}
        self._listed = np.unique(utf8.code_points(listed))
        self.nbytes = 2 * utf8.CODE_POINTS * len(lists) + (rules.bias.nbytes if rules.bias else 0)
        self.valid = np.ones(len(vocabulary), np.bool_)
        self.valid[tokens.malformed] = False
        for allowed, exempt in self._lists:
            spoilt = tokens.holding(~allowed)
            self.valid &= ~spoilt if exempt is None else ~spoilt | exempt
        for fragment in tokens.fragments:
            if fragment.tail and not self._can_become_allowed(fragment.tail, fragment.id):
                self.valid[fragment.id] = False
        self.after_character: Mask = self.valid.copy()
        self.after_character[[f.id for f in tokens.fragments if f.head]] = False
        # Not lru_cache on the method: that cycle would keep an evicted filter's tables alive.
        self._cache = Cache(_CONTINUATIONS_BYTES)

    def continuations(self, pending: bytes) -> Continuations:
        """Returns the tokens that may follow the `pending` bytes of a character."""
        return self._cache.get(pending, lambda: self._find(pending), _weight_of)

    def effect_on_split(self, steps: Iterable[tuple[bytes, int]]) -> Effect | None:
        """Returns what to do with a character that is being written in several tokens.

        A ban or a negative bias on a later token would only force the model into another, junk
        character. So they take effect as a match, and the reply is rewound to the first byte.

        Args:
            steps: Each token after the character's first, with the bytes that were pending.
        """
        shift = 0.0
        for pending, token in steps:
            ids, bias, banned = self.continuations(pending)
            shift += float(bias[ids == token].min(initial=0))
        if token in banned:
            return BAN
        return Effect.keeping(math.exp(shift)) if shift else None

    def add_bias_of_beginnings(self, bias: Logits) -> None:
        """For each token that ends inside a character, adds the bias that its bytes settle."""
        if not self._bias:
            return
        for fragment in self._tokens.fragments:
            if fragment.tail:
                bias[fragment.id] += self._settled(fragment.tail, fragment.id)

    def _find(self, pending: bytes) -> Continuations:
        room = utf8.missing(pending)
        short = (f for f in self._tokens.fragments if 0 < len(f.head) <= room)
        fits = [f for f in short if _fits(pending, room, f) and self.valid[f.id]]
        banned = {f.id for f in fits if not self._can_become_allowed(pending + f.head, f.id)}
        if self._leads_only_to_listed(pending):  # then masking forces a wanted character, not junk
            fits = [f for f in fits if f.id not in banned]
            banned = set()
        biases = [
            self._settled(pending + f.head, f.id) - self._settled(pending, f.id) for f in fits
        ]
        return Continuations(
            np.array([f.id for f in fits], np.intp), np.array(biases, np.float32), frozenset(banned)
        )

    def _settled(self, prefix: bytes, token: int) -> float:
        return self._bias.settled(prefix, self._counted.get(token, ())) if self._bias else 0.0

    def _leads_only_to_listed(self, pending: bytes) -> bool:
        """Whether each allowed character that begins so is one that an `only` rule lists."""
        if not len(self._listed):
            return False
        span = utf8.completions(pending)
        allowed = np.logical_and.reduce([characters[span] for characters, _ in self._lists])
        return bool(np.isin(span.start + np.flatnonzero(allowed), self._listed).all())

    def _can_become_allowed(self, prefix: bytes, token: int) -> bool:
        span = utf8.completions(prefix)
        return utf8.is_encodable(span) and all(
            (exempt is not None and exempt[token]) or allowed[span].any()
            for allowed, exempt in self._lists
        )


@per_vocabulary
def utf8_filter(vocabulary: TokenTable) -> CharacterFilter:
    """Returns the filter for rules that say nothing about characters."""
    return CharacterFilter(vocabulary, CharacterRules())


def _weight_of(continuations: Continuations) -> int:
    return continuations.ids.nbytes + continuations.bias.nbytes + 100 * len(continuations.banned)


def _fits(pending: bytes, room: int, fragment: Fragment) -> bool:
    """Whether the token's first bytes validly continue the pending ones, which lack `room` more."""
    if len(fragment.head) < room and (fragment.body or fragment.tail):
        return False
    return utf8.is_encodable(utf8.completions(pending + fragment.head))

"""Which characters may be written, and how much a bias is against each."""

import math
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Mask
from logitsmith.checking.finders.character_bias import CharacterBias
from logitsmith.checking.finders.windows import WINDOW
from logitsmith.checking.match import BAN, Effect, Entry, Match
from logitsmith.text import utf8


class CharacterRules(NamedTuple):
    """The sum of all rules on characters. A field is None where no rule bears on it.

    Attributes:
        allowed: The code points that bans and allow-lists leave.
        surely_allowed: The same, also under the allow-lists that name tokens beside characters.
            Text alone cannot show that one of those is broken, since a named token may spell it.
        bias: The sum of the biases.
    """

    allowed: Mask | None = None
    surely_allowed: Mask | None = None
    bias: CharacterBias | None = None

    def __bool__(self) -> bool:
        return self.surely_allowed is not None or self.bias is not None

    def banned_in(self, text: str, start: int = 0) -> list[Match]:
        """Returns a match for each character from `start` on that may not be written."""
        if self.allowed is None:
            return []
        positions = []
        for first in range(start, len(text), WINDOW):
            is_banned = ~self.allowed[utf8.code_points(text[first : first + WINDOW])]
            positions += (first + np.flatnonzero(is_banned)).tolist()
        return [Match(at, at + 1, Entry(text[at], "chars"), certain=True) for at in positions]

    def bears_on(self, character: str) -> bool:
        """Whether any rule bans or biases the character."""
        data = character.encode(errors="surrogatepass")
        return bool(self.effect_on(character) or (self.bias and self.bias.settled(data)))

    def effect_on(self, character: str) -> Effect | None:
        """Returns what to do with a character that no logit stood for, such as an escaped one."""
        if self.surely_allowed is not None and not self.surely_allowed[ord(character)]:
            return BAN
        shift = self.bias.settled(character.encode(errors="surrogatepass")) if self.bias else 0
        return Effect.keeping(math.exp(shift)) if shift < 0 else None

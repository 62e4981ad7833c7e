"""Finds the characters that are replaced or end a reply. Unlike banned ones, they can be drawn."""

from collections.abc import Iterable, Sequence

import numpy as np

from logitsmith.arrays import Mask
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.match import Entry, Match, Scan
from logitsmith.text.utf8 import CODE_POINTS


class CharacterIndex(Finder):
    """For each code point, the first entry that selects it."""

    def __init__(self, entries: Sequence[Entry], selections: Iterable[Mask]) -> None:
        """Each entry has its code points in `selections`. A match's entry has its own text."""
        self._entries = entries
        self._owners = np.zeros(CODE_POINTS, np.min_scalar_type(len(entries)))  # from 1; 0 is none
        for number, chosen in enumerate(selections, 1):
            self._owners[chosen & (self._owners == 0)] = number
        self.nbytes = self._owners.nbytes

    def scan(self, text: str, start: int) -> Scan:
        matches = []
        for at, character in enumerate(text[start:], start):
            owner = self._owners.item(ord(character))
            if owner:
                entry = self._entries[owner - 1]._replace(text=character)
                matches.append(Match(at, at + 1, entry, certain=True))
        return Scan(len(text), matches)

"""A detector that is data: a key's pattern with its conditions, as gitleaks' rules have them."""

import math
from collections import Counter
from typing import NamedTuple


class Signature(NamedTuple):
    """`docs/rules/detectors.md` describes the fields."""

    name: str
    pattern: str
    group: int = 0
    entropy: float = 0.0
    keywords: tuple[str, ...] = ()
    stopwords: tuple[str, ...] = ()
    unless_value: tuple[str, ...] = ()
    unless_match: tuple[str, ...] = ()
    unless_line: tuple[str, ...] = ()

    @property
    def exceptions(self) -> tuple[str, ...]:
        """All the patterns that spare a match."""
        return self.unless_value + self.unless_match + self.unless_line


def entropy_of(text: str) -> float:
    """Returns Shannon's, in bits a character.

    >>> entropy_of("abcd"), entropy_of("abab")
    (2.0, 1.0)
    """
    shares = (count / len(text) for count in Counter(text).values())
    return -sum(share * math.log2(share) for share in shares)

"""What a matcher looks for, and what it finds in a text that may still grow."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

MAX_HELD = 256  # characters held back from the client; also the longest regex match looked for


class Effect(NamedTuple):
    """What happens to a match. A ban always removes it; thinning lets it stay at odds of `keep`."""

    kind: Literal["ban", "thin"]
    keep: float = 0.0

    @staticmethod
    def keeping(keep: float) -> "Effect":
        return Effect("thin", keep) if keep else BAN

    @property
    def is_ban(self) -> bool:
        return self.kind == "ban"

    @property
    def shift(self) -> float:
        """The same effect as a bias on a logit."""
        return -math.inf if self.is_ban else math.log(self.keep)


BAN = Effect("ban")


class Entry(NamedTuple):
    """One word, substring, pattern or character of a rule."""

    text: str
    selector: str
    exact: bool = False
    effect: Effect = BAN
    origin: str = "rules"  # the field or file to blame


class Match(NamedTuple):
    """An entry, found at `text[start:end]`."""

    start: int
    end: int
    entry: Entry
    certain: bool  # if not, more text could clear it, as "egory" clears "cat"


class Scan(NamedTuple):
    """The matches in a text so far, and the position from which more text could add others."""

    hold: int
    matches: list[Match]


def merge(scans: Iterable[Scan], length: int) -> Scan:
    """Combines the scans of one text, which has `length` characters."""
    hold, matches = length, []
    for scan in scans:
        hold = min(hold, scan.hold)
        matches += scan.matches
    return Scan(hold, matches)

"""What a matcher finds in a text that may still grow."""

from collections.abc import Iterable
from typing import NamedTuple

MAX_HELD = 256  # characters; also the longest regex match that is looked for


class Entry(NamedTuple):
    """The part of a rule that a match answers to."""

    text: str
    selector: str
    exact: bool = False
    keep: float = 0.0  # the chance that a match stays: 0 for a ban


class Match(NamedTuple):
    start: int
    end: int
    entry: Entry
    certain: bool  # if not, it is a match only should the text end here: "cat" before "egory"


class Scan(NamedTuple):
    hold: int  # no match can begin before this, except the certain ones already in `matches`
    matches: list[Match]


def merge(scans: Iterable[Scan], length: int) -> Scan:
    hold, matches = length, []
    for scan in scans:
        hold = min(hold, scan.hold)
        matches += scan.matches
    return Scan(hold, matches)

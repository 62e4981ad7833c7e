"""Stop strings in a growing text."""

from collections.abc import Iterable
from typing import NamedTuple

from logitsmith.matching.match import Entry
from logitsmith.matching.phrases import Table


class Stop(NamedTuple):
    """The result of a search for stop strings."""

    at: int  # where a stop string begins, or else where one still could
    reached: bool


class Stops:
    """A request's stop strings, which are matched exactly."""

    def __init__(self, stops: Iterable[str]) -> None:
        entries = {stop: Entry(stop, "stop") for stop in stops}
        self._table = Table(entries, words=False, at_edge=False)

    def scan(self, text: str, start: int) -> Stop:
        """Searches from `start`, which is the `at` of the last scan."""
        table, hold = self._table, len(text)
        for at in range(start, len(text)) if table.keys else ():
            if text[at] in table.initials:
                if any(table.prefixes_of(text[at : at + table.longest])):
                    return Stop(at, reached=True)
                if at < hold and table.continues(text[at:]):
                    hold = at
        return Stop(hold, reached=False)

    def at(self, text: str, start: int) -> str | None:
        """Returns the stop string that begins at a place in a text: of several, the shortest."""
        found = (stop for stop in self._table.keys if text.startswith(stop, start))
        return min(found, key=len, default=None)

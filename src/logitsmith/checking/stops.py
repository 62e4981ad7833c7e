"""Stop strings in a growing text."""

from collections.abc import Iterable
from typing import NamedTuple

from logitsmith.checking.finders.phrases import Keys


class Stop(NamedTuple):
    """The result of a search for stop strings."""

    at: int  # where a stop string begins, or else where one still could
    reached: bool


class Stops:
    """A request's stop strings, which are matched exactly."""

    def __init__(self, stops: Iterable[str]) -> None:
        self._keys = Keys(stops)

    def __bool__(self) -> bool:
        return bool(self._keys.keys)

    def may_begin_in(self, text: str) -> bool:
        """Whether a text has the first character of one of them."""
        return not self._keys.initials.isdisjoint(text)

    def scan(self, text: str, start: int) -> Stop:
        """Searches from `start`, which is the `at` of the last scan."""
        stops = self._keys
        hold = len(text)
        if not stops.keys:
            return Stop(hold, reached=False)
        for at in range(start, len(text)):
            if text[at] in stops.initials:
                if stops.has_prefix_of(text[at : at + stops.longest]):
                    return Stop(at, reached=True)
                if at < hold and stops.continues(text[at:]):
                    hold = at
        return Stop(hold, reached=False)

    def at(self, text: str, start: int) -> str | None:
        """Returns the stop string that begins at a place in a text: of several, the shortest."""
        return min(self._keys.prefixes_of(text[start:]), key=len, default=None)

"""The seam for all that looks for spans in a reply: which match, and from where to hold text."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from logitsmith.checking.match import Match, Scan


class Finder(ABC):
    """Looks for matches in a text that may still grow.

    A finder keeps no state between calls. So replies can share it, and a rewind has nothing to
    undo in it.

    Attributes:
        reads_syntax: Whether it sees all of a text in a format such as JSON, or only the strings.
        asks: Whether its matches may have a `question`.
        runs_patterns: Whether it runs patterns that a request gave, whose time is limited.
        is_local: Whether a match depends only on the text near it, and not on all before it.
    """

    reads_syntax = True
    asks = False
    runs_patterns = False
    is_local = True

    @abstractmethod
    def scan(self, text: str, start: int) -> Scan:
        """Returns the matches that begin at `start` or later, and where text must be held from.

        Args:
            text: All of the text so far.
            start: The `hold` of the last scan, or 0. No new match can begin before it.

        Returns:
            A scan whose `hold` is the first place at which more text could complete a match or
            change one. Where there is no such place, it is the text's length.
        """

    def glance(self, text: str, start: int) -> int | None:
        """Returns the `hold` of a scan, if it is quick to see that the scan would find no match.

        That is so for nearly every token of a reply. With None, the text gets scanned.
        """
        return None

    def resume_point(self, hold: int, matches: Sequence[Match]) -> int:
        """Returns from where a finished text can be scanned on, after a scan of its beginning."""
        return hold

    def for_one_text(self) -> "Finder":
        """Returns the finder for one growing text. Only that may remember what it has seen.

        It is told of no rewind, so it must notice by itself where the text has changed.
        """
        return self

    def unfinished(self, text: str, start: int) -> Iterable[Match]:
        """Returns the beginnings of matches that the text ends with, from `start` on.

        They are asked for when a reply is cut, to drop a beginning that gives its match away, and
        to keep such a beginning out of what a client sees of the model's alternatives. A finder
        that reports none lets those stay. It still never lets a whole match through.
        """
        return ()

"""The seam for formats: what a text says once it is decoded, and which of it no rule judges."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from logitsmith.checking.match import Match


class Decoded(NamedTuple):
    """A stretch of a text, such as a JSON string, as it reads once it is decoded.

    Attributes:
        text: Its decoded characters.
        starts: Where each of those was written, and then where the last one ends.
        escaped: The indexes of those that were written as escapes.
        is_open: Whether more of it may come.
        is_free: Whether it is free text, and neither a key nor a value of a set form.
    """

    text: str
    starts: Sequence[int]
    escaped: Sequence[int]
    is_open: bool
    is_free: bool


class Quoting(NamedTuple):
    """The quoted stretch round a place: where its text begins, and how more is written into it."""

    start: int
    encode: Callable[[str], str]


class View(Protocol):
    """Reads one section of one reply as it grows. Places count from the section's start."""

    @property
    def cursor(self) -> Any:
        """Where it stands. It is a value, so a rewind only has to return to an earlier one."""

    def read(self, text: str) -> list[Match]:
        """Reads what is new in the text, and returns what the format itself refuses there."""

    def rollback(self, cursor: Any) -> None:
        """Returns to an earlier cursor."""

    def hold(self) -> int:
        """Returns where the text begins that could still turn out to be judged, or refused."""

    def undecided(self) -> int:
        """Returns where the text begins of which it is not yet known whether rules judge it."""

    def spares(self, match: Match) -> bool:
        """Whether a match lies where no rule judges it."""

    def decoded(self, start: int, end: int) -> Iterator[Decoded]:
        """Yields the stretches that reach into a span, each cut off at the span's end."""

    def quoting_at(self, place: int) -> Quoting | None:
        """Returns the quoted stretch that has a character, if one does."""

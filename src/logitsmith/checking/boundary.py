"""What the checker knows between two pieces of a text, and what it says of each piece."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from logitsmith.checking.match import Match
from logitsmith.checking.questions import Question
from logitsmith.formats.sections import Place, State


class Boundary(NamedTuple):
    """The checker's state between two pieces of text. Places count characters.

    Attributes:
        chars: How many whole characters the text has.
        pending: The first bytes of an unfinished one.
        place: Where the text stands among the reply's sections.
        hold: Where the text begins that could still be taken back.
        resume: Where a match could still begin, and so where the next scan does.
        stop_hold: Where a stop string or a marker could still begin.
        clean: Whether the text would break no rule if it ended here.
        searched: The length of the text when all that is held was last searched.
        cursor: That of the open section's view, if it has one.
    """

    chars: int
    pending: bytes
    place: Place
    hold: int
    resume: int
    stop_hold: int
    clean: bool = True
    searched: int = 0
    cursor: Any = None

    @property
    def state(self) -> State:
        """The kind of section that is open."""
        return self.place.state

    @property
    def may_be_in_marker(self) -> bool:
        """Whether the last characters could be the beginning of a marker."""
        return self.chars > self.place.hold


class Verdict(NamedTuple):
    """What one more piece means for the text.

    Attributes:
        matches: Those that it completes, in the order in which they are to be dealt with.
        end: The length of the text, if it ends with this piece.
        stop_string: The one that ends it.
        overlong: The beginning of a match that cannot be held any longer.
        questions: Those that users' detectors have yet to answer, about spans that are whole.
        is_provisional: Whether it must not be acted on until they have. Otherwise their spans are
            held, and the text may go on.
    """

    matches: list[Match]
    end: int | None
    stop_string: str | None = None
    overlong: Match | None = None
    questions: Sequence[Question] = ()
    is_provisional: bool = False

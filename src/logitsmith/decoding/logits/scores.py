"""What a reply keeps of the model's logits at one position."""

from logitsmith.arrays import Logits
from logitsmith.sampling.candidates import Candidates
from logitsmith.sampling.shortlist import Shortlist


class Scores:
    """At first it has the engine's own row, which lasts only until the next step.

    Attributes:
        row: All the logits, unless they have been let go.
        shortlist: The likeliest tokens, if they have been looked for.
        needs_row: Whether a draw here could not make do with the shortlist.
        ruled: What the rules leave of the shortlist, if that is known ahead of the first draw.
        token: That of the first draw, if it has been made together with other rows'.
    """

    __slots__ = ("needs_row", "row", "ruled", "shortlist", "token")

    def __init__(self, row: Logits, shortlist: Shortlist | None = None) -> None:
        self.row: Logits | None = row
        self.shortlist = shortlist
        self.needs_row = False
        self.ruled: Candidates | None = None
        self.token: int | None = None

    def keep(self) -> None:
        """Makes it last: by a copy of the row if that is needed, or else by the shortlist alone."""
        self.row = self.row.copy() if self.needs_row and self.row is not None else None

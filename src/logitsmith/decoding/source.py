"""The seam between the decoder and whatever supplies tokens: what comes next, and what else could?

A source does no I/O either. Where it needs the model, it yields a request of its own kind. That
passes through the decoder to whoever drives it, and the answer is sent back in.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from logitsmith.api import notices
from logitsmith.arrays import NO_IDS, Ids
from logitsmith.checking.boundary import Verdict
from logitsmith.checking.goals.goal import Shortfall
from logitsmith.checking.match import Match
from logitsmith.checking.rewrite import END, Edit
from logitsmith.decoding.sequence import Proposal
from logitsmith.errors import Notice

T = TypeVar("T")

FULL_STOPS = ".!?。！？।"  # the marks that `TokenSource.full_stop` chooses among

# Work that may yield requests, is sent their answers, and in the end returns a value.
Flow: TypeAlias = Generator[Any, Any, T]


class Rewind(NamedTuple):
    """Return to a position, and draw another token there.

    Attributes:
        position: How many tokens are kept.
        gives_up: Whether to end the reply there instead.
        also_forbidden: Tokens that would fail there just as the drawn one did.
        shifts: For the tokens from the position on that are only made less likely, the logarithm
            of the share that each keeps. The one after them is forbidden.
        is_counted: Whether it is a rewind to a user. Passing over a draw at once is none.
        dictated: A text to write there, instead of drawing a token.
    """

    position: int
    gives_up: bool = False
    also_forbidden: Ids = NO_IDS
    shifts: Sequence[float] = ()
    is_counted: bool = True
    dictated: bytes = b""


class DeadEnd(NamedTuple):
    """No token can come next. The policy decides whether to go back or to end."""


class GiveUp(NamedTuple):
    """The source cannot go on, and going back would not help."""

    cause: Notice


class Drop(NamedTuple):
    """The text from a place on must go, through no fault of its tokens, as its section is cut."""

    end: int


Next: TypeAlias = Proposal | DeadEnd | GiveUp | Drop


class TokenSource(ABC):
    """Supplies one text's tokens. Two methods are required; the rest make a reply better.

    Attributes:
        steps: How many tokens the model has written for it, kept or not.
        is_greedy: Whether its draws have no chance in them.
        may_run_into_ban: Whether text that a grammar fixes can complete a match.
        can_redraw: Whether the model can go on from any place, and from a text that a rule wrote.
        favours: Whether it steers the model towards the texts that quotas ask for.
        knows_room: Whether nothing but what `room_after` says can cut the text short.
    """

    steps = 0
    is_greedy = False
    may_run_into_ban = False
    can_redraw = False
    favours = False
    knows_room = False

    @abstractmethod
    def next_token(self) -> Flow[Next]:
        """Returns what comes at the sequence's end. It must heed `unwritten` and the forks."""

    @abstractmethod
    def alternatives(self, position: int, *, is_in_match: bool) -> Ids:
        """Returns the tokens that could be drawn at a position instead of the one that was.

        If the position `is_in_match`, a match has begun before it.
        """

    def learn_alternatives(self, first: int, last: int) -> Flow[None]:
        """Gets ready to be asked about the positions from `first` to `last`."""
        yield from ()

    def probability(self, position: int) -> float:
        """Returns that of the token at a position, at the request's temperature."""
        return 1.0

    def still_wins(self, position: int, shift: float) -> bool:
        """Whether a greedy draw picks the same token there when `shift` is added to its logit."""
        return True

    def bytes_of(self, token: int) -> bytes:
        """Returns a token's text."""
        return b""

    def is_end(self, token: int) -> bool:
        """Whether a token is one that ends a reply."""
        return False

    def spelling(self, token: int) -> bytes:
        """Returns the part of a token's text by which it is a real choice among others."""
        return END if self.is_end(token) else self.bytes_of(token)

    def starting_with(self, prefix: bytes) -> Ids:
        """Returns the tokens whose bytes begin with a prefix."""
        return NO_IDS

    def following(self, texts: Collection[bytes], tokens: Ids) -> Ids:
        """Returns those of some tokens that begin one of the texts, or have all of one."""

        def follows(piece: bytes) -> bool:
            return bool(piece) and any(t.startswith(piece) or piece.startswith(t) for t in texts)

        return tokens[[follows(self.spelling(token)) for token in tokens.tolist()]]

    def end_tokens(self) -> Ids:
        """Returns all that end a reply."""
        return NO_IDS

    def full_stop(self, position: int) -> tuple[str, float]:
        """Returns the likeliest mark to end a sentence at a position, with its odds.

        They are relative to those of the likeliest token there, and 0 if they are not known.
        """
        return "", 0.0

    def room_after(self, position: int) -> int | None:
        """Returns how many more tokens the text may have there, if that is known."""
        return None

    def tokens_in(self, text: str) -> int:
        """Returns how many tokens it would take to write a text."""
        return 0

    def ask_again(self, faults: Sequence[Shortfall]) -> bool:
        """Returns whether it will tell the model of some faults, once its try is given up."""
        return False

    def pause(self) -> None:  # noqa: B027 (it is optional)
        """Is told that the decoder is about to wait for something else than this source."""

    def may_end(self, position: int) -> bool:
        """Whether the reply's format would be complete if it ended there."""
        return True

    def can_write(self, match: Match, edit: Edit) -> bool:
        """Whether the reply's format may take a replacement. If not, the match is banned."""
        return True

    def amend(self, verdict: Verdict) -> Verdict:
        """Adds the matches that the text does not show, since they lie in how it is cut up."""
        return verdict

    def reconsider(self, verdict: Verdict) -> Rewind | None:
        """Returns a rewind of its own, after a token that the rules have let pass."""
        return None

    def hold(self, position: int) -> int:
        """Returns how far the reply may be settled, if the rules allow it up to a position."""
        return position

    def rollback(self, position: int) -> None:  # noqa: B027 (it is optional)
        """Is told that the tokens from a position on are about to be taken back."""

    def bias_thinned_phrases(self) -> None:  # noqa: B027 (it is optional)
        """Is told that thinned phrases may cause no more rewinds."""

    def why_stuck(self, last_match: Match | None, *, is_exhausted: bool) -> Notice:
        """Returns the warning for a reply that found no way on, after some rewind's match."""
        return notices.TOO_MANY_TRIES if is_exhausted else notices.NO_TOKEN_LEFT

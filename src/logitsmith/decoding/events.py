"""What can be seen of a reply while it is decoded. Observers watch, and change nothing."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.goal import Payment, Shortfall
from logitsmith.checking.match import Effect, Entry
from logitsmith.decoding.policy import Policy
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.sequence import Proposal, TokenSequence
from logitsmith.decoding.source import TokenSource
from logitsmith.errors import Notice

_CONTEXT = 40  # characters


class MatchEvent(NamedTuple):
    """A rule has met some text.

    Attributes:
        entry: The rule's, with the effect that was due. A `replace` that cannot be made is a ban.
        part: Of the reply, which the text is in.
        start: Where the text begins.
        text: What matched.
        stays: Whether the text stays for now. Then it may be reported again while it is held.
        context: The match with some of the text round it, as far as that has been written.
    """

    entry: Entry
    part: Part | None
    start: int
    text: str
    stays: bool
    context: str = ""


def context_of(text: str, start: int, end: int) -> str:
    """Returns a span of a text, with a few words on either side."""
    return text[max(start - _CONTEXT, 0) : end + _CONTEXT]


class Ending(NamedTuple):
    """How a text ended.

    Attributes:
        reason: As a reply has it.
        length: Of the text, with any prefill.
        stop_string: The one that ended it, if any did.
        halt: The effect that ended it, if one did.
        parting_words: That halt's value as it follows the text, or None if a rule keeps it out.
        shortfalls: What its goals still lack.
        payments: The debts that it has met.
    """

    reason: FinishReason
    length: int
    stop_string: str | None = None
    halt: Effect | None = None
    parting_words: str | None = ""
    shortfalls: Sequence[Shortfall] = ()
    payments: Sequence[Payment] = ()

    def notices(self) -> list[Notice]:
        """Returns the warnings about it."""
        if self.parting_words is None:
            return [notices.NO_PARTING_WORDS]
        return [shortfall.notice for shortfall in self.shortfalls]


class Release(NamedTuple):
    """Tokens that have become safe to send.

    Attributes:
        positions: Theirs.
        ending: Set if the text is over. It may then end inside the last token, or after it.
        notes: What observers have to tell the client about them.
    """

    positions: range
    ending: Ending | None
    notes: tuple[Any, ...] = ()


class Decoding(NamedTuple):
    """The parts that a decoder is made from. An observer may read them.

    Attributes:
        sequence: The tokens so far.
        checker: Their text, as the rules judge it.
        source: Supplies the tokens.
        policy: Decides how far a match makes the reply go back.
        screen: Hides the server's rules from whatever goes to a client.
    """

    sequence: TokenSequence[Any]
    checker: Checker
    source: TokenSource
    policy: Policy
    screen: Screen


class Observer:
    """Watches one reply. A subclass overrides what it wants to hear of.

    The notes that it returns must be fit for JSON, and go out with the reply's deltas.
    """

    def on_begin(self, decoding: Decoding) -> None:
        """A text begins. Behind a proxy, a reply's thought and its answer are one each."""

    def on_token(self, proposal: Proposal) -> None:
        """A token is about to be added to the text, and judged."""

    def on_match(self, event: MatchEvent) -> None:
        """A rule has met some text, which has not been changed yet."""

    def on_rewind(self, position: int, cause: Entry | None) -> None:
        """The tokens from a position on are about to go: for an entry, or with None, not."""

    def on_release(self, release: Release) -> Sequence[Any]:
        """Tokens are about to be sent. Returns notes on them."""
        return ()

    def on_discard(self, text: str, cause: Entry | None, screen: Screen) -> None:
        """An upstream's whole answer is thrown away, and another is taken."""

    def on_whole_text(self, part: Part, pieces: Sequence[str]) -> Sequence[Any]:
        """A text that was judged whole is about to be sent. Returns notes on it."""
        return ()


ObserverFactory = Callable[[], Observer]  # it is called once for each reply

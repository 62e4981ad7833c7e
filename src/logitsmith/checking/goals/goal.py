"""The seam for rules about a whole answer: may it end here, must it, and what does it still owe?

A goal only judges. `decoding/shaping/` acts on what it says. Places are those of the reply's
checker.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from logitsmith.api.replies import FinishReason
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.checking.match import Entry, Match
from logitsmith.checking.matcher import Matcher
from logitsmith.errors import Notice
from logitsmith.text.outline import Block


class Debt(NamedTuple):
    """A text that an answer must have. Each backend steers the model towards it in its own way.

    Attributes:
        phrases: Any one of these will do.
        matcher: Finds them.
        origin: The field or file to blame.
        from_server: Whether the rule is the operator's.
        patterns: A match of one of these will do too.
    """

    phrases: tuple[str, ...]
    matcher: Matcher
    origin: str
    from_server: bool
    patterns: tuple[str, ...] = ()

    def is_in(self, answer: str) -> bool:
        """Whether a finished text has one of the phrases."""
        return bool(self.matcher.scan(answer).matches)


class Payment(NamedTuple):
    """A debt that the answer has met.

    Attributes:
        position: How many pieces the reply had by then.
        match: Where it stands, or None while more text could still undo it, as "s" would "refund".
    """

    position: int
    match: Match | None


class Quota(NamedTuple):
    """What an answer owes some more times. Nobody steers for it until the answer nears its end.

    Attributes:
        times: How often.
        entry: The rule's.
        debt: The text to favour, unless what is owed is a unit such as a paragraph.
        opener: What to write after a sentence, so that the next one can come.
        last_paid: How many pieces the reply had when the last one came.
        is_due: Whether it must come at once.
    """

    times: int
    entry: Entry
    debt: Debt | None = None
    opener: str = ""
    last_paid: int = 0
    is_due: bool = False


class Shortfall(NamedTuple):
    """What an answer that has ended lacks.

    Attributes:
        entry: Names it in `violations`.
        notice: Tells the client.
        advice: Tells a model that is asked again. By default it is told to include the `entry`.
        cause: The rule's own entry, if going on after the model's end could make up for it.
        is_excess: Whether what it lacks is brevity.
    """

    entry: str
    notice: Notice
    advice: str = ""
    cause: Entry | None = None
    is_excess: bool = False


class Excess(NamedTuple):
    """A span that an answer has beyond a bound.

    Attributes:
        entry: The rule's.
        fault: What to report if the answer keeps it.
        block: The kind of block that is too long, or None if the whole answer is.
        block_start: Where that begins.
        is_in_lines: Whether the bound is on whole lines, so that any line's end is a place to stop.
    """

    start: int
    end: int
    entry: Entry
    fault: Shortfall
    block: Block | None = None
    block_start: int = 0
    is_in_lines: bool = False


class Correction(NamedTuple):
    """From a place on, the answer must have another text. With none, a `Quota` is due there."""

    place: int
    text: str
    entry: Entry | None


class Goal:
    """One aim of one reply. A subclass overrides the questions that concern it.

    A `count` is a number of pieces of the reply, up to as many as it has. The methods without one
    are about the reply as it is now.

    Attributes:
        shapes: Whether it overrides any of those. Then the answer must be free text.
        bans_in_format: Whether its `banned` and `hold` count in JSON and under a grammar too.
        ends_whole: Whether an answer that runs out of tokens must end after a whole sentence.
        paddable: Its rule's entry, if a loop could meet it.
        debt: That of its quotas, if they have one.
    """

    shapes = False
    bans_in_format = False
    ends_whole = False
    paddable: Entry | None = None
    debt: Debt | None = None

    def consume(self, piece: bytes, *, is_last: bool, strict: bool = False) -> None:
        """Takes the next piece, just before the reply's checker does."""

    def rollback(self, count: int) -> None:
        """Forgets all but the first pieces."""

    def may_end(self, count: int) -> bool:
        """Whether the end token may be drawn there. If it is, a `shortfall` can still refuse it."""
        return True

    def may_stop(self, count: int) -> bool:
        """Whether a stop string counts in the last of so many pieces."""
        return True

    def must_end(self, count: int) -> FinishReason | None:
        """Returns the reason, if the reply must be cut there."""
        return None

    def ends_with(self, count: int) -> FinishReason | None:
        """Returns the reason, if the last of so many pieces must be the reply's last.

        This is asked before the checker has that piece, which is then judged as the text's end.
        """
        return None

    def debts(self, count: int) -> Sequence[Debt]:
        """Returns the texts that the answer lacks there, and that are favoured from its start."""
        return ()

    def payments(self, count: int) -> Sequence[Payment]:
        """Returns the debts that it has met by then."""
        return ()

    def quota(self, count: int) -> Quota | None:
        """Returns what else it owes there."""
        return None

    def room(self, count: int) -> float:
        """Returns about how many tokens the answer may still have there, and rather too few."""
        return math.inf

    def shortfall(self, count: int) -> Shortfall | None:
        """Returns what to report if the answer has ended there all the same."""
        return None

    def banned(self) -> Sequence[Match]:
        """Returns the spans that the last piece has completed, and that must be drawn again."""
        return ()

    def excesses(self) -> Sequence[Excess]:
        """Returns what the last piece has taken beyond a bound."""
        return ()

    def correction(self) -> Correction | None:
        """Returns what must be written instead, if the last piece has gone astray."""
        return None

    def closings(self, place: int) -> Sequence[Correction]:
        """Returns what an answer needs that ends at a place: some ways, the best first, or none."""
        return ()

    def hold(self) -> float:
        """Returns the place from which the text may yet be banned or corrected."""
        return math.inf

    def is_near_limit(self) -> bool:
        """Whether the open sentence may turn out an excess of the whole answer."""
        return False


# A rule is compiled into one of these, once for all the replies of a request.
GoalFactory = Callable[[ReplySoFar], Goal]

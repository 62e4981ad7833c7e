"""What the decoder asks about going back. `rewind.py` has the policy for a model that can."""

from logitsmith.checking.match import Match
from logitsmith.decoding.source import Rewind


class Policy:
    """Decides, and the decoder carries its decisions out.

    This base never goes back: every match stays, and observers hear of it. That is the policy for
    a text that is finished already.

    Attributes:
        soft_budget_spent: Whether thinned phrases have stopped causing rewinds.
    """

    soft_budget_spent = False

    def is_strict(self) -> bool:
        """Whether the next token must break no ban by itself, since too many rewinds are spent."""
        return False

    def is_exhausted(self) -> bool:
        """Whether too many tokens have been tried, though some may be left."""
        return False

    def hasty_matches(self) -> list[Match]:
        """Returns the thinned words to be judged now, without a step to see whether they end."""
        return []

    def weighs(self, match: Match, strict: bool) -> bool:
        """Whether a thinned match is still to be decided on. If not, it stays unremarked."""
        return True

    def mends_at(self, match: Match) -> int | None:
        """Returns the one position whose alternatives matter, if a banned match can be mended."""
        return None

    def after_match(self, match: Match, strict: bool) -> Rewind | None:
        """Returns what to do about a banned or thinned match, or None if it stays."""
        return None

    def after_replacement(self, match: Match, position: int) -> None:
        """Is told that the reply is about to return to a position, to replace a match."""

    def after_revision(self, position: int) -> None:
        """Is told that the reply is about to return to a position, for the sake of its shape."""

    def to_ask_again(self) -> Rewind:
        """Returns how far to go back, when the source is about to ask the model again."""
        return self.after_dead_end()

    def after_clean_token(self, strict: bool) -> int:
        """Returns the position up to which the reply is now settled."""
        return 0

    def after_dead_end(self) -> Rewind:
        """Returns what to do when no token can be drawn."""
        return Rewind(0, gives_up=True)

    def last_clean(self, position: int) -> int:
        """Returns the last position, up to this one, at which the text could end."""
        return position

    def rollback(self, position: int) -> None:
        """Is told that the tokens from a position on are about to be taken back."""

"""What the rewind policy needs to know, whether tokens are drawn from logits or by an upstream."""

from collections.abc import Sequence
from typing import Protocol

from logitsmith.arrays import Ids
from logitsmith.decoding.options import Options
from logitsmith.sampling.chain import Chain


class Spellings(Protocol):
    """The bytes of the tokens that a reply may meet."""

    @property
    def pieces(self) -> Sequence[bytes]: ...

    @property
    def end_ids(self) -> frozenset[int]: ...

    def starting_with(self, prefix: bytes) -> Ids:
        """Returns the tokens whose bytes begin with a prefix."""


class Setting(Protocol):
    """What holds for a whole request. `Plan` describes each."""

    @property
    def options(self) -> Options: ...

    @property
    def chain(self) -> Chain: ...

    @property
    def vocabulary(self) -> Spellings: ...

    @property
    def has_grammar(self) -> bool: ...

    @property
    def may_fail_in_grammar(self) -> bool: ...


class Format(Protocol):
    """The form that a reply must have."""

    def may_end(self, position: int) -> bool:
        """Whether it would be complete if it ended there."""


class Choices(Protocol):
    """What could be drawn at the positions that are not settled yet."""

    def alternatives(self, position: int) -> Ids:
        """Returns the tokens that could be drawn at a position instead of the one that was."""

    def probability(self, position: int) -> float:
        """Returns that of the token at a position, at the request's temperature."""

    def still_wins(self, position: int, shift: float) -> bool:
        """Whether a greedy draw picks the same token there when `shift` is added to its logit."""

    def bias_thinned_phrases(self) -> None:
        """Is told that thinned phrases may cause no more rewinds."""

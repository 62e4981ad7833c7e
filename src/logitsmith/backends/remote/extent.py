"""How long a passage is in tokens, and where it may end. It is the rewind policy's `Format`."""

from logitsmith.backends.remote.required import Required
from logitsmith.decoding.options import Options


class Extent:
    """Its passage keeps it up to date.

    Attributes:
        counts: The tokens before each position.
        room: The most that there may be.
    """

    def __init__(self, room: int, required: Required, options: Options | None) -> None:
        """`options` are the request's for an answer, and None for a thought."""
        self.counts, self.room = [0], room
        self._required, self._options = required, options

    def has_room(self, position: int) -> bool:
        return self.counts[position] < self.room

    def may_end(self, position: int) -> bool:
        if not (options := self._options):
            return True
        is_too_short = options.ignore_eos or self.counts[position] < options.min_tokens
        return not (is_too_short or self._required.missing(position))

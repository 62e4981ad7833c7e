"""How often one reply is asked for again under the method *retry*. Each request may be billed."""

MAX_TRIES = 4  # at one place, the first among them
_MOST_IN_REPLY = 32  # further requests, at all places together
_MOST_FOR_BIAS = 3


class Patience:
    """Counts the failed tries of one reply. A place is the length of the text that has been sent.

    Attributes:
        is_forbidden: Set once another request would do something twice, such as run a tool.
    """

    def __init__(self) -> None:
        self.is_forbidden = False
        self._place = 0
        self._failures_here = 0
        self._failures = 0
        self._dropped: set[str] = set()
        self._places_with_bias: list[int] = []
        self._shortfalls = 0

    @property
    def is_spent(self) -> bool:
        """Whether the reply must end at its last failure."""
        is_worn = self._failures_here >= MAX_TRIES or self._failures > _MOST_IN_REPLY
        return is_worn or self.is_forbidden

    def note_failure(self, place: int, dropped: str) -> None:
        """Counts a try. One that gets further, only to say the same sentence, is no progress."""
        sentence = dropped.strip()
        if place > self._place and sentence not in self._dropped:
            self._failures_here = 0
        self._place = place
        self._failures_here += 1
        self._failures += 1
        if sentence:
            self._dropped.add(sentence)

    def spend_on_bias(self, place: int) -> bool:
        """Returns whether a thinned match gets another try. At one place only the first does."""
        tried = self._places_with_bias
        if place in tried or len(tried) >= _MOST_FOR_BIAS or not self._has_another_try():
            return False
        tried.append(place)
        return True

    def spend_on_shortfall(self) -> bool:
        """Returns whether an answer that lacks something gets another try."""
        if self._shortfalls + 1 >= MAX_TRIES or not self._has_another_try():
            return False
        self._shortfalls += 1
        return True

    def has_try_at(self, place: int) -> bool:
        """Returns whether a sentence that is too long gets another try. Each has its own."""
        if place > self._place:
            return self._failures < _MOST_IN_REPLY and not self.is_forbidden
        return self._has_another_try()

    def _has_another_try(self) -> bool:
        is_last = self._failures_here + 1 >= MAX_TRIES or self._failures >= _MOST_IN_REPLY
        return not (is_last or self.is_forbidden)

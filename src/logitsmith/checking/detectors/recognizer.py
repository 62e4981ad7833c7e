"""What a built-in detector is. A new one is a subclass in its own file, and a row of `table.py`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import regex

from logitsmith.cache import Cache
from logitsmith.checking.detectors.syntax import HYPHEN, SPACE, compiled
from logitsmith.checking.match import RECENT, Mending
from logitsmith.pacing import paced

Span = tuple[int, int]

_CACHE = Cache(64 << 20)
# No value goes on across whitespace, except for that between the groups of a number.
_UNBROKEN = compiled(rf"(?r)(?:\S|(?<=[\d)+/{HYPHEN}]{SPACE}?){SPACE}){{0,{RECENT}}}")


class Spared(ABC):
    """The values of one kind that a rule's `allow` and `allow_from` leave alone."""

    @abstractmethod
    def __contains__(self, value: str) -> bool: ...

    def mending(self, value: str) -> Mending | None:
        """Returns how a value that is not spared could have become one that is."""
        return None


class Recognizer(ABC):
    """Finds one kind of value, such as an email address, in a text that may still grow.

    Attributes:
        name: What `detect` calls it.
        finds: What `explain` says that it finds.
        clue: Every value has a match of this in it, and most words of prose have none.
        open_end: Matches from the first place at which more text could make a value or change one,
            up to the text's end.
        beginning: Matches a text's end if that gives much of a value away, so that a cut drops it.
        is_private: Whether a piece of a value must stay out too, once the value has been banned.
        is_for_prose: Whether it looks only at prose, unless its rule has a scope.
    """

    name: str
    finds: str
    clue: "regex.Pattern[str]"
    open_end: "regex.Pattern[str]"
    beginning: "regex.Pattern[str] | None" = None
    is_private = True
    is_for_prose = False

    @abstractmethod
    def spans(self, text: str, start: int) -> Iterable[Span]:
        """Returns where the values stand from `start` on, if the text ends where it does now."""

    def key(self, value: str) -> str:
        """Returns what all the spellings of a value have in common."""
        return value

    def keys_in(self, text: str) -> Iterator[str]:
        """Yields the keys of the values in a text that a rule allows."""
        return (self.key(text[start:end]) for start, end in self.spans(text, 0))

    def spared(self, allowed: Sequence[str], sources: Sequence[str]) -> Spared:
        """Returns the values that the texts of `allow`, and the messages of `allow_from`, hold."""
        return SparedKeys(self, [*allowed, *sources])

    def origin(self, text: str, start: int) -> int:
        """Returns where a scan must begin, so as not to take a value's end for another value."""
        unbroken = _UNBROKEN.match(text, 0, start)
        return unbroken.start() if unbroken else start

    def open_from(self, text: str, start: int) -> int:
        """Returns the first place at which more text could make a value or change one."""
        found = self.open_end.search(text, start)
        return found.start() if found else len(text)

    def telling_from(self, text: str, start: int) -> int | None:
        """Returns where a value begins, if the text ends with enough of one to give it away."""
        found = self.beginning.search(text, start) if self.beginning else None
        return found.start() if found else None

    def is_beyond_repair(self, value: str, spared: Spared | None) -> bool:
        """Whether a value that is still growing will be a match, however it goes on."""
        return False


class SparedKeys(Spared):
    """Compares values by their keys. Each text is read once, and not at each turn of a chat."""

    def __init__(self, recognizer: Recognizer, texts: Iterable[str]) -> None:
        self._recognizer = recognizer
        self.keys: set[str] = set()
        for text in paced(texts):
            self.keys |= _keys_of(recognizer, text)

    def __contains__(self, value: str) -> bool:
        return self._recognizer.key(value) in self.keys


def _keys_of(recognizer: Recognizer, text: str) -> frozenset[str]:
    return _CACHE.get(
        (recognizer.name, text),
        lambda: frozenset(paced(recognizer.keys_in(text), 256)),
        lambda keys: len(text) + sum(80 + len(key) for key in keys),
    )

"""What a model was given to read, and so could be copying from."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from logitsmith.text import folding

BETWEEN_SOURCES = "\0"  # so that nothing is found across them
_MOST_PLACES = 256  # at which one text is looked at


class SourceText(NamedTuple):
    """A message's text, or an argument of an earlier call. The model wrote it if it `is_own`."""

    text: str
    is_own: bool = False


class Sources:
    """The texts of one request. They are read only once a rule asks about them."""

    def __init__(self, read: Callable[[], Iterable[SourceText]] = tuple) -> None:
        self._read = read

    @cached_property
    def text(self) -> str:
        """All of them. One that is JSON is there again, decoded."""
        return _joined(self._read())

    def places_of(self, text: str) -> Iterator[int]:
        """Yields the first places in `self.text` at which a text stands."""
        at = -1
        for _ in range(_MOST_PLACES):
            at = self.text.find(text, at + 1)
            if at < 0:
                return
            yield at

    def hold_whole(self, text: str) -> bool:
        """Whether a text stands in one of them, and is no piece of a longer word there."""
        for start in self.places_of(text):
            end = start + len(text)
            if not (self._is_inside_word(start) or self._is_inside_word(end)):
                return True
        return False

    def told_model(self, text: str) -> bool:
        """Whether someone other than the model wrote a text, in any case and spacing."""
        return folding.fold(text) in self._told

    @cached_property
    def _told(self) -> str:
        return folding.fold(_joined(source for source in self._read() if not source.is_own))

    def _is_inside_word(self, place: int) -> bool:
        pair = self.text[place - 1 : place + 1] if place else ""
        return len(pair) == 2 and all(map(folding.in_word, pair))


NO_SOURCES = Sources()


def strings_in(value: object) -> Iterator[str]:
    """Yields the strings in a JSON value, without its keys."""
    unread = [value]
    while unread:
        found = unread.pop()
        if isinstance(found, str):
            yield found
        elif isinstance(found, Mapping):
            unread += found.values()
        elif isinstance(found, list | tuple):
            unread += found


def with_decoded(text: str) -> list[str]:
    """Returns a text, and if it is JSON with escapes, each of its strings."""
    if "\\" in text:
        with suppress(ValueError, RecursionError):
            return [text, *strings_in(json.loads(text))]
    return [text]


def _joined(sources: Iterable[SourceText]) -> str:
    return BETWEEN_SOURCES.join(one for text, _ in sources for one in with_decoded(text))

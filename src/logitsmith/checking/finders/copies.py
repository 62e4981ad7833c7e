"""Finds runs of words that a growing text has copied from other texts."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain
from typing import Literal, NamedTuple

from logitsmith.cache import Cache
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.finders.readings import Alphabets, scan_readings
from logitsmith.checking.match import Entry, Match, Scan
from logitsmith.pacing import paced
from logitsmith.text import folding, markup

_CACHE = Cache(256 << 20)
_LOOK_BACK = 8  # characters, to see whether a scan starts inside a word
_LIST_DIGITS = 3  # the most that a list's number has
_AFTER_LIST_NUMBER = re.compile(rf"{markup.HIDDEN}*+[.)]{markup.HIDDEN}*+\s")
_AFTER_POSSIBLE_LIST_NUMBER = re.compile(rf"{markup.HIDDEN}*+(?:[.)]{markup.HIDDEN}*+)?\Z")
_LEAST_LISTED = 2  # words, from which a text that a rule lists is protected
_LEAST_SYSTEM = 4  # the same for a system message without a digit


class Source(NamedTuple):
    """A text to protect. Its kind says whether it is protected if it is shorter than a run.

    A short message from a user, such as "thank you", is anyone's to say.
    """

    text: str
    kind: Literal["listed", "system", "message"] = "listed"


class Word(NamedTuple):
    """A word of the text that is scanned."""

    folded: str
    start: int
    end: int
    may_grow: bool  # whether it ends the text
    is_optional: bool  # whether it is a list's number, or could still become one


class Copies(Finder):
    """An index of every `run` consecutive words of some texts, and of shorter texts as a whole.

    Each run is a key: its folded words, each followed by a space. The keys are sorted, so one
    bisection tells whether some words are a run or could become one. A scan keeps no state.

    >>> copies = Copies([Source("The door opens at dawn.")], 3, Entry("a copy", "copies"))
    >>> [(m.start, m.end) for m in copies.scan("1. **Door** 2. opens 3. at.", 0).matches]
    [(5, 26)]
    >>> copies.scan("So the door op", 0).hold
    3
    """

    def __init__(self, sources: Iterable[Source], run: int, entry: Entry) -> None:
        """Each text is indexed once, so a chat's next turn only merges in its new messages."""
        distinct = tuple(dict.fromkeys(sources))
        self.keys = _keys_of(distinct, run)
        self._entry = entry
        self._alphabets = Alphabets(self.keys)

    def scan(self, text: str, start: int) -> Scan:
        """Looks for copies that begin at `start` or later."""
        return scan_readings(
            lambda reading: self._scan_reading(reading, start), text, start, self._alphabets
        )

    def unfinished(self, text: str, start: int) -> Iterator[Match]:
        """Yields the beginning of a copy, if the text ends with one from `start` on."""
        hold = self.scan(text, start).hold
        if hold < len(text):
            yield Match(hold, len(text), self._entry, certain=False)

    def _scan_reading(self, text: str, start: int) -> Scan:
        hold = len(text)
        matches = []
        begun: list[tuple[int, str]] = []  # the beginnings of keys, each after where it starts
        for word in words_from(text, start):
            going_on = list(begun) if word.is_optional else []
            for first, words in [*begun, (word.start, "")]:
                longer = f"{words}{word.folded} "
                key = self._key_starting_with(longer)
                if key == longer:
                    matches.append(Match(first, word.end, self._entry, not word.may_grow))
                if key and (key != longer or self._has_longer_key(key)):
                    going_on.append((first, longer))
                if word.may_grow and self._key_starting_with(_stable(words + word.folded)):
                    hold = min(hold, first)
            begun = list(dict.fromkeys(going_on))
        for first, _ in begun:
            hold = min(hold, first)
        if len(matches) > 1:
            matches = sorted(set(matches), key=lambda match: (match.start, match.end))
        return Scan(hold, matches)

    def _key_starting_with(self, text: str) -> str:
        """Returns the first key that starts with a text, or "" if none does."""
        index = bisect_left(self.keys, text)
        if index < len(self.keys) and self.keys[index].startswith(text):
            return self.keys[index]
        return ""

    def _has_longer_key(self, key: str) -> bool:
        index = bisect_left(self.keys, key + "\0")
        return index < len(self.keys) and self.keys[index].startswith(key)


def _stable(folded: str) -> str:
    return folded if folded.isascii() else folding.without_last_marks(folded)


def words_from(text: str, start: int) -> Iterator[Word]:
    """Yields the words that begin at a place or after it."""
    for found in folding.WORDS.finditer(text, max(0, start - _LOOK_BACK)):
        first = found.start()
        if first < start:
            continue
        written = found[0].rstrip(markup.HIDDEN)
        folded = folding.fold_word(written)
        if not folded:
            continue
        is_optional = _is_short_number(folded) and bool(
            _AFTER_LIST_NUMBER.match(text, found.end())
            or _AFTER_POSSIBLE_LIST_NUMBER.match(text, found.end())
        )
        yield Word(folded, first, first + len(written), found.end() == len(text), is_optional)


def _is_short_number(word: str) -> bool:
    return len(word) <= _LIST_DIGITS and word.isdecimal()


def _keys_of(sources: tuple[Source, ...], run: int) -> list[str]:
    def build() -> list[str]:
        if len(sources) == 1:
            return _runs_in(sources[0], run)
        return sorted(chain.from_iterable(_keys_of((source,), run) for source in paced(sources)))

    def weigh(keys: list[str]) -> int:
        return 80 * len(keys) + sum(map(len, keys)) + sum(len(source.text) for source in sources)

    return _CACHE.get((sources, run), build, weigh)


def _runs_in(source: Source, run: int) -> list[str]:
    """Returns the keys of one text, with its markup and without."""
    text = source.text.rstrip()
    keys: set[str] = set()
    for reading in {text, markup.without_marks(text) if markup.has_any(text) else text}:
        words, sizes = _sized_words(reading)
        keys.update(_runs_of(words, sizes, run, source.kind))
        if not all(sizes):
            unnumbered = [word for word, size in zip(words, sizes, strict=True) if size]
            keys.update(_runs_of(unnumbered, list(filter(None, sizes)), run, source.kind))
    return sorted(keys)


def _sized_words(text: str) -> tuple[list[str], list[int]]:
    """Returns a text's folded words, and the size of each in halves of a word.

    A character of a script without spaces is half a word, and a list's number is none.
    """
    words = []
    sizes = []
    for found in paced(folding.WORDS.finditer(text), 4096):
        word = folding.fold_word(found[0])
        if not word:
            continue
        words.append(word)
        if _is_short_number(word) and _AFTER_LIST_NUMBER.match(text, found.end()):
            sizes.append(0)
        else:
            sizes.append(2 if folding.in_word(word[0]) else 1)
    return words, sizes


def _runs_of(words: list[str], sizes: list[int], run: int, kind: str) -> Iterator[str]:
    """Yields the key of each run, or of all the words if they are too few for one."""
    halves = [0, *accumulate(sizes)]
    if halves[-1] < 2 * run:
        whole = " ".join(words) + " "
        if halves[-1] and _is_protected_whole(whole, halves[-1] // 2, kind):
            yield whole
        return
    for first in paced(range(len(words)), 4096):
        end = bisect_left(halves, halves[first] + 2 * run, first)
        if sizes[first] and end <= len(words):
            yield " ".join(words[first:end]) + " "


def _is_protected_whole(text: str, word_count: int, kind: str) -> bool:
    if kind == "system":
        return word_count >= _LEAST_SYSTEM or any(map(str.isdecimal, text))
    return kind == "listed" and word_count >= _LEAST_LISTED

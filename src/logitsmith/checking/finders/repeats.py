"""Finds runs of words that a growing text has said before, which is how a loop shows."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import regex

from logitsmith.checking.finders.copies import Word, words_from
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.match import Entry, Match, Scan
from logitsmith.text import folding

_TABLE_ROW = regex.compile(r"[ \t>]*\|")
_LONGEST_ROW = 2000  # characters
_MARGIN = 4  # characters after a word, which show whether it is a list's number


class _Indexed(NamedTuple):
    """A word of the text.

    Attributes:
        run_start: Where the run begins that it completes, or None if there is no such run.
        key: That run's.
        is_new: Whether the text has not had this word before.
        is_repeat: Whether it has had that run too often.
    """

    word: Word
    run_start: int | None
    key: int
    is_new: bool
    is_repeat: bool


class Repeats(Finder):
    """Looks for `run` words in a row that stand earlier in the same text, `allowed` times already.

    >>> repeats = Repeats(3, Entry("a repeat", "copies_of"))
    >>> [(m.start, m.end) for m in repeats.scan("So it goes. And so it goes.", 0).matches]
    [(16, 26)]
    """

    reads_syntax = False
    is_local = False

    def __init__(
        self, run: int, entry: Entry, *, allowed: int = 1, skips_tables: bool = False
    ) -> None:
        self.run = run
        self.entry = entry
        self.allowed = allowed
        self.skips_tables = skips_tables

    def for_one_text(self) -> Finder:
        return _Index(self)

    def scan(self, text: str, start: int) -> Scan:
        return self.for_one_text().scan(text, start)


class _Index(Finder):
    """Remembers the runs of the text that it last saw, so a scan reads only what has changed."""

    reads_syntax = False
    is_local = False

    def __init__(self, repeats: Repeats) -> None:
        self._halves = 2 * repeats.run  # a character of a script without spaces is half a word
        self._entry = repeats.entry
        self._allowed = repeats.allowed
        self._skips_tables = repeats.skips_tables
        self._text = ""
        self._words: list[_Indexed] = []
        self._said: set[str] = set()
        self._runs = Counter[int]()

    def scan(self, text: str, start: int) -> Scan:
        self._forget_changes(text)
        self._text = text
        hold = len(text)
        for word in words_from(text, self._words[-1].word.end if self._words else 0):
            if word.is_optional and word.end + _MARGIN > len(text):  # it may yet be a word
                hold = min(hold, word.start)
            if not (word.is_optional or self._is_in_table(word)):
                self._add(word)
        first = bisect_left(self._words, start, key=lambda indexed: indexed.word.start)
        matches = [
            Match(one.run_start, one.word.end, self._entry, certain=not one.word.may_grow)
            for one in self._words[first:]
            if one.is_repeat and one.run_start is not None and one.run_start >= start
        ]
        return Scan(max(min(hold, self._hold()), start), matches)

    def _hold(self) -> int:
        """Returns where a run could begin that more words would make a repeat."""
        hold = len(self._text)
        for indexed, halves in self._last_words():
            is_whole = not indexed.word.may_grow
            if is_whole and (indexed.is_new or halves > self._halves):
                break
            hold = indexed.word.start
        return hold

    def _last_words(self) -> Iterator[tuple[_Indexed, int]]:
        """Yields them from the last one back, each with the halves of words from it on."""
        halves = 0
        for indexed in reversed(self._words):
            halves += 2 if folding.in_word(indexed.word.folded[0]) else 1
            yield indexed, halves

    def _add(self, word: Word) -> None:
        is_new = word.folded not in self._said
        self._said.add(word.folded)
        self._words.append(_Indexed(word, None, 0, is_new, is_repeat=False))
        run = []
        for indexed, halves in self._last_words():
            run.append(indexed.word.folded)
            if halves >= self._halves:
                key = hash(tuple(run))
                self._runs[key] += 1
                is_repeat = self._runs[key] > self._allowed
                self._words[-1] = _Indexed(word, indexed.word.start, key, is_new, is_repeat)
                return

    def _forget_changes(self, text: str) -> None:
        """Forgets the words that a text no longer has, or that may read otherwise in it."""
        while self._words:
            last = self._words[-1]
            seen = last.word.end + _MARGIN
            if seen <= len(self._text) and text.startswith(self._text[:seen]):
                return
            self._words.pop()
            if last.is_new:
                self._said.discard(last.word.folded)
            if last.run_start is not None:
                self._runs[last.key] -= 1

    def _is_in_table(self, word: Word) -> bool:
        if not self._skips_tables:
            return False
        earliest = max(word.start - _LONGEST_ROW, 0)
        line = self._text.rfind("\n", earliest, word.start) + 1
        return line >= earliest and bool(_TABLE_ROW.match(self._text, line))

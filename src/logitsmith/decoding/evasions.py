"""After a rewind the model may try the word again in disguise: "ofParis", "París"."""

from collections.abc import Iterator
from typing import NamedTuple

from logitsmith.checking.checker import Checker
from logitsmith.checking.finders.accents import scan_without_accents
from logitsmith.checking.finders.phrases import Phrases
from logitsmith.checking.match import Entry, Match, Scan
from logitsmith.text import folding
from logitsmith.vocab.table import TokenTable

_WATCHED_TOKENS = 8  # beyond those that the rewind took back
_LONG_NAME = 8  # letters; the stem of a shorter one belongs to many other words


class _Watch(NamedTuple):
    """From position `first` to `last`, token edges count as word edges for an entry's disguises."""

    entry: Entry
    disguises: Phrases
    unaccented: Phrases  # the entry, as it is looked for in the text without its accents
    first: int
    last: int
    section: int  # its number; the next one may have other rules


class Evasions:
    """Watches for the disguises of the words that one reply has had rewound."""

    def __init__(self, checker: Checker, vocabulary: TokenTable | None) -> None:
        self._checker = checker
        self._vocabulary = vocabulary
        self._stack: list[tuple[int, list[_Watch]]] = []  # each rewind's position and watches

    def watching(self, position: int) -> list[_Watch]:
        """Returns the watches that cover a position."""
        if not self._stack:
            return []
        section = self._checker.last.place.number
        return [w for w in self._stack[-1][1] if position <= w.last + 1 and w.section == section]

    def watch(self, entry: Entry, matched: str, undone: int) -> None:
        """Begins to watch, just after `undone` tokens were taken back for the `matched` text."""
        position = len(self._checker.boundaries) - 1
        if entry.selector == "regex" and r"\b" in entry.text and matched.strip():
            entry = Entry(matched, "words", True, entry.effect)
        if entry.selector not in ("words", "substrings"):
            return
        last = position + undone + _WATCHED_TOKENS
        watches = self.watching(position)
        earlier = next((watch for watch in watches if watch.entry == entry), None)
        if earlier:
            latest = earlier._replace(last=last)
        else:
            disguises = self._disguises(entry, matched)
            section = self._checker.last.place.number
            latest = _Watch(entry, disguises, _unaccented(entry), position, last, section)
        others = [watch for watch in watches if watch is not earlier]
        self._stack.append((position, [*others, latest]))

    def rollback(self, position: int) -> None:
        while self._stack and self._stack[-1][0] > position:
            self._stack.pop()

    def scans(self, watches: list[_Watch], settled: int, text: str, offset: int) -> Iterator[Scan]:
        """Looks for disguises after the `settled` tokens, in a section that begins at `offset`."""
        boundaries = self._checker.boundaries
        start = min(max(boundaries[-2].hold, boundaries[settled].chars, offset) - offset, len(text))
        for watch in watches:
            watched = boundaries[watch.first : watch.last + 1]
            edges = {boundary.chars - offset for boundary in watched}
            disguised = watch.disguises.scan(text, start, edges)
            accented = scan_without_accents(watch.unaccented, text, start, edges)
            matches = list(accented.matches)
            for match in disguised.matches:
                if match.entry.selector == "words" or not self._is_token(match, offset):
                    matches.append(match)
            hold = min(disguised.hold, accented.hold)
            yield Scan(hold, [match._replace(entry=watch.entry) for match in matches])

    def _disguises(self, entry: Entry, matched: str) -> Phrases:
        """Returns a word, and for a long name its near misses at either end, as "Shakespeares".

        A substring needs no edges, so it has no such disguise.
        """
        if entry.selector != "words":
            return Phrases([], exact=entry.exact)
        text = entry.text.strip()
        words = matched.split() or [""]
        entries = [entry]
        follows_word = self._checker.text.rstrip(" ,")[-1:].isalpha()
        if self._is_long_name(words[-1], follows_word or len(words) > 1):
            entries.append(Entry(text[:-2], "substrings", entry.exact))
            entries.append(Entry(f"{text}s", "words", entry.exact))  # it may even be a token
        if self._is_long_name(words[0], follows_word):
            entries.append(Entry(text[2:], "substrings", entry.exact))
        return Phrases([(0, one) for one in entries], exact=entry.exact)

    def _is_long_name(self, word: str, in_sentence: bool) -> bool:
        """Whether the word, as the model wrote it, seems to be a name of eight letters or more.

        In lower case a name has no token, or a rarer one, which has a higher id. The same holds for
        "Unfortunately", but that word only begins sentences.
        """
        if len(word) < _LONG_NAME or not word.isalpha() or not word[0].isupper():
            return False
        if self._vocabulary is None:
            return True
        lower = self._vocabulary.ids_of(f" {word.lower()}".encode())
        written = self._vocabulary.ids_of(f" {word}".encode())
        return not lower or (in_sentence and bool(written) and written < lower)

    def _is_token(self, match: Match, offset: int) -> bool:
        """A word that is one token is no misspelling: " Australian" beside "Australia"."""
        checker = self._checker
        position = checker.piece_at(offset + match.start)
        begins_word = checker.text[checker.boundaries[position].chars] == " "
        return begins_word and checker.piece_at(offset + match.end - 1) == position


def _unaccented(entry: Entry) -> Phrases:
    """Indexes an entry without its accents. An exact one keeps them, since it spares "cafe"."""
    if not entry.exact:
        entry = entry._replace(text=folding.without_accents(entry.text))
    return Phrases([(0, entry)], exact=entry.exact)

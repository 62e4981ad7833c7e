"""After a rewind the model may try the word again in disguise: "ofParis", "Shakespeares"."""

from collections.abc import Iterator
from typing import NamedTuple

from logitsmith.decoding.checker import Checker
from logitsmith.matching.match import Entry, Match, Scan
from logitsmith.matching.phrases import Phrases
from logitsmith.vocab.table import TokenTable

_WATCHED_TOKENS = 8  # beyond those that the rewind took back
_LONG_NAME = 8  # letters; the stem of a shorter one belongs to many other words


class _Watch(NamedTuple):
    """From position `first` to `last`, token edges count as word edges for an entry's disguises."""

    entry: Entry
    disguises: Phrases
    first: int
    last: int
    section: int  # its number; the next one may have other rules


class Evasions:
    """Watches for the disguises of the words that one reply has had rewound."""

    def __init__(self, checker: Checker, vocabulary: TokenTable | None) -> None:
        self._checker, self._vocabulary = checker, vocabulary
        self._stack: list[tuple[int, list[_Watch]]] = []  # each rewind's position and watches

    def watching(self, position: int) -> list[_Watch]:
        if not self._stack:
            return []
        section = self._checker.last.place.number
        return [w for w in self._stack[-1][1] if position <= w.last + 1 and w.section == section]

    def watch(self, entry: Entry, matched: str, undone: int) -> None:
        """Begins to watch, just after `undone` tokens were taken back for the `matched` text."""
        position = len(self._checker.boundaries) - 1
        if entry.selector == "regex" and r"\b" in entry.text and matched.strip():
            entry = Entry(matched, "words", True, entry.effect)
        if entry.selector == "words":
            watches, last = self.watching(position), position + undone + _WATCHED_TOKENS
            earlier = next((watch for watch in watches if watch.entry == entry), None)
            disguises = earlier.disguises if earlier else self._disguises(entry, matched)
            first, section = earlier.first if earlier else position, self._checker.last.place.number
            others = [other for other in watches if other is not earlier]
            self._stack.append(
                (position, [*others, _Watch(entry, disguises, first, last, section)])
            )

    def rollback(self, position: int) -> None:
        while self._stack and self._stack[-1][0] > position:
            self._stack.pop()

    def scans(self, watches: list[_Watch], settled: int, text: str, offset: int) -> Iterator[Scan]:
        """Looks for disguises after the `settled` tokens, in a section that begins at `offset`."""
        boundaries = self._checker.boundaries
        start = min(max(boundaries[-2].hold, boundaries[settled].chars, offset) - offset, len(text))
        for entry, disguises, first, last, _ in watches:
            edges = {boundary.chars - offset for boundary in boundaries[first : last + 1]}
            hold, found = disguises.scan(text, start, edges)
            kept = (
                m for m in found if m.entry.selector == "words" or not self._is_token(m, offset)
            )
            yield Scan(hold, [match._replace(entry=entry) for match in kept])

    def _disguises(self, entry: Entry, matched: str) -> Phrases:
        """Returns the entry, and for a long name its near misses at either end."""
        text, words, entries = entry.text.strip(), matched.split() or [""], [entry]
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
        lower, written = (self._vocabulary.ids_of(f" {w}".encode()) for w in (word.lower(), word))
        return not lower or (in_sentence and bool(written) and written < lower)

    def _is_token(self, match: Match, offset: int) -> bool:
        """A word that is one token is no misspelling: " Australian" beside "Australia"."""
        checker = self._checker
        position = checker.piece_at(offset + match.start)
        begins_word = checker.text[checker.boundaries[position].chars] == " "
        return begins_word and checker.piece_at(offset + match.end - 1) == position

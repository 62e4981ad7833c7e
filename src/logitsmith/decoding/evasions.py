"""After a rewind the model may try the text again in disguise: "ofParis", "París", half a key."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from logitsmith.api.parts import Part
from logitsmith.checking.checker import Checker, MoreScans
from logitsmith.checking.excerpts import Excerpts, is_secret
from logitsmith.checking.finders.accents import scan_without_accents
from logitsmith.checking.finders.phrases import Phrases
from logitsmith.checking.match import RECENT, Entry, Match, Scan
from logitsmith.text import folding
from logitsmith.vocab.table import TokenTable

_WATCHED_TOKENS = 8  # beyond those that the rewind took back
_LONG_NAME = 8  # letters; the stem of a shorter one belongs to many other words


class Denial(NamedTuple):
    """A match that is about to be taken back.

    Attributes:
        entry: That matched.
        matched: Its text.
        part: Of the reply, which it is in.
        undone: How many tokens go with it.
    """

    entry: Entry
    matched: str
    part: Part | None
    undone: int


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
        self._excerpts: dict[Part | None, Excerpts] = {}
        self._accented: dict[Entry, Phrases] = {}  # those that are watched throughout

    def denial(self, match: Match, position: int) -> Denial:
        """Describes a match for `watch`, before the reply goes back to a position."""
        checker = self._checker
        section, _ = checker.surroundings(match.start)
        matched = checker.text[match.start : match.end]
        return Denial(match.entry, matched, section.state.part, checker.count - position)

    def watch(self, denial: Denial) -> None:
        """Begins to watch, just after the reply has gone back."""
        entry = denial.entry
        matched = denial.matched
        self._note_secret(entry, matched, denial.part)
        position = self._checker.count
        if entry.is_pattern and r"\b" in entry.text and matched.strip():
            entry = Entry(matched, "words", True, entry.effect)
        if not entry.is_phrase:
            return
        last = position + denial.undone + _WATCHED_TOKENS
        watches = self._watching(position)
        earlier = next((watch for watch in watches if watch.entry == entry), None)
        if earlier:
            latest = earlier._replace(last=last)
        else:
            disguises = self._disguises(entry, matched)
            section = self._checker.last.place.number
            latest = _Watch(entry, disguises, _unaccented(entry), position, last, section)
        others = [watch for watch in watches if watch is not earlier]
        self._stack.append((position, [*others, latest]))

    def watch_throughout(self, entry: Entry, matched: str, part: Part) -> None:
        """Watches all of a text that was written anew, because an earlier try had a match."""
        self._note_secret(entry, matched, part)
        if entry.is_phrase and entry not in self._accented:
            self._accented[entry] = _unaccented(entry)

    def rollback(self, position: int) -> None:
        while self._stack and self._stack[-1][0] > position:
            self._stack.pop()

    def scanner(self, settled: int, *, strict: bool) -> MoreScans | None:
        """Returns the scans for the checker's next piece, if anything is being watched.

        A word that is glued to another is a guess, so a `strict` reply, which could end over it, is
        spared those.
        """
        if not (self._stack or self._excerpts or self._accented):
            return None
        watches = self._watching(self._checker.count + 1)
        if not (watches or self._excerpts or self._accented):
            return None
        return partial(self._scans, watches, settled, strict)

    def _note_secret(self, entry: Entry, matched: str, part: Part | None) -> None:
        sources = self._checker.sources
        if entry.effect.is_ban and is_secret(entry, matched, sources):
            self._excerpts.setdefault(part, Excerpts()).add(entry, matched, sources)

    def _watching(self, position: int) -> list[_Watch]:
        """Returns the watches that cover a position."""
        if not self._stack:
            return []
        section = self._checker.last.place.number
        _, watches = self._stack[-1]
        return [w for w in watches if position <= w.last + 1 and w.section == section]

    def _scans(
        self, watches: list[_Watch], settled: int, strict: bool, text: str, offset: int
    ) -> Iterator[Scan]:
        """Looks after the `settled` tokens, in a section's text, which begins at `offset`."""
        checker = self._checker
        before = checker.previous
        if excerpts := self._excerpts.get(before.state.part):
            yield excerpts.scan(text, max(before.stop_hold - offset, 0))
        recent = max(settled, checker.piece_at(before.chars - RECENT))
        start = min(max(before.hold, checker.length_after(recent), offset) - offset, len(text))
        for entry, unaccented in self._accented.items():
            yield _as_entry(entry, scan_without_accents(unaccented, text, start, ()))
        for watch in watches:
            watched = range(max(watch.first, recent), min(watch.last, checker.count) + 1)
            edges = set() if strict else {checker.length_after(n) - offset for n in watched}
            yield _as_entry(watch.entry, scan_without_accents(watch.unaccented, text, start, edges))
            if not strict:
                hold, found = watch.disguises.scan(text, start, edges)
                kept = [m for m in found if m.entry.is_word or not self._is_token(m, offset)]
                yield _as_entry(watch.entry, Scan(hold, kept))

    def _disguises(self, entry: Entry, matched: str) -> Phrases:
        """Returns a word, and for a long name its near misses at either end, as "Shakespeares".

        A substring needs no edges, so it has no such disguise.
        """
        if not entry.is_word:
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
        begins_word = checker.text[checker.length_after(position)] == " "
        return begins_word and checker.piece_at(offset + match.end - 1) == position


def _as_entry(entry: Entry, scan: Scan) -> Scan:
    """Reports disguises as matches of the entry that they disguise."""
    return Scan(scan.hold, [match._replace(entry=entry) for match in scan.matches])


def _unaccented(entry: Entry) -> Phrases:
    """Indexes an entry without its accents. An exact one keeps them, since it spares "cafe"."""
    if not entry.exact:
        entry = entry._replace(text=folding.without_accents(entry.text))
    return Phrases([(0, entry)], exact=entry.exact)

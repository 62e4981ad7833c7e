"""Finds words and substrings in a growing text, however many there are."""

import re
from bisect import bisect_left, bisect_right
from collections import ChainMap, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

import numpy as np

from logitsmith.arrays import Mask
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.finders.readings import Alphabets, other_readings, scan_readings
from logitsmith.checking.match import RECENT, Allowance, Entry, Match, Reach, Scan
from logitsmith.pacing import paced
from logitsmith.text import folding, look_alikes, markup
from logitsmith.text.folding import Folded, in_word
from logitsmith.text.utf8 import code_points

_ASCII_WORD = re.compile("(?<![A-Za-z0-9])[A-Za-z0-9]")
# Text that has one reading, and folds by its case alone: ASCII with no mark and no run of spaces.
_PLAIN_CHARACTER = rf"[^\x00-\x20\x7f-\U0010ffff{re.escape(markup.CHARACTERS)}]"
_PLAIN = re.compile(rf"(?:{_PLAIN_CHARACTER}|[ \n](?![ \n])){{0,{RECENT}}}+")
_LONG = 2000  # characters, from which numpy finds the words of a text sooner than a loop


class Keys:
    """Texts to look for, which are sorted so that one bisection answers for all of them."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = sorted(keys)
        self.initials = {key[0] for key in self.keys}
        self.longest = max(map(len, self.keys), default=0)
        self._parents = _parents(self.keys)
        self._roots: list[str] = []  # for each key, the shortest one that it starts with
        for key, parent in zip(self.keys, self._parents, strict=True):
            self._roots.append(key if parent < 0 else self._roots[parent])

    def prefixes_of(self, text: str) -> Iterator[str]:
        """Yields the keys that `text` starts with, longest first."""
        # Every key that `text` starts with is a prefix of the last key not after `text`.
        index = bisect_right(self.keys, text) - 1
        while index >= 0:
            if text.startswith(self.keys[index]):
                yield self.keys[index]
            index = self._parents[index]

    def has_prefix_of(self, text: str) -> bool:
        """Whether `text` starts with some key."""
        index = bisect_right(self.keys, text) - 1
        return index >= 0 and text.startswith(self._roots[index])

    def continues(self, text: str) -> bool:
        """Whether some key starts with `text`."""
        index = bisect_left(self.keys, text)
        return index < len(self.keys) and self.keys[index].startswith(text)

    def starting_with(self, text: str) -> list[str]:
        """Returns the keys that start with `text`."""
        first = bisect_left(self.keys, text)
        return self.keys[first : bisect_left(self.keys, text + "\U0010ffff", first)]


class Table(Keys):
    """Entries by their keys: their texts as they are compared, which is folded unless exact."""

    def __init__(self, entries: dict[str, Entry], *, words: bool, at_edge: bool) -> None:
        super().__init__(entries)
        self.entries = entries
        self.words = words  # a key that ends in a letter needs an edge after it
        self.at_edge = at_edge  # every key needs an edge before it
        self.ascii_beginning = _ASCII_WORD if at_edge else _one_of(self.initials)


class Phrases(Finder):
    """An index of words and substrings, either all exact or all folded, and all of one reach.

    Folded entries are also looked for in the text's other readings, across markup and through
    look-alikes. A scan keeps no state, so a rewind has nothing to undo.
    """

    def __init__(
        self,
        entries: Iterable[tuple[int, Entry]],
        earlier: Sequence["Phrases"] = (),
        *,
        exact: bool,
        reach: Reach | None = None,
        allowance: Allowance | None = None,
    ) -> None:
        """Indexes entries, each after the number of its rule.

        A rule counts once for a key, and the odds of several rules multiply. That includes the
        rules in `earlier` indexes, which are searched beside this one.
        """
        self.exact = exact
        self.reach = reach
        self._kind = (exact, reach, allowance)  # entries of different kinds never stand for another
        words: dict[str, Entry] = {}
        substrings: dict[str, Entry] = {}
        word_owners: dict[str, int] = {}  # the last rule that gave each key
        substring_owners: dict[str, int] = {}
        for number, entry in paced(entries, 256):
            is_word = entry.is_word
            table = words if is_word else substrings
            owners = word_owners if is_word else substring_owners
            for key in keys_of(entry):
                if owners.get(key) != number:
                    table[key] = _combined(table[key], entry) if key in table else entry
                    owners[key] = number
        unedged = {key: words.pop(key) for key in [k for k in words if not in_word(k[0])]}
        tables = (
            Table(words, words=True, at_edge=True),
            Table(unedged, words=True, at_edge=False),
            Table(substrings, words=False, at_edge=False),
        )
        self.tables = [table for table in tables if table.keys]
        self.alphabets = Alphabets([*words, *unedged], substrings)
        for own in self.tables:
            self._combine_with_earlier(own, earlier)

    def view(self, text: str, start: int) -> Folded:
        """Returns the text from `start` on, in the form that the keys have."""
        return folding.as_written(text, start) if self.exact else folding.fold_from(text, start)

    def scan(self, text: str, start: int, edges: Container[int] = ()) -> Scan:
        """Looks for matches that begin at `start` or later. `edges` are further word edges."""
        if self.exact:
            return self._scan_reading(text, start, edges)
        return scan_readings(
            lambda reading: self._scan_reading(reading, start, edges), text, start, self.alphabets
        )

    def glance(self, text: str, start: int) -> int | None:
        if not (_PLAIN.fullmatch(text, start) and text[start - 1 : start].isascii()):
            return None
        tail = text[start:]
        if not self.exact:
            if self.alphabets.may_be_imitated(text, start):
                return None
            tail = tail.lower().replace("\n", " ")
        hold = len(text)
        for table in self.tables:
            for beginning in table.ascii_beginning.finditer(text, start):
                at = beginning.start()
                rest = tail[at - start :]
                if table.has_prefix_of(rest):
                    return None
                if at < hold and table.continues(rest):
                    hold = at
        return hold

    def unfinished(self, text: str, start: int) -> Iterator[Match]:
        """Yields the beginnings of entries that the text ends with, from `start` on."""
        found = list(self._unfinished_in(text, start))
        if not self.exact:
            for reading in other_readings(text, start, self.alphabets):
                found += self._unfinished_in(reading.text, start)
        yield from dict.fromkeys(found)

    def beginnings(
        self, table: Table, text: str, view: Folded, edges: Container[int] = ()
    ) -> list[int]:
        """The positions in the view at which a key of the table may begin."""
        if table.at_edge and not edges and view.text and isinstance(view.starts, range):
            start = view.starts[0]
            if text[max(0, start - 1) :].isascii():  # nearly always
                return [word.start() - start for word in _ASCII_WORD.finditer(text, start)]
        initials = table.initials
        starts = view.starts
        if not table.at_edge:
            return [at for at, first in enumerate(view.text) if first in initials]
        letters = set() if edges else _letters_in(text, view)  # most places are inside a word
        if len(starts) > _LONG:
            after_letter = _is_among(f" {text}", letters)[starts]
            places = np.flatnonzero(_is_among(view.text, initials) & ~after_letter).tolist()
            return [at for at in places if _edge_before(text, view, at, edges)]
        return [
            at
            for at, (first, start) in enumerate(zip(view.text, starts, strict=True))
            if first in initials
            and (not start or text[start - 1] not in letters)
            and _edge_before(text, view, at, edges)
        ]

    def _combine_with_earlier(self, own: Table, earlier: Sequence["Phrases"]) -> None:
        """Joins a table's entries to those that earlier indexes have for the same keys."""
        alike = []
        for phrases in reversed(earlier):
            for table in phrases.tables:
                is_alike = table.words == own.words and table.at_edge == own.at_edge
                if is_alike and phrases._kind == self._kind:
                    alike.append(table.entries)
        if not alike:
            return
        known = ChainMap(*alike)
        for key, entry in own.entries.items():
            if key in known:
                own.entries[key] = _combined(known[key], entry)

    def _scan_reading(self, text: str, start: int, edges: Container[int]) -> Scan:
        view = self.view(text, start)
        folded = view.text
        stable = folded if self.exact or folded.isascii() else folding.without_last_marks(folded)
        hold = len(text)
        matches = []
        for table in self.tables:
            for at in self.beginnings(table, text, view, edges):
                for key in table.prefixes_of(folded[at : at + table.longest]):
                    match = self._match(table, key, view, at, edges)
                    if match:
                        matches.append(match)
                if len(stable) - at <= table.longest and table.continues(stable[at:]):
                    hold = min(hold, view.starts[at])
        return Scan(hold, matches)

    def _unfinished_in(self, text: str, start: int) -> Iterator[Match]:
        view = self.view(text, start)
        stable = view.text if self.exact else folding.without_last_marks(view.text)
        for table in self.tables:
            for at in self.beginnings(table, text, view):
                if len(stable) - at > table.longest:
                    continue
                entries = [table.entries[key] for key in table.starting_with(stable[at:])]
                if entries:
                    strongest = min(entries, key=lambda entry: entry.effect.precedence)
                    yield Match(view.starts[at], len(text), strongest, certain=False)

    def _match(
        self, table: Table, key: str, view: Folded, at: int, edges: Container[int]
    ) -> Match | None:
        end = at + len(key)
        needs_edge = table.words and in_word(key[-1])
        if end == len(view.text):
            certain = self.exact and not needs_edge
        else:
            if needs_edge:
                certain = _edge_after(view, end, edges)
            else:
                certain = self.exact or not folding.composes(key, view.text[end])
            if not certain:
                return None
        return Match(view.starts[at], view.ends[end - 1], table.entries[key], certain)


def index_phrases(
    entries: Sequence[tuple[int, Entry]], earlier: Sequence[Phrases] = ()
) -> list[Phrases]:
    """Returns an index for each reach, allowance and way to read a text. See `Phrases`."""
    groups = defaultdict[tuple[bool, Reach | None, Allowance | None], list[tuple[int, Entry]]](list)
    for number, entry in paced(entries, 1024):
        groups[entry.exact, entry.effect.reach, entry.allowance].append((number, entry))
    ordered = sorted(groups.items(), key=lambda group: group[0][0])
    return [
        Phrases(group, earlier, exact=exact, reach=reach, allowance=allowance)
        for (exact, reach, allowance), group in ordered
    ]


def keys_of(entry: Entry) -> list[str]:
    """Returns the forms in which the entry is looked for."""
    text = entry.text
    if text.isalnum() and text.isascii():  # most of a long list
        return [text if entry.exact else text.lower()]
    keys = [text] if entry.exact else _folded_keys(text)
    return [key.strip() or key for key in keys] if entry.is_word else keys


def _folded_keys(text: str) -> list[str]:
    """Returns an entry's spellings. If one of its words mixes scripts, it is read in each."""
    keys = folding.spellings(text)
    if text.isascii():
        return keys
    for script in sorted(look_alikes.scripts_in(text)):
        converted = look_alikes.with_mixed_words_in(text, script)
        if converted != text:
            keys += folding.spellings(converted)
    return list(dict.fromkeys(keys))


def _one_of(initials: set[str]) -> re.Pattern[str]:
    """Returns a pattern for all the ASCII that may fold to one of some characters."""
    characters = "".join(sorted(filter(str.isascii, initials)))
    return re.compile(rf"[\n{re.escape(characters)}]", re.IGNORECASE)


def _letters_in(text: str, view: Folded) -> set[str]:
    """Returns characters of the viewed text after which no word can begin."""
    viewed = text[view.starts[0] :] if view.text else ""
    return set(filter(in_word, set(viewed))) - {folding.TATWEEL}


def _is_among(text: str, characters: set[str]) -> Mask:
    return np.isin(code_points(text), code_points("".join(characters)), kind="table")


def _edge_before(text: str, view: Folded, at: int, edges: Container[int]) -> bool:
    start = view.starts[at]
    if at and view.starts[at - 1] == start:  # inside one character, such as ß folded to ss
        return False
    if start and text[start - 1] == " ":
        return True
    before = text[max(0, start - 8) : start].rstrip(folding.TATWEEL)[-1:]
    return not before or not in_word(before) or start in edges


def _edge_after(view: Folded, end: int, edges: Container[int]) -> bool:
    if view.starts[end] == view.starts[end - 1]:
        return not in_word(view.text[end])
    return not in_word(view.text[end]) or end in view.gaps or view.starts[end] in edges


def _combined(first: Entry, second: Entry) -> Entry:
    """Returns whichever of two entries for a key comes first. If both thin, the odds multiply."""
    if first.effect.keeps_out or second.effect.keeps_out:
        return min(first, second, key=lambda entry: entry.effect.precedence)
    effect = first.effect.with_odds(first.effect.keep * second.effect.keep)
    effect = effect._replace(from_server=first.effect.from_server or second.effect.from_server)
    return min(first, second, key=lambda entry: entry.effect.keep)._replace(effect=effect)


def _parents(keys: list[str]) -> list[int]:
    """For each sorted key, the index of the longest other key that it starts with, or -1."""
    parents: list[int] = []
    for index, key in enumerate(keys):
        parent = index - 1
        while parent >= 0 and not key.startswith(keys[parent]):
            parent = parents[parent]
        parents.append(parent)
    return parents

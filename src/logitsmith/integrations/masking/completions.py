"""Which tokens would complete a match of some phrases, counting a token's end as a word edge."""

import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.matching import folding
from logitsmith.matching.match import Entry
from logitsmith.matching.phrases import Phrases, Table
from logitsmith.rules.compiled.markers import markers_of
from logitsmith.rules.compiled.spellings import token_texts
from logitsmith.vocab.fragments import characters_of
from logitsmith.vocab.table import TokenTable, per_vocabulary

_FEW_KEYS = 64


class Shifts(NamedTuple):
    """What to add to some logits; -inf bans."""

    ids: Ids
    values: Logits

    @staticmethod
    def of(values: dict[int, float]) -> "Shifts":
        return Shifts(np.fromiter(values, np.intp), np.fromiter(values.values(), np.float32))


class Texts:
    """The tokens that can follow a whole character, indexed by their text as phrases see it.

    Reasoning markers are left out, since they complete no phrase.
    """

    def __init__(self, vocabulary: TokenTable, exact: bool) -> None:
        self.bodies = characters_of(vocabulary).bodies
        markers = markers_of(vocabulary)
        self.texts = {i: t for i, t in token_texts(vocabulary, exact).items() if i not in markers}
        self._ids = sorted(self.texts, key=self.texts.__getitem__)
        self._sorted = [self.texts[token] for token in self._ids]
        self.by_head: dict[str, list[int]] = defaultdict(list)  # the text before each word edge
        self.by_word: dict[str, list[int]] = defaultdict(list)  # tokens that are one plain word
        self.irregular: list[int] = []  # all the others
        self.marks: list[int] = []  # those that begin with an accent
        for token, text in self.texts.items():
            self._index(token, text, exact)

    def starting_with(self, text: str) -> list[int]:
        first = bisect_left(self._sorted, text)
        return self._ids[first : bisect_left(self._sorted, text + "\U0010ffff", first)]

    def _index(self, token: int, text: str, exact: bool) -> None:
        body, edges = self.bodies[token], [len(text)]
        if body.isascii() and body.removeprefix(" ").isalnum():
            self.by_word[text.strip()].append(token)
        else:
            self.irregular.append(token)
            gaps = () if exact or body.isascii() else folding.fold_from(body, 0).gaps
            edges += [
                at for at in range(1, len(text)) if at in gaps or not folding.in_word(text[at])
            ]
        for edge in edges:
            self.by_head[text[:edge]].append(token)
        if text and not exact and unicodedata.combining(text[0]):
            self.marks.append(token)


texts_of = per_vocabulary(Texts)


def within(phrases: Phrases, texts: Texts) -> Iterator[tuple[int, Entry, bool]]:
    """The tokens that hold a whole match, and whether it needs a word edge before the token."""
    suspects: set[int] = set()
    for table in phrases.tables:
        among: Iterable[int] = texts.texts
        if table.words:
            among = texts.irregular
            for key in table.entries.keys() & texts.by_word.keys():
                suspects.update(texts.by_word[key])
        if len(table.keys) <= _FEW_KEYS:
            among = [i for key in table.keys for i in among if key in texts.texts[i]]
        suspects.update(among)
    for token in suspects:
        for match in phrases.scan(texts.bodies[token], 0).matches:
            begins_word = match.entry.selector == "words" and folding.in_word(texts.texts[token][0])
            yield token, match.entry, begins_word and match.start == 0


def after(table: Table, begun: str, texts: Texts, exact: bool) -> dict[int, float]:
    """Returns a shift for each token that finishes a key, once the text ends with `begun`."""
    shifts: dict[int, float] = {}
    # Folding makes one space of the text's last and the token's first.
    leads = ("", " ") if begun.endswith(" ") and not exact else ("",)
    first = bisect_left(table.keys, begun)
    for key in table.keys[first : bisect_left(table.keys, begun + "\U0010ffff", first)]:
        needs_edge = table.words and folding.in_word(key[-1])
        for rest in (lead + key[len(begun) :] for lead in leads if key != begun):
            tokens = texts.by_head.get(rest, ()) if needs_edge else texts.starting_with(rest)
            lower(shifts, dict.fromkeys(tokens, table.entries[key].effect.shift))
    return shifts


def lower(shifts: dict[int, float], others: dict[int, float]) -> None:
    """Merges `others` into `shifts`. For each token, the lowest shift counts."""
    for token, shift in others.items():
        shifts[token] = min(shift, shifts.get(token, 0.0))

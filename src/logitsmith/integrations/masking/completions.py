"""Which tokens would complete a match of some phrases, counting a token's end as a word edge."""

import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.checking.finders.phrases import Phrases, Table
from logitsmith.checking.match import Entry
from logitsmith.rules.compiled.markers import markers_of
from logitsmith.rules.compiled.spellings import token_texts
from logitsmith.text import folding, look_alikes, markup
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
    """Some tokens, indexed by their text as phrases see it."""

    def __init__(self, bodies: dict[int, str], texts: dict[int, str], *, exact: bool) -> None:
        """`bodies` has what each token writes, and `texts` has the same in the form of keys."""
        self.bodies = bodies
        self.texts = texts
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
        body = self.bodies[token]
        edges = [len(text)]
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


@per_vocabulary
def texts_of(vocabulary: TokenTable, exact: bool) -> Texts:
    """Indexes the tokens that can follow a whole character, as they are written.

    Reasoning markers are left out, since they complete no phrase.
    """
    markers = markers_of(vocabulary)
    texts = {i: text for i, text in token_texts(vocabulary, exact).items() if i not in markers}
    bodies = characters_of(vocabulary).bodies
    return Texts({token: bodies[token] for token in texts}, texts, exact=exact)


def other_texts_of(vocabulary: TokenTable, phrases: Phrases) -> list[Texts]:
    """Indexes the tokens that can be read in another way, across markup or as look-alikes.

    Whether a token is read so depends on the text around it, so what these find must be scanned.
    """
    if phrases.exact:
        return []
    found = list(_without_markup(vocabulary))
    for script in sorted(phrases.alphabets.scripts):
        found += _in_script(vocabulary, script)
    return found


def within(
    phrases: Phrases, texts: Texts, others: Sequence[Texts]
) -> Iterator[tuple[int, Entry, bool]]:
    """Yields the tokens that hold a whole match, and whether it needs a word edge before them."""
    suspects = {token for index in (texts, *others) for token in suspects_in(phrases, index)}
    for token in suspects:
        for match in phrases.scan(texts.bodies[token], 0).matches:
            begins_word = match.entry.is_word and folding.in_word(texts.texts[token][0])
            yield token, match.entry, begins_word and match.start == 0


def suspects_in(phrases: Phrases, texts: Texts) -> set[int]:
    """Returns the tokens whose text has a key of the phrases in it, and perhaps some more."""
    return {token for table in phrases.tables for token in _may_hold(table, texts)}


def after(table: Table, begun: str, texts: Texts, exact: bool) -> dict[int, float]:
    """Returns a shift for each token that finishes a key, once the text ends with `begun`."""
    shifts: dict[int, float] = {}
    # Folding makes one space of the text's last and the token's first.
    leads = ("", " ") if begun.endswith(" ") and not exact else ("",)
    for key in table.starting_with(begun):
        if key == begun:
            continue
        needs_edge = table.words and folding.in_word(key[-1])
        for lead in leads:
            rest = lead + key[len(begun) :]
            tokens = texts.by_head.get(rest, ()) if needs_edge else texts.starting_with(rest)
            if tokens:
                lower(shifts, dict.fromkeys(tokens, table.entries[key].effect.shift))
    return shifts


def lower(shifts: dict[int, float], others: dict[int, float]) -> None:
    """Merges `others` into `shifts`. For each token, the lowest shift counts."""
    for token, shift in others.items():
        shifts[token] = min(shift, shifts.get(token, 0.0))


def _may_hold(table: Table, texts: Texts) -> Iterable[int]:
    """Returns the tokens whose text has one of the table's keys in it, and perhaps some more."""
    found = []
    if table.words:
        for key in table.entries.keys() & texts.by_word.keys():
            found += texts.by_word[key]
    shortest = min(map(len, table.keys))
    among = texts.irregular if table.words else texts.texts
    long_enough = [token for token in among if len(texts.texts[token]) >= shortest]
    if len(table.keys) > _FEW_KEYS:
        return found + long_enough
    for key in table.keys:
        found += [token for token in long_enough if key in texts.texts[token]]
    return found


@per_vocabulary
def _without_markup(vocabulary: TokenTable) -> list[Texts]:
    written = texts_of(vocabulary, False).bodies
    marked = {token: body for token, body in written.items() if markup.has_any(body)}
    ways = (markup.without_escapes, markup.without_marks, markup.without_possible_marks)
    return [_rewritten(marked, way) for way in ways]


@per_vocabulary
def _in_script(vocabulary: TokenTable, script: str) -> list[Texts]:
    indexes = [texts_of(vocabulary, False), *_without_markup(vocabulary)]
    convert = partial(look_alikes.in_script, script=script)
    return [_rewritten(index.bodies, convert) for index in indexes]


def _rewritten(bodies: dict[int, str], rewrite: Callable[[str], str]) -> Texts:
    """Indexes those of the tokens that `rewrite` changes, by what it makes of them."""
    changed = {}
    for token, body in bodies.items():
        other = rewrite(body)
        if other != body:
            changed[token] = other
    texts = {token: folding.fold(body) for token, body in changed.items()}
    return Texts(changed, texts, exact=False)

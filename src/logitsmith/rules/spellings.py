"""How a model writes a phrase in tokens."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.rules import characters, folding, selection, utf8
from logitsmith.rules.matcher import Matcher
from logitsmith.rules.phrases import Phrases, Table
from logitsmith.rules.rule import Rule
from logitsmith.rules.scan import Entry
from logitsmith.vocab.vocabulary import Vocabulary

_BOOSTED_TOKENS = 32  # of one spelling; by then the model knows how it goes on
_MOST_PAUSED = 64
_NO_TOKEN = -1


class _Boost(NamedTuple):
    value: float
    firsts: frozenset[int]  # the tokens that begin a spelling


class Boosts:
    """Positive phrase biases past their first token: each only after those before it.

    While a spelling is under way its rule's first tokens lose their boost. Otherwise a strong
    boost on "Zebra" would as soon start again as go on, and write "ZZZZ".
    """

    def __init__(self) -> None:
        # For the tokens so far: the number of a boost, and a token that it raises next, in pairs.
        self.after: dict[tuple[int, ...], list[int]] = defaultdict(list)
        self._boosts: list[_Boost] = []
        self._longest = 0

    def add(self, spellings: list[list[int]], value: float, skipped: set[int]) -> None:
        """The spellings of one rule. `skipped` have its bias already, or must never have it."""
        number = len(self._boosts)
        self._boosts.append(_Boost(value, frozenset(ids[0] for ids in spellings) - skipped))
        ends = ((ids, n) for ids in spellings for n in range(2, min(len(ids), _BOOSTED_TOKENS) + 1))
        for start in {tuple(ids[:n]) for ids, n in ends}:
            self.after[start[:-1]] += number, _NO_TOKEN if start[-1] in skipped else start[-1]
            self._longest = max(self._longest, len(start) - 1)

    def due(self, generated: Sequence[int]) -> dict[int, float]:
        """What to add to the biases of every step."""
        following, begun = defaultdict(set), set()
        for length in range(1, min(self._longest, len(generated)) + 1):
            pairs = self.after.get(tuple(generated[-length:]), [])
            for number, token in zip(pairs[::2], pairs[1::2], strict=True):
                following[number].add(token)
                begun.add(generated[-length])
        biases: dict[int, float] = {}
        for number, tokens in following.items():
            value, firsts = self._boosts[number]
            paused = firsts if len(firsts) <= _MOST_PAUSED else firsts & begun
            for changed, amount in ((tokens - firsts, value), (paused - tokens, -value)):
                biases |= {token: biases.get(token, 0.0) + amount for token in changed}
        biases.pop(_NO_TOKEN, None)
        return biases


def usual_spellings(text: str, *, exact: bool, word: bool) -> list[str]:
    """With and without a space, as typed and capitalised."""
    if exact and not word:
        return [text]
    bare = text.strip() if word else text
    forms = [bare] if exact else [bare, bare[0].upper() + bare[1:]]
    spaced = [] if bare[0].isspace() else [f" {form}" for form in forms]
    return list(dict.fromkeys(spaced + forms))


def phrase_spellings(rule: Rule) -> Iterator[str]:
    for text in rule.words:
        yield from usual_spellings(text, exact=rule.exact, word=True)
    for text in rule.substrings:
        yield from usual_spellings(text, exact=rule.exact, word=False)
    yield from characters.clusters(rule.chars)


def boosted_tokens(rule: Rule, vocabulary: Vocabulary) -> list[list[int]]:
    """Each usual spelling as tokens, less a lone space in front."""
    encoded = (vocabulary.encode(text) for text in phrase_spellings(rule))
    trimmed = (ids[1:] if vocabulary.pieces[ids[0]] == b" " else ids for ids in encoded)
    return [ids for ids in trimmed if ids]


def single_tokens(phrases: Phrases, vocabulary: Vocabulary) -> Iterator[tuple[int, Entry]]:
    """The tokens that are a whole entry, give or take the space around it."""
    by_text = _tokens_by_text(vocabulary, phrases.exact)
    for table in phrases.tables:
        for key in table.entries.keys() & by_text.keys():
            for token in by_text[key]:
                yield token, table.entries[key]


def as_token_biases(matcher: Matcher, vocabulary: Vocabulary) -> Logits:
    bias = np.zeros(len(vocabulary), np.float32)
    for phrases in matcher.phrases:
        for token, entry in single_tokens(phrases, vocabulary):
            if entry.keep:
                bias[token] = min(bias[token], math.log(entry.keep))
    return bias


def spelling_tokens(matcher: Matcher, vocabulary: Vocabulary) -> Ids:
    """The tokens that spell an entry alone: they are one of its words or hold a substring."""
    ids = []
    for phrases in matcher.phrases:
        ids += [token for token, _ in single_tokens(phrases, vocabulary)]
        for table in phrases.tables:
            if not table.words:
                ids += _holding(phrases, table, vocabulary)
    return selection.union(np.array(ids, np.intp))


def _holding(phrases: Phrases, table: Table, vocabulary: Vocabulary) -> list[int]:
    texts = token_texts(vocabulary, phrases.exact)
    if is_sieved := len(table.keys) <= 32:
        texts = {i: text for key in table.keys for i, text in texts.items() if key in text}
    bodies = utf8.layout_of(vocabulary).bodies
    return [
        token
        for token in texts
        if (is_sieved and bodies[token].isascii())
        or any(m.entry.selector != "words" for m in phrases.scan(bodies[token], 0).matches)
    ]


def token_texts(vocabulary: Vocabulary, exact: bool) -> dict[int, str]:
    """The ordinary tokens that are whole characters, with their text as phrases see it."""

    def build() -> dict[int, str]:
        layout = utf8.layout_of(vocabulary)
        broken = {*layout.malformed, *(fragment.id for fragment in layout.fragments)}
        whole = (token for token in vocabulary.ordinary_ids if token not in broken)
        return {i: layout.bodies[i] if exact else folding.fold(layout.bodies[i]) for i in whole}

    return vocabulary.cache.get(("texts", exact), build, lambda texts: 100 * len(texts))


def _tokens_by_text(vocabulary: Vocabulary, exact: bool) -> dict[str, list[int]]:
    def build() -> dict[str, list[int]]:
        table = defaultdict(list)
        for token, text in token_texts(vocabulary, exact).items():
            table[text.strip()].append(token)
        return dict(table)

    return vocabulary.cache.get(("by_text", exact), build, lambda table: 150 * len(table))

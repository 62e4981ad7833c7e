"""How a model writes a phrase in tokens."""

import weakref
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from logitsmith.arrays import Logits
from logitsmith.checking.finders.phrases import Phrases, Table
from logitsmith.checking.match import Entry
from logitsmith.pacing import paced
from logitsmith.rules.rule import Rule
from logitsmith.text import characters, folding
from logitsmith.vocab.fragments import characters_of
from logitsmith.vocab.table import TokenTable, per_vocabulary

_BOOSTED_TOKENS = 32  # of one spelling; by then the model knows how it goes on
_FEW_KEYS = 32


def usual_spellings(text: str, *, exact: bool, word: bool) -> list[str]:
    """Returns the text with and without a space before it, as typed and capitalised."""
    if exact and not word:
        return [text]
    bare = text.strip() if word else text
    forms = [bare] if exact else [bare, bare[0].upper() + bare[1:]]
    spaced = [] if bare[0].isspace() else [f" {form}" for form in forms]
    return list(dict.fromkeys(spaced + forms))


def phrase_spellings(rule: Rule) -> Iterator[str]:
    """Yields the usual spellings of all of a rule's phrases."""
    for text in rule.words:
        yield from usual_spellings(text, exact=rule.exact, word=True)
    for text in rule.substrings:
        yield from usual_spellings(text, exact=rule.exact, word=False)
    yield from characters.clusters(rule.chars)


def boosted_tokens(rule: Rule, vocabulary: TokenTable) -> list[list[int]]:
    """Returns each usual spelling as tokens, less a lone space in front of other tokens."""
    boosted = []
    for text in paced(phrase_spellings(rule), 16):
        ids = vocabulary.encode(text)
        if len(ids) > 1 and vocabulary.pieces[ids[0]] == b" ":
            ids = ids[1:]
        boosted.append(ids[:_BOOSTED_TOKENS])
    return boosted


def as_token_biases(phrases: Phrases, vocabulary: TokenTable) -> Logits:
    """Returns a bias for each token that is a whole thinned phrase."""

    def build() -> Logits:
        odds = [1.0] * len(vocabulary)
        for token, entry in _single_tokens(phrases, vocabulary):
            if 0 < entry.effect.keep < odds[token]:
                odds[token] = entry.effect.keep
        return np.log(odds).astype(np.float32)

    return vocabulary.cache.get(weakref.ref(phrases), build)


def spelling_tokens(phrases: Phrases, vocabulary: TokenTable) -> Iterator[int]:
    """Yields the tokens that are one of the words, or hold one of the substrings."""
    yield from (token for token, _ in _single_tokens(phrases, vocabulary))
    for table in phrases.tables:
        if not table.words:
            yield from _holding(phrases, table, vocabulary)


def _single_tokens(phrases: Phrases, vocabulary: TokenTable) -> Iterator[tuple[int, Entry]]:
    """Yields the tokens that are a whole entry, give or take the space around it."""
    by_text = _tokens_by_text(vocabulary, phrases.exact)
    for table in phrases.tables:
        for key in table.entries.keys() & by_text.keys():
            for token in by_text[key]:
                yield token, table.entries[key]


def _holding(phrases: Phrases, table: Table, vocabulary: TokenTable) -> list[int]:
    """Returns the tokens that hold one of the table's substrings.

    A few keys are looked for in each token's folded text, which for ASCII is proof enough. All
    other tokens are scanned.
    """
    texts = token_texts(vocabulary, phrases.exact)
    is_sieved = len(table.keys) <= _FEW_KEYS
    if is_sieved:
        texts = {i: text for key in table.keys for i, text in texts.items() if key in text}
    bodies = characters_of(vocabulary).bodies
    return [
        token
        for token in paced(texts, 1024)
        if (is_sieved and bodies[token].isascii())
        or any(not m.entry.is_word for m in phrases.scan(bodies[token], 0).matches)
    ]


@per_vocabulary
def token_texts(vocabulary: TokenTable, exact: bool) -> dict[int, str]:
    """Returns the ordinary tokens that can follow a whole character, as phrases see them."""
    tokens = characters_of(vocabulary)
    unusable = {*tokens.malformed, *(f.id for f in tokens.fragments if f.head)}
    usable = (token for token in vocabulary.ordinary_ids if token not in unusable)
    return {i: tokens.bodies[i] if exact else folding.fold(tokens.bodies[i]) for i in usable}


@per_vocabulary
def _tokens_by_text(vocabulary: TokenTable, exact: bool) -> dict[str, list[int]]:
    table = defaultdict(list)
    unfinished = {fragment.id for fragment in characters_of(vocabulary).fragments}
    for token, text in token_texts(vocabulary, exact).items():
        if token not in unfinished:
            table[text.strip()].append(token)
    return dict(table)

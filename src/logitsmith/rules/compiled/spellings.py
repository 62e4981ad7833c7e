"""How a model writes a phrase in tokens."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from logitsmith import utf8
from logitsmith.arrays import Ids, Logits
from logitsmith.matching import characters, folding
from logitsmith.matching.match import Entry
from logitsmith.matching.matcher import Matcher
from logitsmith.matching.phrases import Phrases, Table
from logitsmith.pacing import paced
from logitsmith.rules.compiled import selection
from logitsmith.rules.rule import Rule
from logitsmith.vocab.table import TokenTable

_BOOSTED_TOKENS = 32  # of one spelling; by then the model knows how it goes on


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


def boosted_tokens(rule: Rule, vocabulary: TokenTable) -> list[list[int]]:
    """Each usual spelling as tokens, less a lone space in front."""
    encoded = (vocabulary.encode(text) for text in paced(phrase_spellings(rule), 16))
    trimmed = (ids[1:] if vocabulary.pieces[ids[0]] == b" " else ids for ids in encoded)
    return [ids[:_BOOSTED_TOKENS] for ids in trimmed if ids]


def single_tokens(phrases: Phrases, vocabulary: TokenTable) -> Iterator[tuple[int, Entry]]:
    """The tokens that are a whole entry, give or take the space around it."""
    by_text = _tokens_by_text(vocabulary, phrases.exact)
    for table in phrases.tables:
        for key in table.entries.keys() & by_text.keys():
            for token in by_text[key]:
                yield token, table.entries[key]


def as_token_biases(matcher: Matcher, vocabulary: TokenTable) -> Logits:
    bias = np.zeros(len(vocabulary), np.float32)
    for phrases in matcher.phrases:
        for token, entry in single_tokens(phrases, vocabulary):
            if entry.keep:
                bias[token] = min(bias[token], math.log(entry.keep))
    return bias


def spelling_tokens(matcher: Matcher, vocabulary: TokenTable) -> Ids:
    """The tokens that spell an entry alone: they are one of its words or hold a substring."""
    ids = []
    for phrases in matcher.phrases:
        ids += [token for token, _ in single_tokens(phrases, vocabulary)]
        for table in phrases.tables:
            if not table.words:
                ids += _holding(phrases, table, vocabulary)
    return selection.union(np.array(ids, np.intp))


def _holding(phrases: Phrases, table: Table, vocabulary: TokenTable) -> list[int]:
    texts = token_texts(vocabulary, phrases.exact)
    if is_sieved := len(table.keys) <= 32:
        texts = {i: text for key in table.keys for i, text in texts.items() if key in text}
    bodies = utf8.layout_of(vocabulary).bodies
    return [
        token
        for token in paced(texts, 1024)
        if (is_sieved and bodies[token].isascii())
        or any(m.entry.selector != "words" for m in phrases.scan(bodies[token], 0).matches)
    ]


def token_texts(vocabulary: TokenTable, exact: bool) -> dict[int, str]:
    """The ordinary tokens that can follow a whole character, with their text as phrases see it."""

    def build() -> dict[int, str]:
        layout = utf8.layout_of(vocabulary)
        unusable = {*layout.malformed, *(f.id for f in layout.fragments if f.head)}
        usable = (token for token in vocabulary.ordinary_ids if token not in unusable)
        return {i: layout.bodies[i] if exact else folding.fold(layout.bodies[i]) for i in usable}

    return vocabulary.cache.get(("texts", exact), build, lambda texts: 100 * len(texts))


def _tokens_by_text(vocabulary: TokenTable, exact: bool) -> dict[str, list[int]]:
    def build() -> dict[str, list[int]]:
        table = defaultdict(list)
        unfinished = {fragment.id for fragment in utf8.layout_of(vocabulary).fragments}
        for token, text in token_texts(vocabulary, exact).items():
            if token not in unfinished:
                table[text.strip()].append(token)
        return dict(table)

    return vocabulary.cache.get(("by_text", exact), build, lambda table: 150 * len(table))

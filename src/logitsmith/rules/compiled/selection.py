"""Which tokens a rule reaches. Compiling, `explain` and exports all ask here."""

import math
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from logitsmith.arrays import NO_IDS, Ids, Logits
from logitsmith.checking.finders import patterns
from logitsmith.checking.matcher import Matcher
from logitsmith.errors import RequestError, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.compiled import spellings
from logitsmith.rules.entries import entries_of
from logitsmith.rules.rule import Rule
from logitsmith.rules.values import check_value
from logitsmith.vocab.fragments import characters_of
from logitsmith.vocab.table import Token, TokenTable

T = TypeVar("T")

_SECONDS_PER_TOKEN = 20e-6  # for one token_regex: about twenty times what a sane one takes


def select(rule: Rule, vocabulary: TokenTable) -> Ids:
    """Returns the tokens that a rule names, and those that hold a character that it bans or biases.

    Like every `Ids` here, they are sorted and have no repeats.
    """
    vocabulary.check_ids(rule.ids)
    named = [*rule.ids]
    for text in paced(rule.tokens, 1024):
        named += _whole_token(text, vocabulary)
    for text in paced(rule.pieces, 16):
        named += _pieces(text, vocabulary)
    parts = [_matching(pattern, vocabulary) for pattern in rule.token_regex]
    if rule.where:
        parts.append(_satisfying(rule.where, vocabulary))
    if rule.on_characters and rule.action != "only":
        parts.append(np.flatnonzero(characters_of(vocabulary).holding(rule.code_points())))
    return union(named, *parts)


def reach(rule: Rule, vocabulary: TokenTable) -> Ids:
    """Returns what `select` does, and the tokens that alone spell a phrase that it is against."""
    spelt: list[int] = []
    if rule.shift < 0:
        for phrases in Matcher().extended(entries_of([rule])).phrases:
            spelt += spellings.spelling_tokens(phrases, vocabulary)
    return union(select(rule, vocabulary), spelt)


def union(*parts: Ids | list[int]) -> Ids:
    ids = np.sort(np.concatenate([NO_IDS, *(np.asarray(part, np.intp) for part in parts)]))
    return ids[np.diff(ids, prepend=-1) != 0] if len(ids) > 1 else ids


def values_for(rule: Rule, ids: Ids, vocabulary: TokenTable) -> float | Logits:
    """What an add or scale rule adds to each of its `ids`, or what a set rule writes there."""
    if isinstance(rule.value, tuple):
        totals = np.bincount(rule.ids, rule.value, len(vocabulary))
        return totals[ids].astype(np.float32)
    if rule.action == "set" and isinstance(rule.value, float):
        return rule.value
    if not callable(rule.value):
        return rule.shift
    function = rule.value

    def evaluate() -> Logits:
        results = (_call(function, vocabulary[token]) for token in ids.tolist())
        values = (check_value(rule.action, result) for result in results)
        return np.fromiter(map(math.log, values) if rule.action == "scale" else values, np.float32)

    return vocabulary.cache.get(("values", rule), evaluate)


def _pieces(text: str, vocabulary: TokenTable) -> list[int]:
    """A lone space is left out: it is part of too many other words."""
    ids = vocabulary.encode(text)
    return ids if text.isspace() else [i for i in ids if vocabulary.pieces[i] != b" "]


def _whole_token(text: str, vocabulary: TokenTable) -> tuple[int, ...]:
    """Returns the ids that have just this text, or raises with what it splits into."""
    if ids := vocabulary.ids_of(text.encode()):
        return ids
    split = listed(vocabulary[token].text for token in vocabulary.encode(text))
    other = text[1:] if text.startswith(" ") else f" {text}"
    near = f" (though {quote(other)} is one)" if vocabulary.ids_of(other.encode()) else ""
    raise RequestError(
        f"{quote(text)} is not one token of this model{near}; it splits into {split}. Use words "
        "for the text as a whole, or pieces for each of those tokens.",
        code="not_a_token",
    )


def _matching(source: str, vocabulary: TokenTable) -> Ids:
    return vocabulary.cache.get(
        ("token_regex", source),
        lambda: np.fromiter(_search(source, vocabulary), np.intp),
        lambda ids: ids.nbytes + 8000,
    )


def _search(source: str, vocabulary: TokenTable) -> Iterator[int]:
    pattern = patterns.compile_pattern(source)
    pieces = vocabulary.pieces
    deadline = time.thread_time() + 0.5 + _SECONDS_PER_TOKEN * len(vocabulary)
    for count, token in enumerate(paced(vocabulary.ordinary_ids, 256)):
        if count % 64 == 0 and time.thread_time() > deadline:
            raise patterns.too_slow(f"the pattern {quote(source)}")
        if patterns.is_in(pattern, pieces[token].decode(errors="replace")):
            yield token


def _satisfying(predicate: Callable[[Token], object], vocabulary: TokenTable) -> Ids:
    chosen = (token for token in vocabulary.ordinary_ids if _call(predicate, vocabulary[token]))
    return vocabulary.cache.get(("where", predicate), lambda: np.fromiter(chosen, np.intp))


def _call(function: Callable[[Token], T], token: Token) -> T:
    try:
        return function(token)
    except Exception as error:
        raise RequestError(f"its function raised {error!r} on {token}.") from error

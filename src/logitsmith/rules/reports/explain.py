"""What each rule selects, for people."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, TypedDict

import numpy as np

from logitsmith import utf8
from logitsmith.arrays import NO_IDS, Ids, Mask
from logitsmith.errors import RequestError
from logitsmith.matching.matcher import Matcher
from logitsmith.pacing import paced
from logitsmith.rules.compiled import selection, spellings
from logitsmith.rules.compiled.character_filter import Gate, Limit
from logitsmith.rules.compiled.constraints import Controls
from logitsmith.rules.reports import warnings
from logitsmith.rules.rule import Rule
from logitsmith.vocab.table import TokenTable

_TOKENS_SHOWN = 100
_SPELLINGS_SHOWN = 40
_CHARACTERS_SPELT = 100_000  # for all rules together
_MASKING = (
    "logitsmith's engines enforce this on the text. A processor in another engine masks the token "
    "that would complete a match, so it can block a longer word or leave one misspelt."
)


class ShownToken(TypedDict):
    id: int
    text: str
    bytes: list[int]


class Spelling(TypedDict):
    text: str
    tokens: list[ShownToken]


class Explanation(TypedDict):
    rule: dict[str, Any]
    token_count: int
    tokens: list[ShownToken]
    spellings: list[Spelling]
    notes: list[str]


def explain(controls: Controls, speakable: Mask | None = None, first: int = 0) -> list[Explanation]:
    """One item for each rule from the `first` on."""
    allowed = controls.allowed if speakable is None else controls.allowed & speakable
    indices = range(first, len(controls.rules))
    room = _CHARACTERS_SPELT // max(len(indices), 25)
    return [_explain(controls, index, allowed, room) for index in paced(indices)]


def _explain(controls: Controls, index: int, allowed: Mask, room: int) -> Explanation:
    rule, vocabulary = controls.rules[index], controls.vocabulary
    ids = selection.union(
        controls.selected[index],
        _by_characters(rule, vocabulary),
        spellings.spelling_tokens(Matcher((rule,)), vocabulary) if rule.shift < 0 else NO_IDS,
    )
    remarks = [message for _, message in warnings.without_effect(controls, index, allowed)]
    remarks += [*warnings.taken_literally(rule), *warnings.likely_mistakes(controls, index)]
    if rule.on_characters and not len(ids):
        remarks.append("No token holds these characters whole; the rule follows their bytes.")
    if rule.action == "ban" and (rule.words or rule.substrings):
        remarks.append(_MASKING)
    return Explanation(
        rule=rule.to_json(),
        token_count=len(ids),
        tokens=[_shown(token, vocabulary) for token in ids[:_TOKENS_SHOWN].tolist()],
        spellings=list(_spelt(rule, vocabulary, room)),
        notes=remarks,
    )


def _by_characters(rule: Rule, vocabulary: TokenTable) -> Ids:
    if rule.on_characters and rule.action == "ban":
        banned = rule.code_points()
        return np.flatnonzero(utf8.layout_of(vocabulary).holding(banned))
    if rule.on_characters and rule.action == "only":
        gate = Gate(vocabulary, [Limit(rule.code_points())])
        return np.intersect1d(vocabulary.ordinary_ids, np.flatnonzero(gate.between_characters))
    return NO_IDS


def _spelt(rule: Rule, vocabulary: TokenTable, room: int) -> Iterator[Spelling]:
    for text in islice(spellings.phrase_spellings(rule), _SPELLINGS_SHOWN):
        if len(text) <= room:
            room -= len(text)
            yield Spelling(text=text, tokens=_split(text, vocabulary))


def _split(text: str, vocabulary: TokenTable) -> list[ShownToken]:
    try:
        return [_shown(token, vocabulary) for token in vocabulary.encode(text)]
    except RequestError:  # the model cannot spell it
        return []


def _shown(token: int, vocabulary: TokenTable) -> ShownToken:
    piece = vocabulary.pieces[token]
    return ShownToken(id=token, text=vocabulary[token].text, bytes=list(piece))

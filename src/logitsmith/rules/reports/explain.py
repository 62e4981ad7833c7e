"""What each rule selects, for people."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, TypedDict

import numpy as np

from logitsmith.arrays import NO_IDS, Mask
from logitsmith.checking.finders.character_rules import CharacterRules
from logitsmith.errors import RequestError
from logitsmith.pacing import paced
from logitsmith.rules.actions.table import ACTIONS, is_goal
from logitsmith.rules.allowing import has_exceptions, notes_on_exceptions
from logitsmith.rules.compiled import selection, spellings
from logitsmith.rules.compiled.character_filter import CharacterFilter
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.forms import with_forms
from logitsmith.rules.compiled.markers import sparing_markers
from logitsmith.rules.json_form import fields_of
from logitsmith.rules.reports import warnings
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.selectors.table import finder_selectors_of
from logitsmith.vocab.table import TokenTable

_TOKENS_SHOWN = 100
_SPELLINGS_SHOWN = 40
_FORMS_SHOWN = 1000
_CHARACTERS_SPELT = 100_000  # for all rules together
_MASKING = (
    "logitsmith's engines enforce this on the text. A processor in another engine masks the token "
    "that would complete a match, so it can block a longer word or leave one misspelt."
)
_FOR_PROSE = "It is for prose: code, links and arguments stay as they are. A scope changes that."
_NO_VOCABULARY = "The model's tokens are not known, so none is listed. Rules on text need none."


class ShownToken(TypedDict):
    """A token, in a form that JSON can carry."""

    id: int
    text: str
    bytes: list[int]


class Spelling(TypedDict):
    """One usual way to write a phrase, and the tokens that the tokenizer splits it into."""

    text: str
    tokens: list[ShownToken]


class Explanation(TypedDict):
    """What one rule selects.

    Attributes:
        rule: Its JSON form, with its scope if it was given one.
        token_count: How many tokens it reaches.
        tokens: The first 100 of them, each with `id`, `text` and `bytes`.
        spellings: The usual ways to write its phrases, each with `text` and `tokens`.
        forms: The first 1,000 inflections that `forms` adds to its words.
        notes: Where it has no effect, or may reach further than was meant.
    """

    rule: dict[str, Any]
    token_count: int
    tokens: list[ShownToken]
    spellings: list[Spelling]
    forms: list[str]
    notes: list[str]


def explain(
    constraints: Constraints, generatable: Mask | None = None, first: int = 0
) -> list[Explanation]:
    """Explains each rule from the `first` on, for an engine that may write `generatable`."""
    allowed = constraints.tokens.allowed
    if generatable is not None:
        allowed = allowed & generatable
    rules = constraints.rules[first:]
    room = _CHARACTERS_SPELT // max(len(rules), 25)
    return [_explain(constraints, rule, allowed, room) for rule in paced(rules)]


def explain_on_text(rules: RuleSet, first: int) -> list[Explanation]:
    """Explains as much as can be known of each rule without a vocabulary."""
    shown = paced(with_forms(rules)[first:])
    return [
        _on_text(rule, [*_doubts(rule), *_descriptions(rule), _NO_VOCABULARY]) for rule in shown
    ]


def _doubts(rule: Rule) -> list[str]:
    doubts = [message for _, message in warnings.of_text(rule)]
    if rule.is_for_prose() and not rule.scope:
        doubts.append(_FOR_PROSE)
    return doubts


def _descriptions(rule: Rule) -> list[str]:
    notes = [note for selector in finder_selectors_of(rule) for note in selector.notes(rule)]
    if (goal := ACTIONS[rule.action].goal) and (note := goal.note(rule)):
        notes.append(note)
    return [*notes, *notes_on_exceptions(rule)]


def _on_text(rule: Rule, notes: list[str]) -> Explanation:
    written = set(rule.written or rule.words)
    forms = list(islice((word for word in rule.words if word not in written), _FORMS_SHOWN))
    return Explanation(
        rule=fields_of(rule), token_count=0, tokens=[], spellings=[], forms=forms, notes=notes
    )


def _explain(constraints: Constraints, rule: Rule, allowed: Mask, room: int) -> Explanation:
    vocabulary = constraints.vocabulary
    ids = constraints.tokens.selected.get(rule, NO_IDS)
    if rule.shift < 0:
        ids = selection.reach(rule, vocabulary)
    elif rule.on_characters and rule.action == "only":
        left = CharacterFilter(vocabulary, CharacterRules(rule.code_points())).after_character
        ids = selection.union(ids, np.intersect1d(vocabulary.ordinary_ids, np.flatnonzero(left)))
    ids = sparing_markers(rule, ids, vocabulary)
    remarks = [message for _, message in warnings.without_effect(constraints, rule, allowed)]
    remarks += [*_doubts(rule), *warnings.likely_mistakes(constraints, rule)]
    if rule.on_characters and not (len(ids) or is_goal(rule)):
        remarks.append("No token holds these characters whole; the rule follows their bytes.")
    if rule.action == "ban" and (rule.words or rule.substrings) and not has_exceptions(rule):
        remarks.append(_MASKING)
    remarks += _descriptions(rule)
    return _on_text(rule, remarks) | {
        "token_count": len(ids),
        "tokens": [_shown(token, vocabulary) for token in ids[:_TOKENS_SHOWN].tolist()],
        "spellings": list(_spelt(rule, vocabulary, room)),
    }


def _spelt(rule: Rule, vocabulary: TokenTable, room: int) -> Iterator[Spelling]:
    """Yields the first spellings, up to `room` characters in all."""
    for text in islice(spellings.phrase_spellings(rule), _SPELLINGS_SHOWN):
        if len(text) <= room:
            room -= len(text)
            try:
                ids = vocabulary.encode(text)
            except RequestError:  # the model cannot spell it
                ids = []
            yield Spelling(text=text, tokens=[_shown(token, vocabulary) for token in ids])


def _shown(token: int, vocabulary: TokenTable) -> ShownToken:
    return ShownToken(id=token, text=vocabulary[token].text, bytes=list(vocabulary.pieces[token]))

"""Reasoning markers that are one token, such as `</think>`.

They are structure, so only a rule that names one can block or bias it. Otherwise a ban on "think"
or on "<" would leave a model no way to end its thought.
"""

import numpy as np

from logitsmith.arrays import Ids
from logitsmith.formats.markers import THOUGHT_TAGS
from logitsmith.rules.actions.table import is_goal
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.table import TokenTable, per_vocabulary


@per_vocabulary
def markers_of(vocabulary: TokenTable) -> dict[int, str]:
    """Returns the spelling of each of a vocabulary's markers by its id. End tokens are left out."""
    found = {token: name for name in THOUGHT_TAGS for token in vocabulary.ids_of(name.encode())}
    return {token: found[token] for token in sorted(found.keys() - vocabulary.end_ids)}


def blocks_marker(rules: RuleSet, marker: str, vocabulary: TokenTable) -> bool:
    """Whether a ban, halt or replace names a marker: by its token or by its whole spelling."""
    marker = marker.strip()
    among = rules.where(_may_name_one) if _has_bracket(marker) else rules
    bans = (rule for rule in among if rule.action == "ban" or rule.writes())
    return any(_names(rule, marker, vocabulary) for rule in bans)


def rules_on_markers(rules: RuleSet, vocabulary: TokenTable) -> RuleSet:
    """Returns rules that give each one-token marker the bans and biases that name it, by its id."""
    if not markers_of(vocabulary):
        return RuleSet()
    on_markers = []
    for rule in rules.where(_may_name_one):
        if rule.action == "only" or is_goal(rule):
            continue
        ids = _named(rule, vocabulary)
        if not ids:
            continue
        if isinstance(rule.value, tuple):  # such a rule has only ids, and a value for each
            on_markers.append(rule)
        elif rule.writes():
            on_markers.append(Rule("ban", ids=ids, origin=rule.origin))
        else:
            on_markers.append(Rule(rule.action, rule.value, ids, origin=rule.origin))
    return RuleSet(on_markers)


def sparing_markers(rule: Rule, ids: Ids, vocabulary: TokenTable) -> Ids:
    """Returns the tokens that a rule reaches, with just those markers that it names."""
    if not (markers := markers_of(vocabulary)):
        return ids
    others = ids[~np.isin(ids, list(markers))]
    named = _named(rule, vocabulary) if _may_name_one(rule) else ()
    return np.union1d(others, named) if named else others


def _named(rule: Rule, vocabulary: TokenTable) -> tuple[int, ...]:
    """Returns the ids of the markers that a rule names."""
    markers = markers_of(vocabulary).items()
    return tuple(token for token, name in markers if _names(rule, name, vocabulary))


def _names(rule: Rule, marker: str, vocabulary: TokenTable) -> bool:
    if marker in (*rule.tokens, *rule.pieces):
        return True
    if not set(vocabulary.ids_of(marker.encode())).isdisjoint(rule.ids):
        return True
    case = str if rule.exact else str.lower
    return case(marker) in map(case, map(str.strip, rule.words + rule.substrings))


def _may_name_one(rule: Rule) -> bool:
    """Sieves a long list, of which hardly an entry looks like a marker."""
    texts = "".join(rule.words + rule.substrings)
    return bool(rule.ids or rule.tokens or rule.pieces) or _has_bracket(texts)


def _has_bracket(text: str) -> bool:
    return "<" in text or "[" in text

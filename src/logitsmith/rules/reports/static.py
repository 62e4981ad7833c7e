"""A rule as a fixed bias on tokens, and what is lost on the way there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import NO_IDS, Ids, Logits, Mask
from logitsmith.errors import listed, quote
from logitsmith.rules.actions.table import ACTIONS
from logitsmith.rules.allowing import has_exceptions
from logitsmith.rules.compiled import selection, spellings
from logitsmith.rules.compiled.markers import markers_of, sparing_markers
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors.table import selectors_of
from logitsmith.text import characters, utf8
from logitsmith.vocab.fragments import characters_of
from logitsmith.vocab.table import TokenTable

Losses = list[tuple[str, str]]  # codes and messages


class StaticRule(NamedTuple):
    """What is left of a rule as a fixed bias on some tokens, and what is not."""

    ids: Ids
    shifts: float | Logits  # -inf bans
    losses: Losses


def as_static(rule: Rule, vocabulary: TokenTable) -> StaticRule:
    """Returns as much of a rule as a bias can do, if that is the same at every step."""
    if goal := ACTIONS[rule.action].goal:
        return StaticRule(NO_IDS, 0, [(rule.action, goal.export_loss)])
    static = _without_scope(rule, vocabulary)
    if rule.writes():
        message = f"A bias cannot write {quote(rule.value)}, so what the rule selects is banned."
        static.losses.append((rule.action, message))
    if has_exceptions(rule) and (rule.words or rule.substrings):
        static.losses.append(("allow", "A bias cannot spare a match, so nothing is allowed."))
    if rule.is_narrowed:
        message = f"A bias acts on the whole reply, not just on {listed(rule.scope)}."
        static.losses.append(("scope", message))
    return static


def _without_scope(rule: Rule, vocabulary: TokenTable) -> StaticRule:
    if rule.action == "set":
        message = "A bias adds to a logit and cannot set it. Use add."
        return StaticRule(NO_IDS, 0, [("set", message)])
    ids = selection.reach(rule, vocabulary)
    if rule.action == "only":
        return _allow_list(rule, ids, vocabulary)
    losses = list(_phrase_losses(rule, vocabulary))
    if rule.shift > 0:
        texts = spellings.phrase_spellings(rule)
        ids = selection.union(ids, [i for text in texts for i in vocabulary.ids_of(text.encode())])
    if rule.on_characters:
        holders, missed = _holders(rule.code_points(), vocabulary)
        ids = selection.union(ids, holders)
        losses += missed
    ids = sparing_markers(rule, ids, vocabulary)
    return StaticRule(ids, selection.values_for(rule, ids, vocabulary), losses)


def _allow_list(rule: Rule, named: Ids, vocabulary: TokenTable) -> StaticRule:
    banned = np.arange(len(vocabulary))
    losses: Losses = []
    if rule.on_characters:
        others = ~rule.code_points()
        banned, losses = _holders(others, vocabulary)
        # Bytes that continue a character are junk unless an allowed one can need them.
        spelt = characters_of(vocabulary)
        junk = spelt.fragments
        if not others[0x80:].all():
            junk = [f for f in junk if f.tail and others[utf8.completions(f.tail)].all()]
        banned = selection.union(banned, [fragment.id for fragment in junk], spelt.malformed)
    left = [*named, *vocabulary.end_ids, *markers_of(vocabulary)]
    return StaticRule(np.setdiff1d(banned, left), -np.inf, losses)


def _holders(chosen: Mask, vocabulary: TokenTable) -> tuple[Ids, Losses]:
    """The tokens that hold a chosen character, or can lead to nothing else."""
    spelt = characters_of(vocabulary)
    assigned = characters.assigned()
    tokens = spelt.holding(chosen)
    can_be_spelt = False
    for fragment in spelt.fragments:
        if not fragment.tail or tokens[fragment.id]:
            continue
        span = utf8.completions(fragment.tail)
        are_chosen = chosen[span][assigned[span]]
        if not are_chosen.any():
            continue
        if are_chosen.all():
            tokens[fragment.id] = True
        else:
            can_be_spelt = True
    message = "It reaches whole tokens only; the model can still spell its characters from bytes."
    return np.flatnonzero(tokens), [("characters_as_bytes", message)] if can_be_spelt else []


def _phrase_losses(rule: Rule, vocabulary: TokenTable) -> Iterator[tuple[str, str]]:
    left_out = (selector.export_loss(rule) for selector in selectors_of(rule))
    yield from dict.fromkeys(filter(None, left_out))
    if rule.shift > 0:
        split = [s for s in spellings.phrase_spellings(rule) if not vocabulary.ids_of(s.encode())]
        if split:
            yield "several_tokens", f"Spellings of several tokens are left out: {listed(split, 3)}."
    elif texts := [*rule.words, *rule.substrings, *characters.sequences(rule.chars)]:
        yield (
            "several_tokens",
            f"The model can still spell {listed(texts, 3)} with other tokens. A token that "
            "spells an entry alone is affected at the start of longer words too.",
        )

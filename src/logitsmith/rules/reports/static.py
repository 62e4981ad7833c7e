"""A rule as a fixed bias on tokens, and what is lost on the way there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import NO_IDS, Ids, Logits, Mask
from logitsmith.errors import listed, quote
from logitsmith.rules.compiled import selection, spellings
from logitsmith.rules.compiled.markers import markers_of, sparing_markers
from logitsmith.rules.rule import Rule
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
    if rule.requires():
        return StaticRule(NO_IDS, 0, [("require", "A bias cannot make sure of a phrase.")])
    static = _without_scope(rule, vocabulary)
    if rule.writes():
        message = f"A bias cannot write {quote(rule.value)}, so what the rule selects is banned."
        static.losses.append((rule.action, message))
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
        ids, losses = selection.union(ids, holders), losses + missed
    ids = sparing_markers(rule, ids, vocabulary)
    return StaticRule(ids, selection.values_for(rule, ids, vocabulary), losses)


def _allow_list(rule: Rule, named: Ids, vocabulary: TokenTable) -> StaticRule:
    banned, losses = np.arange(len(vocabulary)), Losses()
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
    spelt, assigned = characters_of(vocabulary), characters.assigned()
    tokens, by_bytes = spelt.holding(chosen), False
    for token, _, _, tail in spelt.fragments:
        if tail and not tokens[token]:
            span = utf8.completions(tail)
            fates = chosen[span][assigned[span]]
            tokens[token] = fates.any() and fates.all()
            by_bytes |= bool(fates.any() and not tokens[token])
    message = "It reaches whole tokens only; the model can still spell its characters from bytes."
    return np.flatnonzero(tokens), [("characters_as_bytes", message)] if by_bytes else []


def _phrase_losses(rule: Rule, vocabulary: TokenTable) -> Iterator[tuple[str, str]]:
    if rule.regex:
        yield "regex", f"A bias cannot match a pattern, so {listed(rule.regex, 3)} is left out."
    if rule.copies or rule.copies_of:
        yield "copies", "A bias cannot tell a copy from other uses of its words, so it is left out."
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

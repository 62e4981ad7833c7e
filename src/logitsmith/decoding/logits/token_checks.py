"""Matches that the text alone does not show, since they lie in how it was cut into tokens."""

import math
from collections.abc import Iterator

from logitsmith.checking.checker import Checker
from logitsmith.checking.match import BAN, Effect, Entry, Match
from logitsmith.decoding.logits.drawn import DrawnSequence
from logitsmith.decoding.logits.guide import Guide
from logitsmith.decoding.logits.masks import is_in_known_key
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.rules.compiled.constraints import Constraints


def token_matches(
    plan: LocalPlan, sequence: DrawnSequence, checker: Checker, guide: Guide
) -> list[Match]:
    """Returns those that the last token completes."""
    before = checker.previous
    found: list[Match] = []
    if before.pending and not is_in_known_key(before):
        found += _split_character(plan, sequence, checker)
    if plan.layout.is_plain:
        return found
    found += _not_markers(plan, sequence, checker)
    if before.place.number < checker.last.place.number and not before.state.in_call:
        allowed = guide.allowed(len(sequence))
        if allowed is not None and not allowed.any():  # it ran past a marker, into a grammar
            entry = Entry("text that does not fit the format", "schema")
            found.append(Match(before.chars, checker.last.chars, entry, certain=True))
    return found


def _split_character(plan: LocalPlan, sequence: DrawnSequence, checker: Checker) -> list[Match]:
    """Finds it if the last token turns a begun character into an unwanted one."""
    rules = plan.parts[checker.previous.state.part]
    start = checker.previous.chars
    later = range(checker.piece_at(start) + 1, len(sequence))
    steps = ((checker.after(position).pending, sequence.tokens[position]) for position in later)
    effect = rules.tokens.characters.effect_on_split(steps)
    if not effect:
        return []
    if effect.is_ban and plan.may_copy_banned_characters:  # the checker judges it once it is whole
        return []
    name = checker.text[start : start + 1] or rules.character_names()
    return [Match(start, start + 1, Entry(name, "chars", True, effect), certain=True)]


def _not_markers(plan: LocalPlan, sequence: DrawnSequence, checker: Checker) -> Iterator[Match]:
    """Finds tokens that were spared as structure, and have now turned out to be text."""
    judged = checker.previous.place.hold
    for position in range(checker.piece_at(judged), len(sequence)):
        drawn = sequence.proposals[position]
        state = checker.after(position).state
        if not (drawn.shift_as_text or state.in_call or not state.part):
            continue
        start = max(checker.length_after(position), judged)
        end = checker.length_after(position + 1)
        part = checker.part_of(start, end)
        if not part:
            continue
        name = plan.vocabulary[drawn.token].text
        if _bans(plan.parts[part], drawn.token, name):
            yield Match(start, end, Entry(name, "chars", True, BAN), certain=True)
        elif drawn.shift_as_text and not state.in_call:
            effect = Effect.keeping(math.exp(drawn.shift_as_text))
            yield Match(start, end, Entry(name, "chars", True, effect), certain=True)


def _bans(rules: Constraints, token: int, text: str) -> bool:
    """Whether rules take out a token for more than its characters, which the checker judges."""
    if not rules.tokens.allowed[token]:
        return True
    return not (rules.tokens.characters.valid[token] or rules.matcher.characters.banned_in(text))

"""Matches that the text alone does not show, since they lie in how it was cut into tokens."""

import math
from collections.abc import Iterator

from logitsmith.checking.checker import Checker
from logitsmith.checking.match import BAN, Effect, Entry, Match
from logitsmith.decoding.logits.guide import Guide
from logitsmith.decoding.logits.plan import Plan
from logitsmith.decoding.sequence import Transcript
from logitsmith.rules.compiled.constraints import Constraints


def token_matches(
    plan: Plan, transcript: Transcript, checker: Checker, guide: Guide
) -> list[Match]:
    """Returns those that the last token completes."""
    before, found = checker.boundaries[-2], list[Match]()
    if before.pending and not (before.json and before.json.key is not None):
        found += _split_character(plan.parts[before.place.state.part], transcript, checker)
    if plan.layout.is_plain:
        return found
    found += _not_markers(plan, transcript, checker)
    if before.place.number < checker.last.place.number and not before.place.state.in_call:
        allowed = guide.allowed(len(transcript))
        if allowed is not None and not allowed.any():  # it ran past a marker, into a grammar
            entry = Entry("text that does not fit the format", "schema")
            found.append(Match(before.chars, checker.last.chars, entry, certain=True))
    return found


def _split_character(rules: Constraints, transcript: Transcript, checker: Checker) -> list[Match]:
    """Finds it if the last token turns a begun character into an unwanted one."""
    start, tokens = checker.boundaries[-2].chars, transcript.tokens
    later = range(checker.piece_at(start) + 1, len(tokens))
    steps = ((checker.boundaries[position].pending, tokens[position]) for position in later)
    if not (effect := rules.tokens.characters.effect_on_split(steps)):
        return []
    name = checker.text[start : start + 1] or rules.character_names()
    return [Match(start, start + 1, Entry(name, "chars", True, effect), certain=True)]


def _not_markers(plan: Plan, transcript: Transcript, checker: Checker) -> Iterator[Match]:
    """Finds tokens that were spared as structure, and have now turned out to be text."""
    boundaries, judged = checker.boundaries, checker.boundaries[-2].place.hold
    for position in range(checker.piece_at(judged), len(transcript)):
        proposal, place = transcript.proposals[position], boundaries[position].place
        if not (proposal.as_text or place.state.in_call or not place.state.part):
            continue
        start, end = max(boundaries[position].chars, judged), boundaries[position + 1].chars
        if not (part := checker.part_of(start, end)):
            continue
        name = plan.vocabulary[proposal.token].text
        if _bans(plan.parts[part], proposal.token, name):
            yield Match(start, end, Entry(name, "chars", True, BAN), certain=True)
        elif proposal.as_text and not place.state.in_call:
            effect = Effect.keeping(math.exp(proposal.as_text))
            yield Match(start, end, Entry(name, "chars", True, effect), certain=True)


def _bans(rules: Constraints, token: int, text: str) -> bool:
    """Whether rules take out a token for more than its characters, which the checker judges."""
    for_characters = rules.tokens.characters.valid[token] or rules.matcher.characters.banned_in(
        text
    )
    return not (rules.tokens.allowed[token] and for_characters)
